"""A validation's label states the splits that were made."""

import pytest

from benchmarks.harness.simulated_datasets import calibrate_dataset, make_dataset, simulate_soils

X, Y = simulate_soils(40)
GROUPS = [f"g{row // 10}" for row in range(40)]


def calibrate_grouped(column, **options):
    dataset = make_dataset(X, y=Y, texts={column: GROUPS})
    return calibrate_dataset(dataset, group_by=column, **options).description.targets["y"]


@pytest.mark.parametrize("column", ["site", "location"])
def test_fold_label_names_the_group_column(column):
    target = calibrate_grouped(column, validation={"method": "kfold", "folds": 10})
    assert target.validation.scheme == f"4 folds by {column}"
    assert f"on 4 folds by {column}:" in target.verdict.message


@pytest.mark.parametrize(
    ("validation", "expected"),
    [
        ({"method": "loo"}, "4 folds by location"),
        ({"method": "bootstrap", "repeats": 3}, "3 random splits by location"),
        ({"method": "holdout", "fraction": 0.5}, "random holdout by location, 50% for calibration"),
    ],
)
def test_other_schemes_name_the_group_column(validation, expected):
    assert calibrate_grouped("location", validation=validation).validation.scheme == expected


def test_fewer_samples_than_folds_are_labelled_with_the_actual_count():
    calibration = calibrate_dataset(
        make_dataset(X[:7], y=Y[:7]), validation={"method": "kfold", "folds": 10}
    )
    assert calibration.description.targets["y"].validation.scheme == "7 random folds"
