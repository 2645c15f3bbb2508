"""Validation of a unit that a merge declares for a property that some parents leave unlabelled."""

import math
from collections.abc import Mapping
from itertools import permutations

import numpy as np

from soilcal.core.dataset import MAX_SCALE_RATIO, Column
from soilcal.core.errors import InputError
from soilcal.core.units import get_conversion_factor


def validate_unit_label(name: str, unit: str, columns: Mapping[str, Column]) -> None:
    """Raise `InputError` if labelling a column as `unit` conflicts with another parent's values.

    `columns` holds the property `name` of each parent, by parent name.
    """
    medians = {
        parent: float(np.median(positive_values))
        for parent, column in columns.items()
        if column.role == "property" and len(positive_values := column.values[column.values > 0])
    }
    for parent, reference_parent in permutations(medians, 2):
        if columns[parent].unit:
            continue
        factor = get_conversion_factor(name, columns[reference_parent].unit, unit)
        median, reference_median = medians[parent], medians[reference_parent]
        distance = abs(math.log(median / (reference_median * factor)))
        # If `unit` converts the reference parent, the column may share that parent's old unit.
        unconverted_distance = abs(math.log(median / reference_median))
        if distance > min(math.log(MAX_SCALE_RATIO), unconverted_distance):
            raise InputError(
                "unit_unclear",
                f"`units` would label {name!r} of {parent!r} as {unit}, but its median is "
                f"{median:.3g}, against {reference_median * factor:.3g} in {reference_parent!r}. "
                "First derive each parent that has no unit alone, with its own unit in `units`; "
                "then merge the results.",
            )
