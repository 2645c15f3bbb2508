from itertools import product

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import RBF

from soilcal.methods.regression.gaussian_process.model_averaging import (
    NOISE_RATIOS,
    SLOPES,
    Kernel,
    PriorMean,
    average_processes,
)


def predict_by_ordinary_kriging(
    kernels, amplitudes, y, prior_mean, prior_probability, rows, new_rows
):
    """Average ordinary kriging over all hyperparameters, weighted by the contrasts' likelihood."""
    contrasts = np.diff(np.eye(len(rows)), axis=0)
    likelihoods, predictions = [], []
    for noise, slope, *kernel_amplitudes in product(NOISE_RATIOS, SLOPES, *amplitudes):
        kernel = sum(
            amplitude * matrix for amplitude, matrix in zip(kernel_amplitudes, kernels, strict=True)
        )
        training_kernel = kernel[np.ix_(rows, rows)] + noise * np.eye(len(rows))
        residuals = y - slope * prior_mean
        system = np.block([[training_kernel, np.ones((len(rows), 1))], [np.ones(len(rows)), 0]])
        solved = np.linalg.solve(system, np.append(residuals[rows], 0))
        predictions.append(
            kernel[np.ix_(new_rows, rows)] @ solved[:-1] + solved[-1] + slope * prior_mean[new_rows]
        )
        covariance = contrasts @ training_kernel @ contrasts.T
        observed = contrasts @ residuals[rows]
        scale = observed @ np.linalg.solve(covariance, observed) / len(observed)
        prior = prior_probability / 2 if slope else 1 - prior_probability
        likelihoods.append(prior * multivariate_normal(cov=scale * covariance).pdf(observed))
    return np.average(predictions, axis=0, weights=likelihoods)


@pytest.mark.parametrize("seed", range(3))
def test_process_average_matches_ordinary_kriging(seed):
    rng = np.random.default_rng(seed)
    x, coordinates = rng.normal(size=(14, 3)), rng.normal(size=(14, 2))
    prior_mean = x[:, 0] + rng.normal(0, 0.5, 14)
    y = 5 + x[:, 0] + coordinates[:, 0] + rng.normal(0, 0.2, 14)
    kernels, amplitudes = [RBF(4)(x), RBF(2)(coordinates)], [[1], [0, 0.3]]
    rows, new_rows = np.arange(10), np.arange(10, 14)
    groups = np.array([0, 0, 0, 1, 1, 2, 3, 4, 5, 6])
    training_kernels = [Kernel(k[:10, :10], a) for k, a in zip(kernels, amplitudes, strict=True)]

    average = average_processes(training_kernels, y[rows], groups, PriorMean(prior_mean[rows], 0.3))

    terms = sum(k[10:, :10] @ weights for k, weights in zip(kernels, average.weights, strict=True))
    np.testing.assert_allclose(
        average.intercept + average.slope * prior_mean[new_rows] + terms,
        predict_by_ordinary_kriging(kernels, amplitudes, y, prior_mean, 0.3, rows, new_rows),
    )
    for group in (0, 1, 6):
        held_out = groups == group
        expected = predict_by_ordinary_kriging(
            kernels, amplitudes, y, prior_mean, 0.3, rows[~held_out], rows[held_out]
        )
        np.testing.assert_allclose(average.held_out[held_out], expected)
