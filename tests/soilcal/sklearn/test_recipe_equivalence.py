"""Every class gives the numbers of its stage in a recipe."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.harness.simulated_datasets import POSITIONS, make_calibration_plan, make_dataset
from soilcal.core.spectra import Spectra
from soilcal.methods.preprocessing.chain import Preprocessed
from soilcal.sklearn import (
    CARS,
    PLSR,
    SNV,
    SPXY,
    Absorbance,
    ContinuumRemoval,
    Exclude,
    KennardStone,
    RandomForest,
    SavitzkyGolay,
    Trim,
)
from soilcal.sklearn.outlier_detector import OutlierDetector
from soilcal.sklearn.regressor import MethodRegressor
from soilcal.sklearn.selector import BandSelector
from soilcal.sklearn.transformer import StepTransformer
from tests.support.sklearn_estimators import X_NEW, X, Y, list_class_names, make_estimator

SITES = [f"site {7 * (row // 4) % 10}" for row in range(len(X))]
NAMES = [f"{position:g}" for position in POSITIONS]
CONTAINERS = {
    "array": lambda x: x,
    "pandas": lambda x: pd.DataFrame(x, columns=NAMES),
    "pandas with numeric labels": lambda x: pd.DataFrame(x, columns=POSITIONS),
    "polars": lambda x: pl.DataFrame(x, schema=NAMES, orient="row"),
}


def dump_stage(estimator):
    return estimator.to_method().model_dump()


def fit_recipe(recipe, x=X, signal="absorbance", targets=None, **spec):
    targets = targets or {"y": Y}
    dataset = make_dataset(x, signal=signal, texts={"g": SITES}, **targets)
    plan = make_calibration_plan(dataset, recipe=recipe, targets=list(targets), **spec)
    return list(plan.fit_final_models().values())


@pytest.mark.parametrize("name", list_class_names(StepTransformer))
@pytest.mark.parametrize("direction", [1, -1])
def test_transformer_matches_its_step(name, direction):
    transformer = make_estimator(name, wavelengths=POSITIONS[::direction], signal="reflectance")
    spectra = Spectra.from_arrays(10**-X, POSITIONS, "reflectance")
    chain = Preprocessed.from_spectra(spectra).apply_steps([transformer.to_method()]).chain
    restored = pickle.loads(pickle.dumps(clone(transformer).fit(10 ** -X[:, ::direction])))
    actual = restored.transform(10 ** -X_NEW[:, ::direction])
    np.testing.assert_allclose(actual[:, ::direction], chain.apply(10**-X_NEW), atol=1e-12)
    names = restored.get_feature_names_out().astype(float)
    np.testing.assert_array_equal(names[::direction], chain.grid.positions)


@pytest.mark.parametrize("name", list_class_names(BandSelector))
def test_selector_matches_its_recipe(name):
    selector = make_estimator(name, wavelengths=POSITIONS[::-1], seed=3).fit(X[:, ::-1], Y, SITES)
    [fitted] = fit_recipe({"select": dump_stage(selector)}, group_by="g", seed=3)
    expected = fitted.blend.pipelines[0].chain.grid.positions[::-1]
    np.testing.assert_array_equal(POSITIONS[::-1][selector.get_support()], expected)
    np.testing.assert_array_equal(selector.wavelengths_, expected)
    assert selector.findings_ == fitted.members[0].selection


@pytest.mark.parametrize("name", list_class_names(MethodRegressor))
def test_regressor_matches_its_recipe(name):
    regressor = make_estimator(name, wavelengths=POSITIONS[::-1], seed=3).fit(X[:, ::-1], Y, SITES)
    [fitted] = fit_recipe({"regress": dump_stage(regressor)}, group_by="g", seed=3)
    np.testing.assert_allclose(regressor.predict(X_NEW[:, ::-1]), fitted.predict(X_NEW)[0], 1e-9)
    assert regressor.findings_ == fitted.members[0].regression


@pytest.mark.parametrize("name", ["PLSR", "Multitask"])
def test_several_targets_with_missing_values_match_the_recipe(name):
    targets = {"a": Y, "b": np.where(np.arange(len(Y)) % 7, 10 * X[:, 10] + Y, np.nan)}
    pipeline = make_pipeline(make_estimator(name)).fit(X, pd.DataFrame(targets))
    fitted = fit_recipe({"regress": dump_stage(pipeline[0])}, targets=targets)
    expected = np.column_stack([target.predict(X_NEW)[0] for target in fitted])
    np.testing.assert_allclose(pipeline.predict(X_NEW), expected, 1e-9)


@pytest.mark.parametrize("name", list_class_names(OutlierDetector))
def test_outlier_detector_matches_its_recipe(name):
    detector = make_estimator(name)
    labels = detector.fit_predict(X, pd.DataFrame({"other": -Y, "y": Y}))
    [fitted] = fit_recipe({"outliers": dump_stage(detector)})
    assert np.flatnonzero(labels == -1).tolist() == fitted.left_out.tolist() != []
    assert list(detector.reasons_.values()) == fitted.reasons


@pytest.mark.parametrize("splitter", [KennardStone(), SPXY(0.6)])
@pytest.mark.parametrize("groups", [None, SITES])
def test_splitter_matches_the_holdout_scheme(splitter, groups):
    scheme = {"method": "holdout", "split": splitter.split_name, "fraction": splitter.fraction}
    dataset = make_dataset(X, texts={"g": SITES}, y=Y)
    plan = make_calibration_plan(dataset, validation=scheme, group_by=groups and "g")
    [expected] = plan.scheme.split_rows(plan.study.build_split_data("y", True, 0))
    [(train, test)] = splitter.split(X, Y, groups)
    np.testing.assert_array_equal(test, expected)
    assert sorted([*train, *test]) == list(range(len(X)))


def test_splitter_works_in_cross_validation():
    [score] = cross_val_score(PLSR(), X, Y, cv=KennardStone())
    assert score > 0.9


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_pipeline_carries_positions_gaps_and_signal(container, output):
    convert, wavelengths = CONTAINERS[container], POSITIONS if container == "array" else None
    pipeline = make_pipeline(
        Absorbance(signal="reflectance", wavelengths=wavelengths),
        Exclude([(1600, 1600)]),
        ContinuumRemoval(),
        SavitzkyGolay(window=5, derivative=1),
        Trim(end=2000),
        SNV(),
        CARS(runs=5),
        PLSR(),
    ).set_output(transform=output)
    *steps, select, regress = map(dump_stage, pipeline)
    recipe = {"preprocess": steps, "select": select, "regress": regress}
    [fitted] = fit_recipe(recipe, 10**-X, "reflectance")
    actual = pipeline.fit(convert(10**-X), Y).predict(convert(10**-X_NEW))
    np.testing.assert_allclose(actual, fitted.predict(10**-X_NEW)[0], 1e-9)
    names = pipeline[:-1].get_feature_names_out().astype(float)
    np.testing.assert_array_equal(names, fitted.blend.pipelines[0].chain.grid.positions)


def test_pipeline_without_wavelengths_matches_the_recipe():
    pipeline = make_pipeline(SavitzkyGolay(window=11, derivative=1), SNV(), CARS(), PLSR())
    *steps, select, regress = map(dump_stage, pipeline)
    [fitted] = fit_recipe({"preprocess": steps, "select": select, "regress": regress})
    np.testing.assert_allclose(pipeline.fit(X, Y).predict(X_NEW), fitted.predict(X_NEW)[0], 1e-9)


@pytest.mark.parametrize("y", [Y, np.column_stack([Y, Y**2])])
def test_coefficients_reproduce_the_predictions_in_column_order(y):
    order = np.random.default_rng(0).permutation(len(POSITIONS))
    regressor = PLSR(wavelengths=POSITIONS[order]).fit(X[:, order], y)
    actual = X_NEW[:, order] @ regressor.coef_.T + regressor.intercept_
    np.testing.assert_allclose(actual, PLSR().fit(X, y).predict(X_NEW), 1e-9)


def test_nonlinear_regressor_has_no_coefficients():
    assert not hasattr(RandomForest(trees=10, mtry=2).fit(X, Y), "coef_")
