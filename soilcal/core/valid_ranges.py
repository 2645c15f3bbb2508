"""Valid ranges of soil properties, and detection of missing-value codes."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.property_names import (
    CARBON,
    CARBON_ISOTOPE,
    CONTENT,
    DENSITY,
    NITROGEN,
    NITROGEN_ISOTOPE,
    NUTRIENT,
    PH,
    RATIO,
    TEXTURE,
    is_amount,
    is_signed,
    normalize_name,
)
from soilcal.core.units import NAME_CACHE_SIZE, UNIT_SIZES, normalize_unit, split_header

_NINES = [
    float("9" * integer_digits + "." + "9" * decimal_digits)
    for integer_digits in range(1, 10)
    for decimal_digits in range(5)
]
# Missing-value codes that software writes. Each can also be a real value.
LONG_CODES = frozenset(
    [-32768, -32767, 32767, 65535, -(2**31), -7777, -8888]
    + [nines for nines in _NINES if nines >= 9999]
    + [-nines for nines in _NINES if nines >= 999]
)
SHORT_CODES = frozenset(
    [-1, -88, -888, -777, 888, 7777, 8888]
    + [nines for nines in _NINES if 99 <= nines < 9999]
    + [-nines for nines in _NINES if nines < 999]
)
CODES = np.array(sorted(LONG_CODES | SHORT_CODES))
MAX_MAGNITUDE = 1e15
# A bound is dropped if this fraction of a column exceeds it, with this many distinct values.
MAX_EXCEEDING_FRACTION, MIN_DISTINCT_VALUES = 0.2, 3
MIN_REFERENCE_VALUES = 5

# No soil has a code's value outside these: name pattern, unit, minimum and maximum.
CODE_LIMITS = (
    (CARBON, "%", 0, 70),
    (NITROGEN, "%", 0, 10),
    (DENSITY, "g/cm3", 0, 5),
    (CARBON_ISOTOPE, "‰", -80, 50),
    (NITROGEN_ISOTOPE, "‰", -80, 80),
)
# Where name and unit give no limit, only the column shows the scale. A code is off that scale if
# it exceeds the column's largest magnitude by a factor.
LONG_CODE_FACTOR = 3
SHORT_CODE_FACTOR = 20
# For a property of CODE_LIMITS without a unit: one step of unit, as from % to g/kg.
LIMITED_CODE_FACTOR = 10
# Other amounts, such as nutrients and carbonate, span orders of magnitude in one survey.
SKEWED_CODE_FACTOR = 100
# Codes of less magnitude, -1 and -9, are ordinary values of most signed properties.
MAX_SMALL_CODE = 10


def get_valid_range(name: str, unit: str | None, values: ArrayLike = ()) -> tuple[float, float]:
    """Return the minimum and maximum valid values of a property; infinite where unbounded.

    The range follows from `name` and `unit`, and is adjusted by the column `values` (samples,).
    """
    low, high = _get_declared_range(name, unit)
    measured = _drop_codes(np.asarray(values, dtype=np.float64))
    below_range = measured[measured < low]
    # Integers in a column of fractional values are codes, however frequent.
    if _is_common(below_range, measured) and ((below_range % 1).any() or not (measured % 1).any()):
        low = -math.inf
    # A unit alone does not exclude a negative value: a difference has the unit of its terms.
    if len(below_range) and not is_amount(name):
        low = -math.inf
    if _is_common(measured[measured > high], measured):
        high = math.inf
    if not unit and _is_percent(normalize_name(name), measured):
        high = 100.0
    return low, high


def find_impossible_values(values: Floats, name: str, unit: str | None) -> Mask:
    """Mark the missing-value codes in `values` (samples,), and values outside the valid range."""
    low, high = get_valid_range(name, unit, values)
    invalid = (values < low) | (values > high) | (np.abs(values) > MAX_MAGNITUDE)
    return invalid | find_missing_codes(values, name, unit, _drop_codes(values[~invalid]))


def find_missing_codes(values: Floats, name: str, unit: str | None, reference: Floats) -> Mask:
    """Mark the `values` that equal a missing-value code and that the property cannot have.

    `reference` holds valid values of the property, in the same `unit`.
    """
    codes, counts = np.unique(values[np.isin(values, CODES)], return_counts=True)
    invalid_codes = [
        code
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True)
        if not _is_possible_code(code, count, name, unit, reference)
    ]
    return np.isin(values, invalid_codes)


def find_suspected_codes(values: Floats) -> Mask:
    """Mark the `values` that equal a missing-value code and lie far from the other values."""
    is_code = np.isin(values, CODES)
    reference = _drop_codes(values)
    if not is_code.any() or len(reference) < MIN_REFERENCE_VALUES:
        return np.zeros(len(values), dtype=bool)
    minimum, maximum = reference.min(), reference.max()
    margin = maximum - minimum
    is_low = (values < minimum - margin) | ((values < 0) & (minimum >= 0))
    return is_code & (is_low | (values > maximum + 2 * margin))


def _is_possible_code(
    code: float, count: int, name: str, unit: str | None, reference: Floats
) -> bool:
    """Return whether `code`, which occurs `count` times in its column, can be a measurement."""
    words, (dimension, size) = normalize_name(name), _get_unit_size(name, unit)
    magnitude = float(np.abs(reference).max(initial=0))
    if code in LONG_CODES and abs(code) > LONG_CODE_FACTOR * magnitude:
        return False
    for pattern, limit_unit, minimum, maximum in CODE_LIMITS:
        limit_dimension, limit_size = UNIT_SIZES.get(limit_unit, (None, 1))
        if dimension == limit_dimension and pattern.fullmatch(words):
            return minimum <= code * size / limit_size <= maximum
    is_small = abs(code) < MAX_SMALL_CODE
    if is_signed(name, unit):
        if is_small:
            return True
    elif code < 0 and len(reference) and reference.min() >= 0:
        # A signed quantity would have other negative values too, unless its one is near zero.
        is_repeated = count > 1 and bool((reference % 1).any())
        if is_amount(name) or is_repeated or not is_small:
            return False
    elif dimension and code > 0:
        return True
    if len(np.unique(reference)) < MIN_DISTINCT_VALUES:
        return True
    if not is_amount(name):
        return abs(code) <= SHORT_CODE_FACTOR * magnitude
    has_limits = any(pattern.fullmatch(words) for pattern, *_ in CODE_LIMITS)
    return abs(code) <= (LIMITED_CODE_FACTOR if has_limits else SKEWED_CODE_FACTOR) * magnitude


def find_implausible_values(observed: Floats, calibrated_range: tuple[float, float]) -> Mask:
    """Mark values so far from `calibrated_range` that they are errors, such as a wrong unit.

    For a property whose range starts near zero, that is above three times its maximum.
    """
    low, high = calibrated_range
    margin = 2 * max(high - low, abs(high), abs(low))
    return (observed < low - margin) | (observed > high + margin)


def is_measured_property(header: str) -> bool:
    """Return whether the name or unit in `header` is that of a measured soil property."""
    words = normalize_name(header)
    patterns = (PH, TEXTURE, CONTENT, NUTRIENT)
    return bool(_get_unit_size(header, None)[0]) or any(
        pattern.fullmatch(words) for pattern in patterns
    )


def is_too_high_for_unit(values: Floats, name: str, unit: str | None) -> bool:
    """Return whether a whole column is too high for its unit, as clay of 200 to 600 % is."""
    is_content = TEXTURE.fullmatch(words := normalize_name(name)) or CONTENT.fullmatch(words)
    return (
        bool(is_content)
        and _get_declared_range(name, unit)[1] < get_valid_range(name, unit, values)[1] == math.inf
    )


@lru_cache(maxsize=NAME_CACHE_SIZE)
def _get_declared_range(name: str, unit: str | None) -> tuple[float, float]:
    if is_signed(name, unit):
        return -math.inf, math.inf
    words, (dimension, size) = normalize_name(name), _get_unit_size(name, unit)
    if dimension == "mass fraction" and not RATIO.fullmatch(words):
        return 0.0, UNIT_SIZES["g/g"][1] / size
    if dimension is None and PH.fullmatch(words):
        return 0.0, 14.0
    if dimension or is_amount(name):
        return 0.0, math.inf
    return -math.inf, math.inf


def _get_unit_size(name: str, unit: str | None) -> tuple[str | None, float]:
    """Return the dimension and size of `unit` or of the unit in `name`; (None, 1) if unknown."""
    return UNIT_SIZES.get(normalize_unit(unit or split_header(name)[1] or ""), (None, 1))


def _drop_codes(values: Floats) -> Floats:
    return values[(np.abs(values) <= MAX_MAGNITUDE) & ~np.isin(values, CODES)]


def _is_common(subset: Floats, values: Floats) -> bool:
    return (
        len(subset) > MAX_EXCEEDING_FRACTION * len(values)
        and len(np.unique(subset)) >= MIN_DISTINCT_VALUES
    )


def _is_percent(name: str, values: Floats) -> bool:
    """Return whether a column is in percent. In g/kg it would continue past 100 without a gap."""
    above_100, up_to_100 = values[values > 100], values[values <= 100]
    if len(values) < MIN_REFERENCE_VALUES or len(above_100) > max(1, len(values) // 10):
        return False
    if TEXTURE.fullmatch(name):
        return not (above_100 < 130).any()
    # Carbonate is near zero in most soils and very high in a few.
    is_low_content = CONTENT.fullmatch(name) and "caco3" not in name and np.median(up_to_100) < 5
    return bool(is_low_content and len(above_100) and above_100.min() > 10 * up_to_100.max())
