"""Routing scans to the version that serves their instrument."""

import polars as pl
import pytest

from benchmarks.harness import simulated
from benchmarks.harness.simulated import (
    get_predicted_values,
    make_csv_form,
    make_json_samples,
    make_soil_table,
)
from tests.support.batch_requests import parse_csv_rows, wait_for_batch

TABLE = make_soil_table()[[20, 20, 20, 21]].with_columns(
    instrument=pl.Series(["", "second", "", ""])
)


@pytest.fixture(scope="module")
def routed_model(admin, dataset):
    """A model whose version 2 predicts SOC 1 higher, and serves the instrument `second`."""
    simulated.calibrate_model(admin, dataset, "routed")
    table = make_soil_table().with_columns(pl.col("SOC") + 1)
    offset_dataset = simulated.upload_dataset(admin, table, units='{"SOC": "%"}')
    simulated.calibrate_model(admin, offset_dataset, "routed")
    admin.request("PUT", "/v1/models/routed/instruments/second", json={"version": 2})
    return "routed"


@pytest.fixture(scope="module")
def batch(admin, routed_model):
    form = make_csv_form(TABLE, model=routed_model, instrument="first")
    return wait_for_batch(admin, admin.http.post("/v1/batches", **form))


@pytest.fixture(scope="module")
def results(admin, batch):
    return admin.get("/v1/results", batch=batch.rpartition("/")[2])["items"]


def test_scans_are_averaged_per_instrument(results):
    assert [(result["id"], result["instrument"], result["scans"]) for result in results] == [
        ("S020", "first", 2),
        ("S020", "second", 1),
        ("S021", "first", 1),
    ]


def test_each_instrument_is_predicted_by_its_version(results):
    values = get_predicted_values({"results": results})
    assert [result["version"] for result in results] == [1, 2, 1]
    assert values[1] == pytest.approx(values[0] + 1)


def test_batch_lists_the_version_of_each_instrument(admin, batch):
    assert admin.get(batch)["sources"] == [
        {"instrument": "first", "version": 1, "samples": 2},
        {"instrument": "second", "version": 2, "samples": 1},
    ]


def test_csv_has_the_version_of_each_row(admin, batch):
    rows = parse_csv_rows(admin.http.get(f"{batch}/results?format=csv").text)
    assert [row["version"] for row in rows] == ["1", "2", "1"]


def test_direct_prediction_routes_a_table_like_a_batch(admin, routed_model, results):
    response = admin.request("POST", f"/v1/models/{routed_model}/predict", **make_csv_form(TABLE))
    expected = get_predicted_values({"results": [results[row] for row in (0, 1, 0, 2)]})
    assert get_predicted_values(response.json()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fields", "query", "version"),
    [
        ({}, {"instrument": "second"}, 2),
        ({"instrument": "second"}, {}, 2),
        ({}, {"instrument": "second", "version": 1}, 1),
    ],
)
def test_request_instrument_selects_the_version(admin, routed_model, fields, query, version):
    body = make_json_samples(TABLE[:2]) | fields
    assert admin.post(f"/v1/models/{routed_model}/predict", body, **query)["version"] == version


def test_sample_instrument_selects_the_version(admin, routed_model):
    body = make_json_samples(TABLE[:2])
    body["samples"][1]["instrument"] = "second"
    results = admin.post(f"/v1/models/{routed_model}/predict", body)["results"]
    assert [result["version"] for result in results] == [1, 2]
