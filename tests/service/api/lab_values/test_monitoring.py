"""Monitoring of imported laboratory values."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.harness import simulated
from benchmarks.harness.simulated import (
    make_json_samples,
)
from benchmarks.harness.simulated_fields import make_passes, make_veris_export
from tests.support.batch_requests import submit_batch, wait_for_batch
from tests.support.quality_requests import (
    get_monitoring,
    make_lab_values,
    make_prefixed_soils,
    post_lab_values,
    store_batch,
)


def test_monitoring_statistics_match_scipy(admin, dataset):
    simulated.calibrate_model(admin, dataset, "watched")
    path = "/v1/models/watched/versions/champion/monitoring"
    assert admin.get(path)["targets"]["SOC"]["metrics"] is None
    table = make_prefixed_soils("watched-", 31).with_columns(pl.col("SOC") + 0.04)
    bodies = [make_json_samples(part) for part in (table[:20], table[20:])]
    bodies[1]["samples"][-1]["spectrum"] = []
    batches = [wait_for_batch(admin, submit_batch(admin, "watched", body)) for body in bodies]

    post_lab_values(admin, make_lab_values(table.reverse(), "SOC")).raise_for_status()

    results = [r for batch in batches for r in admin.get(f"{batch}/results")["results"]][:30]
    parts = ("value", "lower", "upper")
    predicted, lower, upper = np.array(
        [[r["predictions"]["SOC"][p] for p in parts] for r in results]
    ).T
    observed = table["SOC"].to_numpy()[:30]
    errors, test = predicted - observed, stats.ttest_rel(predicted, observed)
    monitoring = admin.get(path)["targets"]["SOC"]
    assert (monitoring["samples"], monitoring["left_out"]["no_value"]["count"]) == (30, 1)
    assert [point["error"] for point in monitoring["points"]] == pytest.approx(errors)
    assert [monitoring["metrics"][name] for name in ("bias", "sep", "slope")] == pytest.approx(
        [errors.mean(), errors.std(ddof=1), stats.linregress(predicted, observed).slope]
    )
    assert monitoring["bias_test"]["p_value"] == pytest.approx(test.pvalue, rel=1e-9, abs=0)
    assert monitoring["bias_test"]["interval"] == pytest.approx(list(test.confidence_interval()))
    assert monitoring["bias_test"]["significant"]
    covered = np.mean((lower <= observed) & (observed <= upper))
    assert monitoring["coverage"] == pytest.approx(
        {"samples": 30, "nominal": 0.9, "observed": covered}
    )


def test_monitoring_includes_values_for_run_sites(admin, new_model):
    model = new_model("driven")
    form = {"files": {"file": ("run.txt", make_veris_export(make_passes(100, 100, 20, 10)))}}
    job = admin.request("POST", "/v1/veris/runs", **form, data={"model": model}).json()
    run = admin.wait_for_result(job)["run"]
    sites = admin.request("GET", f"/v1/veris/runs/{run}/sites?count=3&format=csv").content
    cores = pl.read_csv(sites).with_columns(SOC=np.array([2.0, 2.5, 3.0]))

    post_lab_values(admin, make_lab_values(cores, "SOC"), run=run).raise_for_status()

    points = get_monitoring(admin, model, run=run)["points"]
    assert {(p["id"], p["observed"], p["run"]) for p in points} == {
        (*core, run) for core in cores["sample_id", "SOC"].rows()
    }


def test_a_soil_predicted_twice_is_evaluated_once(admin, new_model):
    model, table = new_model("recounted"), make_prefixed_soils("recounted-", 10)
    for _ in range(2):
        post_lab_values(
            admin, make_lab_values(table, "SOC"), batch=store_batch(admin, model, table)
        ).raise_for_status()
    # Another soil, under an id that was used before.
    other_table = make_prefixed_soils("recounted-", 1, seed=77)
    post_lab_values(
        admin, make_lab_values(other_table, "SOC"), batch=store_batch(admin, model, other_table)
    ).raise_for_status()

    summary = admin.get(f"/v1/models/{model}/versions/1/monitoring")["targets"]["SOC"]
    replay = admin.wait_for_result(admin.post(f"/v1/models/{model}/versions/1/replays"))["replay"]
    comparison = admin.get(f"/v1/replays/{replay}")["targets"]["SOC"]

    assert (summary["samples"], summary["passed"], comparison["pairs"]) == (11, None, 11)
    assert summary["left_out"]["repeat_scan"]["count"] == 10


@pytest.fixture(scope="module")
def history(admin, new_model, key_for):
    """A model with 600 accurate results, one of them a check soil, and then 25 biased results."""
    model, farm_headers = new_model("filtered"), key_for("predict", "farm")
    accurate = make_prefixed_soils("accurate-", 600)
    biased = make_prefixed_soils("biased-", 25, seed=4)
    accurate_batch = store_batch(admin, model, accurate, instrument="bench")
    boundary = datetime.now(UTC).isoformat()
    store_batch(admin, model, biased, farm_headers, instrument="probe")
    post_lab_values(admin, make_lab_values(accurate, "SOC")).raise_for_status()
    biased_values = make_lab_values(biased.with_columns(pl.col("SOC") * 1.6 - 1.5), "SOC")
    post_lab_values(admin, biased_values, farm_headers).raise_for_status()
    admin.request("PUT", "/v1/check-soils/accurate-S007")
    ids = [*accurate["sample_id"], *biased["sample_id"]]
    ids.remove("accurate-S007")
    filters = {"instrument": "probe", "client": "farm", "batch": accurate_batch}
    return model, filters | {"since": boundary, "until": boundary}, ids


@pytest.mark.parametrize("name", ["instrument", "client", "since"])
def test_filter_selects_the_biased_results(admin, history, name):
    model, filters, _ = history
    summary = get_monitoring(admin, model, **{name: filters[name]})
    assert (summary["samples"], summary["passed"]) == (25, False)
    assert summary["checks"]["slope"]["value"] == pytest.approx(1.6, abs=0.05)


@pytest.mark.parametrize("name", ["batch", "until"])
def test_filter_selects_the_accurate_results(admin, history, name):
    model, filters, _ = history
    summary = get_monitoring(admin, model, **{name: filters[name]})
    assert (summary["samples"], summary["passed"]) == (599, True)
    assert summary["left_out"] == {"check_soil": {"count": 1, "ids": ["accurate-S007"]}}


@pytest.mark.parametrize(
    ("query", "rows"), [({}, slice(495, 505)), ({"start": "newest"}, slice(-505, -495))]
)
def test_points_are_paginated(admin, history, query, rows):
    model, _, ids = history
    page = get_monitoring(admin, model, offset=495, limit=10, **query)
    assert (page["samples"], [point["id"] for point in page["points"]]) == (624, ids[rows])
