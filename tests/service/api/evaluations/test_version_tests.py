import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.harness import simulated
from tests.support.quality_requests import count_exclusions, make_prefixed_soils, offset_absorbance

NEW_SOILS = make_prefixed_soils("tested-", 30)


def submit_version_test(admin, model, table, **fields):
    body = {"dataset": simulated.upload_dataset(admin, table, **fields)}
    return admin.http.post(f"/v1/models/{model}/versions/1/tests", json=body)


def run_version_test(admin, model, table, **fields):
    job = submit_version_test(admin, model, table, **fields).raise_for_status().json()
    return admin.get(f"/v1/tests/{admin.wait_for_result(job)['test']}")


@pytest.fixture(scope="module")
def stored_test(admin, dataset):
    """Return a test on `NEW_SOILS` in g/kg, with six other samples that must be excluded."""
    simulated.calibrate_model(admin, dataset, "tested", targets=["SOC", "clay"])
    calibration_soils = simulated.make_soil_table()
    excluded_soils = [
        calibration_soils[:2],
        calibration_soils[2:3].with_columns(sample_id=pl.lit("renamed")),
        offset_absorbance(calibration_soils[3:4], 0.002),
        offset_absorbance(make_prefixed_soils("odd-", 1, seed=8), pl.col(r"^\d+$") * 2),
        make_prefixed_soils("", 1, seed=9).with_columns(sample_id=pl.lit("tested-QC")),
    ]
    table = pl.concat([NEW_SOILS, *excluded_soils]).drop("clay").with_columns(pl.col("SOC") * 10)
    body = {"dataset": simulated.upload_dataset(admin, table.rename({"SOC": "soc (g/kg)"}))}
    admin.request("PUT", "/v1/check-soils/tested-QC")
    result = admin.wait_for_result(admin.post("/v1/models/tested/versions/1/tests", body))
    return admin.get(f"/v1/tests/{result['test']}")


def test_target_without_values_does_not_prevent_a_pass(stored_test):
    assert (stored_test["passed"], stored_test["untested"]) == (True, ["clay"])


def test_checks_are_computed_in_the_models_unit(admin, stored_test):
    response = admin.post("/v1/models/tested/predict", simulated.make_json_samples(NEW_SOILS))
    predicted, observed = np.array(simulated.get_predicted_values(response)), NEW_SOILS["SOC"]
    errors = predicted - observed.to_numpy()
    expected = [np.mean(errors), stats.tstd(errors), stats.linregress(predicted, observed).slope]
    checks = stored_test["targets"]["SOC"]["checks"]
    assert [check["value"] for check in checks.values()] == pytest.approx(expected)


def test_excluded_samples_are_listed_by_cause(stored_test):
    soc = stored_test["targets"]["SOC"]
    assert soc["samples"] == 30
    assert {cause: excluded["ids"] for cause, excluded in soc["left_out"].items()} == {
        "check_soil": ["tested-QC"],
        "calibrated_on": ["S000", "S001", "renamed", "S003"],
        "no_value": ["odd-S000"],
    }


def test_report_includes_the_test(admin, stored_test):
    assert stored_test["id"][:6] in admin.request("GET", "/v1/models/tested/versions/1/report").text


def test_audit_log_records_the_test(admin, stored_test):
    assert admin.get("/v1/audit", action="version_tested", model="tested")["total"] == 1


def test_version_cannot_pass_on_its_calibration_samples(admin, new_model):
    model = new_model("tested-on-calibration")
    soc = run_version_test(admin, model, simulated.make_soil_table())["targets"]["SOC"]
    assert (soc["passed"], count_exclusions(soc["left_out"])) == (False, {"calibrated_on": 40})


def test_version_cannot_pass_on_repeat_scans(admin, new_model):
    scans = [
        offset_absorbance(make_prefixed_soils(f"{index}-", 10), index / 1e4) for index in range(3)
    ]
    soc = run_version_test(admin, new_model("tested-on-repeats"), pl.concat(scans))["targets"][
        "SOC"
    ]
    assert (soc["passed"], count_exclusions(soc["left_out"])) == (False, {"repeat_scan": 20})


def test_biased_version_fails(admin, new_model):
    # Other soils, with the same ids as the calibration's.
    table = simulated.make_soil_table(30, seed=3).with_columns(pl.col("SOC") + 0.1)
    test = run_version_test(admin, new_model("biased"), table)
    assert (test["passed"], test["targets"]["SOC"]["samples"]) == (False, 30)
    assert test["targets"]["SOC"]["checks"]["bias"]["value"] == pytest.approx(-0.1, abs=0.03)


def test_tests_are_listed_newest_first(admin, new_model):
    model = new_model("tested-twice")
    tests = [run_version_test(admin, model, NEW_SOILS[:count]) for count in (3, 4)]
    assert admin.get("/v1/tests", model=model)["items"] == tests[::-1]


@pytest.mark.parametrize(
    ("table", "fields", "expected_code"),
    [
        (NEW_SOILS.drop("SOC"), {}, "no_shared_property"),
        (NEW_SOILS, {"units": '{"SOC": "t/ha"}'}, "unit_conflict"),
        (NEW_SOILS, {"methods": '{"SOC": "Walkley-Black"}'}, "method_conflict"),
    ],
)
def test_unusable_dataset_is_rejected_at_submission(admin, new_model, table, fields, expected_code):
    model = new_model(f"untestable-{expected_code}")
    assert submit_version_test(admin, model, table, **fields).json()["code"] == expected_code
    assert admin.get("/v1/tests", model=model)["total"] == 0


def test_unknown_dataset_is_rejected_at_submission(admin, model):
    response = admin.http.post(f"/v1/models/{model}/versions/1/tests", json={"dataset": "none"})
    assert response.json()["code"] == "dataset_not_found"
