import re

from benchmarks.harness import simulated
from benchmarks.harness.servers import ROOT


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    simulated.make_soil_table().write_csv(tmp_path / "library.csv")
    simulated.make_soil_table(25, seed=1).write_csv(tmp_path / "new.csv")
    monkeypatch.chdir(tmp_path)
    names = {}
    for page in ("README.md", "docs/guide/python.md"):
        for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            exec(block, names)
    assert names["table"].height == 25
    assert (names["bounds"][:, 0] < names["values"]).all()
    assert "topsoil, version 1" in (tmp_path / "topsoil.html").read_text()
