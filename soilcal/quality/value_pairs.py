"""Packed records that pair a laboratory value with the prediction for the same sample."""

from typing import NamedTuple

import numpy as np

from soilcal.core.dataset import Column
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Mask
from soilcal.core.property_names import is_amount
from soilcal.core.units import get_conversion_factor, is_same_method
from soilcal.core.valid_ranges import (
    MAX_MAGNITUDE,
    MIN_REFERENCE_VALUES,
    find_missing_codes,
    get_valid_range,
)

BELOW, EXACT, ABOVE = -1, 0, 1
# The stored layout. `row` is the sample's index in its chunk; `side` is BELOW, EXACT or ABOVE.
PREDICTION_FIELDS = ("predicted", "lower", "upper")
PAIR_DTYPE = np.dtype(
    [
        ("row", "<i4"),
        ("side", "i1"),
        ("observed", "<f8"),
        *((name, "<f8") for name in PREDICTION_FIELDS),
    ]
)


class PropertySpec(NamedTuple):
    """The unit and method that laboratory values must match, and the model's range, if any."""

    name: str
    unit: str | None
    method: str | None
    calibrated_range: tuple[float, float] | None


def unpack_pairs(packed: bytes) -> np.ndarray:
    return np.frombuffer(packed, PAIR_DTYPE)


def build_pairs(column: Column, expected: PropertySpec) -> tuple[np.ndarray, Mask]:
    """Convert `column` to `PAIR_DTYPE` records in the expected unit, and mask impossible values.

    The bounds come from the model alone, so that no number of wrong values can shift them.
    """
    check_lab_method(expected.name, expected.method, column.method)
    values = column.to_unit(expected.name, expected.unit).values
    pairs = np.zeros(len(values), PAIR_DTYPE)
    pairs["observed"] = values
    pairs["side"] = np.select([column.below_limit, column.above_limit_mask], [BELOW, ABOVE], EXACT)
    for field in PREDICTION_FIELDS:
        pairs[field] = np.nan
    range_values = (
        np.linspace(*expected.calibrated_range, MIN_REFERENCE_VALUES)
        if expected.calibrated_range
        else np.empty(0)
    )
    low, high = get_valid_range(expected.name, expected.unit, range_values)
    range_min, range_max = expected.calibrated_range or (low, high)
    # Only a known amount cannot be negative; a unit alone does not say so.
    is_too_low = (values < low) & (range_min >= low) & is_amount(expected.name)
    is_too_high = (values > high) & (range_max <= high)
    reference = range_values / get_conversion_factor(expected.name, column.unit, expected.unit)
    is_missing_code = find_missing_codes(
        column.values, expected.name, column.unit or expected.unit, reference
    )
    return pairs, is_too_low | is_too_high | is_missing_code | (np.abs(values) > MAX_MAGNITUDE)


def check_lab_method(name: str, expected_method: str | None, actual_method: str | None) -> None:
    if not is_same_method(expected_method, actual_method):
        raise InputError(
            "method_conflict",
            f"{name!r} requires the laboratory method {expected_method!r}, and these values are by "
            f"{actual_method!r}. Use values by that method, or give these a name of their own.",
        )


def format_lab_values(pairs: np.ndarray) -> list[float | str]:
    """Return the values as the laboratory reported them: 1.9, "<0.2" or ">12"."""
    return [
        value if side == EXACT else f"<{2 * value:g}" if side == BELOW else f">{value:g}"
        for side, value in pairs[["side", "observed"]].tolist()
    ]
