"""A parent's predictions, rescaled and corrected for a new condition."""

from typing import TYPE_CHECKING

import numpy as np

from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.methods.transforms import Sqrt
from soilcal.model.pipeline import PreprocessingCache, WeightedEnsemble

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class AdjustedEnsemble(WeightedEnsemble, record="AdjustedBlend"):
    """`slope` times the parent's prediction, plus `intercept`, plus this ensemble's own pipelines.

    `pipelines` may be empty. With a `transform`, the sum is computed on the transformed scale.
    """

    parent: WeightedEnsemble
    slope: float
    intercept: float = 0
    transform: Sqrt | None = None

    def check(self) -> None:
        if self.pipelines:
            super().check()

    def get_required_bands(self) -> Mask:
        return self.parent.get_required_bands() | super().get_required_bands()

    def predict(self, values: Floats, cache: PreprocessingCache) -> tuple[Floats, Floats]:
        local_predictions = super().predict(values, cache)[0] if self.pipelines else 0
        return self._adjust_parent(*self.parent.predict(values, cache), local_predictions)

    def to_onnx(self, values: Tensor, cache: dict[bytes, Tensor]) -> tuple[Tensor, Tensor]:
        local_predictions = super().to_onnx(values, cache)[0] if self.pipelines else 0
        return self._adjust_parent(*self.parent.to_onnx(values, cache), local_predictions)

    def _adjust_parent(
        self, parent_predictions: Floats, spread: Floats, local_predictions: Floats | float
    ) -> tuple[Floats, Floats]:
        scaled = self.slope * apply_transform(parent_predictions, self.transform)
        total = scaled + self.intercept + local_predictions
        return self.transform.inverse(total) if self.transform else total, abs(self.slope) * spread


def apply_transform(values: Floats, transform: Sqrt | None) -> Floats:
    return transform.forward(np.maximum(values, 0)) if transform else values


def get_described_ensemble(ensemble: WeightedEnsemble) -> WeightedEnsemble:
    """Return the outermost ensemble that has pipelines, whose members the description lists."""
    if isinstance(ensemble, AdjustedEnsemble) and not ensemble.pipelines:
        return get_described_ensemble(ensemble.parent)
    return ensemble
