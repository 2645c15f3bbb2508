"""The scikit-learn estimator `SpectralRegressor`."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from benchmarks.harness.simulated_datasets import (
    PLSR,
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    predict_spectra,
    simulate_soils,
)
from soilcal import SpectralRegressor
from soilcal.core.spectra import Spectra

X, Y = simulate_soils(60)
X_NEW = simulate_soils(8, seed=1)[0]


def test_sklearn_estimator_checks_pass():
    results = check_estimator(SpectralRegressor(recipe=PLSR), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
    } == {}


@pytest.mark.parametrize("recipe", ["auto", PLSR | {"transform": "log"}])
def test_predictions_match_the_served_model(recipe):
    sites = [str(row // 5) for row in range(60)]
    model = calibrate_dataset(
        make_dataset(X, y=Y, texts={"g": sites}), recipe=recipe, group_by="g", seed=2
    )
    estimator = SpectralRegressor(POSITIONS[::-1], recipe=recipe, seed=2).fit(X[:, ::-1], Y, sites)
    expected = [
        [prediction.value, prediction.lower, prediction.upper]
        for prediction in predict_spectra(model, X_NEW)
    ]
    actual = np.column_stack(estimator.predict(X_NEW[:, ::-1], return_interval=True))
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_rejected_spectrum_has_nan_bounds():
    estimator = SpectralRegressor(POSITIONS, recipe=PLSR).fit(X, Y)
    values, bounds = estimator.predict(X_NEW[:1] + 0.1 * np.sin(POSITIONS), return_interval=True)
    assert np.isfinite(values).all() and np.isnan(bounds).all()


def test_grid_search_tunes_the_recipe_in_a_pipeline():
    recipes = [{"regress": {"method": "plsr", "components": count}} for count in (1, 5)]
    steps = make_pipeline(
        FunctionTransformer(np.log10),
        FunctionTransformer(np.negative),
        SpectralRegressor(POSITIONS),
    )
    search = GridSearchCV(steps, {"spectralregressor__recipe": recipes}, cv=3).fit(10**-X, Y)
    assert search.best_params_ == {"spectralregressor__recipe": recipes[1]}


def test_groups_are_routed_in_cross_validation():
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = SpectralRegressor(POSITIONS, recipe=PLSR).set_fit_request(groups=True)
        groups = {"groups": np.arange(60) // 6}
        assert cross_val_score(estimator, X, Y, cv=GroupKFold(3), params=groups).min() > 0.9


def test_percent_reflectance_is_recognized_without_signal():
    explicit = SpectralRegressor(POSITIONS, "reflectance_percent", PLSR).fit(100 * 10**-X, Y)
    inferred = SpectralRegressor(POSITIONS, recipe=PLSR).fit(100 * 10**-X, Y)
    assert inferred.signal_ == "reflectance_percent"
    np.testing.assert_array_equal(
        inferred.predict(100 * 10**-X_NEW), explicit.predict(100 * 10**-X_NEW)
    )


@pytest.mark.parametrize(
    ("signal", "scale"), [("absorbance", 100), ("reflectance", 100), (None, 30_000), ("abs", 1)]
)
def test_values_implausible_for_the_signal_raise(signal, scale):
    with pytest.raises(ValueError, match="signal"):
        SpectralRegressor(POSITIONS, signal, PLSR).fit(scale * 10**-X, Y)


def test_to_model_requires_a_known_signal():
    with pytest.raises(ValueError, match="Set signal"):
        SpectralRegressor(POSITIONS, recipe=PLSR).fit(10**-X, Y).to_model()


@pytest.mark.parametrize("coverage", [90, 0, 1, float("nan"), "0.9"])
def test_coverage_outside_the_unit_interval_raises(coverage):
    estimator = SpectralRegressor(POSITIONS, recipe=PLSR).fit(X, Y)
    with pytest.raises(ValueError, match="coverage must be a fraction"):
        estimator.predict(X_NEW, return_interval=True, coverage=coverage)


@pytest.mark.parametrize(
    "recipe",
    [
        PLSR,
        {
            "select": {"method": "vip"},
            "regress": {"method": "multitask", "lambda_b": 2, "lambda_e": 1},
        },
    ],
)
def test_several_targets_match_the_served_model(recipe):
    clay, silt = 5 * Y, 50 * X[:, 5] + np.random.default_rng(0).normal(0, 0.2, len(Y))
    targets = {"clay": clay, "silt": silt, "sand": 100 - clay - silt}
    targets["SOC"] = np.where(np.arange(len(Y)) % 7, np.sqrt(Y), np.nan)
    dataset = make_dataset(X, **targets)
    model = calibrate_dataset(dataset, recipe=recipe, targets=list(targets))
    spectra = Spectra.from_arrays(X_NEW, POSITIONS, "absorbance")
    estimates = model.estimate(spectra).targets.values()
    expected = np.array([[item.value, item.lower, item.upper] for item in estimates])
    estimator = SpectralRegressor(POSITIONS, recipe=recipe).fit(X, pd.DataFrame(targets))
    values, bounds = estimator.predict(X_NEW, return_interval=True)
    np.testing.assert_allclose(np.dstack([values, bounds]), expected.transpose(2, 0, 1), 1e-9)
    np.testing.assert_allclose(values[:, :3].sum(axis=1), 100)


def test_grid_search_tunes_a_nested_parameter():
    recipe = deepcopy(PLSR)
    grid = {"recipe__regress__components": np.array([1, 5])}
    search = GridSearchCV(SpectralRegressor(recipe=recipe), grid, cv=3).fit(X, Y)
    assert search.best_estimator_.recipe == {"regress": {"method": "plsr", "components": 5}}
    assert recipe == PLSR


@pytest.mark.parametrize("step", ["1", "savgol"])
def test_preset_step_is_addressed_by_index_or_method(step):
    estimator = SpectralRegressor(recipe="regional-library")
    parameters = estimator.set_params(**{f"recipe__preprocess__{step}__order": 3}).get_params()
    assert parameters["recipe__preprocess__1__order"] == 3
    assert parameters["recipe__select__runs"] == 50


def test_nested_parameter_of_an_omitted_regressor_sets_the_default_one():
    estimator = SpectralRegressor(recipe={}).set_params(recipe__regress__components=2)
    assert estimator.recipe == {"regress": {"method": "plsr", "components": 2}}


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("auto", "recipe__regress__components"),
        (PLSR, "recipe__regress__component"),
        (PLSR, "recipe__select__runs"),
        ("veris-pcr", "recipe__preprocess__9__window"),
    ],
)
def test_unknown_nested_parameter_is_named_with_its_value(recipe, name):
    with pytest.raises(ValueError, match=f"{name}=7"):
        SpectralRegressor(recipe=recipe).set_params(**{name: 7})


def test_column_names_are_the_wavelengths():
    estimator = SpectralRegressor(signal="absorbance", recipe=PLSR)
    model = estimator.fit(pd.DataFrame(X, columns=POSITIONS), Y).to_model()
    np.testing.assert_array_equal(model.calibration.mean.grid.positions, POSITIONS)


def test_recipe_with_positions_requires_wavelengths():
    with pytest.raises(ValueError, match="trim step needs the band positions"):
        SpectralRegressor(recipe="regional-library").fit(X, Y)
