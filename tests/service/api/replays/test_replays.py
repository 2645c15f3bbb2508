"""A replay of a weak version in g/kg against a better one in %, which also predicts clay."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.harness import simulated
from tests.support.quality_requests import (
    count_exclusions,
    make_lab_values,
    make_prefixed_soils,
    post_lab_values,
    store_batch,
)

MODEL = "challenged"
SOILS = make_prefixed_soils("=replay-", 45)
# The first 5 soils are in the challenger's calibration, and the last 10 have no laboratory value.
PAIRED_ROWS = slice(5, 35)


def run_replay(admin, version, against):
    job = admin.post(f"/v1/models/{MODEL}/versions/{version}/replays", {"against": against})
    return admin.get(f"/v1/replays/{admin.wait_for_result(job)['replay']}")


@pytest.fixture(scope="module")
def replay(admin):
    table = simulated.make_soil_table()
    dataset = simulated.upload_dataset(
        admin, table.with_columns(pl.col("SOC") * 10), units='{"SOC": "g/kg"}'
    )
    weak_recipe = {"regress": {"method": "plsr", "components": 1}}
    simulated.calibrate_model(admin, dataset, MODEL, recipe=weak_recipe)
    dataset = simulated.upload_dataset(admin, pl.concat([table, SOILS[:5]]), units='{"SOC":"%"}')
    simulated.calibrate_model(admin, dataset, MODEL, targets=["SOC", "clay"])
    for batch in (SOILS[:25], SOILS[25:]):
        store_batch(admin, MODEL, batch)
    lab_values = make_lab_values(SOILS[:35], "SOC", "clay")
    post_lab_values(admin, lab_values, units={"SOC": "%"}).raise_for_status()
    return run_replay(admin, 2, against=1)


@pytest.fixture(scope="module")
def predictions(admin, replay):
    """Return both versions' SOC predictions in %, (2, samples), from `/predict`."""
    body = simulated.make_json_samples(SOILS)
    responses = [admin.post(f"/v1/models/{MODEL}/predict", body, version=ref) for ref in (1, 2)]
    return np.array([*map(simulated.get_predicted_values, responses)]) / [[10], [1]]


@pytest.fixture(scope="module")
def squared_errors(predictions):
    return (predictions - SOILS["SOC"].to_numpy())[:, PAIRED_ROWS] ** 2


@pytest.fixture(scope="module")
def csv_rows(admin, replay):
    rows = pl.read_csv(admin.request("GET", f"/v1/replays/{replay['id']}/results").content)
    return rows.filter(property="SOC").sort("sample_id")


def test_pairs_exclude_calibration_samples(replay):
    soc = replay["targets"]["SOC"]
    assert (replay["samples"], soc["pairs"]) == (45, 30)
    assert count_exclusions(soc["left_out"]) == {"calibrated_on": 5}


def test_paired_t_test_matches_scipy(replay, squared_errors):
    soc = replay["targets"]["SOC"]
    assert soc["p_value"] == pytest.approx(stats.ttest_rel(*squared_errors).pvalue)
    assert soc["better"] == "challenger"


def test_mean_change_is_in_the_challengers_unit(replay, predictions):
    expected = np.mean(predictions[1] - predictions[0])
    assert replay["targets"]["SOC"]["mean_change"] == pytest.approx(expected)


def test_each_version_has_its_rmse_on_the_pairs(replay, squared_errors):
    soc = replay["targets"]["SOC"]
    actual = [soc[side]["agreement"]["rmse"] for side in ("against", "challenger")]
    assert actual == pytest.approx(np.sqrt(squared_errors.mean(axis=1)))


def test_target_of_the_challenger_only_is_evaluated_alone(replay):
    clay = replay["targets"]["clay"]
    assert (clay["against"], clay["pairs"], replay["lacking"]) == (None, 30, [])


def test_target_that_the_challenger_lacks_is_listed(admin, replay):
    assert run_replay(admin, 1, against=2)["lacking"] == ["clay"]


def test_csv_has_the_challengers_predictions(csv_rows, predictions):
    assert csv_rows["value"].to_list() == pytest.approx(predictions[1])


def test_csv_escapes_spreadsheet_formulas(csv_rows):
    assert csv_rows["sample_id"][0] == "'=replay-S000"


def test_replay_stores_no_batch(admin, replay):
    assert admin.get("/v1/batches", model=MODEL)["total"] == 2


@pytest.mark.parametrize(
    ("filters", "expected_detail"),
    [({}, "has no stored batches"), ({"instrument": "bench"}, "matches instrument='bench'")],
)
def test_replay_without_matching_batches_is_rejected(admin, dataset, filters, expected_detail):
    simulated.calibrate_model(admin, dataset, "without-batches")
    path = "/v1/models/without-batches/versions/1/replays"
    problem = admin.http.post(path, json=filters or None).json()
    assert problem["code"] == "nothing_to_replay"
    assert expected_detail in problem["detail"]
