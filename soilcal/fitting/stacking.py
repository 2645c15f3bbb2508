"""Stacking: the weights of an ensemble's members."""

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats

BAG_COUNT = 25
# With this many rows, the bagged weights and the prior weights count equally.
PRIOR_ROW_COUNT = 100
MIN_WEIGHT = 0.02
EPSILON = 1e-100


def compute_stacking_weights(errors: Floats, seed: int) -> Floats:
    """Compute non-negative weights that sum to 1 from held-out `errors` (rows, members).

    Least-squares weights are unstable on few rows. So rows with large errors in all members are
    down-weighted, the weights are bagged, and the result is shrunk towards prior weights that
    depend only on each member's own error.
    """
    row_rmse = np.sqrt(np.mean(errors**2, axis=1))
    errors = errors / (row_rmse + np.median(row_rmse) + EPSILON)[:, None]
    prior_weights = (np.mean(errors**2, axis=0) + EPSILON) ** -2
    rng = np.random.default_rng(seed)
    bags = (errors[rng.integers(len(errors), size=len(errors))] for _ in range(BAG_COUNT))
    bagged_weights = np.mean([solve_least_squares_weights(bag) for bag in bags], axis=0)
    estimates = [bagged_weights, prior_weights / prior_weights.sum()]
    weights = np.average(estimates, axis=0, weights=[len(errors), PRIOR_ROW_COUNT])
    weights[weights < MIN_WEIGHT] = 0
    return weights / weights.sum()


def solve_least_squares_weights(errors: Floats) -> Floats:
    """Minimise |errors w|² + (1 - sum w)² for w >= 0, and normalise: the least-squares weights."""
    design = np.vstack([errors, np.ones(errors.shape[1])])
    weights = scipy.optimize.nnls(design, np.append(np.zeros(len(errors)), 1))[0]
    return weights / weights.sum()
