"""The spectral axis of an estimator's input or output columns."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from soilcal.core.errors import InputError
from soilcal.core.grid import AxisUnit, Grid, resolve_axis_unit
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.spectra import Signal, Spectra
from soilcal.methods.preprocessing.step import Layout, Step
from soilcal.sklearn.errors import EstimatorInputError

# Columns without wavelengths are placed 1 nm apart from this position.
PLACEHOLDER_START = 1000
# Column names are often rounded. Positions within this fraction of a step are the same band.
POSITION_TOLERANCE = 0.3


@dataclass(frozen=True, eq=False)
class Axis:
    """What is known about the columns of a matrix of spectra.

    Attributes:
        grid: The bands, ascending.
        order: The column index of each band of `grid`, or None if the columns ascend.
        signal: The signal, or None if it is unknown or a step has transformed it.
        has_positions: False if the positions of `grid` are evenly spaced placeholders.
        has_unit: False if the unit of `grid` is a placeholder.
        has_signal: False if no estimator has declared the signal.
    """

    grid: Grid
    order: Ints | None = None
    signal: Signal | None = None
    has_positions: bool = True
    has_unit: bool = True
    has_signal: bool = False

    @cached_property
    def positions(self) -> Floats:
        """The position of each column."""
        return self.restore_order(self.grid.positions)

    def sort_bands(self, values: Floats) -> Floats:
        """Return `values` (rows, columns) as a C-contiguous array with ascending bands."""
        return np.ascontiguousarray(values) if self.order is None else values.take(self.order, 1)

    def restore_order[Values: np.ndarray](self, values: Values) -> Values:
        """Reorder the last dimension of `values` from ascending bands to the columns' order."""
        return values if self.order is None else values.take(np.argsort(self.order), axis=-1)  # type: ignore[return-value]

    def find_columns(self, other: Axis) -> Ints | None:
        """Return the index here of each column of `other`, or None if some are not here."""
        positions = self.grid.positions
        bands = np.searchsorted(positions, other.positions).clip(max=len(positions) - 1)
        if other.grid.unit != self.grid.unit or (positions[bands] != other.positions).any():
            return None
        return bands if self.order is None else self.order[bands]

    def derive_output(self, layout: Layout) -> Axis:
        """Return the axis of a step's output, whose columns keep this axis's order or direction."""
        output = replace(self, grid=layout.grid, order=None, signal=layout.signal)
        if self.order is None:
            return output
        columns = self.find_columns(output)
        if columns is None:
            direction = -1 if self.order[0] > self.order[-1] else 1
            columns = direction * np.arange(len(layout.grid))
        return replace(output, order=np.argsort(np.argsort(columns)))

    def select_bands(self, band_mask: Mask) -> Axis:
        """Return the axis of the ascending bands in `band_mask`."""
        return self.derive_output(Layout(self.grid.select_bands(band_mask), self.signal))

    def with_positions(self, declared: Axis) -> Axis:
        """Return this axis at the positions of `declared`. Equal positions keep their gaps."""
        if self.has_positions and np.array_equal(self.positions, declared.positions):
            return self
        return replace(declared, signal=self.signal, has_signal=self.has_signal)

    def with_unit(self, axis_unit: AxisUnit | None) -> Axis:
        if axis_unit is None:
            return self
        _validate_choice("axis_unit", axis_unit, get_args(AxisUnit))
        grid = self.grid
        if axis_unit != grid.unit:
            grid = grid.model_copy(update={"unit": axis_unit})
        return replace(self, grid=grid, has_unit=True)

    def with_signal(self, signal: Signal | None) -> Axis:
        if signal is None:
            return self
        _validate_choice("signal", signal, get_args(Signal))
        if self.has_signal and signal != self.signal:
            raise EstimatorInputError(
                "signal_mismatch",
                f"signal is {signal!r}, but the previous step returned "
                f"{self.signal or 'a transformed signal'}. Set signal on the first step only.",
            )
        return replace(self, signal=signal, has_signal=True)

    def validate_matches(self, other: Axis, description: str) -> None:
        """Raise if `other`, the axis of X, differs from this one, which `description` names."""
        if other is self or not (self.has_positions and other.has_positions):
            return
        tolerance = POSITION_TOLERANCE * self.grid.spacing
        if len(columns := np.flatnonzero(np.abs(other.positions - self.positions) > tolerance)):
            column = columns[0]
            raise EstimatorInputError(
                "axis_mismatch",
                f"Column {column} of X is at {other.positions[column]:g}, but {description} has "
                f"{self.positions[column]:g} there. X has {other.grid}.",
            )

    def validate_step(self, step: Step, name: str) -> None:
        """Raise if `step`, called `name` in the message, needs unknown positions or their unit."""
        parameters = dict(step)
        needs_unit = any(parameters.get(key) is not None for key in ("unit", "window_nm"))
        # A step with a `unit` parameter takes positions on the axis.
        if (needs_unit or "unit" in parameters) and not self.has_positions:
            raise EstimatorInputError(
                "wavelengths_required",
                f"{name} needs the band positions, and X has none. Set wavelengths here or on the "
                "pipeline's first step, or pass a frame whose column names are wavelengths.",
            )
        if needs_unit:
            self.validate_unit()

    def validate_unit(self) -> None:
        """Raise `InputError` if the positions may be in nm or in cm-1."""
        if self.has_positions and not self.has_unit:
            resolve_axis_unit(self.grid.positions, None)


@lru_cache(maxsize=64)
def build_placeholder_axis(column_count: int) -> Axis:
    positions = PLACEHOLDER_START + np.arange(column_count, dtype=np.float64)
    return Axis(Grid(positions=positions, unit="nm"), has_positions=False, has_unit=False)


def build_axis(wavelengths: ArrayLike, unit: AxisUnit | None = None) -> Axis:
    """Build the axis of columns at `wavelengths` (columns,), which may be in any order.

    Raises:
        InputError: If a position is not a positive number, or is repeated.
    """
    try:
        positions = np.asarray(wavelengths, dtype=np.float64)
    except TypeError, ValueError:
        positions = np.empty(())
    if positions.ndim != 1:
        detail = f"wavelengths must be a sequence of numbers; got {wavelengths!r:.80}."
        raise EstimatorInputError("bad_axis", detail)
    return _build_axis_cached(positions.tobytes(), unit)


@lru_cache(maxsize=64)
def _build_axis_cached(position_bytes: bytes, unit: AxisUnit | None) -> Axis:
    positions = np.frombuffer(position_bytes)
    grid = Spectra.from_arrays(positions, positions, "absorbance", unit or "nm").grid
    order = None if np.array_equal(grid.positions, positions) else np.argsort(positions)
    try:
        resolve_axis_unit(positions, unit)
    except InputError:
        return Axis(grid, order, has_unit=False)
    return Axis(grid, order)


def _validate_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        detail = f"{name} must be one of {', '.join(choices)}; got {value!r}."
        raise EstimatorInputError(f"bad_{name}", detail)
