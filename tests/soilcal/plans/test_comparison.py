"""Comparisons of recipes and their leaderboards."""

import pytest
from pydantic import ValidationError

from benchmarks.harness.simulated_datasets import (
    calibrate_dataset,
    compare_recipes,
    make_dataset,
    simulate_soils,
)
from soilcal.core.errors import InputError
from soilcal.methods.regression.pcr.regressor import Pcr
from soilcal.methods.selection.cars import Cars
from soilcal.plans.comparison import build_row_spec
from soilcal.recipes.specs import ComparisonSpec

X, Y = simulate_soils(50)
DATASET = make_dataset(X, y=Y)
PLSR, PCR = {"method": "plsr"}, {"method": "pcr"}


def test_shared_band_selection_runs_once(monkeypatch):
    seeds, select = [], Cars.select
    monkeypatch.setattr(Cars, "select", lambda *args: seeds.append(args[1].seed) or select(*args))
    grid = {"select": [None, {"method": "cars"}], "regress": [PLSR, PCR]}
    rows = compare_recipes(DATASET, recipes=grid, validation={"method": "kfold", "folds": 3})
    assert [(row.select, row.regress) for row in rows] == [
        (None, "plsr"),
        (None, "pcr"),
        ("cars", "plsr"),
        ("cars", "pcr"),
    ]
    assert len(seeds) == len(set(seeds)) == 4
    assert rows[2].bands == rows[3].bands < rows[0].bands == 60


def test_each_row_is_reproduced_by_its_calibration():
    request = {
        "recipes": {"preprocess": [[{"method": "snv"}], []], "select": [{"method": "cars"}]},
        "validation": [
            {"method": "kfold", "folds": 3},
            {"method": "holdout", "split": "kennard_stone"},
        ],
        "seed": 5,
    }
    spec = ComparisonSpec.model_validate(request | {"targets": ["y"]})
    for row in compare_recipes(DATASET, **request):
        model = calibrate_dataset(DATASET, **build_row_spec(spec, row).model_dump())
        assert model.description.targets["y"].validation == row.validation


def test_rows_are_ranked_with_bootstrap_intervals():
    poor, best, equal = compare_recipes(
        DATASET, recipes={"regress": [PCR | {"components": 1}, PLSR, PLSR]}
    )
    assert [(row.rank, row.tied_with_best) for row in (poor, best, equal)] == [
        (3, False),
        (1, True),
        (2, True),
    ]
    low, high = best.rmse_interval
    # The RMSE of 50 normal errors has a standard error of a tenth of itself.
    assert (high - low) / best.validation.rmse == pytest.approx(2 * 1.96 / 10, rel=0.3)
    assert low < best.validation.rmse < high


def test_failed_recipe_does_not_fail_other_rows(monkeypatch):
    monkeypatch.setattr(Pcr, "fit", lambda *_: 1 / 0)
    invalid_regressor = PLSR | {"components": 99}
    rows = compare_recipes(DATASET, recipes={"regress": [invalid_regressor, PCR, PLSR]})
    assert [row.error and row.error.code for row in rows] == [
        "too_many_components",
        "method_failed",
        None,
    ]
    assert rows[2].rank == 1


def test_comparison_without_a_valid_recipe_raises():
    with pytest.raises(InputError, match="99"):
        compare_recipes(DATASET, recipes={"regress": [PLSR | {"components": 99}]})


def test_oversized_recipe_grid_raises():
    with pytest.raises(ValidationError, match="10000 recipes"):
        compare_recipes(DATASET, recipes={"regress": [PLSR] * 100, "select": [None] * 100})
