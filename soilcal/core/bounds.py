"""Per-band limits on plausible spectral values."""

from typing import TYPE_CHECKING, Self

import numpy as np

from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Spectra, get_plausible_range

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

MAX_ROWS = 200
MAX_DEVIATIONS = 30


class Bounds(SerializableRecord, record="Bounds"):
    """The measurable range at each band, widened where the training spectra exceed it."""

    low: Floats
    high: Floats

    @classmethod
    def from_spectra(cls, spectra: Spectra) -> Self:
        values = np.nan_to_num(spectra.values[subsample_indices(len(spectra), MAX_ROWS)])
        median = np.median(values, axis=0)
        margin = MAX_DEVIATIONS * np.median(np.abs(values - median), axis=0)
        low, high = get_plausible_range(spectra.signal)
        return cls(low=np.minimum(low, median - margin), high=np.maximum(high, median + margin))

    def contains(self, values: Floats) -> Mask:
        return (values >= self.low) & (values <= self.high)

    def mask_outside(self, values: Floats) -> Floats:
        """Replace out-of-bounds values with NaN. Return `values` itself if there are none."""
        in_bounds = self.contains(values)
        return values if in_bounds.all() else np.where(in_bounds, values, np.nan)

    def to_onnx(self, values: Tensor) -> Tensor:
        """Add the ONNX form of `mask_outside`."""
        return np.where(self.contains(values), values, np.nan)
