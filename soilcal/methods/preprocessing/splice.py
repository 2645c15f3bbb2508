"""Splice correction of the offsets between a spectrometer's detectors."""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat
from scipy import sparse

from soilcal.core.band_map import BandMap
from soilcal.core.errors import InputError
from soilcal.core.grid import Grid, convert_positions
from soilcal.core.numerics.arrays import Floats
from soilcal.methods.preprocessing.bands import POSITION_TOLERANCE, PositionalStep
from soilcal.methods.preprocessing.step import Layout, Linear, Operation


class Splice(PositionalStep):
    """Remove the offsets at detector joins, by shifting the other detectors to meet the second."""

    method: Literal["splice"] = "splice"
    joins: list[PositiveFloat] | None = Field(None, max_length=10)
    """The last position of each detector except the last. Default: the dataset's joins."""
    bands: int = Field(10, ge=1, le=100)
    """The number of bands next to a join that are used to extrapolate a line across it."""

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        grid = layout.grid
        joins = np.unique(self._resolve_joins(grid)) * (1 + POSITION_TOLERANCE)
        cuts = np.searchsorted(grid.positions, joins, side="right").tolist()
        edges = np.array([0, len(grid), *grid.cuts, *cuts])
        bands, matrix = np.arange(len(grid)), sparse.eye_array(len(grid), format="csr")
        for cut in sorted(set(cuts) - {0, len(grid), *grid.cuts}):
            if cut == cuts[0]:
                shifted, end = bands < cut, cut - 1
                fit_bands = bands[cut : edges[edges > cut].min()][: self.bands]
            else:
                shifted, end = bands >= cut, cut
                fit_bands = bands[edges[edges < cut].max() : cut][-self.bands :]
            shift = np.zeros((1, len(grid)))
            shift[0, fit_bands] = _compute_line_weights(
                grid.positions[fit_bands], grid.positions[end]
            )
            shift[0, end] = -1
            matrix += sparse.csr_array(shifted[:, None]) @ sparse.csr_array(shift)
        return Linear(band_map=BandMap.from_matrix(matrix)), layout

    def _resolve_joins(self, grid: Grid) -> Floats:
        """Return the joins in the grid's unit. The dataset's own joins may lie outside the grid."""
        if self.joins is None:
            return np.array(grid.joins)
        positions, unit = self.get_positions(grid), self.unit or grid.unit
        for join in self.joins:
            if not positions.min() < join < positions.max():
                raise InputError(
                    "join_out_of_range",
                    f"splice has a join at {join:g} {unit}, outside the axis ({grid}). Remove it.",
                )
        return convert_positions(self.joins, unit, grid.unit)


def _compute_line_weights(fit_positions: Floats, position: float) -> Floats:
    """Return the weights that evaluate a least-squares line at `position`."""
    design = np.vander(fit_positions - fit_positions.mean(), 2)
    return np.array([position - fit_positions.mean(), 1]) @ np.linalg.pinv(design)
