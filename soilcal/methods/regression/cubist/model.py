"""The fitted Cubist model and the text form of its rules."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from soilcal.core.numerics.arrays import Float32Array, Floats
from soilcal.core.serialization import SerializableRecord
from soilcal.methods.regression.cubist.neighbors import CubistNeighbors
from soilcal.methods.regression.cubist.rules import CubistRules
from soilcal.methods.regression.regressor import Regression

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

# In SDs. A target with a larger mean is centred, because float32 would lose its precision.
MAX_UNCENTRED_MEAN = 100
MAX_SCALED_VALUE = 1e30


class CubistScaling(SerializableRecord, record="CubistScaling"):
    """Cubist leaves a column of small variance out of every regression, so all are scaled.

    The target is not centred, because Cubist keeps a positive target's predictions positive.
    """

    means: Floats
    deviations: Floats
    y_offset: float
    y_scale: float

    @classmethod
    def fit(cls, x: Floats, y: Floats) -> Self:
        y_scale = float(_compute_deviations(y))
        y_offset = y.mean() if abs(y.mean()) > MAX_UNCENTRED_MEAN * y_scale else 0.0
        return cls(
            means=x.mean(0), deviations=_compute_deviations(x), y_offset=y_offset, y_scale=y_scale
        )

    def scale_spectra(self, x: Floats) -> Float32Array:
        if x.shape[1] != len(self.means):
            raise ValueError(f"expected {len(self.means)} bands, got {x.shape[1]}")
        scaled = (x - self.means) / self.deviations
        return scaled.clip(-MAX_SCALED_VALUE, MAX_SCALED_VALUE).astype(np.float32, order="C")

    def scale_target(self, y: Floats) -> Floats:
        return (y - self.y_offset) / self.y_scale

    def unscale_target(self, scaled: Floats) -> Floats:
        return scaled * self.y_scale + self.y_offset


def _compute_deviations(values: Floats) -> Floats:
    deviations = (values - values[0]).std(axis=0, ddof=min(1, len(values) - 1))
    return np.where(deviations > 0, deviations, 1.0)


class CubistModel(Regression, record="CubistModel"):
    scaling: CubistScaling
    rules: CubistRules
    neighbors: CubistNeighbors | None

    def check(self) -> None:
        shapes = {self.scaling.means.shape, self.scaling.deviations.shape}
        if self.neighbors:
            shapes.add(self.neighbors.rows.shape[1:])
        if shapes != {(self.rules.inputs,)}:
            raise ValueError("scaling, rules and neighbors must have the same band count")

    def predict(self, x: Floats) -> Floats:
        scaled = self.scaling.scale_spectra(x)
        predicted = self.rules.predict(scaled)
        if self.neighbors:
            predicted = self.neighbors.correct_predictions(
                predicted, self.neighbors.find_nearest(scaled)
            )
        return self.scaling.unscale_target(predicted)

    def to_onnx(self, x: Tensor) -> Tensor:
        scaled = (x - self.scaling.means) / self.scaling.deviations
        scaled = np.clip(scaled, -MAX_SCALED_VALUE, MAX_SCALED_VALUE).astype(np.float32)
        predicted = self.rules.to_onnx(scaled)
        if self.neighbors:
            predicted = self.neighbors.to_onnx(predicted, scaled)
        return self.scaling.unscale_target(predicted)

    def format_rules(self, positions: Floats) -> Iterator[str]:
        """Yield each rule as text in the input units; `[1908]` is the value at that band."""
        rules, scaling = self.rules, self.scaling
        names = [f"[{position:g}]" for position in positions]
        cuts = scaling.means[rules.condition_bands]
        cuts += rules.cuts * scaling.deviations[rules.condition_bands]
        conditions = [
            f"{names[band]} {'>' if above else '<='} {cut:.8g}"
            for band, above, cut in zip(rules.condition_bands, rules.above, cuts, strict=True)
        ]
        slopes = rules.coefficients * scaling.y_scale / scaling.deviations[rules.term_bands]
        offsets = slopes * scaling.means[rules.term_bands]
        terms = [
            f" {'-' if slope < 0 else '+'} {abs(slope):.8g} * {names[band]}"
            for band, slope in zip(rules.term_bands.tolist(), slopes.tolist(), strict=True)
        ]
        intercepts, lowest, highest = map(
            scaling.unscale_target, (rules.intercepts, rules.lowest, rules.highest)
        )
        for committee, (first, last) in enumerate(pairwise(rules.committee_starts), 1):
            for rule in range(first, last):
                condition_text = " and ".join(
                    conditions[slice(*rules.condition_starts[rule : rule + 2])]
                )
                term_slice = slice(*rules.term_starts[rule : rule + 2])
                intercept = intercepts[rule] - offsets[term_slice].sum()
                yield (
                    f"Committee {committee}, rule {rule - first + 1}: "
                    f"{f'if {condition_text} then' if condition_text else 'always'} "
                    f"{intercept:.8g}{''.join(terms[term_slice])}, "
                    f"limited to between {lowest[rule]:.8g} and {highest[rule]:.8g}"
                )
