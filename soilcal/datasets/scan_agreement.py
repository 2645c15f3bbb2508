"""A test of whether the scans under one id are of one soil.

Scans become feature vectors in which a distance of 1 separates repeats from different soils. The
scans of a sample disagree if they form two groups whose means are further apart than that, and
further than scan-to-scan variation explains.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from soilcal.core.band_map import BandMap
from soilcal.core.binning import bin_bands
from soilcal.core.numerics.arrays import Floats, Ints, Mask, find_finite_rows
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.replicates import iter_by_scan_count

BIN_COUNT = 33
# Offset, tilt and curvature: repositioning a sample changes these as much as another soil does.
BASELINE_TERMS = 3
# Absorbance. Baselines further apart (1.8 times in reflectance) are not due to repositioning.
MIN_BASELINE_LIMIT = 0.25
# The shape limit is this quantile of the distances between soils. Most closer pairs have similar
# laboratory values, so that their average is harmless.
SOIL_DISTANCE_QUANTILE = 0.16
# Root mean square absorbance: that quantile in public libraries, for a dataset with too few soils.
DEFAULT_SHAPE_LIMIT = 0.015
MIN_SOILS, MAX_SOILS = 5, 500
# Shape is compared in the soils' leading principal components, which hold little of the noise.
# Each is scaled by its variance plus this fraction of the total variance.
COMPONENT_COUNT, COMPONENT_RIDGE = 8, 0.05
# Between-group over within-group variance. For the best split of noise in about four independent
# directions, this is near the 99th percentile.
CRITICAL_F = 6
# Noise raises the limit to at most this, so several different soils cannot pass as noise.
MAX_LIMIT = 1.5
# The degrees of freedom given to the reference repeats' variance, beside a sample's own scans.
PRIOR_DEGREES_OF_FREEDOM = 3
MIN_REPEATED_SAMPLES = 6
# A reference sample whose scans vary by over this multiple of the median variance is left out.
MAX_VARIANCE_RATIO = 5
MIN_SHRINKAGE = 0.1
MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class ScanMetric:
    """Linear maps from binned absorbance to shape and baseline features, in units of their limits.

    `shape_variance` is the total variance of one soil's shape features; None if it is unknown.
    """

    binning: BandMap
    shape_weights: Floats
    baseline_weights: Floats
    shape_variance: float | None

    @classmethod
    def fit(cls, sample_spectra: Floats, repeat_covariance: Floats | None = None) -> Self:
        """Fit to `sample_spectra` (soils, bins) and the covariance of repeat scans."""
        binning = bin_bands(np.ones(sample_spectra.shape[1], bool), BIN_COUNT)
        sample_spectra = sample_spectra[find_finite_rows(sample_spectra)]
        sample_spectra = binning.apply(
            sample_spectra[subsample_indices(len(sample_spectra), MAX_SOILS)]
        )
        baseline, shape = _build_bases(sample_spectra.shape[1])
        shape_limit, baseline_limit = DEFAULT_SHAPE_LIMIT, MIN_BASELINE_LIMIT
        if (
            len(sample_spectra) >= MIN_SOILS
            and np.var(sample_spectra @ shape, axis=0).sum() > MIN_VARIANCE
        ):
            noise = None if repeat_covariance is None else shape.T @ repeat_covariance @ shape
            shape = shape @ _compute_component_weights(sample_spectra @ shape, noise)
            distances = scipy.spatial.distance.pdist(sample_spectra @ shape)
            shape_limit = float(np.quantile(distances[distances > 0], SOIL_DISTANCE_QUANTILE))
            median_baseline = float(
                np.median(scipy.spatial.distance.pdist(sample_spectra @ baseline))
            )
            baseline_limit = max(baseline_limit, 2 * median_baseline)
        shape, variance = shape / shape_limit, None
        if repeat_covariance is not None:
            variance = float(np.trace(shape.T @ repeat_covariance @ shape))
        return cls(binning, shape, baseline / baseline_limit, variance)

    def find_disagreeing(
        self,
        scans: Floats,
        sample_indices: Ints,
        extra_features: Floats | None = None,
        extra_variance: float = 0,
        limit: float = 1,
    ) -> Mask:
        """Mark the `scans` (scans, bins) that disagree with the others of their sample.

        `extra_features` (scans, features) are tested together with the shape. `extra_variance` is
        their total variance among the reference repeats. `limit` applies before noise raises it.
        """
        binned = self.binning.apply(scans)
        features = binned @ self.shape_weights
        if extra_features is not None:
            features = np.hstack([features, extra_features])
        variance = None if self.shape_variance is None else self.shape_variance + extra_variance
        by_baseline = find_separated_scans(binned @ self.baseline_weights, sample_indices, None)
        return find_separated_scans(features, sample_indices, variance, limit) | by_baseline


def estimate_repeat_covariance(scans: Floats, sample_indices: Ints) -> Floats | None:
    """Estimate the pooled within-sample covariance of `scans` (scans, bins), in `BIN_COUNT` bins.

    Return None if fewer than `MIN_REPEATED_SAMPLES` samples have scans that differ.
    """
    binned = bin_bands(np.ones(scans.shape[1], bool), BIN_COUNT).apply(scans)
    _, shape = _build_bases(binned.shape[1])
    deviations = compute_deviations(binned, sample_indices)
    if not (retained := select_typical_repeats(deviations @ shape, sample_indices)).any():
        return None
    deviations = deviations[retained]
    dof = len(deviations) - len(np.unique(sample_indices[retained]))
    covariance = deviations.T @ deviations / dof
    # Shrunk towards white noise of the same size, more so the fewer the scans.
    shrinkage = max(MIN_SHRINKAGE, shape.shape[1] / (shape.shape[1] + 3 * dof))
    white_variance = np.trace(shape.T @ covariance @ shape) / np.trace(shape.T @ shape)
    return (1 - shrinkage) * covariance + shrinkage * white_variance * np.eye(len(shape))


def compute_deviations(features: Floats, sample_indices: Ints) -> Floats:
    """Subtract each sample's mean from `features` (scans, features); NaN gives 0."""
    deviations = np.zeros(features.shape)
    for indices in iter_by_scan_count(sample_indices):
        sample_features = np.ma.masked_invalid(features[indices])
        deviations[indices] = (sample_features - sample_features.mean(1, keepdims=True)).filled(0)
    return deviations


def select_typical_repeats(deviations: Floats, sample_indices: Ints) -> Mask:
    """Mark the scans of samples that are neither copies of one scan nor probably several soils."""
    _, samples, scan_counts = np.unique(sample_indices, return_inverse=True, return_counts=True)
    variances = np.bincount(samples, (deviations**2).sum(axis=1)) / (scan_counts - 1)
    if (varies := variances > MIN_VARIANCE).sum() < MIN_REPEATED_SAMPLES:
        return np.zeros(len(sample_indices), bool)
    return (varies & (variances <= MAX_VARIANCE_RATIO * np.median(variances[varies])))[samples]


def find_separated_scans(
    features: Floats, sample_indices: Ints, prior_variance: float | None, limit: float = 1
) -> Mask:
    """Mark the smaller group of each sample that splits in two; both groups if equal in size.

    `prior_variance` is the total variance of the features among reference repeats, if known.
    """
    deviations, separated = (
        compute_deviations(features, sample_indices),
        np.zeros(len(sample_indices), bool),
    )
    for indices in iter_by_scan_count(sample_indices):
        separated[indices] = _split_samples(deviations[indices], prior_variance, limit)
    return separated


def _split_samples(deviations: Floats, prior_variance: float | None, limit: float) -> Mask:
    """Test each split of `deviations` (samples, scans, features) along the farthest scan."""
    sample_count, scan_count, _ = deviations.shape
    squares = (deviations**2).sum(axis=2)
    farthest = deviations[np.arange(sample_count), squares.argmax(axis=1)]
    order = np.argsort(-np.einsum("snf,sf->sn", deviations, farthest), axis=1, kind="stable")
    sums = np.take_along_axis(deviations, order[..., None], axis=1).cumsum(axis=1)[:, :-1]
    sizes = np.arange(1, scan_count)
    weights = sizes * (scan_count - sizes) / scan_count
    between = (sums**2).sum(axis=2) / weights
    within, dof = squares.sum(axis=1, keepdims=True) - between, scan_count - 2
    if prior_variance is not None:
        within, dof = (
            within + PRIOR_DEGREES_OF_FREEDOM * prior_variance,
            dof + PRIOR_DEGREES_OF_FREEDOM,
        )
    squared_limits = CRITICAL_F * within / max(dof, 1) / weights
    ratios = between / weights / squared_limits.clip(limit**2, MAX_LIMIT**2)
    size = sizes[ratios.argmax(axis=1)][:, None]
    in_first_group = order.argsort(axis=1) < size
    in_smaller_group = np.where(in_first_group, 2 * size <= scan_count, 2 * size >= scan_count)
    # A third soil lies in another direction, and so in the larger group.
    from_median = deviations - np.median(deviations, axis=1, keepdims=True)
    is_remote = (from_median**2).sum(axis=2) > MAX_LIMIT**2
    return (ratios.max(axis=1, keepdims=True) > 1) & (in_smaller_group | is_remote)


def _build_bases(bin_count: int) -> tuple[Floats, Floats]:
    """Build orthogonal baseline and shape bases, in which a norm is a root mean square."""
    term_count = min(BASELINE_TERMS, bin_count // 3)
    polynomials = np.vander(np.linspace(-1, 1, bin_count), BASELINE_TERMS, increasing=True)
    basis = np.linalg.qr(polynomials, mode="complete").Q / math.sqrt(bin_count)
    return basis[:, :term_count], basis[:, term_count:]


def _compute_component_weights(shapes: Floats, noise: Floats | None) -> Floats:
    """Compute weights (dimensions, components) that best discriminate between soils."""
    covariance = np.atleast_2d(np.cov(shapes.T))
    if noise is None:
        variances, components = np.linalg.eigh(covariance)
        scales = (variances + COMPONENT_RIDGE * variances.sum()) ** -0.5
        return (components * scales)[:, -COMPONENT_COUNT:]
    # Linear discriminants, each weighted as in the likelihood ratio of two soils to one.
    ratios, discriminants = scipy.linalg.eigh(covariance, noise)
    return discriminants * np.sqrt(ratios.clip(0) / (1 + ratios.clip(0)))
