from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.harness import simulated
from benchmarks.harness.reference_data import load_soil_table
from benchmarks.harness.veris_files import make_vsec_log
from tests.support.batch_requests import parse_csv_rows
from tests.support.field_runs import SOILS, SPECTRA, make_track, make_track_export, upload_track

READING_COUNT = 9000
NO_FIX_ROW, NO_DATA_ROW = 5, 8999


def upload_files(admin, files, **fields):
    job = admin.request("POST", "/v1/veris/runs", files=files, data=fields).json()
    return f"/v1/veris/runs/{admin.wait_for_result(job)['run']}"


@pytest.fixture(scope="module")
def long_run(admin, model):
    """A predicted run of several chunks, with two invalid readings and a conductivity log."""
    longitude, latitude = make_track(READING_COUNT)
    longitude[NO_FIX_ROW] = latitude[NO_FIX_ROW] = 0
    values = SPECTRA[np.arange(READING_COUNT) % 40]
    values[NO_DATA_ROW, 20] = np.nan
    export = make_track_export(values, longitude, latitude)
    log = make_vsec_log(longitude[:2], latitude[:2], [12.5, 13], [20, 21])
    files = [("file", ("VSEC0001.DAT", log)), ("file", ("field spectra.txt", export))]
    route = upload_files(admin, files, model=model)
    features = admin.get(f"{route}/points")["features"]
    points = [feature["properties"] for feature in features]
    return SimpleNamespace(route=route, resource=admin.get(route), features=features, points=points)


def test_a_long_run_is_split_into_several_tasks(admin, long_run):
    assert admin.get(f"/v1/jobs/{long_run.resource['job']}")["units"] > 1


def test_invalid_readings_are_counted_by_reason(long_run):
    assert long_run.resource["usable"] == READING_COUNT - 2
    assert long_run.resource["problems"] == {"no_fix": 1, "no_data": 1}
    assert long_run.resource["predictions"][0]["statuses"]["invalid"] == 2


@pytest.mark.parametrize(("row", "reason"), [(NO_FIX_ROW, "no_fix"), (NO_DATA_ROW, "no_data")])
def test_an_invalid_reading_has_a_reason_instead_of_a_value(long_run, row, reason):
    assert (long_run.points[row]["SOC"], long_run.points[row]["reasons"]) == (None, reason)


def test_points_have_the_coordinates_of_their_readings(long_run):
    expected = np.column_stack(make_track(READING_COUNT))[8998]
    assert long_run.features[NO_FIX_ROW]["geometry"] is None
    assert long_run.features[8998]["geometry"]["coordinates"] == pytest.approx(expected)


def test_run_predictions_equal_direct_predictions(admin, model, long_run):
    response = admin.post(f"/v1/models/{model}/predict", simulated.make_json_samples(SOILS))
    values = [point["SOC"] for point in long_run.points[8920:8960]]
    assert values == pytest.approx(simulated.get_predicted_values(response), abs=1e-4)


def test_readings_get_the_conductivity_logged_near_them(long_run):
    assert [point["vsec_shallow"] for point in long_run.points[:3]] == [12.5, 13, None]


def test_legend_classes_divide_the_values_of_a_property(admin, long_run):
    values = [point["SOC"] for point in long_run.points if point["SOC"] is not None]
    legend = admin.get(f"{long_run.route}/legend", column="SOC")
    limits = [entry["lower"] for entry in legend[1:]]
    assert len(limits) >= 2 and min(values) < limits[0] < limits[-1] <= max(values)


def test_legend_of_an_auxiliary_column_spans_its_values(admin, long_run):
    legend = admin.get(f"{long_run.route}/legend", column="vsec_deep", prediction="none")
    assert 20 < legend[1]["lower"] < legend[-1]["lower"] < 21


@pytest.mark.parametrize("column", ["", "status", "unknown", "^.*$"])
def test_legend_is_empty_unless_the_column_is_numeric(admin, long_run, column):
    assert admin.http.get(f"{long_run.route}/legend", params={"column": column}).json() == []


def test_an_unpredicted_run_has_no_predicted_columns(admin, model):
    run = upload_track(admin)
    assert "SOC" not in parse_csv_rows(admin.http.get(f"{run}/points?format=csv").text)[0]
    assert admin.http.get(f"{run}/points?model={model}").status_code == 404


def test_a_stored_run_can_be_predicted_later(admin, model, key_for):
    key = key_for("predict", "late")
    run, body = upload_track(admin, headers=key), {"model": model, "version": 1}

    admin.wait_for_result(admin.http.post(f"{run}/predictions", json=body, headers=key).json())

    row = parse_csv_rows(admin.http.get(f"{run}/points?format=csv", headers=key).text)[0]
    assert float(row["SOC_lower"]) < float(row["SOC"]) < float(row["SOC_upper"])


def test_a_run_is_hidden_from_other_clients(admin, model, key_for):
    keys = owner_key, other_key = key_for("predict", "tractor"), key_for("predict", "neighbour")
    run = upload_track(admin, headers=owner_key)

    response = admin.http.post(f"{run}/predictions", json={"model": model}, headers=other_key)
    assert response.status_code == 404
    for route in (run, f"{run}/points", f"{run}/sites", f"{run}/legend?column=SOC"):
        assert admin.http.get(route, headers=other_key).status_code == 404
    assert [admin.http.get("/v1/veris/runs", headers=key).json()["total"] for key in keys] == [1, 0]


def test_a_deleted_run_is_not_found(admin, model):
    run = upload_track(admin, model=model)
    admin.request("DELETE", run)
    assert admin.http.get(run).status_code == 404


def test_extrapolated_prediction_uses_the_instrument_of_the_run(admin, model):
    outlying_values = SPECTRA[:3] + 0.2 * np.sin(np.arange(60))
    run = upload_track(admin, outlying_values, model=model, instrument="shank-2")

    admin.wait_for_result(admin.post(f"{run}/predictions", {"model": model, "extrapolate": True}))

    newer, older = (
        admin.get(f"{run}/points", prediction=prediction["id"])["features"][0]["properties"]
        for prediction in admin.get(run)["predictions"]
    )
    assert (older["status"], older["SOC"]) == ("rejected", None)
    assert (newer["status"], newer["instrument"]) == ("rejected", "shank-2") and newer["SOC"] > 0


@pytest.fixture(scope="module")
def utm_files():
    return {"file": ("run.csv", load_soil_table("limesoda_sp231").write_csv())}


@pytest.fixture(scope="module")
def utm_run(admin, utm_files):
    return upload_files(admin, utm_files, crs="EPSG:32654", signal="reflectance_percent")


def test_a_run_in_utm_requires_a_crs(admin, utm_files):
    fields = {"signal": "reflectance_percent"}
    response = admin.http.post("/v1/veris/runs", files=utm_files, data=fields)
    assert response.json()["code"] == "crs_required"


def test_utm_coordinates_are_converted_to_degrees(admin, utm_run):
    west, south, east, north = admin.get(utm_run)["bbox"]
    assert 139 < west < east < 140 and 35.5 < south < north < 36  # Near Tokyo.


def test_a_runs_file_can_be_its_own_laboratory_table(admin, utm_files, utm_run):
    route, fields = f"{utm_run}/datasets", {"radius": "0.01"}
    dataset = admin.request("POST", route, files=utm_files, data=fields).json()
    assert list(dataset["properties"]) == ["SOM", "pH", "Clay"]
    assert dataset["samples"] == 231
