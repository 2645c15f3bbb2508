"""Fitting of a target's domain check and prediction intervals from held-out predictions."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from soilcal.core.dataset import Column
from soilcal.core.numerics.arrays import Floats, Ints, Mask, find_finite_rows
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.property_names import is_signed
from soilcal.core.spectra import Spectra
from soilcal.core.valid_ranges import get_valid_range
from soilcal.fitting.drift_simulation import fit_drift
from soilcal.fitting.held_out import HeldOutPredictions
from soilcal.model.description import Coverage
from soilcal.model.domain import Domain
from soilcal.model.intervals import Intervals
from soilcal.model.pipeline import WeightedEnsemble
from soilcal.model.predictor import Predictor

# Limits the nearest-neighbour search of each prediction.
MAX_REFERENCE_POINTS = 5000
REPORTED_COVERAGES = (0.5, 0.8, 0.9, 0.95)
# Multiple of the median scaled error: four standard deviations for normal errors.
SUSPECT_ERROR_FACTOR = 6
MAX_SUSPECTS = 50
MIN_CENSORED_FRACTION = 0.1


@dataclass
class UncertaintyModel:
    """The domain, intervals and drift model of one fitted target, computed on first use."""

    ensemble: WeightedEnsemble
    spectra: Spectra
    column: Column
    groups: Ints  # one per spectrum
    rows: Ints  # the ensemble's training rows
    held_out: HeldOutPredictions  # each row once, from random folds of whole groups
    seed: int
    name: str = ""

    def build_predictor(self, has_skill: bool) -> Predictor:
        return Predictor(
            blend=self.ensemble,
            used=self.used_bands,
            domain=self.domain,
            intervals=self._conformal_fit[0],
            drift=fit_drift(self.ensemble, *self._training_subset, self.seed),
            unit=self.column.unit,
            lowest=np.nanmin(self.column.values),
            highest=np.nanmax(self.column.values),
            possible=get_valid_range(self.name, self.column.unit, self.column.values),
            signed=is_signed(self.name, self.column.unit),
            upper_limit=self._get_upper_limit(),
            has_skill=has_skill,
        )

    @property
    def highest_coverage(self) -> float:
        return self._conformal_fit[0].highest_coverage

    def compute_coverages(self) -> list[Coverage]:
        return list(filter(None, map(self._cross_validate_coverage, REPORTED_COVERAGES)))

    def find_suspect_indices(self) -> Ints:
        """Return the indices in `held_out` of errors far outside their intervals, largest first."""
        (intervals, indices, difficulty), held_out = self._conformal_fit, self.held_out
        # Samples beyond `MAX_REFERENCE_POINTS` have no difficulty estimate and get the mean.
        difficulties = np.full(len(held_out.rows), difficulty.mean())
        difficulties[indices] = difficulty
        scores = np.abs(held_out.observed - held_out.predicted) / difficulties
        min_limit = 1e-6 * held_out.observed.std()
        limit = max(SUSPECT_ERROR_FACTOR * np.median(intervals.scores), min_limit)
        worst_indices = np.argsort(-scores)[:MAX_SUSPECTS]
        return worst_indices[scores[worst_indices] > limit]

    @cached_property
    def used_bands(self) -> Mask:
        return self.ensemble.get_required_bands()

    @cached_property
    def domain(self) -> Domain:
        spectra, groups = self._training_subset
        return Domain.fit(spectra, self.used_bands, groups, self.seed)

    @cached_property
    def _training_subset(self) -> tuple[Spectra, Ints]:
        """Up to `MAX_REFERENCE_POINTS` training spectra, and their groups."""
        rows = self.rows[subsample_indices(len(self.rows), MAX_REFERENCE_POINTS)]
        return self.spectra.select_rows(rows), self.groups[rows]

    def _get_upper_limit(self) -> float:
        """Return the laboratory's upper limit, or infinity if few values at it are censored."""
        column, limit = self.column, self.column.upper_limit
        if limit is None:
            return math.inf
        censored_fraction = column.above_limit_mask[column.values >= limit].mean()
        return math.inf if censored_fraction < MIN_CENSORED_FRACTION else limit

    @cached_property
    def _conformal_fit(self) -> tuple[Intervals, Ints, Floats]:
        """The intervals, the `held_out` indices they were fitted to, and their difficulties."""
        held_out = self.held_out
        indices = subsample_indices(len(held_out.rows), MAX_REFERENCE_POINTS)
        points = self.domain.compute_distances(self.spectra.values[held_out.rows[indices]]).scores
        is_complete = find_finite_rows(points)
        indices = indices[is_complete]
        groups = self.groups[held_out.rows[indices]]
        y, predicted = held_out.observed[indices], held_out.predicted[indices]
        points, spread = points[is_complete], held_out.spread[indices]
        intervals, difficulty = Intervals.fit(points, y, predicted, spread, groups)
        return intervals, indices, difficulty

    def _cross_validate_coverage(self, nominal: float) -> Coverage | None:
        intervals, indices, difficulty = self._conformal_fit
        folds, scores = self.held_out.folds[indices] % 10, intervals.errors / difficulty
        quantiles = np.empty(len(scores))
        for fold in np.unique(folds):
            quantile = intervals.compute_quantile(np.sort(scores[folds != fold]), nominal)
            if quantile is None:
                return None
            quantiles[folds == fold] = quantile
        observed, width = np.mean(scores <= quantiles), 2 * np.mean(quantiles * difficulty)
        return Coverage(nominal=nominal, observed=observed, mean_width=width)
