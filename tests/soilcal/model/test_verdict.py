"""A target's verdict, from cross-validation and from test datasets."""

import pytest

from benchmarks.harness.simulated_datasets import calibrate_dataset, make_dataset, simulate_soils
from soilcal.core.errors import InputError
from soilcal.core.verdict import Evidence, make_verdict

X, Y = simulate_soils(80)
X_TEST, Y_TEST = simulate_soils(40, seed=1)
FOLD_EVIDENCE = Evidence("random folds", 80, 0.97, 6)


def validate_on_test_dataset(values, unit="%"):
    test = make_dataset(X_TEST, y=values, unit=unit)
    test = test.model_copy(update={"ids": [f"T{row}" for row in range(40)]})
    validation = {"method": "dataset", "dataset": "test"}
    model = calibrate_dataset(make_dataset(X, y=Y, unit="%"), {"test": test}, validation=validation)
    return model.description.targets["y"]


def test_cross_validation_alone_never_replaces_the_laboratory():
    verdict = calibrate_dataset(make_dataset(X, y=Y)).description.targets["y"].verdict
    assert verdict.category == "excellent" and "stand in" not in verdict.message


def test_passed_test_dataset_can_replace_the_laboratory():
    assert "stand in" in validate_on_test_dataset(Y_TEST).verdict.message


def test_failed_test_dataset_overrides_cross_validation():
    target = validate_on_test_dataset(Y_TEST + 1.2)
    [test] = target.tests.values()
    assert target.validation.r2 < 0 and target.verdict.category == "no_better_than_mean"
    assert (test.passed, test.coverage) == (False, 0)
    assert {interval.observed for interval in target.intervals} == {0}


def test_test_dataset_unit_is_converted():
    assert validate_on_test_dataset(Y_TEST * 10, "g/kg").validation.rmse == pytest.approx(
        validate_on_test_dataset(Y_TEST).validation.rmse
    )


def test_incompatible_test_dataset_unit_raises():
    with pytest.raises(InputError, match="cmol"):
        validate_on_test_dataset(Y_TEST, "cmol/kg")


@pytest.mark.parametrize(
    ("evidence", "category"),
    [
        (Evidence("a test", 30, 0.8, 2.2, True), "good"),
        (Evidence("a test", 30, 0.95, 4.5, False), "moderate"),
        (Evidence("a test", 30, -0.14, 0.9, False), "no_better_than_mean"),
        (Evidence("a handful", 4, -1, 0.7), "excellent"),
    ],
)
def test_worst_evidence_determines_the_verdict(evidence, category):
    verdict = make_verdict(FOLD_EVIDENCE, [Evidence("a good test", 30, 0.97, 6, True), evidence])
    assert verdict.category == category
    assert (evidence.source in verdict.message) == (evidence.samples >= 10)
