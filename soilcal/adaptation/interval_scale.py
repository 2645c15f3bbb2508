"""Scale factors for prediction intervals that were fitted to few held-out errors."""

import math

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats, find_finite_rows
from soilcal.model.intervals import Intervals
from soilcal.model.predictor import Predictor

# With probability CONFIDENCE, a version's NOMINAL_COVERAGE intervals cover at least MIN_COVERAGE.
NOMINAL_COVERAGE, MIN_COVERAGE, CONFIDENCE = 0.9, 0.85, 0.9
HALF_WIDTH_PER_RMSE = 1.645  # at NOMINAL_COVERAGE, for normal errors


def compute_tolerance_factor(intervals: Intervals) -> float:
    """Return the ratio of a normal tolerance interval to Student's prediction interval, at least 1.

    Student's interval has its coverage on average over calibration sets. One version has one set,
    and the RMSE of 10 errors is below 0.7 of the true RMSE in one set out of ten.
    """
    dof = intervals.freedom or len(intervals.scores)
    rmse_bound = math.sqrt(dof / scipy.special.chdtri(dof, CONFIDENCE))
    tolerance_quantile = scipy.special.ndtri((1 + MIN_COVERAGE) / 2) * rmse_bound
    student_quantile = scipy.special.stdtrit(dof, (1 + NOMINAL_COVERAGE) / 2)
    return max(float(tolerance_quantile / student_quantile), 1.0)


def compute_half_width(
    predictor: Predictor, values: Floats, predicted: Floats, spread: Floats
) -> float:
    """Return the root mean square half-width at `NOMINAL_COVERAGE`, or 0 if no row is usable.

    `values` has shape (rows, bands). Widening for domain distance and drift is excluded.
    """
    points = predictor.domain.compute_distances(values).scores
    usable = find_finite_rows(points) & np.isfinite(predicted)
    if not usable.any():
        return 0.0
    lower_widths, _ = predictor.intervals.compute_widths(
        points[usable], predicted[usable], spread[usable], NOMINAL_COVERAGE
    )
    return float(np.sqrt(np.mean(lower_widths**2)))


def compute_typical_widths(intervals: Intervals, points: Floats, predicted: Floats) -> Floats:
    """Return each row's half-width at `NOMINAL_COVERAGE`, with the spread at its held-out mean."""
    spread_weight = intervals.sign_weights[0]
    mean_spread = np.full(len(points), 1 / spread_weight if spread_weight else 0.0)
    return intervals.compute_widths(points, predicted, mean_spread, NOMINAL_COVERAGE)[0]
