"""Reporting rules: the rounding of predicted values, and their reportable range."""

import math
from collections.abc import Mapping
from itertools import count
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.model.calibration import Calibration
from soilcal.model.estimates import Estimate, Estimates

MAX_DECIMALS = 10

Limit = Annotated[float | None, Field(ge=-1e12, le=1e12)]


class ReportingRule(BaseModel):
    """The reporting rule of one property. The limits are in the property's unit."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    decimals: int | None = Field(
        default=None,
        strict=True,
        ge=0,
        le=MAX_DECIMALS,
        description="By default, derived from the validation RMSE.",
    )
    lowest: Limit = Field(default=None, description="Lower values are reported as <lowest.")
    highest: Limit = Field(default=None, description="Higher values are reported as >highest.")

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.lowest is not None and self.highest is not None and self.lowest >= self.highest:
            raise ValueError(f"lowest ({self.lowest}) must be below highest ({self.highest})")
        return self

    def rescale(self, factor: float) -> ReportingRule:
        """Convert to a unit in which values are `factor` times as large."""
        if factor == 1:
            return self
        limits = {"lowest": self.lowest, "highest": self.highest}
        updates: dict[str, float] = {
            name: float(f"{limit * factor:.12g}")
            for name, limit in limits.items()
            if limit is not None
        }
        if self.decimals is not None:
            decimals = self.decimals - round(math.log10(factor))
            updates["decimals"] = min(max(decimals, 0), MAX_DECIMALS)
        return self.model_copy(update=updates)


NO_RULE = ReportingRule()


def compute_decimals(error: float) -> int:
    """Return the decimals that show `error` to two significant digits (JCGM 100, 7.2.6)."""
    if not 0 < error < math.inf:
        return MAX_DECIMALS
    return min(max(1 - math.floor(math.log10(error)), 0), MAX_DECIMALS)


class ReportedValues(NamedTuple):
    """One property's formatted values and interval bounds by row, with None where missing."""

    value: list[str | None]
    lower: list[str | None]
    upper: list[str | None]


def resolve_decimals(
    calibration: Calibration, rules: Mapping[str, ReportingRule]
) -> dict[str, int]:
    """Return the decimals by property. Parts of a sum share theirs, unless a rule sets them."""
    targets = calibration.description.targets
    decimals = {name: compute_decimals(target.validation.rmse) for name, target in targets.items()}
    for parts in calibration.sums:
        decimals |= dict.fromkeys(parts.targets, max(decimals[name] for name in parts.targets))
    rule_decimals = {
        name: rule.decimals for name, rule in rules.items() if rule.decimals is not None
    }
    return decimals | rule_decimals


def apply_reporting_rules(
    calibration: Calibration, estimates: Estimates, rules: Mapping[str, ReportingRule]
) -> dict[str, ReportedValues]:
    """Round and format `estimates` by property. Parts of a constant sum still add up to it."""
    decimals, targets = resolve_decimals(calibration, rules), estimates.targets
    rounded = {name: estimate.value.round(decimals[name]) for name, estimate in targets.items()}
    for parts in calibration.sums:
        values = np.array([targets[name].value for name in parts.targets])
        is_complete = np.abs(values.sum(axis=0) - parts.total) <= 1e-6 * abs(parts.total)
        part_decimals = np.array([decimals[name] for name in parts.targets])
        rounded_parts = round_to_total(values[:, is_complete], part_decimals, parts.total)
        for name, part in zip(parts.targets, rounded_parts, strict=True):
            rounded[name][is_complete] = part
    return {
        name: _format_estimate(estimate, rounded[name], decimals[name], rules.get(name, NO_RULE))
        for name, estimate in targets.items()
    }


def _format_estimate(
    estimate: Estimate, rounded: Floats, decimals: int, rule: ReportingRule
) -> ReportedValues:
    """Format one property's values. Intervals are rounded outwards to preserve their coverage."""
    scale, format_spec = 10.0**decimals, f"z.{decimals}f"
    refined = _refine_out_of_range(estimate.value, rounded, decimals, rule)
    for row, text in refined.items():
        rounded[row] = float(text)
    lower = np.floor(np.minimum(estimate.lower, rounded) * scale + 1e-9) / scale
    upper = np.ceil(np.maximum(estimate.upper, rounded) * scale - 1e-9) / scale
    value, *interval = (
        [format(number, format_spec) if number == number else None for number in numbers.tolist()]
        for numbers in (rounded, lower, upper)
    )
    for row, text in refined.items():
        value[row] = text
    for sign, limit, exceeds in (("<", rule.lowest, np.less), (">", rule.highest, np.greater)):
        if limit is not None:
            text = sign + np.format_float_positional(limit, trim="-")
            for row in np.flatnonzero(exceeds(estimate.value, limit)).tolist():
                value[row] = text
    return ReportedValues(value, *interval)


def _refine_out_of_range(
    values: Floats, rounded: Floats, decimals: int, rule: ReportingRule
) -> dict[int, str]:
    """Format, by row, the `values` that are in the rule's range while their `rounded` form is not.

    Each gets the fewest additional decimals that keep it in the range.
    """
    if rule.lowest is None and rule.highest is None:
        return {}
    lowest = -math.inf if rule.lowest is None else rule.lowest
    highest = math.inf if rule.highest is None else rule.highest

    def format_in_range(value: float) -> str:
        texts = (format(value, f"z.{digits}f") for digits in count(decimals))
        return next(text for text in texts if lowest <= float(text) <= highest)

    in_range = (values >= lowest) & (values <= highest)
    rows = np.flatnonzero(in_range & ((rounded < lowest) | (rounded > highest)))
    return {row: format_in_range(values[row]) for row in rows.tolist()}


def round_to_total(parts: Floats, decimals: Ints, total: float) -> Floats:
    """Round `parts`, of shape (parts, rows), so that each row still sums to `total`.

    Parts with the fewest decimals are rounded first, with all finer parts pooled as one.
    """
    rounded = np.zeros_like(parts)
    for level in np.unique(decimals).tolist():
        at_level, scale = decimals == level, 10.0**level
        weights = np.vstack([parts[at_level], parts[decimals > level].sum(axis=0)])
        step_counts = np.rint((total - rounded.sum(axis=0)) * scale)
        rounded[at_level] = _apportion_counts(weights, step_counts)[:-1] / scale
    return rounded


def _apportion_counts(weights: Floats, totals: Floats) -> Floats:
    """Split each column's integer total in proportion to `weights`, by largest remainder."""
    weight_sums = weights.sum(axis=0)
    quotas = weights / np.where(weight_sums, weight_sums, 1) * totals
    counts = np.floor(quotas)
    ranks = (counts - quotas).argsort(axis=0, kind="stable").argsort(axis=0)
    return counts + (ranks < totals - counts.sum(axis=0))
