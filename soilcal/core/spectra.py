"""Spectra with their axis and signal, and conversion between signals and grids."""

from functools import lru_cache
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from soilcal.core.band_map import build_regridding
from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit, Grid, resolve_axis_unit
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.serialization import SerializableRecord

Signal = Literal["reflectance", "reflectance_percent", "absorbance"]

FULL_SCALE: dict[Signal, float] = {"reflectance": 1.0, "reflectance_percent": 100.0}


def convert_signal(values: Floats, signal: Signal, target_signal: Signal) -> Floats:
    """Convert `values` to `target_signal`. A reflectance of zero or less gives NaN absorbance."""
    if signal == target_signal:
        return values
    with np.errstate(all="ignore"):
        if signal == "absorbance":
            # exp is several times faster than a power of 10.
            return FULL_SCALE[target_signal] * np.exp(values * -np.log(10))
        if target_signal != "absorbance":
            return values * FULL_SCALE[target_signal] / FULL_SCALE[signal]
        absorbance = np.log10(values)
        np.subtract(np.log10(FULL_SCALE[signal]), absorbance, out=absorbance)
    absorbance[np.isinf(absorbance)] = np.nan
    return absorbance


def get_plausible_range(signal: Signal) -> tuple[float, float]:
    """Return the measurable range of `signal`. Real reflectances go slightly past 0 and 1."""
    return (
        (-0.5, 8) if signal == "absorbance" else (-0.1 * FULL_SCALE[signal], 2 * FULL_SCALE[signal])
    )


def is_plausible(values: Floats, signal: Signal) -> Mask:
    low, high = get_plausible_range(signal)
    return (values >= low) & (values <= high)


@lru_cache(maxsize=64)
def _parse_axis(
    axis: bytes, unit: AxisUnit | None, joins: tuple[float, ...]
) -> tuple[Grid, Ints | None]:
    """Return the grid and the order that sorts the bands. Cached, as axes repeat."""
    positions, order = np.frombuffer(axis).copy(), None
    if not len(positions) or not (np.isfinite(positions) & (positions > 0)).all():
        raise InputError(
            "bad_axis",
            "The axis needs at least one band position, and all must be finite and positive.",
        )
    if (np.diff(positions) <= 0).any():
        order = np.argsort(positions)
        positions = positions[order]
    if len(repeated := positions[1:][np.diff(positions) == 0]):
        raise InputError(
            "duplicate_band", f"Band {repeated[0]:g} appears twice in the axis. Remove one."
        )
    for join in joins:
        if not positions[0] < join < positions[-1]:
            raise InputError(
                "join_out_of_range",
                f"The join at {join:g} is outside the axis range, "
                f"{positions[0]:g} to {positions[-1]:g}.",
            )
    return Grid.from_positions(positions, resolve_axis_unit(positions, unit), joins), order


class Spectra(SerializableRecord, record="Spectra"):
    """One spectrum per row of `values`; NaN marks a value that is missing."""

    values: Floats
    grid: Grid
    signal: Signal

    def check(self) -> None:
        if self.values.ndim != 2 or self.values.shape[1] != len(self.grid):
            raise ValueError("values must be 2D, with one column per band of grid")

    @classmethod
    def from_arrays(
        cls,
        values: ArrayLike,
        positions: ArrayLike,
        signal: Signal,
        unit: AxisUnit | None = None,
        joins: tuple[float, ...] = (),
    ) -> Self:
        """Build spectra from `values` (rows, bands) and `positions` (bands,) in any order.

        Raises:
            InputError: If the axis is invalid, its unit is ambiguous, or the lengths differ.
        """
        values = np.atleast_2d(np.asarray(values, dtype=np.float64))
        grid, order = _parse_axis(np.asarray(positions, np.float64).tobytes(), unit, tuple(joins))
        if values.shape[1] != len(grid):
            raise InputError(
                "length_mismatch",
                f"The axis has {len(grid)} bands, but a spectrum has {values.shape[1]} values.",
            )
        if order is not None:
            values = values.take(order, axis=1)
        return cls(values=values, grid=grid, signal=signal)

    def __len__(self) -> int:
        return len(self.values)

    def select_rows(self, rows: Ints | Mask | slice) -> Spectra:
        return Spectra(values=self.values[rows], grid=self.grid, signal=self.signal)

    def to_signal(self, signal: Signal) -> Spectra:
        if signal == self.signal:
            return self
        values = convert_signal(self.values, self.signal, signal)
        return Spectra(values=values, grid=self.grid, signal=signal)

    def to_grid(self, grid: Grid) -> Spectra:
        """Interpolate onto `grid`, in either axis unit. Bands that are not covered are NaN."""
        values = self.values
        if grid != self.grid:
            band_map, covered = build_regridding(self.grid, grid)
            values = band_map.apply(values)
            values[:, ~covered] = np.nan
        return Spectra(values=values, grid=grid, signal=self.signal)
