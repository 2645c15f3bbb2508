"""Helpers for the steps that select or filter bands."""

from collections.abc import Callable

import numpy as np

from soilcal.core.band_map import BandMap, build_interpolation
from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit, Grid, convert_positions
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.methods.preprocessing.step import Layout, Linear, Step

MIN_BANDS = 2
# Saved positions are rounded, so spacing within this fraction of a step counts as uniform.
SPACING_TOLERANCE = 0.05
POSITION_TOLERANCE = 1e-9


class PositionalStep(Step):
    unit: AxisUnit | None = None
    """The unit of this step's positions. Default: the unit of the spectral axis."""

    def get_positions(self, grid: Grid) -> Floats:
        """Return the band positions of `grid` in this step's unit."""
        return convert_positions(grid.positions, grid.unit, self.unit or grid.unit)


def is_in_range(positions: Floats, start: float, end: float) -> Mask:
    low, high = start * (1 - POSITION_TOLERANCE), end * (1 + POSITION_TOLERANCE)
    return (positions >= low) & (positions <= high)


def require_bands(count: int, min_count: int, step_description: str, grid: Grid) -> None:
    if count < min_count:
        raise InputError(
            "too_few_bands",
            f"Too few bands for {step_description}: {count}, but at least {min_count} are needed. "
            f"The step's input is {grid}. Change the step's parameters, or remove it.",
        )


def build_band_selection(
    layout: Layout, band_mask: Mask, step_description: str
) -> tuple[Linear, Layout]:
    require_bands(int(band_mask.sum()), MIN_BANDS, step_description, layout.grid)
    band_map = BandMap.from_selection(np.flatnonzero(band_mask), len(band_mask))
    return Linear(band_map=band_map), Layout(layout.grid.select_bands(band_mask), layout.signal)


def filter_segments(
    grid: Grid, compute_weights: Callable[[Floats], Floats], step_description: str
) -> tuple[Linear, Grid]:
    """Build a sliding filter over each segment of `grid`, resampled to uniform spacing first.

    `compute_weights` receives a segment's positions. Each full window yields one band at its
    centre, so a segment shorter than the window yields none.
    """
    uniform_segments = [_make_uniform(grid.positions[segment]) for segment in grid.segments]
    centres, columns, entry_weights, widths = [], [], [], []
    for positions, segment in zip(uniform_segments, grid.segments, strict=True):
        weights = compute_weights(positions)
        count, width = len(positions) - len(weights) + 1, len(weights)
        if count > 0:
            centres.append(
                (positions[(width - 1) // 2 :][:count] + positions[width // 2 :][:count]) / 2
            )
            offsets = np.flatnonzero(weights)
            columns.append((segment.start + np.arange(count)[:, None] + offsets).ravel())
            entry_weights.append(np.tile(weights[offsets], count))
            widths.append(len(offsets))
    counts = np.array([len(segment_centres) for segment_centres in centres])
    require_bands(int(counts.sum()), MIN_BANDS, f"the output of {step_description}", grid)
    band_map = BandMap(
        inputs=len(grid),
        starts=np.concatenate([[0], np.repeat(widths, counts).cumsum()]),
        columns=np.concatenate(columns),
        weights=np.concatenate(entry_weights),
    )
    if not np.array_equal(uniform_positions := np.concatenate(uniform_segments), grid.positions):
        band_map = build_interpolation(grid, uniform_positions)[0].chain_with(band_map)
    cuts = tuple(counts.cumsum()[:-1].tolist())
    output_grid = Grid(
        positions=np.concatenate(centres), unit=grid.unit, cuts=cuts, joins=grid.joins
    )
    return Linear(band_map=band_map), output_grid


def _make_uniform(positions: Floats) -> Floats:
    uniform = np.linspace(positions[0], positions[-1], len(positions))
    step = np.ptp(positions) / max(len(positions) - 1, 1)
    return positions if np.abs(uniform - positions).max() <= SPACING_TOLERANCE * step else uniform
