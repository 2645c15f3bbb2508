import subprocess
import sys

from benchmarks.harness.servers import SOILCAL, make_environment


def run_command(command, **settings):
    return subprocess.run(command, env=make_environment(**settings), capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    imports = run_command([sys.executable, "-X", "importtime", *SOILCAL[1:], "--help"]).stderr
    assert "typer" in imports
    assert not any(name in imports for name in ("numpy", "sqlalchemy", "fastapi", "pydantic"))


def test_short_admin_key_is_rejected_without_echoing_it(tmp_path):
    process = run_command([*SOILCAL, "migrate"], home=tmp_path, admin_key="hunter2")
    assert process.returncode == 1
    assert "SOILCAL_ADMIN_KEY" in process.stderr and "hunter2" not in process.stderr
