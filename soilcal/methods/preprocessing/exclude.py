"""Removal of band ranges."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.bands import PositionalStep, build_band_selection, is_in_range
from soilcal.methods.preprocessing.step import Layout, Operation


class Exclude(PositionalStep):
    """Remove ranges such as water bands. Later filters do not cross the resulting gaps."""

    method: Literal["exclude"] = "exclude"
    windows: list[tuple[NonNegativeFloat, NonNegativeFloat]] = Field(min_length=1, max_length=100)
    """The inclusive limits of each range to remove, such as `[[1350, 1420], [1800, 1960]]`."""

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        positions = self.get_positions(layout.grid)
        removed = np.any([is_in_range(positions, *sorted(ends)) for ends in self.windows], axis=0)
        return build_band_selection(layout, ~removed, "the output of exclude")
