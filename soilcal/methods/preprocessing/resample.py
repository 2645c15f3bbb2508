"""Interpolation onto an evenly spaced grid."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.band_map import build_interpolation
from soilcal.core.errors import LimitError
from soilcal.core.grid import Grid, convert_positions
from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.bands import MIN_BANDS, PositionalStep, require_bands
from soilcal.methods.preprocessing.step import Layout, Linear, Operation

MAX_BANDS = 10_000


class Resample(PositionalStep):
    """Interpolate linearly at the multiples of `spacing`, but not in gaps or past the ends.

    With a `unit` other than the spectra's, the axis changes to that unit.
    """

    method: Literal["resample"] = "resample"
    spacing: float = Field(ge=0.001, le=10_000)
    """The distance between the new bands."""

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        grid, unit = layout.grid, self.unit or layout.grid.unit
        step_description = f"resample at {self.spacing:g} {unit}"
        steps = self.get_positions(grid) / self.spacing
        first, last = max(np.floor(steps.min()), 1), np.ceil(steps.max())
        if last - first >= (max_bands := max(MAX_BANDS, len(grid) + 2)):
            raise LimitError(
                "too_many_bands",
                f"{step_description} would give about {last - first + 1:,.0f} bands from {grid}; "
                f"the limit is {max_bands:,}. Increase spacing, or trim first.",
            )
        positions = (np.arange(first, last + 1) * self.spacing).round(9)
        band_map, covered = build_interpolation(grid, convert_positions(positions, unit, grid.unit))
        require_bands(int(covered.sum()), MIN_BANDS, step_description, grid)
        # The rows of the positions that are not covered are empty.
        starts = np.concatenate([[0], band_map.starts[1:][covered]])
        band_map = band_map.model_copy(update={"starts": starts})
        segments = grid.segment_indices[band_map.columns[band_map.starts[:-1]]]
        output_grid = Grid(
            positions=positions[covered],
            unit=unit,
            cuts=tuple((np.flatnonzero(np.diff(segments)) + 1).tolist()),
            joins=tuple(sorted(convert_positions(grid.joins, grid.unit, unit).tolist())),
        )
        return Linear(band_map=band_map), Layout(output_grid, layout.signal)
