"""Contract tests for every registered regressor."""

from functools import cache

import numpy as np
import pytest

from benchmarks.harness.servers import ROOT
from benchmarks.harness.simulated_datasets import make_training, simulate_soils
from soilcal.core import serialization
from soilcal.fitting.fit import cross_validate
from soilcal.methods.method import get_method_classes
from soilcal.methods.regression import AnyRegressor
from soilcal.methods.regression.regressor import Regression
from tests.support.onnx_runtime import requires_wasm, run_as_onnx, run_as_wasm

FAST_PARAMETERS = {"trees": 30, "committees": 2}
TEST_X, TEST_Y = simulate_soils(30, seed=1)
# Models may store their training spectra as float32.
ONNX_TOLERANCE = 1e-4 * TEST_Y.std()


def load_documented_regressor():
    page, namespace = ROOT / "docs/architecture.md", {"__name__": __name__}
    exec(page.read_text().split("```python")[1].split("```")[0], namespace)
    return namespace["Ridge"]


@pytest.fixture(
    params=[*get_method_classes(AnyRegressor), load_documented_regressor()],
    ids=lambda regressor_class: regressor_class.__name__,
)
def regressor(request):
    return request.param(
        **{k: v for k, v in FAST_PARAMETERS.items() if k in request.param.model_fields}
    )


@cache
def fit_cached(regressor):
    return regressor.fit(make_training(*simulate_soils(60))).model


@cache
def fit_degenerate(regressor, degenerate):
    x, y = degenerate(*simulate_soils(20))
    return regressor.fit(make_training(x, y)).model, x, y


def assert_onnx_form_matches(model, x, run_function=run_as_onnx):
    predicted = run_function(model.to_onnx, x)
    np.testing.assert_allclose(predicted, model.predict(x), atol=ONNX_TOLERANCE, strict=True)


def test_predicts_new_samples(regressor):
    errors = fit_cached(regressor).predict(TEST_X) - TEST_Y
    assert np.sqrt(np.mean(errors**2)) < 0.5 * TEST_Y.std()


def test_fit_does_not_modify_its_input(regressor):
    x, y = simulate_soils(60)
    regressor.fit(make_training(x, y))
    np.testing.assert_equal((x, y), simulate_soils(60))


def test_fit_is_deterministic(regressor):
    refitted = regressor.fit(make_training(*simulate_soils(60))).model
    np.testing.assert_array_equal(refitted.predict(TEST_X), fit_cached(regressor).predict(TEST_X))


def test_serialization_round_trip_preserves_predictions(regressor):
    model = fit_cached(regressor)
    loaded = serialization.loads(serialization.dumps(model), Regression)
    np.testing.assert_allclose(loaded.predict(TEST_X), model.predict(TEST_X), rtol=0, atol=1e-12)


def test_predictions_do_not_depend_on_the_batch(regressor):
    model = fit_cached(regressor)
    single_predictions = [model.predict(row[None])[0] for row in TEST_X]
    np.testing.assert_allclose(single_predictions, model.predict(TEST_X), rtol=0, atol=1e-9)


def test_onnx_form_matches(regressor):
    model = fit_cached(regressor)
    x = np.concatenate([TEST_X, 1.5 * TEST_X[:5], simulate_soils(60)[0][:5]])
    assert_onnx_form_matches(model, x)


@requires_wasm
def test_onnx_form_matches_in_wasm(regressor):
    assert_onnx_form_matches(fit_cached(regressor), TEST_X, run_as_wasm)


def test_onnx_form_accepts_zero_rows(regressor):
    assert run_as_onnx(fit_cached(regressor).to_onnx, TEST_X[:0]).shape == (0,)


def test_non_finite_rows_do_not_affect_other_rows_in_onnx(regressor):
    model, x = fit_cached(regressor), TEST_X.copy()
    x[0], x[1, 3], x[2, 5] = np.nan, np.nan, np.inf
    predicted = run_as_onnx(model.to_onnx, x)
    np.testing.assert_allclose(predicted[3:], model.predict(TEST_X[3:]), atol=ONNX_TOLERANCE)


def test_shows_no_skill_on_replicates_of_noise(regressor):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 3)
    x = simulate_soils(40)[0][groups] + rng.normal(0, 1e-5, (120, 60))
    y = rng.normal(size=40)[groups]
    training = make_training(x, y, groups)
    if (held_out := regressor.fit(training).held_out) is None:
        held_out = cross_validate(regressor, training)
    assert np.nanmean((held_out - y) ** 2) > 0.7 * y.var()


@pytest.mark.parametrize(
    "degenerate",
    [
        lambda x, y: (x, np.full(len(y), 2.0)),
        lambda x, y: (np.full_like(x, 0.3), y),
        lambda x, y: (x[:, :1].copy(), y),
        lambda x, y: (x[:3], y[:3]),
        lambda x, y: (np.tile(x[:2], (10, 1)), y),
    ],
    ids=["constant target", "constant spectra", "one band", "three rows", "two spectra"],
)
class TestDegenerateInput:
    def test_predictions_are_bounded(self, regressor, degenerate):
        model, x, y = fit_degenerate(regressor, degenerate)
        predicted, margin = model.predict(x), np.ptp(y) + 1e-9
        assert ((predicted >= y.min() - margin) & (predicted <= y.max() + margin)).all()

    def test_onnx_form_matches(self, regressor, degenerate):
        model, x, _ = fit_degenerate(regressor, degenerate)
        assert_onnx_form_matches(model, x)
