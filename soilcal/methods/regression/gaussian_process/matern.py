"""The Matérn 3/2 kernel and its hyperparameter fit by penalised marginal likelihood."""

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats, Ints

MAX_ITERATIONS = 30
INITIAL_LOG_SCALE, INITIAL_LOG_NOISE = -3.0, -4.0
SCALE_RANGE, NOISE_RANGE = (-12.0, 4.0), (-14.0, 3.0)


def compute_squared_distances(
    left: Floats, right: Floats, right_squares: Floats | None = None
) -> Floats:
    squared_distances = left @ right.T
    squared_distances *= -2
    squared_distances += np.vecdot(left, left)[:, None]
    squared_distances += np.vecdot(right, right) if right_squares is None else right_squares
    return np.maximum(squared_distances, 0, out=squared_distances)


def compute_matern(squared_distances: Floats) -> Floats:
    distances = np.sqrt(squared_distances)
    return (1 + distances) * np.exp(-distances)


def invert_covariance(covariances: Floats, noise: float) -> tuple[Floats, float]:
    """Return the inverse and log determinant of `covariances` + `noise` I. Overwrites the input."""
    covariances[np.diag_indices_from(covariances)] += noise
    cholesky_factor, _ = scipy.linalg.lapack.dpotrf(covariances.T, lower=True, overwrite_a=True)
    log_determinant = 2 * np.log(cholesky_factor.diagonal()).sum()
    lower, _ = scipy.linalg.lapack.dpotri(cholesky_factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    inverse[np.diag_indices_from(inverse)] /= 2
    return inverse, log_determinant


def stack_groups_by_size(groups: Ints) -> list[Ints]:
    """Return one array of row indices, shape (groups, size), for each distinct group size."""
    sizes = np.bincount(groups)[groups]
    rows = np.argsort(groups, kind="stable")
    return [rows[sizes[rows] == size].reshape(-1, size) for size in np.unique(sizes)]


def fit_hyperparameters(
    x: Floats, y: Floats, regions: Ints, penalty: float
) -> tuple[Floats, Floats, float]:
    """Return the band scales, region weights and noise-to-signal ratio for centred `x` and `y`."""
    region_count = regions[-1] + 1
    variances = np.bincount(regions, np.mean(x**2, axis=0))
    base_scales = np.divide(
        1, np.sqrt(variances * region_count), out=np.zeros(region_count), where=variances > 0
    )
    x = x * base_scales[regions]

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        return _compute_loss_and_gradient(parameters, x, y, regions, penalty)

    parameters = np.array([0.0] * region_count + [INITIAL_LOG_SCALE, INITIAL_LOG_NOISE])
    if y.any():
        bounds = [(-8.0, 8.0)] * region_count + [SCALE_RANGE, NOISE_RANGE]
        options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-4}
        parameters = scipy.optimize.minimize(
            compute_loss, parameters, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x
    relevance = np.exp(parameters[:region_count])
    scales = base_scales * np.sqrt(relevance * np.exp(parameters[-2]))
    return scales[regions], relevance, float(np.exp(parameters[-1]))


def _compute_loss_and_gradient(
    parameters: Floats, x: Floats, y: Floats, regions: Ints, penalty: float
) -> tuple[float, Floats]:
    """Return the negative log likelihood, at the optimal signal variance, and its gradient.

    `parameters` holds the logarithms of each region's weight, the common scale and the noise ratio.
    """
    weights, noise = parameters[:-2], np.exp(parameters[-1])
    scaled = x * np.exp((weights + parameters[-2]) / 2)[regions]
    distances = np.sqrt(compute_squared_distances(scaled, scaled))
    decay = np.exp(-distances)
    inverse, log_determinant = invert_covariance((1 + distances) * decay, noise)
    alpha = inverse @ y
    variance = y @ alpha / len(y)
    loss = (len(y) * np.log(variance) + log_determinant + penalty * weights @ weights) / 2

    inverse -= np.outer(alpha / variance, alpha)
    noise_grad = noise * inverse.trace() / 2
    inverse *= decay
    band_grads = ((scaled * (inverse @ scaled)).sum(axis=0) - inverse.sum(axis=1) @ scaled**2) / 2
    region_grads = np.bincount(regions, band_grads)
    return loss, np.array([*(region_grads + penalty * weights), region_grads.sum(), noise_grad])
