"""The vectorized runs and the structural checks of `BandMap`."""

import numpy as np
import pytest
from scipy import sparse

from soilcal.core.band_map import BandMap


@pytest.mark.parametrize("seed", range(5))
def test_runs_of_any_length_match_the_matrix_product(seed):
    rng, rows = np.random.default_rng(seed), []
    for run_length in rng.integers(1, 25, 12):
        weights = np.zeros(60)
        weights[:30] = rng.normal(size=30) * (rng.random(30) < rng.choice([0, 0.1, 0.5]))
        rows += [np.roll(weights, shift) for shift in range(run_length)]
    matrix, values = np.array(rows), rng.normal(size=(4, 60))
    actual = BandMap.from_matrix(sparse.csr_array(matrix)).apply(values)
    np.testing.assert_allclose(actual, values @ matrix.T, atol=1e-12)


@pytest.mark.parametrize(
    ("starts", "columns", "weight_count"),
    [
        ([0, 1, 2], [0, 3], 2),
        ([0, 1, 2], [-1, 1], 2),
        ([0, 1, 3], [0, 1], 2),
        ([-1, 1, 2], [0, 1], 2),
        ([0, 3, 2], [0, 1], 2),
        ([0, 1, 2], [0, 1], 1),
        ([], [], 0),
    ],
)
def test_indices_out_of_bounds_raise(starts, columns, weight_count):
    with pytest.raises(ValueError, match=r"starts|columns"):
        BandMap(
            inputs=3,
            starts=np.array(starts, np.int64),
            columns=np.array(columns, np.int64),
            weights=np.ones(weight_count),
        )
