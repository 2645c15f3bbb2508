import re

from matplotlib import pyplot

from benchmarks.harness import simulated
from benchmarks.harness.servers import ROOT


def test_the_workbench_examples_run(tmp_path, monkeypatch):
    table = simulated.make_soil_table()
    names = {
        "X": table[:, 3:].to_numpy(),
        "wavelengths": simulated.WAVELENGTHS,
        "ids": table["sample_id"],
        "y": table["SOC"],
    }
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/reference/workbench.md").read_text()
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    pyplot.close(names["figure"])
    assert names["scores"].shape == (40, 6)
    assert (tmp_path / "calibration.png").read_bytes().startswith(b"\x89PNG")
