"""The spectral axis: band positions, unit and gaps."""

from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.serialization import SerializableRecord

AxisUnit = Literal["nm", "cm-1"]

GAP_RATIO = 3
MAX_LISTED_SEGMENTS = 6
NM_TIMES_WAVENUMBER = 1e7


def convert_positions(positions: ArrayLike, unit: AxisUnit, target_unit: AxisUnit) -> Floats:
    positions = np.asarray(positions, dtype=np.float64)
    return positions if unit == target_unit else NM_TIMES_WAVENUMBER / positions


def resolve_axis_unit(positions: Floats, declared_unit: AxisUnit | None) -> AxisUnit:
    """Return `declared_unit`, or nm if all positions are within 300-2600."""
    if declared_unit is None and not (positions.min() >= 300 and positions.max() <= 2600):
        raise InputError(
            "axis_unit_required",
            f"The axis runs from {positions.min():g} to {positions.max():g}, which may be nm or "
            "cm-1. Set axis_unit.",
        )
    return declared_unit or "nm"


class Grid(SerializableRecord, record="Grid"):
    """Ascending band positions. `cuts` holds the index of the first band after each gap."""

    positions: Floats
    unit: AxisUnit
    cuts: tuple[int, ...] = ()
    joins: tuple[float, ...] = ()

    def check(self) -> None:
        edges = (0, *self.cuts, len(self.positions))
        positions = self.positions
        ascending = positions.ndim == 1 and (positions > np.append(0, positions[:-1])).all()
        if not ascending or any(start >= stop for start, stop in pairwise(edges)):
            raise ValueError("positions must be non-empty, and positions and cuts ascending")

    @classmethod
    def from_positions(
        cls, positions: Floats, unit: AxisUnit, joins: tuple[float, ...] = ()
    ) -> Self:
        """Build a grid with a gap wherever a step exceeds `GAP_RATIO` times the adjacent steps."""
        steps = np.diff(positions)
        if len(steps) < 2:
            return cls(positions=positions, unit=unit, joins=joins)
        neighbor_steps = sliding_window_view(np.pad(steps, 2, mode="reflect"), 5)[:, [0, 1, 3, 4]]
        cuts = np.flatnonzero(steps > GAP_RATIO * np.median(neighbor_steps, axis=1)) + 1
        return cls(positions=positions, unit=unit, cuts=tuple(cuts.tolist()), joins=joins)

    def __len__(self) -> int:
        return len(self.positions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> tuple[AxisUnit, tuple[int, ...], bytes]:
        return self.unit, self.cuts, self.positions.tobytes()

    def __str__(self) -> str:
        segments = self.segments if len(self.segments) <= MAX_LISTED_SEGMENTS else [slice(None)]
        spans = ", ".join(
            "{:g}-{:g}".format(*self.positions[segment][[0, -1]]) for segment in segments
        )
        step = (
            f", step {self.spacing:.3g}"
            if segments is self.segments
            else f", with {len(self.cuts)} gaps"
        )
        return f"{len(self)} bands over {spans} {self.unit}{step}"

    @cached_property
    def segments(self) -> list[slice]:
        """The slices of contiguous bands between gaps."""
        return [slice(*ends) for ends in pairwise((0, *self.cuts, len(self)))]

    @cached_property
    def segment_indices(self) -> Ints:
        return np.searchsorted(self.cuts, np.arange(len(self)), side="right")

    @cached_property
    def spacing(self) -> float:
        """The median step within segments; 0 if there is none."""
        steps = np.diff(self.positions)[np.diff(self.segment_indices) == 0]
        return float(np.median(steps)) if len(steps) else 0.0

    def select_bands(self, band_mask: Mask) -> Grid:
        """Return the grid of the bands in `band_mask`. Every removed window becomes a gap."""
        bands = np.flatnonzero(band_mask)
        is_gap = (np.diff(bands) > 1) | (np.diff(self.segment_indices[bands]) > 0)
        cuts = tuple((np.flatnonzero(is_gap) + 1).tolist())
        return Grid(positions=self.positions[bands], unit=self.unit, cuts=cuts, joins=self.joins)
