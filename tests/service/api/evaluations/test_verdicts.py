"""The effect of a version's tests on its results, its adapted versions and its promotion."""

import time
from itertools import count

import polars as pl
import pytest

import soilcal
from benchmarks.harness import simulated
from service.api.core.app_state import CACHE_TTL_SECONDS
from tests.support.quality_requests import make_prefixed_soils, offset_absorbance, store_batch

MODEL_NAMES = (f"verdicts-{number}" for number in count())
NEW_SOILS = simulated.make_soil_table(4, seed=5)
CORRECT_TABLE = make_prefixed_soils("correct-", 30)
WRONG_TABLE = CORRECT_TABLE.with_columns(pl.col("SOC").reverse())
MOSTLY_REJECTED_TABLE = pl.concat(
    [
        make_prefixed_soils("accepted-", 25),
        offset_absorbance(make_prefixed_soils("rejected-", 75, seed=8), pl.col(r"^\d+$") * 2),
    ]
)
SECOND_INSTRUMENT = pl.col(r"^\d+$") * 1.1 + 0.05


@pytest.fixture
def model_name(admin, dataset):
    return simulated.calibrate_model(admin, dataset, next(MODEL_NAMES), targets=["SOC", "clay"])[
        "model"
    ]


def run_test(admin, model_name, table, version=1):
    body = {"dataset": simulated.upload_dataset(admin, table)}
    job = admin.post(f"/v1/models/{model_name}/versions/{version}/tests", body)
    return admin.get(f"/v1/tests/{admin.wait_for_result(job)['test']}")


def void_test(admin, test, reason="Wrong file"):
    return admin.http.post(f"/v1/tests/{test['id']}/void", json={"reason": reason})


def get_statuses(admin, model_name, target="SOC", table=NEW_SOILS, **query):
    response = admin.post(
        f"/v1/models/{model_name}/predict", simulated.make_json_samples(table), **query
    )
    return {result["predictions"][target]["status"] for result in response["results"]}


def get_category(admin, model_name, version=1):
    target = admin.get(f"/v1/models/{model_name}/versions/{version}")["targets"]["SOC"]
    return target["verdict"]["category"]


def get_violation_codes(admin, model_name):
    admin.request("PUT", f"/v1/models/{model_name}/policy", json={"require_test": True})
    violations = admin.get(f"/v1/models/{model_name}/versions/1/promotion")["obstacles"]
    return [violation["code"] for violation in violations]


def adapt_with_pairs(admin, model_name, dataset, **fields):
    scans = simulated.make_soil_table()[:12].drop("SOC", "clay").with_columns(SECOND_INSTRUMENT)
    body = {"dataset": simulated.upload_dataset(admin, scans, **fields), "pairs": dataset}
    admin.wait_for_result(
        admin.post("/v1/adaptations", body | {"parent": {"model": model_name}, "model": model_name})
    )


def read_table(directory, table):
    table.write_csv(directory / "table.csv")
    return soilcal.read(directory / "table.csv", signal="absorbance")


def test_refuted_property_has_no_ok_result_once_the_cache_expires(admin, model_name):
    assert get_statuses(admin, model_name) == {"ok"}
    run_test(admin, model_name, WRONG_TABLE)
    time.sleep(CACHE_TTL_SECONDS)
    assert (get_statuses(admin, model_name), get_statuses(admin, model_name, "clay")) == (
        {"caution"},
        {"ok"},
    )


def test_refuted_property_has_no_ok_result_in_a_batch(admin, model_name):
    run_test(admin, model_name, WRONG_TABLE)
    batch = admin.get(f"/v1/batches/{store_batch(admin, model_name, NEW_SOILS)}")
    assert (batch["statuses"]["ok"], batch["reasons"]) == (0, {"no_better_than_mean": 4})


def test_refuted_property_has_no_ok_result_in_a_replay(admin, model_name):
    store_batch(admin, model_name, NEW_SOILS)
    run_test(admin, model_name, WRONG_TABLE)
    replay_id = admin.wait_for_result(
        admin.post(f"/v1/models/{model_name}/versions/1/replays", {})
    )["replay"]
    challenger = admin.get(f"/v1/replays/{replay_id}")["targets"]["SOC"]["challenger"]
    assert challenger["statuses"] == {"caution": 4}


def test_refutation_is_included_in_the_model_file(admin, model_name, tmp_path):
    run_test(admin, model_name, WRONG_TABLE)
    path = tmp_path / "model.soilcal"
    path.write_bytes(admin.request("GET", f"/v1/models/{model_name}/versions/1/export").content)
    admin.upload(f"/v1/models/{model_name}-imported/versions", [("file", path)])

    results = soilcal.load(path).predict(read_table(tmp_path, NEW_SOILS))

    assert set(results["status"]) == get_statuses(admin, f"{model_name}-imported") == {"caution"}


def test_python_test_counts_until_it_is_voided(tmp_path):
    dataset = read_table(tmp_path, simulated.make_soil_table())
    model = soilcal.calibrate(dataset, ["SOC"], recipe=simulated.PLSR, workers=1, progress=False)
    assert model.test(read_table(tmp_path, WRONG_TABLE)).result == "failed"
    new_soils = read_table(tmp_path, NEW_SOILS)
    assert set(model.predict(new_soils)["status"]) == {"caution"}

    (label,) = model.description.targets["SOC"].tests
    model.void_test(label, "Wrong file")

    assert set(model.predict(new_soils)["status"]) == {"ok"}
    assert "Wrong file" in model.report()


def test_voided_test_no_longer_counts(admin, model_name):
    run_test(admin, model_name, CORRECT_TABLE)
    test = run_test(admin, model_name, WRONG_TABLE)
    assert get_violation_codes(admin, model_name) == ["test_failed"]
    assert get_statuses(admin, model_name) == {"caution"}

    void_test(admin, test).raise_for_status()

    assert get_statuses(admin, model_name) == {"ok"}
    assert (get_violation_codes(admin, model_name), get_category(admin, model_name)) == (
        [],
        "excellent",
    )


def test_voided_pass_does_not_meet_the_policy(admin, model_name):
    void_test(admin, run_test(admin, model_name, CORRECT_TABLE)).raise_for_status()
    assert get_violation_codes(admin, model_name) == ["test_required"]


def test_voided_test_stays_visible_with_its_reason(admin, model_name):
    void_test(admin, run_test(admin, model_name, WRONG_TABLE), "<i>Last year's file")

    (test,) = admin.get("/v1/tests", model=model_name)["items"]
    (entry,) = admin.get("/v1/audit", model=model_name, action="test_voided")["items"]
    assert (test["result"], test["voided"]["client"]) == ("failed", "local")
    assert test["voided"]["reason"] == entry["reason"] == "<i>Last year's file"
    assert (
        "&lt;i&gt;Last year"
        in admin.request("GET", f"/v1/models/{model_name}/versions/1/report").text
    )


def test_only_the_first_voiding_with_a_reason_succeeds(admin, model_name):
    test = run_test(admin, model_name, WRONG_TABLE)
    statuses = [void_test(admin, test, reason).status_code for reason in (" ", "First", "Second")]
    assert statuses == [422, 200, 409]


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        (MOSTLY_REJECTED_TABLE, "no value for 75 of 100 samples"),
        (CORRECT_TABLE[:12], "Too few samples to judge: 12"),
    ],
    ids=["mostly rejected", "12 samples"],
)
def test_inconclusive_test_neither_passes_nor_fails(admin, model_name, table, expected_message):
    test = run_test(admin, model_name, table)

    assert (test["result"], test["passed"]) == ("inconclusive", False)
    assert expected_message in test["targets"]["SOC"]["message"]
    assert get_violation_codes(admin, model_name) == ["test_required"]
    report = admin.request("GET", f"/v1/models/{model_name}/versions/1/report").text
    assert ">Inconclusive<" in report and "Passed" not in report and "Failed" not in report


def test_bias_fails_a_test_although_most_samples_have_no_value(admin, model_name):
    table = MOSTLY_REJECTED_TABLE.with_columns(pl.col("SOC") + 0.5)
    assert run_test(admin, model_name, table)["result"] == "failed"


def test_child_follows_a_later_test_of_its_parent_until_it_is_voided(admin, model_name, dataset):
    adapt_with_pairs(admin, model_name, dataset)
    scans = NEW_SOILS.with_columns(SECOND_INSTRUMENT)
    test = run_test(admin, model_name, WRONG_TABLE)
    assert get_category(admin, model_name, 2) == "no_better_than_mean"
    assert "ok" not in get_statuses(admin, model_name, table=scans, version=2)

    void_test(admin, test)

    assert get_category(admin, model_name, 2) == "excellent"
    assert "ok" in get_statuses(admin, model_name, table=scans, version=2)


def test_child_keeps_the_test_of_a_deleted_parent(admin, model_name, dataset):
    run_test(admin, model_name, WRONG_TABLE)
    adapt_with_pairs(admin, model_name, dataset)
    admin.request("DELETE", f"/v1/models/{model_name}/aliases/champion")
    admin.request("DELETE", f"/v1/models/{model_name}/versions/1")
    assert get_category(admin, model_name, 2) == "no_better_than_mean"


def test_childs_own_pass_supersedes_its_parents_test(admin, model_name, dataset):
    run_test(admin, model_name, WRONG_TABLE)
    adapt_with_pairs(admin, model_name, dataset)
    assert run_test(admin, model_name, CORRECT_TABLE.with_columns(SECOND_INSTRUMENT), 2)["passed"]
    assert get_category(admin, model_name, 2) == "excellent"


@pytest.mark.parametrize(
    ("local_bias", "expected_category"), [(3, "excellent"), (0, "no_better_than_mean")]
)
def test_local_validation_supersedes_only_a_failure_that_it_reproduces(
    admin, model_name, local_bias, expected_category
):
    run_test(admin, model_name, CORRECT_TABLE.with_columns(pl.col("SOC") + 3))
    farm = make_prefixed_soils("farm-", 20, seed=6).with_columns(pl.col("SOC") + local_bias)
    body = {
        "dataset": simulated.upload_dataset(admin, farm),
        "parent": {"model": model_name},
        "model": model_name,
    }
    admin.wait_for_result(admin.post("/v1/adaptations", body))
    assert get_category(admin, model_name, 2) == expected_category


@pytest.mark.parametrize("fields", [{}, {"instrument": "second"}], ids=["unnamed", "named"])
def test_adapted_champion_needs_an_instrument_or_confirmation(admin, model_name, dataset, fields):
    adapt_with_pairs(admin, model_name, dataset, **fields)
    path = f"/v1/models/{model_name}/aliases/champion"

    response = admin.http.put(path, json={"version": 2})

    assert (response.status_code, response.json()["code"]) == (409, "instrument_required")
    assert get_statuses(admin, model_name) == {"ok"}
    assert admin.get(f"/v1/models/{model_name}/history")["total"] == 1
    assert admin.http.put(path, json={"version": 2, "all_instruments": True}).status_code == 200
    assert admin.http.put(path, json={"version": 1}).status_code == 200
