"""Slope and bias correction of the predictions."""

from typing import Literal

import numpy as np

from soilcal.adaptation.base import AdaptationData, AdaptedModel, Adapter
from soilcal.core.numerics.arrays import Mask
from soilcal.model.adjusted_ensemble import AdjustedEnsemble


class SlopeAndBias(Adapter):
    """A linear correction of the parent's predictions, fitted to laboratory values or pairs."""

    method: Literal["slope_and_bias"] = "slope_and_bias"
    slope: bool = True
    """Whether to fit the slope. Correcting only the bias is more stable on few samples."""

    def adapt(self, model: AdaptedModel, data: AdaptationData, rows: Mask) -> AdaptedModel:
        training_rows = np.flatnonzero(rows & np.isfinite(data.values))
        predicted, y = model.predict(data, training_rows)[0], data.values[training_rows]
        slope = np.polyfit(predicted, y, 1)[0] if self.slope and np.ptp(predicted) else 1
        ensemble = AdjustedEnsemble(
            pipelines=[],
            weights=np.empty(0),
            parent=model.blend,
            slope=slope,
            intercept=np.mean(y - slope * predicted),
        )
        return model.with_ensemble(ensemble, model.members)
