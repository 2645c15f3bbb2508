"""Batches and per-client control charts of release 0.2.0, after the upgrade."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from models_store.settings import Settings
from service.server import run_embedded_service
from tests.compatibility.make_home import RELEASES


def copy_rows(database, table, condition, **changes):
    for row in database.execute(f"SELECT * FROM {table} WHERE {condition}").fetchall():
        values = dict(row) | changes
        placeholders = ", ".join("?" * len(values))
        database.execute(f"INSERT INTO {table} VALUES ({placeholders})", list(values.values()))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The stored home has one batch with the check soil `odd`. This adds a colleague's copy of
    it, with a signal on the colleague's own chart, and a deleted batch's value in the limits."""
    home = tmp_path_factory.mktemp("control")
    shutil.unpack_archive(RELEASES / "0.2.0" / "home.zip", home)
    with closing(sqlite3.connect(home / "soilcal.db")) as database, database:
        database.row_factory = sqlite3.Row
        batch_id, job_id = database.execute("SELECT id, job FROM batches").fetchone()
        chart = database.execute("SELECT * FROM control_charts WHERE version_id IS NULL").fetchone()
        copy_rows(database, "jobs", f"id = '{job_id}'", id="copy", client="colleague")
        copy_rows(database, "batches", "true", id="copy", job="copy", client="colleague")
        for table in ("batch_chunks", "results"):
            copy_rows(database, table, f"batch = '{batch_id}'", batch="copy")
        copy_rows(database, "control_charts", "version_id IS NULL", id="z", client="colleague")
        signal = {"id": None, "chart": "z", "batch": "copy", "rule": "past_action", "score": 18}
        copy_rows(database, "control_points", f"chart = '{chart['id']}'", **signal)
        state = json.dumps(json.loads(chart["state"]) | {"baseline": [1, 2, 3, 4, 5]})
        database.execute("UPDATE control_charts SET state = ?", [state])
    with run_embedded_service(Settings(home=home), workers=0) as client:
        yield client


def test_a_check_soil_names_the_clients_that_charted_it(client):
    assert client.get("/v1/check-soils")["items"][0]["clients"] == ["colleague", "local"]


def test_one_chart_stays_open_without_the_scans_of_deleted_batches(client):
    charts = client.get("/v1/control/charts")["items"]
    assert [chart["limits"] for chart in charts if chart["model"] is None] == [None]


def test_a_signal_on_a_closed_duplicate_chart_still_stands(client):
    (signal,) = client.get("/v1/control/signals", standing=True)["items"]
    assert (signal["client"], signal["batch"]) == ("colleague", "copy")


def test_each_batch_keeps_the_check_soils_and_signals_that_it_showed(client):
    has_signal = {}
    for batch in client.get("/v1/batches")["items"]:
        path = f"/v1/batches/{batch['id']}"
        assert "check soil" in client.get(f"{path}/held-back")["items"][0]["message"]
        report = client.request("GET", f"{path}/report").text
        has_signal[batch["client"]] = bool(batch["signals"]), "past the action limit" in report
    assert has_signal == {"local": (False, False), "colleague": (True, True)}
