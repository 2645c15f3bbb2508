"""The generated classes' signatures, docstrings, stub and parameter errors."""

import inspect
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import soilcal.sklearn
from soilcal.methods.regression.linear import LinearModel
from soilcal.methods.regression.regressor import Regressor, TunedRegression
from soilcal.recipes.catalogue import build_catalogue
from soilcal.sklearn import CARS, PLSR, Boxplot, KennardStone, SavitzkyGolay
from soilcal.sklearn.base import MethodEstimator
from soilcal.sklearn.factory import build_estimator_class
from soilcal.sklearn.regressor import MethodRegressor
from tests.soilcal.sklearn.make_stub import STUB_PATH, build_stub
from tests.support.sklearn_estimators import X, Y, list_class_names

CLASSES = [getattr(soilcal.sklearn, name) for name in list_class_names(MethodEstimator)]


class MeanRegressor(Regressor):
    """Predict the mean."""

    method: Literal["mean"] = "mean"
    offset: float = 0
    """A constant to add."""

    def fit(self, training):
        slopes = np.zeros(len(training.positions))
        intercept = training.y.mean() + self.offset
        return TunedRegression(LinearModel(coefficients=slopes, intercept=intercept))


def test_every_method_in_the_catalogue_has_a_class():
    catalogue = build_catalogue()
    entries = catalogue.preprocess + catalogue.outliers + catalogue.select + catalogue.regress
    methods = [item.method_class.model_fields["method"].default for item in CLASSES]
    assert methods == [entry.method for entry in entries]


def test_new_method_needs_no_further_code():
    regressor = build_estimator_class(MeanRegressor, MethodRegressor)(offset=2).fit(X, Y)
    np.testing.assert_allclose(regressor.predict(X), Y.mean() + 2)


@pytest.mark.parametrize("estimator_class", CLASSES)
def test_signature_has_the_documented_parameters_and_defaults(estimator_class):
    parameters = inspect.signature(estimator_class).parameters
    for name, field in estimator_class.method_class.model_fields.items():
        if name != "method":
            default = inspect.Parameter.empty if field.is_required() else field.default
            assert parameters[name].default == default
    assert all(f"\n    {name}: " in estimator_class.__doc__ for name in parameters)


def test_stub_is_current():
    assert STUB_PATH.read_text() == build_stub(), "run python -m tests.soilcal.sklearn.make_stub"


def test_reference_page_lists_every_class():
    page = (Path(__file__).parents[3] / "docs/reference/sklearn.md").read_text()
    assert [name for name in soilcal.sklearn.__all__ if f"`{name}`" not in page] == []


def test_parameter_grid_may_hold_numpy_values():
    search = GridSearchCV(PLSR(), {"components": np.array([1, 5])}, cv=2).fit(X, Y)
    assert search.best_params_ == {"components": 5}


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (CARS(runs=1), "runs=1 in CARS: Input should be greater than or equal to 2"),
        (PLSR(folds="all"), "folds='all' in PLSR: .*integer.*, or .*'loo'"),
        (PLSR(seed=None), "seed=None in PLSR"),
        (PLSR(components=50), "components is 50, but a fit on 40 samples"),
        (SavitzkyGolay(window=4), r"window \(4\) must be odd"),
        (SavitzkyGolay(window=5, window_nm=9), r"window=5, window_nm=9\): set window or"),
        (SavitzkyGolay(window=101), "savgol over 101 bands.*n_features = 60"),
        (Boxplot(["a", "b"]), r"properties is \['a', 'b'\], but y has 1 columns"),
    ],
)
def test_invalid_parameter_is_named_with_its_value(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, Y)


def test_unknown_property_raises():
    with pytest.raises(ValueError, match=r"properties has 'clay', but .* \['SOC'\]"):
        Boxplot(["clay"]).fit(X, pd.DataFrame({"SOC": Y}))


def test_invalid_fraction_raises():
    with pytest.raises(ValueError, match="fraction=70 in KennardStone"):
        next(KennardStone(70).split(X))


@pytest.mark.parametrize(
    ("groups", "message"), [([1] * 40, "40 values in 1 groups"), ([1, 2], "groups has 2 labels")]
)
def test_invalid_groups_raise(groups, message):
    with pytest.raises(ValueError, match=message):
        PLSR().fit(X, Y, groups)
