"""Trimming to one range of the axis."""

import math
from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.bands import PositionalStep, build_band_selection, is_in_range
from soilcal.methods.preprocessing.step import Layout, Operation


class Trim(PositionalStep):
    """Keep the bands from `start` to `end` inclusive."""

    method: Literal["trim"] = "trim"
    start: NonNegativeFloat | None = None
    """The lowest position to keep. Default: no lower limit."""
    end: PositiveFloat | None = None
    """The highest position to keep. Default: no upper limit."""

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.start and self.end and self.start >= self.end:
            raise ValueError(f"start ({self.start:g}) must be below end ({self.end:g})")
        return self

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        start, end = self.start or 0, self.end or math.inf
        band_mask = is_in_range(self.get_positions(layout.grid), start, end)
        return build_band_selection(
            layout, band_mask, f"trim to {start:g}-{end:g} {self.unit or layout.grid.unit}"
        )
