"""Base classes for preprocessing steps and their fitted operations."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from soilcal.core.band_map import BandMap
from soilcal.core.errors import InputError
from soilcal.core.grid import Grid
from soilcal.core.numerics.arrays import Floats, Ints, Mask, find_finite_rows
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Signal
from soilcal.methods.method import Method

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class Operation(SerializableRecord):
    """A fitted step. It transforms each row independently, and returns NaN for an invalid row."""

    @abstractmethod
    def apply(self, values: Floats) -> Floats:
        """Transform `values` (rows, bands) into a new array."""

    def to_onnx(self, values: Tensor) -> Tensor:
        """Add the ONNX form of `apply` to the graph of `values`."""
        raise InputError("not_exportable", f"The step {self.record} has no ONNX form.")

    def get_required_bands(self, output_mask: Mask) -> Mask:
        """Return the mask of input bands needed for the bands in `output_mask` (default: all)."""
        return np.ones_like(output_mask)


class Linear(Operation, record="Linear"):
    """Any step that is a linear map of the bands. Consecutive ones are merged."""

    band_map: BandMap

    def apply(self, values: Floats) -> Floats:
        return self.band_map.apply(values)

    def to_onnx(self, values: Tensor) -> Tensor:
        return self.band_map.to_onnx(values)

    def get_required_bands(self, output_mask: Mask) -> Mask:
        return self.band_map.get_required_bands(output_mask)


@dataclass(frozen=True)
class Layout:
    """The grid and signal between two steps. `signal` is None after a derivative, for example."""

    grid: Grid
    signal: Signal | None


class Step(Method):
    needs_data: ClassVar[bool] = False

    @abstractmethod
    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        """Return the fitted operation and its output layout.

        Args:
            layout: The grid and signal of the input.
            values: Calibration spectra, shape (rows, bands). Empty unless `needs_data` is true.

        Raises:
            InputError: If the step cannot be applied to this layout.
        """

    def select_training_values(self, values: Floats, rows: Ints) -> Floats:
        """Return the spectra to fit on: those of `rows` that have no missing value."""
        complete = find_finite_rows(values)[rows]
        if not complete.any():
            raise InputError(
                "no_usable_spectra",
                "Every spectrum has a missing or impossible value in the bands that the recipe "
                "reads. Trim or exclude those bands first.",
            )
        return values[rows[complete]]
