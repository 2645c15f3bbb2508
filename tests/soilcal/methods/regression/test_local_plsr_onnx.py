import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter
from sklearn.linear_model import LinearRegression

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_datasets import make_training, simulate_soils
from soilcal.methods.regression.local_pls.neighbor_search import Embedding
from soilcal.methods.regression.local_pls.regressor import LocalModel, LocalPlsr
from soilcal.methods.regression.local_pls.solver import MAX_FLOAT64_VALUES
from tests.support.onnx_runtime import build_model, requires_wasm, run_as_onnx, run_as_wasm

DISTANCES = ["euclidean", "mahalanobis", "correlation", "cosine"]
X, Y = simulate_soils(200)[:2]
QUERIES = simulate_soils(20, seed=1)[0]


def make_model(x=X, y=Y, distance="euclidean", neighbors=40, components=(4, 12)):
    return LocalModel(
        x=x, y=y, embedding=Embedding.fit(x, distance), neighbors=neighbors,
        first_component=components[0], last_component=components[1],
    )  # fmt: skip


def assert_equal_predictions(model, queries=QUERIES, tolerance=1e-8, run=run_as_onnx):
    expected = model.predict(queries)
    assert_allclose(run(model.to_onnx, queries), expected, rtol=0, atol=tolerance * Y.std())


@pytest.mark.parametrize("distance", DISTANCES)
def test_matches_predict_for_each_distance(distance):
    assert_equal_predictions(make_model(distance=distance))


@pytest.mark.parametrize(
    ("neighbors", "components"),
    [(1, (1, 1)), (3, (1, 3)), (25, (24, 24)), (25, (1, 25)), (200, (7, 7))],
)
def test_matches_predict_for_each_component_range(neighbors, components):
    assert_equal_predictions(make_model(neighbors=neighbors, components=components))


@pytest.mark.parametrize("distance", DISTANCES)
def test_duplicate_spectra_at_the_cutoff_resolve_to_the_first_rows(distance):
    x = np.tile(X[:29, :37], (7, 1))[:200]
    model = make_model(x, distance=distance, neighbors=45, components=(2, 4))
    assert_equal_predictions(model, QUERIES[:, :37])


@pytest.mark.parametrize("band_count", [4, 40])
def test_near_ties_below_float32_precision_select_the_same_neighbors(band_count):
    x = np.outer([5, 1 + 2e-10, 1 + 1e-10, 1, 1, -7], np.ones(band_count))
    model = make_model(x, Y[:6], neighbors=3, components=(1, 1))
    assert_allclose(run_as_onnx(model.to_onnx, np.zeros((1, band_count))), Y[2:5].mean())


@pytest.mark.parametrize("distance", DISTANCES)
def test_matches_predict_on_one_band(distance):
    model = make_model(X[:, :1].round(2), distance=distance, components=(1, 1))
    assert_equal_predictions(model, QUERIES[:, :1].round(2))


def test_components_beyond_the_rank_add_nothing():
    mixing = np.random.default_rng(0).normal(size=(3, 30))
    assert_equal_predictions(make_model(X[:, ::10][:, :3] @ mixing), QUERIES[:, :30])


@pytest.mark.parametrize("distance", DISTANCES)
def test_constant_spectra_predict_the_mean_of_the_first_rows(distance):
    model = make_model(np.ones_like(X), distance=distance)
    assert_allclose(run_as_onnx(model.to_onnx, QUERIES), Y[:40].mean())


def test_an_ill_conditioned_fit_on_real_soils_matches_predict():
    dataset = load_soils("nirsoil")
    y = dataset.numbers["Ciso"].values
    x, y = savgol_filter(dataset.spectra.values, 11, 2, deriv=2)[~np.isnan(y)], y[~np.isnan(y)]
    is_training = np.arange(len(y)) % 4 > 0
    regressor = LocalPlsr(neighbors=200, components=15, distance="euclidean")
    model = regressor.fit(make_training(x[is_training], y[is_training])).model
    queries = x[~is_training][70:80]  # With float32 products, one is off by 1e-2 SD.
    assert_allclose(
        run_as_onnx(model.to_onnx, queries), model.predict(queries), atol=1e-4 * y.std()
    )


def test_a_constant_target_is_predicted():
    assert_allclose(run_as_onnx(make_model(y=np.full(200, 2.0)).to_onnx, QUERIES), 2)


def test_matches_predict_where_the_solver_stores_float32():
    neighbors = MAX_FLOAT64_VALUES // X.shape[1] + 1
    x, y = simulate_soils(neighbors + 50)[:2]
    regressor = LocalPlsr(neighbors=neighbors, components=3, distance="euclidean")
    assert_equal_predictions(regressor.fit(make_training(x, y)).model)


@pytest.mark.parametrize("run", [run_as_onnx, pytest.param(run_as_wasm, marks=requires_wasm)])
def test_a_nan_row_does_not_affect_other_rows(run):
    model, queries = make_model(distance="correlation"), QUERIES.copy()
    queries[0, 3] = np.nan
    assert_allclose(run(model.to_onnx, queries), [np.nan, *model.predict(QUERIES[1:])])


def test_an_empty_batch_has_no_predictions():
    assert run_as_onnx(make_model().to_onnx, QUERIES[:0]).shape == (0,)


def test_models_on_overlapping_rows_store_each_spectrum_once():
    first, second = make_model(X[:150], Y[:150]), make_model(X[50:], Y[50:], "cosine")
    file = build_model(lambda x: first.to_onnx(x) + second.to_onnx(x), QUERIES)
    assert len(file) < 0.8 * X.nbytes


@pytest.mark.parametrize("is_exported", [False, True])
def test_components_after_convergence_give_the_least_squares_fit(is_exported):
    x = np.random.default_rng(0).normal(size=(70, 700))
    x[:, :3] += 20 * np.random.default_rng(1).normal(size=(70, 3))
    x, queries, y = x[:50], x[50:], Y[:50]
    model = make_model(x, y, neighbors=50, components=(49, 49))
    predicted = run_as_onnx(model.to_onnx, queries) if is_exported else model.predict(queries)
    assert_allclose(predicted, LinearRegression().fit(x, y).predict(queries), atol=1e-8 * y.std())
