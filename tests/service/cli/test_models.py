from pathlib import Path

import pytest


@pytest.fixture
def import_twice(soilcal, model):
    """A function that imports the shared model twice under a name, and returns the last result."""
    file = soilcal(f"models export {model} --json").json["file"]
    return lambda name: [soilcal(f"models import {name} {file}") for _ in range(2)][-1]


def test_second_import_suggests_the_promote_command(import_twice):
    assert "soilcal models promote cli-imported 2" in import_twice("cli-imported").out


def test_promotion_changes_the_default_version(soilcal, import_twice):
    import_twice("cli-promoted")
    assert soilcal("models promote cli-promoted 2 --json").json["previous"] == 1
    assert soilcal("models show cli-promoted --json").json["version"] == 2


def test_versions_are_listed_newest_first(soilcal, import_twice):
    import_twice("cli-listed")
    versions = soilcal("models list cli-listed --json").json
    assert [version["version"] for version in versions] == [2, 1]


def test_report_file_is_named_after_the_version(soilcal, import_twice):
    import_twice("cli-reported")
    assert soilcal("models report cli-reported --version 2").code == 0
    assert "cli-reported" in Path("cli-reported-2.html").read_text()
