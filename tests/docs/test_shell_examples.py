"""The manual's commands, run as they are printed."""

import json

import polars as pl
import pytest

from models_store.maintenance.migration import migrate_database
from models_store.settings import Settings
from models_store.store import Store
from service.server import run_embedded_service
from tests.support.manual import run_page
from tests.support.table_rows import dump_tables, fill_tables, read_blobs


@pytest.fixture
def working_directory(working_directory, monkeypatch):
    """The same directory with an empty service, since the pages reuse model names."""
    with run_embedded_service(Settings(home=working_directory / "server"), workers=1) as client:
        key = client.post("/v1/keys", {"client": "app", "role": "calibrate"})["key"]
        monkeypatch.setenv("SOILCAL_URL", str(client.http.base_url).rstrip("/"))
        monkeypatch.setenv("SOILCAL_KEY", key)
        yield working_directory


def test_the_http_guide(working_directory):
    run_page("docs/guide/http.md", working_directory)
    results = json.loads((working_directory / "predictions.json").read_text())["results"]
    assert [result["predictions"]["SOC"]["unit"] for result in results] == ["%"] * 3


def test_the_readme(working_directory):
    run_page("README.md", working_directory, "## Your own soils")
    assert len((working_directory / "results.csv").read_text().splitlines()) == 4


def test_the_calibration_guide(working_directory):
    run_page("docs/guide/calibration.md", working_directory)
    expected_files = {"results.csv", "carbon-1.html", "carbon-2.soilcal", "carbon.json"}
    assert expected_files <= {path.name for path in working_directory.iterdir()}


def test_the_datasets_guide(working_directory):
    run_page("docs/guide/datasets.md", working_directory)
    table = pl.read_csv(working_directory / "acid.csv").select("sample_id", "pH", "pH_method")
    assert table.rows() == [("S000", 5.1, "water"), ("S001", 6.4, "water")]


def test_the_release_guide(working_directory):
    run_page("docs/guide/release.md", working_directory)
    policy, _assignment, promotion, *_ = json.loads((working_directory / "audit.json").read_text())
    assert all(policy["after"].values())
    assert promotion["reason"] == "Clay is now measured by pipette"


def test_the_maintenance_commands_preserve_the_store(postgres, tmp_path):
    migrate_database(store := Store(Settings(home=tmp_path / "home")))
    fill_tables(store, 2)
    url, volume = postgres.create_database(), tmp_path / "volume"
    variables = {"CLUSTER_DATABASE": url, "CLUSTER_BLOBS": str(volume)}

    run_page(
        "docs/reference/operation.md",
        tmp_path,
        "## Backup",
        SOILCAL_HOME=f"{tmp_path}/home",
        **variables,
    )

    for settings in ({"home": tmp_path / "restored"}, {"database_url": url, "blob_dir": volume}):
        copy = Store(Settings(**settings))
        assert dump_tables(copy) == dump_tables(store)
        assert read_blobs(copy) == read_blobs(store)
