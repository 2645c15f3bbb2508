"""The rules that exclude samples from tests, replays and monitoring. Exclusions are reported."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
from pydantic import BaseModel

from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.valid_ranges import find_implausible_values

ExclusionCause = Literal[
    "check_soil", "calibrated_on", "repeat_scan", "above_limit", "implausible", "no_value"
]


# The causes that each kind of evaluation applies, in order of precedence.
CAUSES: dict[str, tuple[ExclusionCause, ...]] = {
    "test": ("check_soil", "calibrated_on", "repeat_scan", "above_limit", "no_value"),
    "monitoring": ("check_soil", "no_value", "above_limit", "implausible", "repeat_scan"),
    "replay": (
        "check_soil",
        "calibrated_on",
        "above_limit",
        "implausible",
        "no_value",
        "repeat_scan",
    ),
}


class ExcludedSamples(BaseModel):
    count: int
    ids: list[str]


def apply_exclusions(
    evaluation: Literal["test", "monitoring", "replay"],
    observed: Floats,
    calibrated_range: tuple[float, float],
    get_ids: Callable[[Ints], list[str]],
    find_repeats: Callable[[Mask], Mask],
    *,
    has_value: Mask,
    is_check_soil: Mask,
    is_above_limit: Mask,
    is_calibration_sample: Mask | bool = False,
) -> tuple[Mask, dict[ExclusionCause, ExcludedSamples]]:
    """Select the samples to evaluate. All arrays are (samples,).

    Args:
        evaluation: Selects the `CAUSES`. A sample is reported under the first that it matches.
        observed: Laboratory values. A sample with NaN is neither included nor reported.
        calibrated_range: The version's range, against which a value can be implausible.
        get_ids: Returns the ids to report for the indices of excluded samples.
        find_repeats: Masks repeat scans, given the mask of samples that are not yet excluded.
        has_value: Whether the sample has a predicted value.

    Returns:
        The mask of included samples, and the excluded samples by cause.
    """
    included, excluded = ~np.isnan(observed), {}
    rules: dict[ExclusionCause, Callable[[], Mask | bool]] = {
        "check_soil": lambda: is_check_soil,
        "calibrated_on": lambda: is_calibration_sample,
        "repeat_scan": lambda: find_repeats(included),
        "above_limit": lambda: is_above_limit,
        "implausible": lambda: find_implausible_values(observed, calibrated_range),
        "no_value": lambda: ~has_value,
    }
    for cause in CAUSES[evaluation]:
        if len(indices := np.flatnonzero(included & rules[cause]())):
            excluded[cause] = ExcludedSamples(count=len(indices), ids=get_ids(indices))
            included[indices] = False
    return included, excluded


def hash_ids(ids: Iterable[str]) -> Ints:
    """Hash sample ids to integers. The hashes are comparable within one process only."""
    return np.fromiter(map(hash, ids), np.int64)


def find_repeat_scans(id_hashes: Ints, observed: Floats, included: Mask) -> Mask:
    """Mask all but the last of the `included` rows that have the same id and laboratory value."""
    rows = np.flatnonzero(included)
    is_repeat = np.zeros(len(id_hashes), bool)
    if not np.diff(np.sort(id_hashes[rows])).all():
        rows = rows[np.lexsort((observed[rows], id_hashes[rows]))]
        is_repeat[rows[:-1]] = (np.diff(id_hashes[rows]) == 0) & (np.diff(observed[rows]) == 0)
    return is_repeat
