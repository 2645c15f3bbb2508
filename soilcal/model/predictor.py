"""The predictor of one target: a value, an interval and a status for each spectrum."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats, Mask, Operand, elementwise_formula, kernel
from soilcal.core.results import Reason, Status
from soilcal.core.serialization import SerializableRecord
from soilcal.model.domain import Domain, DomainDistances
from soilcal.model.drift import Drift
from soilcal.model.estimates import INVALID, OK, REJECTED, Check, Estimate, OnnxEstimate
from soilcal.model.intervals import Intervals
from soilcal.model.pipeline import WeightedEnsemble

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

# Fractions of the calibrated range. Beyond the first a value gets `caution`; beyond the second,
# `rejected`.
EXTRAPOLATION_MARGIN, REJECTION_MARGIN = 0.1, 1
# The fraction of the range (about one standard deviation) added per unit of excess domain distance.
OUT_OF_DOMAIN_FRACTION = 0.2
# Drift is reported once its margin exceeds this multiple of the held-out RMSE.
DRIFT_WARNING_FACTOR = 1.25
# A multiple of the held-out RMSE. A 90% interval is typically about 3 RMSE wide.
WIDE_INTERVAL_FACTOR = 12
# The coverage whose interval is converted to a standard deviation.
ERROR_COVERAGE = 0.9
WIDE_INTERVAL_REASON = Reason(
    code="wide_interval",
    message="The interval is unusually wide for this model, and as wide as the calibrated range. "
    "Check the scan, or have the soil analysed.",
)


class Thresholds(NamedTuple):
    """The bounds and thresholds of a predictor, in the target's unit."""

    floor: float
    ceiling: float
    low: float  # values from `low` to `high` are not extrapolations
    high: float
    upper_limit: float
    out_of_domain_margin: float
    max_drift: float
    max_width: float  # a wider interval is both atypical and as wide as the calibrated range


class EnsembleOutput(NamedTuple):
    """An ensemble's predictions. Arrays have one entry per row."""

    predicted: Floats
    spread: Floats
    value: Floats  # `predicted` after the constant-sum adjustment


class Predictor(SerializableRecord, record="Predictor"):
    """One target's ensemble, with its domain check, intervals and valid range."""

    blend: WeightedEnsemble
    used: Mask
    domain: Domain
    intervals: Intervals
    drift: Drift | None = None
    unit: str | None
    lowest: float
    highest: float
    possible: tuple[float, float] = (-math.inf, math.inf)
    signed: bool = False  # the property can be negative, even if no calibration value is
    upper_limit: float = math.inf  # the laboratory reported higher values only as "> limit"
    has_skill: bool

    @cached_property
    def rmse(self) -> float:
        """The held-out RMSE."""
        return float(np.sqrt(np.mean(self.intervals.errors**2))) + 1e-6 * self._range_width

    def expand_domain(self, values: Floats) -> Self:
        """Return a copy whose domain and drift limits also cover `values` (rows, bands)."""
        drift = self.drift and self.drift.expand_noise(values)
        return self.model_copy(update={"domain": self.domain.expand_limits(values), "drift": drift})

    def estimate(
        self,
        values: Floats,
        output: EnsembleOutput,
        domain_distances: DomainDistances,
        coverage: float,
        extrapolate: bool,
        standard_errors: Floats | None = None,
    ) -> Estimate:
        """Compute the interval, status and reasons of each row.

        A row without a finite prediction gets `INVALID`; the caller adds its reason.
        `standard_errors` are those of averaged repeat scans, and widen the intervals.
        """
        predicted, spread, value = output
        widths = self.intervals.compute_widths(domain_distances.scores, predicted, spread, coverage)
        if standard_errors is not None:
            widths = np.hypot(widths, _get_normal_quantile(coverage) * standard_errors)
        drift = self.drift.compute_margins(values) if self.drift else np.zeros(len(value))
        widening, featureless = domain_distances.widening, domain_distances.featureless
        (clipped, lower, upper, unclipped), needs_check = _compute_bounds(
            predicted, value, widths, drift, widening, featureless, self._threshold_array
        )
        status, distances = np.zeros(len(value), np.int64), domain_distances.distances.copy()
        limits = self.domain.named_limits
        estimate = Estimate(self.unit, clipped, lower, upper, unclipped, status, distances, limits)
        for row in needs_check.nonzero()[0].tolist() if self.has_skill else range(len(value)):
            if not math.isfinite(predicted[row] + domain_distances.max_ratio[row]):
                status[row] = INVALID
                continue
            domain_status, reasons = self.domain.classify_row(domain_distances, row)
            for reason in reasons:
                estimate.add_reason(row, reason, domain_status)
            if domain_status != "rejected" or extrapolate:
                unexplained_drift = 0 if reasons else drift[row]
                self._add_reasons(estimate, row, predicted[row], unexplained_drift)
            if status[row] == REJECTED and not extrapolate:
                estimate.clear_values(row)
        return estimate

    def to_onnx(self, values: Tensor, output: EnsembleOutput, coverage: float) -> OnnxEstimate:
        """Add the ONNX forms of the domain check and of `estimate`, for single scans."""
        predicted, spread, value = output
        distances, checks = self.domain.to_onnx(values)
        widths = self.intervals.to_onnx(distances.scores, predicted, spread, coverage)
        drift = self.drift.to_onnx(values) if self.drift else 0
        floor, ceiling, low, high, _, out_of_domain_margin, *_ = self._thresholds
        limits = floor, ceiling, low, high, out_of_domain_margin
        value, lower, upper = _compute_interval(value, widths, drift, distances.widening, limits)
        checks += self._check_prediction(predicted, lower, upper, drift)
        is_invalid = ~np.isfinite(predicted + distances.max_ratio)
        return OnnxEstimate(value, lower, upper, is_invalid, checks)

    def compute_model_errors(self, output: EnsembleOutput, distances: DomainDistances) -> Floats:
        """Return each row's expected error as a standard deviation.

        It pools the row's conformal interval with the held-out RMSE, since the narrowest intervals
        would make any variation between scans look large.
        """
        predicted, spread, _ = output
        widths = self.intervals.compute_widths(distances.scores, predicted, spread, ERROR_COVERAGE)
        errors = widths[0] / _get_normal_quantile(ERROR_COVERAGE)
        return np.sqrt((np.where(np.isnan(errors), self.rmse, errors) ** 2 + self.rmse**2) / 2)

    @cached_property
    def _thresholds(self) -> Thresholds:
        floor = max(0.0 if self.lowest >= 0 and not self.signed else -math.inf, self.possible[0])
        ceiling, span = self.possible[1], self._range_width
        margin = EXTRAPOLATION_MARGIN * span
        low, high = max(self.lowest - margin, floor), min(self.highest + margin, ceiling)
        margins = OUT_OF_DOMAIN_FRACTION * span, DRIFT_WARNING_FACTOR * self.rmse
        max_width = min(max(span, WIDE_INTERVAL_FACTOR * self.rmse), 0.999 * (ceiling - floor))
        return Thresholds(floor, ceiling, low, high, self.upper_limit, *margins, max_width)

    @cached_property
    def _threshold_array(self) -> Floats:
        """`_thresholds` as an array, which numba unboxes faster than a named tuple."""
        return np.array(self._thresholds)

    @cached_property
    def _range_width(self) -> float:
        return self.highest - self.lowest + 1e-8 * abs(self.highest)

    def _check_prediction(
        self, predicted: Operand, lower: Operand, upper: Operand, drift: Operand
    ) -> list[Check]:
        """Apply the rules beyond the domain's, to one row's NumPy scalars or to tensors."""
        floor, ceiling, low, high, upper_limit, _, max_drift, max_width = self._thresholds
        margin = REJECTION_MARGIN * self._range_width
        is_far = (predicted < self.lowest - margin) | (predicted > self.highest + margin)
        is_impossible = (predicted < floor) | (predicted > ceiling)
        is_outside = (predicted < low) | (predicted > high)
        reaches_limit = (predicted >= upper_limit) | (upper >= upper_limit)
        return [
            Check("outside_calibrated_range", "rejected", is_far),
            Check("clipped", "caution", is_impossible & ~is_far),
            Check("outside_calibrated_range", "caution", is_outside & ~(is_impossible | is_far)),
            Check("above_upper_limit", "rejected", reaches_limit),
            Check("instrument_differs", "caution", drift > max_drift),
            Check("no_better_than_mean", "caution", not self.has_skill),
            Check("coverage_unsupported", "caution", np.isnan(upper)),
            Check(WIDE_INTERVAL_REASON.code, "caution", upper - lower > max_width),
        ]

    def _add_reasons(self, estimate: Estimate, row: int, predicted: float, drift: float) -> None:
        checks = self._check_prediction(predicted, estimate.lower[row], estimate.upper[row], drift)
        for code, status, is_failed in checks:
            # Any other reason explains a wide interval.
            if is_failed and (code != WIDE_INTERVAL_REASON.code or estimate.status[row] == OK):
                message = self._format_message(code, status, predicted, drift)
                estimate.add_reason(row, Reason(code=code, message=message), status)

    def _format_message(self, code: str, status: Status, predicted: float, drift: float) -> str:
        match code:
            case "outside_calibrated_range":
                advice = " This soil lies far outside it: have it analysed."
                message = f"The calibrated range is {self.lowest:.4g} to {self.highest:.4g}."
                return message + advice if status == "rejected" else message
            case "clipped":
                floor, ceiling, low, *_ = self._thresholds
                bound = f"raised to {floor:g}" if predicted < low else f"cut to {ceiling:g}"
                return f"The model gave {predicted:.4g}, which is {bound}."
            case "above_upper_limit":
                return (
                    f"The value may be above {self.upper_limit:g}, the laboratory's upper "
                    "reporting limit in the calibration. Have the soil analysed."
                )
            case "instrument_differs":
                return (
                    "The scan's axis, resolution or baseline differs from the calibration's, so "
                    f"its interval is wider by {drift:.2g} on each side. Check the instrument, or "
                    "adapt the model to it."
                )
            case "no_better_than_mean":
                return "In validation, the model predicted this property no better than its mean."
            case "coverage_unsupported":
                max_coverage = math.floor(self.intervals.highest_coverage * 1e4) / 1e4
                return (
                    "The value has no interval: the calibration has too few samples for this "
                    f"coverage. Ask for a coverage of at most {max_coverage:g}, or calibrate on "
                    "more samples."
                )
        return WIDE_INTERVAL_REASON.message


def _get_normal_quantile(coverage: float) -> float:
    return float(scipy.special.ndtri((1 + coverage) / 2))


@kernel
def _compute_bounds(
    predicted: Floats,
    values: Floats,
    widths: Floats,
    drift: Floats,
    widening: Floats,
    featureless: Mask,
    thresholds: Floats,
) -> tuple[Floats, Mask]:
    """Return value, lower, upper and unclipped (4, rows), and a mask of rows to check."""
    floor, ceiling, low, high, upper_limit, out_of_domain_margin, max_drift, max_width = thresholds
    limits = floor, ceiling, low, high, out_of_domain_margin
    results, needs_check = np.empty((4, len(values))), np.empty(len(values), np.bool_)
    for row in range(len(values)):
        raw, row_widths = predicted[row], (widths[0, row], widths[1, row])
        value, lower, upper = _compute_interval(
            values[row], row_widths, drift[row], widening[row], limits
        )
        results[0, row], results[1, row], results[2, row] = value, lower, upper
        results[3, row] = np.nan if floor <= raw <= ceiling else raw
        is_typical = widening[row] == 1 and low <= raw <= high and drift[row] <= max_drift
        is_narrow = upper < upper_limit and raw < upper_limit and upper - lower <= max_width
        needs_check[row] = featureless[row] or not (is_typical and is_narrow)
    return results, needs_check


@elementwise_formula
def _compute_interval(
    value: Operand,
    widths: tuple[Operand, Operand],
    drift: Operand,
    widening: Operand,
    limits: tuple[float, float, float, float, float],
) -> tuple[Operand, Operand, Operand]:
    """Return the clipped value and its lower and upper bounds, for scalars or tensors."""
    floor, ceiling, low, high, out_of_domain_margin = limits
    value = np.minimum(np.maximum(value, floor), ceiling)
    extrapolation = np.maximum(np.maximum(low - value, value - high), 0.0)
    margin = drift + (widening - 1) * out_of_domain_margin + extrapolation
    lower = np.maximum(value - widening * widths[0] - margin, floor)
    return value, lower, np.minimum(value + widening * widths[1] + margin, ceiling)
