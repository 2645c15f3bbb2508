"""A linear correction of spectra, fitted to soils that were scanned in two conditions."""

from typing import TYPE_CHECKING, Self

import numpy as np

from soilcal.core.binning import to_absorbance
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.spectra import Signal, convert_signal
from soilcal.methods.preprocessing.step import Operation

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class Standardisation(Operation, record="Standardisation"):
    """The map `x + x[:, read] @ loadings @ directions + offset` on absorbance `x`."""

    signal: Signal
    offset: Floats  # bands
    read: Mask  # bands
    loadings: Floats  # (bands read, k)
    directions: Floats  # (k, bands)

    def check(self) -> None:
        shapes = self.offset.shape, self.loadings.shape, self.directions.shape[1:]
        if shapes != (self.read.shape, (self.read.sum(), len(self.directions)), self.read.shape):
            raise ValueError("the offset, loadings and directions do not agree")

    @classmethod
    def from_offset(cls, offset: Floats, signal: Signal) -> Self:
        no_bands, directions = np.zeros(len(offset), dtype=bool), np.empty((0, len(offset)))
        loadings = np.empty((0, 0))
        return cls(
            signal=signal, offset=offset, read=no_bands, loadings=loadings, directions=directions
        )

    def apply(self, values: Floats) -> Floats:
        absorbance, change = to_absorbance(values, self.signal), self.offset
        if self.loadings.size:
            change = absorbance[:, self.read] @ self.loadings @ self.directions + change
        return convert_signal(absorbance + change, "absorbance", self.signal)

    def to_onnx(self, values: Tensor) -> Tensor:
        return self.apply(values)

    def get_required_bands(self, output_mask: Mask) -> Mask:
        return output_mask | self.read
