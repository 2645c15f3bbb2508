"""Repeat scans of a sample: the standard error of their mean, and detection of disagreement."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.replicates import Replicates
from soilcal.core.results import Reason
from soilcal.core.serialization import SerializableRecord
from soilcal.datasets.scan_agreement import (
    MAX_SOILS,
    ScanMetric,
    compute_deviations,
    estimate_repeat_covariance,
    select_typical_repeats,
)
from soilcal.model.description import TargetDiagnostics
from soilcal.model.estimates import Estimates
from soilcal.model.predictor import Predictor

# Two predictions this many model errors apart count as much as spectra at their limit.
PREDICTION_LIMIT = 2.5
# In model errors. A standard error of the mean above this more than doubles the total error.
MAX_STANDARD_ERROR = 3**0.5
# The fraction of clearly different soils that may pass as repeats.
MISS_RATE = 0.045
# Bounds on the limit that gives this rate, which is itself an estimate.
LIMIT_RANGE = (0.7, 1.1)
MIN_DIFFERENT_PAIRS = 200


class Repeatability(SerializableRecord, record="Repeatability"):
    """The variation between repeat scans of one soil in the training dataset."""

    covariance: Floats  # of binned absorbance
    prediction_variance: float  # total, of `ScanPredictions.features`


@dataclass(frozen=True)
class ScanPredictions:
    """A calibration's predictions for the scans of `replicates`. Arrays have one row per scan."""

    replicates: Replicates
    absorbance: Floats  # in the bins of the calibration's domain
    estimates: Estimates
    # For each target with skill, the model's error for the scan's sample, as a standard deviation.
    model_errors: Mapping[str, Floats]

    @property
    def features(self) -> Floats:
        """Predictions (scans, targets), scaled so that a norm is a root mean square in limits."""
        targets, scale = self.estimates.targets, PREDICTION_LIMIT * len(self.model_errors) ** 0.5
        columns = [targets[name].value / error for name, error in self.model_errors.items()]
        return np.reshape(columns, (len(columns), len(self.absorbance))).T / scale

    def compute_standard_errors(self, target: str) -> Floats:
        """Return, for each scan, the standard error of its sample's mean prediction."""
        values, sample_indices = self.estimates.targets[target].value, self.replicates.owners
        squares = compute_deviations(values[:, None], sample_indices)[:, 0] ** 2
        counts = np.bincount(sample_indices, np.isfinite(values)).clip(2)
        return np.sqrt(np.bincount(sample_indices, squares) / (counts * (counts - 1)))[
            sample_indices
        ]

    def estimate_repeatability(self) -> Repeatability | None:
        """Estimate the within-sample variation; None if too few samples have distinct scans."""
        sample_indices = self.replicates.owners
        if (covariance := estimate_repeat_covariance(self.absorbance, sample_indices)) is None:
            return None
        deviations = compute_deviations(self.features, sample_indices)
        retained = select_typical_repeats(deviations, sample_indices)
        dof = int(retained.sum()) - len(np.unique(sample_indices[retained]))
        variance = (deviations[retained] ** 2).sum() / max(dof, 1)
        return Repeatability(covariance=covariance, prediction_variance=variance)

    def flag_disagreements(
        self,
        averages: Estimates,
        metric: ScanMetric,
        repeatability: Repeatability | None,
        limit: float,
    ) -> None:
        """Set `caution` on each average that is of several soils, or whose error has doubled."""
        sample_indices, numbers = self.replicates.owners, self.replicates.numbers
        variance = repeatability.prediction_variance if repeatability else 0
        # A difference between predictions adds less error to a mean of more scans.
        features = self.features * np.sqrt(2 / np.bincount(sample_indices)[sample_indices, None])
        disagreeing = metric.find_disagreeing(
            self.absorbance, sample_indices, features, variance, limit
        )
        imprecise: Mask = np.zeros(len(sample_indices), bool)
        for name, model_error in self.model_errors.items():
            imprecise |= self.compute_standard_errors(name) > MAX_STANDARD_ERROR * model_error
        for row in np.unique(sample_indices[disagreeing | imprecise]).tolist():
            scans = slice(*np.searchsorted(sample_indices, [row, row + 1]))
            averages.add_reason(row, _make_reason(numbers[scans][disagreeing[scans]]), "caution")
            self._extend_intervals(averages, row, scans)

    def _extend_intervals(self, averages: Estimates, row: int, scans: slice) -> None:
        """Extend the intervals of `row` over those of all its scans."""
        for name, average in averages.targets.items():
            if not np.isnan(average.lower[row]):
                lower, upper = average.lower, average.upper
                per_scan = self.estimates.targets[name]
                lower[row] = np.fmin.reduce(per_scan.lower[scans], initial=lower[row])
                upper[row] = np.fmax.reduce(per_scan.upper[scans], initial=upper[row])


def compute_disagreement_limit(
    metric: ScanMetric, predictor: Predictor, diagnostics: TargetDiagnostics
) -> float | None:
    """Return the distance within which only `MISS_RATE` of clearly different soils lie.

    Those are held-out pairs whose laboratory values are over a standard deviation apart. Returns
    None if they are too few, or are not the samples of `predictor.intervals`.
    """
    held_out, intervals = diagnostics.random_held_out or diagnostics.held_out, predictor.intervals
    pairs = np.reshape([(sample.observed, sample.predicted) for sample in held_out], (-1, 2))
    observed, predicted = pairs[subsample_indices(len(pairs), len(intervals.errors))].T
    errors = np.abs(observed - predicted)
    if errors.shape != intervals.errors.shape or not np.allclose(errors, intervals.errors):
        return None
    rows, subspace = subsample_indices(len(errors), MAX_SOILS), predictor.domain.subspace
    absorbance = subspace.mean + intervals.points[rows] @ subspace.components
    shapes = metric.binning.apply(absorbance) @ metric.shape_weights
    features = np.column_stack([shapes, predicted[rows] / (PREDICTION_LIMIT * predictor.rmse)])
    is_different = scipy.spatial.distance.pdist(observed[rows, None]) > observed.std()
    if is_different.sum() < MIN_DIFFERENT_PAIRS:
        return None
    distances = scipy.spatial.distance.pdist(features)[is_different]
    return float(np.clip(np.quantile(distances, MISS_RATE), *LIMIT_RANGE))


def _make_reason(scan_numbers: Ints) -> Reason:
    finding = (
        f"The scans differ as different soils do (scan {', '.join(map(str, scan_numbers))})."
        if len(scan_numbers)
        else "The scans' predictions differ enough to double the error of their mean."
    )
    hint = "They were averaged, and the interval covers each. Check the ids, or scan again."
    return Reason(code="replicates_disagree", message=f"{finding} {hint}")
