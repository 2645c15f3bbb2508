"""Bayesian averaging of Gaussian processes, for too few samples to tune hyperparameters.

Each process has a free intercept and a free scale, both integrated out (Rasmussen and Williams
2006, sections 2.7 and 5.4).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.regression.gaussian_process.matern import (
    invert_covariance,
    stack_groups_by_size,
)

NOISE_RATIOS = (0.001, 0.003, 0.01, 0.03, 0.1)
SLOPES = (0.0, 0.5, 1.0)
MIN_MISFIT = 1e-300


@dataclass(frozen=True)
class Kernel:
    """A covariance matrix (n, n) and the amplitudes to average over; 0 disables the kernel."""

    covariances: Floats
    amplitudes: Sequence[float] = (1.0,)


@dataclass(frozen=True)
class PriorMean:
    """Another model's predictions (n,), and the prior probability that their slope is not 0."""

    predicted: Floats
    probability: float = 0.5


@dataclass(frozen=True)
class ProcessAverage:
    """The averaged model.

    A prediction is `intercept` + `slope` x prior mean + the sum over kernels of the new sample's
    covariances with the n training samples times that kernel's `weights`.
    """

    intercept: float
    slope: float
    weights: Floats  # kernels x n
    support: Floats  # per kernel, the probability that it plays a part
    held_out: Floats  # n: with the sample's group left out of the fits and of their averaging


class _ProcessFits(NamedTuple):
    """Fit results with one entry or row per process. Evidence is the log marginal likelihood."""

    evidence: Floats
    intercepts: Floats
    weights: Floats
    held_out_evidence: Floats  # without each sample's group
    held_out_errors: Floats


def average_processes(
    kernels: Sequence[Kernel], y: Floats, groups: Ints, prior_mean: PriorMean | None = None
) -> ProcessAverage:
    """Average the processes of all noise ratios, amplitudes and slopes by marginal likelihood.

    `y` and `groups` have shape (n,). Groups are numbered from 0, and there are at least two.
    """
    slopes, prior, targets = np.zeros(1), np.ones(1), y[:, None]
    if prior_mean:
        slopes = np.array(SLOPES)
        probability = prior_mean.probability
        prior = np.where(slopes, probability / np.count_nonzero(slopes), 1 - probability)
        targets = targets - np.outer(prior_mean.predicted, slopes)
    amplitude_grids = (kernel.amplitudes for kernel in kernels)
    hyperparameters = np.array(list(product(NOISE_RATIOS, *amplitude_grids)))
    matrices = np.array([kernel.covariances for kernel in kernels])
    stacked_groups = stack_groups_by_size(groups)
    process_fits = [
        _fit_processes(np.tensordot(kernel_amplitudes, matrices, 1), noise, targets, stacked_groups)
        for noise, *kernel_amplitudes in hyperparameters
    ]
    fits = _ProcessFits(*map(np.concatenate, zip(*process_fits, strict=True)))

    log_prior = np.tile(np.log(prior), len(hyperparameters))
    posterior = _softmax(fits.evidence + log_prior)
    held_out_posterior = _softmax(fits.held_out_evidence + log_prior[:, None])
    amplitudes = np.repeat(hyperparameters[:, 1:], len(slopes), axis=0)
    return ProcessAverage(
        intercept=float(posterior @ fits.intercepts),
        slope=float(posterior @ np.tile(slopes, len(hyperparameters))),
        weights=(posterior * amplitudes.T) @ fits.weights,
        support=posterior @ (amplitudes > 0),
        held_out=y - (held_out_posterior * fits.held_out_errors).sum(axis=0),
    )


def _fit_processes(
    covariances: Floats, noise: float, targets: Floats, groups: list[Ints]
) -> _ProcessFits:
    """Fit one process per column of `targets`."""
    inverse, log_determinant = invert_covariance(covariances, noise)
    sums, count = inverse.sum(axis=0), len(targets)
    inverse -= np.outer(sums, sums / sums.sum())
    log_determinant += np.log(sums.sum())
    centred = targets - targets.mean(axis=0)
    alpha = inverse @ centred
    misfit = np.einsum("ij,ij->j", centred, alpha)
    errors, held_out_evidence = np.empty_like(alpha), np.empty_like(alpha)
    for rows in groups:
        blocks = inverse[rows[:, :, None], rows[:, None, :]]
        errors[rows] = np.linalg.solve(blocks, alpha[rows])
        held_out_misfit = misfit - (errors[rows] * alpha[rows]).sum(axis=1)
        determinants = log_determinant + np.linalg.slogdet(blocks)[1][:, None]
        held_out_evidence[rows] = _compute_evidence(
            determinants, held_out_misfit, count - rows.shape[1]
        )[:, None]
    evidence = _compute_evidence(log_determinant, misfit, count)
    intercepts = sums @ targets / sums.sum()
    return _ProcessFits(evidence, intercepts, alpha.T, held_out_evidence.T, errors.T)


def _compute_evidence(log_determinant: Floats | float, misfit: Floats, count: int) -> Floats:
    return -(log_determinant + (count - 1) * np.log(np.maximum(misfit, MIN_MISFIT))) / 2


def _softmax(evidence: Floats) -> Floats:
    odds = np.exp(evidence - evidence.max(axis=0))
    return odds / odds.sum(axis=0)
