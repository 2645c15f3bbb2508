import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA

from benchmarks.harness.reference_data import load_r_problem, load_r_values, load_soils
from benchmarks.harness.simulated_datasets import make_training, simulate_soils
from soilcal.methods.regression.local_pls.neighbor_search import Embedding, NeighborSearch
from soilcal.methods.regression.local_pls.regressor import LocalModel, LocalPlsr
from soilcal.methods.regression.local_pls.solver import MAX_FLOAT64_VALUES


def predict_with_sklearn(x, y, query, rows, components):
    return PLSRegression(components, scale=False).fit(x[rows], y[rows]).predict(query[None])[0]


@pytest.mark.parametrize("distance", ["euclidean", "cosine", "correlation"])
def test_matches_r(distance):
    x, y, z = load_r_problem()
    model = (
        LocalPlsr(neighbors=100, components=10, distance=distance).fit(make_training(x, y)).model
    )
    np.testing.assert_allclose(
        model.predict(z), load_r_values()[f"local_{distance}"], rtol=0, atol=1e-8
    )


@pytest.mark.parametrize("distance", ["euclidean", "cosine", "correlation", "mahalanobis"])
def test_neighbors_match_brute_force(distance):
    x, queries = simulate_soils(300)[0], simulate_soils(40, seed=1)[0]
    if distance == "mahalanobis":
        whiten = PCA(20, whiten=True, svd_solver="full").fit(x).transform
        distances = cdist(whiten(queries), whiten(x))
    else:
        distances = cdist(queries, x, distance)
    neighbors = NeighborSearch(Embedding.fit(x, distance), x).find_neighbors(queries, 25)
    np.testing.assert_array_equal(neighbors, np.sort(distances.argsort(axis=1)[:, :25], axis=1))


def test_near_ties_below_float32_precision_are_resolved_exactly():
    x = np.outer([5, 1 + 2e-10, 1 + 1e-10, 1, 1, -7], np.ones(4))
    search = NeighborSearch(Embedding.fit(x, "euclidean"), x)
    assert [search.find_neighbors(np.zeros((1, 4)), count)[0].tolist() for count in (1, 3)] == [
        [3],
        [2, 3, 4],
    ]


def test_averages_over_component_counts():
    (x, y), queries = simulate_soils(80), simulate_soils(3, seed=1)[0]
    local = LocalPlsr(
        neighbors=30, distance="euclidean", average=True, min_components=2, max_components=5
    )
    nearest = cdist(queries, x).argsort(axis=1)[:, :30]
    expected = [
        np.mean([predict_with_sklearn(x, y, query, rows, count) for count in range(2, 6)])
        for query, rows in zip(queries, nearest, strict=True)
    ]
    np.testing.assert_allclose(local.fit(make_training(x, y)).model.predict(queries), expected)


@pytest.mark.parametrize(("derivative", "neighbors"), [(0, 101), (1, 100), (2, 101)])
def test_large_neighbourhoods_stay_exact_in_float32_in_any_batch(derivative, neighbors):
    dataset = load_soils("limesoda_sl125")
    x, z = np.split(np.diff(dataset.spectra.to_signal("absorbance").values, derivative), [115])
    y = dataset.numbers["SOM"].values[:115]
    assert neighbors * x.shape[1] > MAX_FLOAT64_VALUES
    model = LocalModel(
        x=x, y=y, embedding=Embedding.fit(x, "euclidean"), neighbors=neighbors,
        first_component=20, last_component=20,
    )  # fmt: skip
    nearest = cdist(z, x).argsort(axis=1)[:, :neighbors]
    expected = [
        predict_with_sklearn(x, y, query, rows, 20) for query, rows in zip(z, nearest, strict=True)
    ]
    np.testing.assert_allclose(model.predict(z), expected, rtol=0, atol=1e-4 * y.std())
    np.testing.assert_array_equal(model.predict(z[3:5]), model.predict(z)[3:5])


@pytest.mark.parametrize("inner_split", ["loo", "holdout"])
def test_tuning_selects_few_neighbors_for_two_soil_populations(inner_split):
    x, y = simulate_soils(200)
    x[100:] += 0.5
    y[100:] = 8 - y[100:]
    chosen = LocalPlsr(inner_split=inner_split).fit(make_training(x, y)).findings.chosen
    assert chosen["neighbors"] <= 100
