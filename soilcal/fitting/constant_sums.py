"""Detection of targets whose laboratory values sum to a constant."""

from collections.abc import Mapping

import numpy as np
import scipy

from soilcal.core.dataset import Column
from soilcal.core.numerics.arrays import Floats, Ints, find_finite_rows
from soilcal.fitting.uncertainty import UncertaintyModel
from soilcal.model.constant_sum import ConstantSum

MIN_ROWS = 5
# The relative tolerance allows for rounding, and the percentile for a few erroneous rows.
RELATIVE_TOLERANCE, SCATTER_PERCENTILE = 0.025, 90
# Relative to the parts' standard deviation, so that nearly constant parts are not taken for a sum.
MAX_SCATTER_RATIO = 0.5
# Dropping a true part multiplies the scatter by over MIN_SCATTER_GAIN + SAMPLING_ALLOWANCE / rows.
MIN_SCATTER_GAIN, SAMPLING_ALLOWANCE = 1.2, 15


def find_constant_sums(targets: Mapping[str, UncertaintyModel]) -> list[ConstantSum]:
    """Find the constant sums among `targets`, with the variances of their held-out errors."""
    sums = []
    for names, total in find_sum_parts({name: target.column for name, target in targets.items()}):
        held_outs = (targets[name].held_out for name in names)
        errors = (held_out.predicted - held_out.observed for held_out in held_outs)
        variances = np.array([np.mean(error**2) for error in errors]) + 1e-12
        sums.append(ConstantSum(targets=names, total=total, variances=variances))
    return sums


def find_sum_parts(targets: Mapping[str, Column]) -> list[tuple[list[str], float]]:
    """Find disjoint sets of targets in one unit that sum to a constant, preferring larger sets.

    Returns:
        The names and the total of each set.
    """
    sums = []
    for unit in dict.fromkeys(column.unit for column in targets.values()):
        in_unit = [name for name, column in targets.items() if column.unit == unit]
        names = [name for name in in_unit if np.nanmin(targets[name].values) >= 0]
        columns = [targets[name].values for name in names]
        if len(names) < 2 or len({len(column) for column in columns}) > 1:
            continue
        values, is_assigned = np.column_stack(columns), np.zeros(len(names), dtype=bool)
        complements = (_find_complementary_parts(values, part) for part in range(len(names)))
        candidates = (_drop_spurious_parts(values, parts) for parts in complements)
        for parts in sorted(candidates, key=len, reverse=True):
            if not is_assigned[parts].any() and (total := _find_constant_total(values[:, parts])):
                is_assigned[parts] = True
                sums.append(([names[part] for part in parts], total))
    return sums


def _find_complementary_parts(values: Floats, part: int) -> Ints:
    """Return `part` and the columns that decrease by about as much as it increases."""
    complete_values = values[~np.isnan(values[:, part])]
    filled = np.where(np.isnan(complete_values), np.nanmean(values, axis=0), complete_values)
    centred = filled - filled.mean(axis=0)
    other_parts = np.delete(np.arange(values.shape[1]), part)
    slopes = scipy.optimize.nnls(centred[:, other_parts], -centred[:, part])[0]
    return np.sort([part, *other_parts[slopes > 0.5]])


def _drop_spurious_parts(values: Floats, parts: Ints) -> Ints:
    """Drop columns that fit the tolerance but do not reduce the scatter, as carbon with texture."""
    # Smallest variance first: a spurious column's scatter can make a true part look redundant.
    for part in parts[np.nanstd(values[:, parts], axis=0).argsort()]:
        other_parts = parts[parts != part]
        scatter = _compute_sum_scatter(values[:, parts])
        new_scatter = _compute_sum_scatter(values[:, other_parts])
        allowance = SAMPLING_ALLOWANCE / find_finite_rows(values[:, parts]).sum().clip(1)
        if new_scatter < np.inf and new_scatter <= (MIN_SCATTER_GAIN + allowance) * scatter:
            parts = other_parts
    return parts


def _compute_sum_scatter(parts: Floats) -> float:
    sums = parts[find_finite_rows(parts)].sum(axis=1)
    if len(sums) < MIN_ROWS or parts.shape[1] < 2:
        return np.inf
    deviations = np.abs(sums - np.median(sums))
    return float(np.percentile(deviations, np.arange(SCATTER_PERCENTILE)).mean())


def _find_constant_total(parts: Floats) -> float | None:
    """Return the constant that each row of `parts` (rows, parts) sums to, or None."""
    parts = parts[find_finite_rows(parts)]
    if len(parts) < MIN_ROWS or parts.shape[1] < 2:
        return None
    total = np.median(sums := parts.sum(axis=1))
    scatter = np.percentile(np.abs(sums - total), SCATTER_PERCENTILE)
    second_largest_sd = np.sort(parts.std(axis=0))[-2]
    if scatter > min(RELATIVE_TOLERANCE * total, MAX_SCATTER_RATIO * second_largest_sd):
        return None
    rounded_total = float(f"{total:.1g}")
    return rounded_total if abs(rounded_total - total) <= scatter + 1e-9 * total else float(total)
