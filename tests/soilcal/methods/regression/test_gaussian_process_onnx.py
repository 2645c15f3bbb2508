import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.harness.simulated_datasets import make_training, simulate_soils
from soilcal.methods.regression.gaussian_process.local_regressor import LocalGaussianProcess
from soilcal.methods.regression.gaussian_process.regressor import GaussianProcess
from tests.support.onnx_runtime import build_model, requires_wasm, run_as_onnx, run_as_wasm

X, Y = simulate_soils(100)[:2]
QUERIES = np.vstack([simulate_soils(20, seed=1)[0], X[:5]])


def assert_equal_predictions(regressor, x=X, queries=QUERIES, run=run_as_onnx):
    model = regressor.fit(make_training(x, Y)).model
    assert_allclose(run(model.to_onnx, queries), model.predict(queries), atol=1e-6 * Y.std())


@pytest.mark.parametrize(
    "regressor",
    [
        GaussianProcess(),
        GaussianProcess(components=10, regions=5),
        GaussianProcess(max_points=50),
        LocalGaussianProcess(),
    ],
    ids=["bands", "components", "sparse", "local"],
)
def test_matches_predict(regressor):
    assert_equal_predictions(regressor)


@requires_wasm
def test_matches_predict_in_wasm():
    assert_equal_predictions(GaussianProcess(components=10), run=run_as_wasm)


def test_matches_predict_on_one_band():
    assert_equal_predictions(GaussianProcess(), X[:, :1], QUERIES[:, :1])


def test_matches_predict_with_a_constant_region():
    assert_equal_predictions(GaussianProcess(), np.where(np.arange(X.shape[1]) < 30, 1, X))


@pytest.mark.parametrize("regressor", [GaussianProcess(components=5), LocalGaussianProcess()])
def test_matches_predict_on_constant_spectra(regressor):
    assert_equal_predictions(regressor, np.ones_like(X))


def test_targets_on_overlapping_rows_store_each_spectrum_once():
    first = GaussianProcess().fit(make_training(X[:80], Y[:80])).model
    second = GaussianProcess().fit(make_training(X[20:], Y[20:] ** 2)).model
    file = build_model(lambda x: first.to_onnx(x) + second.to_onnx(x), QUERIES)
    assert len(file) < 0.8 * X.nbytes
