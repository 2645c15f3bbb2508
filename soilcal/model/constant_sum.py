"""Properties that sum to a constant, such as sand, silt and clay."""

from typing import TYPE_CHECKING

import numpy as np

from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.serialization import SerializableRecord

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class ConstantSum(SerializableRecord, record="ConstantSum"):
    targets: list[str]
    total: float
    variances: Floats  # of each target's held-out errors

    def check(self) -> None:
        if self.variances.shape != (len(self.targets),) or not (self.variances > 0).all():
            raise ValueError("variances must have one positive entry per target")

    def adjust_parts(self, parts: Floats) -> Floats:
        """Return the nearest non-negative parts (targets, rows) that sum to `total`.

        The excess is distributed in proportion to the variances. Rows with NaN are unchanged.
        """
        adjusted_parts, is_free = parts, np.ones(parts.shape, dtype=bool)
        for _ in self.targets:
            adjusted_parts = self._distribute_excess(parts, is_free)
            if not (adjusted_parts < 0).any():
                break
            is_free &= adjusted_parts >= 0
        return np.where(np.isnan(adjusted_parts), parts, adjusted_parts)

    def to_onnx(self, parts: Tensor) -> Tensor:
        """Add the ONNX form of `adjust_parts`, which runs every iteration."""
        adjusted_parts, is_free = parts, np.ones((len(self.targets), 1), dtype=bool)
        for _ in self.targets:
            adjusted_parts = self._distribute_excess(parts, is_free)
            is_free = is_free & (adjusted_parts >= 0)
        return np.where(np.isnan(adjusted_parts), parts, adjusted_parts)

    def _distribute_excess(self, parts: Floats, is_free: Mask) -> Floats:
        weights = self.variances[:, None] * is_free
        excess = (parts * is_free).sum(axis=0) - self.total
        return parts * is_free - excess * weights / weights.sum(axis=0)
