"""SPXY sample selection, on spectra and targets jointly (Galvão et al. 2005)."""

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.sampling.max_min import MetricSpace, find_farthest_pair, select_max_min


def select_spxy(x: Floats, y: Floats, count: int) -> Ints:
    """Run Kennard-Stone on the sum of the distances in `x` and `y`, each divided by its maximum.

    `y` is finite, with shape (rows,) or (rows, targets).
    """
    space, y = MetricSpace.from_array(x), np.ascontiguousarray(y).reshape(len(x), -1)
    max_x_distance = find_farthest_pair(space)[0]
    max_y_distance = find_farthest_pair(MetricSpace.from_array(y))[0]
    return select_max_min(
        space._replace(x_weight=1 / (max_x_distance or 1), y=y / (max_y_distance or 1)), count
    )
