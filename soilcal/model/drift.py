"""Estimation of the prediction error caused by a change of instrument."""

from typing import TYPE_CHECKING

import numpy as np

from soilcal.core.band_map import BandMap
from soilcal.core.binning import compute_binned_absorbance, to_absorbance
from soilcal.core.numerics.arrays import Floats
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Signal

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

# The estimates are shrunk towards zero, so their excess over the noise is multiplied by a gain.
NOISE_DEVIATIONS = 1.5
EXCESS_GAIN = 1.5


class Drift(SerializableRecord, record="Drift"):
    """Linear estimators of the prediction's drift, in the target's unit, from binned absorbance."""

    binning: BandMap
    signal: Signal
    weights: Floats  # (bins, estimators)
    offsets: Floats
    noise: Floats  # each estimator's root mean square on held-out calibration samples

    def estimate_drift(self, values: Floats) -> Floats:
        """Return the drift estimates (rows, estimators) for `values` (rows, bands)."""
        binned = compute_binned_absorbance(values, self.binning, self.signal)
        return binned @ self.weights + self.offsets

    def compute_margins(self, values: Floats) -> Floats:
        """Return the margin to add to both sides of each row's interval; usually 0."""
        excess = self._compute_excess(self.estimate_drift(values))
        return np.maximum.reduce(excess, axis=1, initial=0)

    def to_onnx(self, values: Tensor) -> Tensor:
        """Add the ONNX form of `compute_margins`."""
        binned = to_absorbance(self.binning.to_onnx(values), self.signal)
        return np.maximum(self._compute_excess(binned @ self.weights + self.offsets).max(axis=1), 0)

    def expand_noise(self, values: Floats) -> Drift:
        """Return a copy whose noise levels also cover the estimates for `values`."""
        observed_noise = np.sqrt(np.nanmean(self.estimate_drift(values) ** 2, axis=0))
        return self.model_copy(update={"noise": np.maximum(self.noise, observed_noise)})

    def _compute_excess(self, drift: Floats) -> Floats:
        return EXCESS_GAIN * (np.abs(drift) - NOISE_DEVIATIONS * self.noise)
