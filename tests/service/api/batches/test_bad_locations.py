"""An invalid position or depth costs only its own sample."""

import json
import math

import polars as pl
import pytest

from benchmarks.harness.simulated import make_csv_form, make_json_samples, make_soil_table
from tests.support.batch_requests import wait_for_batch

TABLE = make_soil_table()[[20]]
BODY = make_json_samples(TABLE)
VALID = {"longitude": 9.5, "latitude": 48.1, "depth_top_cm": 0, "depth_bottom_cm": 30}
CASES = {
    "out of range": ({"latitude": 95}, "bad_position", "latitude 95"),
    "half given": ({"latitude": None}, "bad_position", "longitude 9.5, latitude missing"),
    "null island": ({"longitude": 0, "latitude": 0}, "bad_position", "longitude 0, latitude 0"),
    "text": ({"longitude": "east"}, "bad_position", "'east'"),
    "nan": ({"longitude": math.nan}, "bad_position", "nan"),
    "infinite": ({"longitude": math.inf}, "bad_position", "inf"),
    "boolean": ({"longitude": True}, "bad_position", "True"),
    "array": ({"longitude": [9.5, 48.1]}, "bad_position", "[9.5, 48.1]"),
    "huge integer": ({"longitude": 10**400}, "bad_position", "longitude"),
    "reversed depths": ({"depth_top_cm": 40}, "bad_depth", "depth_top_cm 40"),
    "negative depth": ({"depth_top_cm": -5}, "bad_depth", "depth_top_cm -5"),
    "excessive depth": ({"depth_bottom_cm": 1e6}, "bad_depth", "1000000"),
    "text depth": ({"depth_bottom_cm": "deep"}, "bad_depth", "'deep'"),
}


def predict_batch(admin, model, changes):
    """Return the results of one spectrum, sent once with each of `changes`."""
    samples = [BODY["samples"][0] | change for change in changes]
    content = json.dumps(BODY | {"model": model, "samples": samples})
    batch = wait_for_batch(admin, admin.http.post("/v1/batches", content=content))
    return admin.get(f"{batch}/results")["results"]


def summarize_statuses(results):
    return [[row["status"], *(reason["code"] for reason in row["reasons"])] for row in results]


@pytest.fixture(scope="module")
def results(admin, model):
    changes = [VALID | case[0] | {"id": name} for name, case in CASES.items()]
    rows = predict_batch(admin, model, [*changes, VALID | {"id": "valid"}])
    return {row["id"]: row for row in rows}


@pytest.mark.parametrize("name", CASES)
def test_invalid_location_is_a_caution_that_quotes_it(results, name):
    _, code, quoted_text = CASES[name]
    assert summarize_statuses([results[name]]) == [["caution", code]]
    assert quoted_text in results[name]["reasons"][0]["message"]


@pytest.mark.parametrize("name", CASES)
def test_only_the_invalid_part_is_left_out(results, name):
    is_position = CASES[name][1] == "bad_position"
    expected = {"depth_top_cm", "depth_bottom_cm"} if is_position else {"longitude", "latitude"}
    assert results[name].keys() & VALID.keys() == expected
    values = [results[key]["predictions"]["SOC"]["value"] for key in (name, "valid")]
    assert values[0] == pytest.approx(values[1])


def test_valid_sample_is_unaffected(results):
    assert results["valid"].items() >= (VALID | {"status": "ok"}).items()


def test_equator_and_numeric_text_are_valid(admin, model):
    (result,) = predict_batch(admin, model, [{"longitude": "32.5", "latitude": 0}])
    assert (result["status"], result["longitude"], result["latitude"]) == ("ok", 32.5, 0)


def test_invalid_scan_is_not_averaged_into_a_valid_sample(admin, model):
    results = predict_batch(admin, model, [VALID, VALID | {"depth_top_cm": 60}])
    assert summarize_statuses(results) == [["ok"], ["caution", "bad_depth"]]


def test_depths_that_are_invalid_only_together_are_flagged(admin, model):
    results = predict_batch(admin, model, [{"depth_top_cm": 30}, {"depth_bottom_cm": 10}])
    assert summarize_statuses(results) == [["caution", "bad_depth"]]


def test_table_rows_are_flagged_like_json_samples(admin, model):
    table = pl.concat([TABLE] * 7).with_columns(
        sample_id=pl.Series(list("abcdefg")),
        longitude=pl.Series(["9.5", None, "9.5", "9.5", "0", "east", "9.5"]),
        latitude=pl.Series(["48.1", None, "95", None, "0", "48.1", "48.1"]),
        depth_cm=pl.Series(["0-30"] * 6 + ["30-0"]),
    )
    response = admin.http.post("/v1/batches", **make_csv_form(table, model=model))
    assert summarize_statuses(
        admin.get(f"{wait_for_batch(admin, response)}/results")["results"]
    ) == [
        *[["ok"]] * 2,
        *[["caution", "bad_position"]] * 4,
        ["caution", "bad_depth"],
    ]
