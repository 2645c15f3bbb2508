"""Validation of the positions and depths that scans state."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from soilcal.core.results import Reason
from soilcal.formats.tables.metadata.coordinates import has_fix

POSITION_FIELDS = ("longitude", "latitude")
DEPTH_FIELDS = ("depth_top_cm", "depth_bottom_cm")
MAX_DEPTH_CM = 100_000
MAX_QUOTED_LENGTH = 40

BAD_POSITION_CODE, BAD_DEPTH_CODE = "bad_position", "bad_depth"
POSITION_REQUIREMENT = (
    "Give longitude from -180 to 180 and latitude from -90 to 90, or neither; "
    "a fill value such as 0, 0 means no fix."
)
DEPTH_REQUIREMENT = f"Give numbers with 0 <= top <= bottom <= {MAX_DEPTH_CM:,} cm."


def remove_invalid_locations(
    rows: Sequence[dict[str, Any]],
) -> tuple[list[dict[str, Any]], list[list[Reason]]]:
    """Return `rows` without their invalid positions and depths, and each row's reasons.

    A location field is a number, or text if it could not be parsed. An unstated one is absent.
    A reason quotes the removed values.
    """
    valid_rows = list(rows)
    reasons: list[list[Reason]] = [[] for _ in rows]
    has_coordinate = np.array(["longitude" in row or "latitude" in row for row in rows], dtype=bool)
    longitude, latitude = (_get_numbers(rows, name, math.nan) for name in POSITION_FIELDS)
    top = _get_numbers(rows, "depth_top_cm", 0)
    bottom = _get_numbers(rows, "depth_bottom_cm", MAX_DEPTH_CM)
    has_valid_depth = (top >= 0) & (top <= bottom) & (bottom <= MAX_DEPTH_CM)
    with np.errstate(invalid="ignore", over="ignore"):
        has_valid_position = ~has_coordinate | has_fix(longitude, latitude)
    for code, fields, is_valid, requirement in (
        (BAD_POSITION_CODE, POSITION_FIELDS, has_valid_position, POSITION_REQUIREMENT),
        (BAD_DEPTH_CODE, DEPTH_FIELDS, has_valid_depth, DEPTH_REQUIREMENT),
    ):
        for index in np.flatnonzero(~is_valid).tolist():
            row = valid_rows[index] = dict(valid_rows[index])
            values = ", ".join(f"{name} {_format_value(row.pop(name, None))}" for name in fields)
            message = f"Left out as invalid: {values}. {requirement}"
            reasons[index].append(Reason(code=code, message=message))
    return valid_rows, reasons


def _get_numbers(rows: Sequence[dict[str, Any]], name: str, default: float) -> np.ndarray:
    values = (row.get(name, default) for row in rows)
    return np.array([math.nan if isinstance(value, str) else value for value in values], float)


def _format_value(value: float | str | None) -> str:
    if isinstance(value, str):
        return repr(value[:MAX_QUOTED_LENGTH])
    return "missing" if value is None else f"{value:.15g}"
