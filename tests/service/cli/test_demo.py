from pathlib import Path

import pytest


def test_demo_workflow_predicts_held_out_soils(admin, tmp_path, capsys):
    pytest.importorskip("LimeSoDa")
    from service.cli.demo_workflow import run_demo

    run_demo(admin, tmp_path)

    lines = capsys.readouterr().out.splitlines()
    soils = [line.split() for line in lines if line.strip().startswith("SL")]
    errors = [abs(float(measured) - float(predicted)) for _, measured, predicted, *_ in soils]
    assert len(soils) == 10 and sum(errors) / 10 < 0.5
    assert "SOM" in Path(lines[-1].removeprefix("Its report: ")).read_text()
