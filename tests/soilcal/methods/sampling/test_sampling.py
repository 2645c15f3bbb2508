from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.harness.reference_data import load_r_problem, load_r_values, load_soils
from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.spectra import Spectra
from soilcal.methods.sampling.kennard_stone import select_kennard_stone
from soilcal.methods.sampling.kmeans import select_kmeans
from soilcal.methods.sampling.lab_selection import select_lab_samples
from soilcal.methods.sampling.spxy import select_spxy
from tests.support.memory import measure_peak_bytes


def select_by_brute_force(distances, count):
    selected = list(np.unravel_index(distances.argmax(), distances.shape))
    while len(selected) < count:
        nearest = distances[selected].min(axis=0)
        nearest[selected] = -1
        selected.append(nearest.argmax())
    return selected


def test_kennard_stone_matches_r():
    selected = select_kennard_stone(load_r_problem()[0], 60).tolist()
    expected = load_r_values()["kennard_stone"]
    assert (set(selected[:2]), selected[2:]) == (set(expected[:2]), expected[2:])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["noise", "tight clusters", "tiny", "ties"])
def test_selection_matches_brute_force(kind, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(330, 1 + 9 * seed))
    x = {
        "noise": noise,
        "tight clusters": 1e-5 * noise + rng.integers(3, size=(330, 1)),
        "tiny": 1e-25 * noise,
        "ties": rng.integers(4, size=(330, 1 + seed)).astype(float),
    }[kind]
    y = rng.lognormal(size=(330, 1 + seed % 2))
    x_distances, y_distances = cdist(x, x), cdist(y, y)
    assert select_kennard_stone(x, 330).tolist() == select_by_brute_force(x_distances, 330)
    assert select_spxy(x, y, 250).tolist() == select_by_brute_force(
        x_distances / x_distances.max() + y_distances / y_distances.max(), 250
    )


def test_identical_rows_are_selected_in_order_without_duplicates():
    x = np.r_[np.ones((5, 3)), np.random.default_rng(0).normal(size=(5, 3))]
    assert [row for row in select_kennard_stone(x, 10) if row < 5] == [0, 1, 2, 3, 4]
    assert sorted(select_kmeans(x, 10, seed=0)) == list(range(10))
    assert select_spxy(np.ones((300, 2)), np.ones(300), 200).tolist() == list(range(200))
    assert select_kennard_stone(x[:1], 1).tolist() == [0]


def test_memory_is_linear_in_the_rows():
    x = np.random.default_rng(0).normal(size=(30_000, 20))
    [peak] = measure_peak_bytes(partial(select_kennard_stone, x, 100))
    assert len(set(select_kennard_stone(x, 100))) == 100
    assert peak < 10 * x.nbytes


def test_kmeans_selects_cluster_centres_largest_first():
    scores = np.array([0, 1, 2, 100, 101, 102, 103, 104, 200.0])[:, None]
    assert select_kmeans(scores, 3, seed=0).tolist() == [5, 1, 8]


@pytest.mark.parametrize("method", ["kmeans", "kennard_stone"])
def test_only_unusable_spectra_are_excluded_from_selection(damaged_dataset, method):
    assert sorted(select_lab_samples(damaged_dataset, 56, method, 0)) == list(range(4, 60))
    with pytest.raises(InputError, match="only 56 of the 60"):
        select_lab_samples(damaged_dataset, 57, method, 0)


@pytest.mark.parametrize("method", ["kmeans", "kennard_stone"])
def test_lab_selection_is_deterministic(damaged_dataset, method):
    selections = [select_lab_samples(damaged_dataset, 12, method, 1) for _ in range(2)]
    np.testing.assert_array_equal(*selections)


@pytest.fixture
def damaged_dataset():
    """Sixty real spectra: the first four unusable, and half with three invalid end bands."""
    real = load_soils("limesoda_sl125").spectra.select_rows(slice(60)).to_signal("reflectance")
    values = real.values.copy()
    values[0], values[1, 900], values[2, 600], values[3] = 0.4, np.nan, 1e31, 30_000
    values[::2, -3:] = -0.01
    spectra = Spectra(values=values, grid=real.grid, signal="reflectance")
    return Dataset(ids=list(map(str, range(60))), spectra=spectra, numbers={})
