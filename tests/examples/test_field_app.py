"""The example field app in Chromium, against a real service on another origin."""

import json

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from playwright.sync_api import expect

from benchmarks.harness import simulated
from tests.examples.field_app import POSITION, create_offline_model, make_scans
from tests.support.manual import run_page

BANDS = cs.numeric()


def assert_cards_match_results(cards, results):
    assert [card["id"] for card in cards] == [result["id"] for result in results]
    for card, result in zip(cards, results, strict=True):
        assert [displayed["target"] for displayed in card["predictions"]] == list(
            result["predictions"]
        )
        for displayed, expected in zip(
            card["predictions"], result["predictions"].values(), strict=True
        ):
            numbers = [expected[name] for name in ("value", "lower", "upper")]
            numbers = [number for number in numbers if number is not None]
            assert displayed["numbers"] == pytest.approx(numbers, abs=1e-4)
            assert displayed["status"] == expected["status"]
            assert bool(displayed["reason"]) == bool(expected["reasons"])


def predict_on_server(api, table, signal="absorbance"):
    form = simulated.make_csv_form(table, signal=signal)
    return api.request("POST", "/v1/models/soil/predict", **form).json()["results"]


def test_offline_predictions_equal_those_of_the_server(app, api):
    """The file has another signal and axis than the model, and scans that the model refuses."""
    positions = np.arange(2195, 980, -15)
    values = make_scans("A", "B", "other", "incomplete").select(BANDS).to_numpy()
    values = np.array([np.interp(positions, simulated.WAVELENGTHS, row) for row in values])
    values[2] += 0.2 * np.sin(positions / 50)
    values[3, 40] = np.nan
    table = pl.DataFrame(100 * 10**-values, schema=list(map(str, positions))).fill_nan(None)
    table.insert_column(0, pl.Series("sample_id", ["A", "B", "other", "incomplete"]))
    app.download_model()
    app.set_online(False)

    app.predict_scans(table, "reflectance_percent")

    results = predict_on_server(api, table, "reflectance_percent")
    assert [result["status"] for result in results] == ["ok", "ok", "rejected", "invalid"]
    assert_cards_match_results(app.read_cards(), results)


def test_the_model_and_the_queue_survive_an_offline_reload(app, api):
    scans = make_scans("A", "B")
    app.download_model()
    app.set_online(False)
    app.predict_scans(scans[0])

    app.page.reload()
    app.predict_scans(scans[1])

    app.expect_queue("2 scans queued")
    assert_cards_match_results(app.read_cards(), predict_on_server(api, scans))
    assert app.page.locator("#app-error").text_content() == ""


def test_scans_are_uploaded_with_their_position_when_the_network_returns(app):
    app.download_model()
    app.set_online(False)
    app.predict_scans(make_scans("A"))

    app.set_online(True)

    app.expect_queue("All scans uploaded")
    [result] = app.list_stored_results()
    assert {name: result[name] for name in POSITION} == POSITION
    assert_cards_match_results(app.read_cards(), [result])


def test_cut_connections_leave_one_result_per_scan(app):
    app.download_model()

    app.proxy.set_fault("cut_request", "/v1/batches")
    app.predict_scans(make_scans("A"))
    app.expect_queue("1 scan queued")
    assert app.list_stored_ids() == []

    app.proxy.set_fault("drop_response", "/v1/batches")
    app.predict_scans(make_scans("B", seed=2))
    app.expect_queue("2 scans queued")
    assert app.list_stored_ids() == ["A", "B"]

    # The app receives the 202 response, but not the outcome of the job.
    app.proxy.set_fault("drop_response", "/v1/jobs")
    app.predict_scans(make_scans("C", seed=3))
    app.expect_queue("3 scans queued")
    assert app.list_stored_ids() == ["A", "B", "C"]

    app.set_online(False)
    app.page.reload()
    app.predict_scans(make_scans("D", seed=4))
    app.expect_queue("4 scans queued")
    app.proxy.set_fault(None)
    app.set_online(True)

    app.expect_queue("All scans uploaded")
    results = sorted(app.list_stored_results(), key=lambda result: result["id"])
    assert_cards_match_results(app.read_cards(), results)


def test_repeat_scans_of_one_sample_are_stored_separately(app):
    app.download_model()
    app.predict_scans(make_scans("A", "A"))
    assert app.list_stored_ids() == ["A", "A"]


def test_a_scan_stays_queued_if_its_job_fails(app):
    failure = {"status": "failed", "finished_at": "2027-01-04", "error": {"detail": "Disk full."}}
    app.download_model()
    app.page.route("**/v1/jobs/*", lambda route: route.fulfill(json=failure))

    app.predict_scans(make_scans("A"))

    assert app.wait_for_form("sync") == "Disk full."
    app.expect_queue("1 scan queued")


def test_scans_of_a_deleted_version_are_stored_with_the_champion(app, api):
    create_offline_model(api, "replaced")
    app.download_model("replaced")
    create_offline_model(api, "replaced")
    api.request("PUT", "/v1/models/replaced/aliases/champion", json={"version": 2})
    api.request("DELETE", "/v1/models/replaced/versions/1")

    app.predict_scans(make_scans("A"))

    assert [result["version"] for result in app.list_stored_results()] == [2]


def test_an_interrupted_download_resumes_after_a_reload(app, api):
    app.proxy.set_fault("cut_response", "/export")
    app.start_download()
    expect(app.page.get_by_text(" kB")).to_be_visible()
    app.proxy.set_fault(None)
    assert "interrupted" in app.wait_for_form("model")

    app.page.reload()
    app.download_model()

    assert [exchange.status for exchange in app.proxy.list_exchanges("/export")] == [200, 206]
    app.predict_scans(scans := make_scans("A"))
    assert_cards_match_results(app.read_cards(), predict_on_server(api, scans))


def test_an_unchanged_model_is_not_transferred_again(app):
    app.download_model()
    app.download_model()
    assert [exchange.status for exchange in app.proxy.list_exchanges("/export")] == [200, 304]


def test_a_refused_download_shows_the_reason(app, api):
    simulated.calibrate_model(api, api.dataset, "private")
    app.start_download("private")
    assert "offline" in app.wait_for_form("model")


def test_a_refused_file_queues_nothing(app):
    app.download_model()
    error = app.submit_file(make_scans("A").drop("1000", "1020").write_csv().encode())
    assert "lacks 2 of the bands that the model needs, at 1000 to 1020 nm" in error
    assert app.read_cards() == []


def test_a_sample_id_stays_text_and_fits_the_screen(app):
    sample_id = '<img src="x">, ' + "W" * 200
    app.download_model()
    app.predict_scans(make_scans(sample_id))
    assert [card["id"] for card in app.read_cards()] == app.list_stored_ids() == [sample_id]
    assert app.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_guide_leads_from_a_calibration_to_a_stored_result(app, api, tmp_path):
    simulated.make_soil_table().write_csv(tmp_path / "library.csv")
    variables = {
        "SOILCAL_HOME": str(api.home),
        "SOILCAL_URL": str(api.http.base_url).rstrip("/"),
        "SOILCAL_KEY": api.post("/v1/keys", {"client": "lab", "role": "calibrate"})["key"],
    }
    run_page("docs/guide/field-app.md", tmp_path, **variables)
    app.key = (tmp_path / "field-team.key").read_text().strip()
    app.download_model("field-soc")
    app.predict_scans(make_scans("A"))

    run_page("docs/guide/field-app.md", tmp_path, "## Read the results", **variables)

    [feature] = json.loads((tmp_path / "results.geojson").read_text())["features"]
    value, _lower, _upper = app.read_cards()[0]["predictions"][0]["numbers"]
    assert feature["properties"]["SOC"] == pytest.approx(value, abs=1e-3)
    assert feature["geometry"]["coordinates"] == [POSITION["longitude"], POSITION["latitude"]]
