"""Kennard-Stone sample selection (Kennard and Stone 1969)."""

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.sampling.max_min import MetricSpace, select_max_min


def select_kennard_stone(x: Floats, count: int) -> Ints:
    """Return `count` row indices of finite `x` in selection order, by Euclidean distance."""
    return select_max_min(MetricSpace.from_array(x), count)
