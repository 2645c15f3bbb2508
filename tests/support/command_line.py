"""Fixtures that run the command line against the shared service."""

import json
import shlex
import sys
from typing import NamedTuple

import pytest

from benchmarks.harness import simulated
from service.cli import main


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def working_directory(admin, key_for, tmp_path, monkeypatch):
    """A directory with library.csv and new.csv, with the shared service in the environment."""
    simulated.make_soil_table().write_csv(tmp_path / "library.csv")
    simulated.make_soil_table(3, seed=1).drop("SOC", "clay").write_csv(tmp_path / "new.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOILCAL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SOILCAL_URL", str(admin.http.base_url).rstrip("/"))
    monkeypatch.setenv("SOILCAL_KEY", key_for("calibrate")["Authorization"].split()[1])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path


@pytest.fixture
def soilcal(working_directory, monkeypatch, capsys):
    """A function that runs a command line in this process and returns its `CommandResult`."""

    def run_command(line):
        monkeypatch.setattr(sys, "argv", ["soilcal", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command
