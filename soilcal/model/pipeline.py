"""Fitted pipelines, and the weighted ensemble of them that predicts one target."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from soilcal.core.numerics.arrays import Floats, Mask, find_finite_rows
from soilcal.core.serialization import DIGEST_BYTES, SerializableRecord, dumps
from soilcal.methods.preprocessing.chain import Chain
from soilcal.methods.regression.regressor import Regression
from soilcal.methods.transforms import DEFAULT_CEILING, AnyTransform

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

PreprocessingCache = dict[bytes, Floats]


class Pipeline(SerializableRecord, record="Pipeline"):
    """A fitted recipe: preprocessing chain, target transform and regression model."""

    chain: Chain
    transform: AnyTransform | None
    model: Regression
    ceiling: float = DEFAULT_CEILING  # the upper bound of the inverse transform

    @cached_property
    def cache_key(self) -> bytes:
        """A digest of the chain. Pipelines with equal digests share their preprocessed spectra."""
        return dumps(self.chain)[-DIGEST_BYTES:]

    def predict(self, values: Floats, cache: PreprocessingCache) -> Floats:
        """Predict `values` (rows, bands) in the target's unit; NaN where preprocessing fails."""
        if self.cache_key not in cache:
            cache[self.cache_key] = self.chain.apply(values)
        x = cache[self.cache_key]
        if np.isfinite(x).all():
            predicted = self.model.predict(x)
        else:
            usable, predicted = find_finite_rows(x), np.full(len(x), np.nan)
            if usable.any():
                predicted[usable] = self.model.predict(x[usable])
        return self._invert_transform(predicted)

    def to_onnx(self, values: Tensor, cache: dict[bytes, Tensor]) -> Tensor:
        """Add the ONNX form of `predict`. The regressor gets zeros in place of unusable rows."""
        if self.cache_key not in cache:
            cache[self.cache_key] = self.chain.to_onnx(values)
        x = cache[self.cache_key]
        usable = np.isfinite(x.sum(axis=1))
        predicted = self.model.to_onnx(np.where(usable[:, None], x, 0))
        return self._invert_transform(np.where(usable, predicted, np.nan))

    def _invert_transform(self, predicted: Floats) -> Floats:
        return self.transform.inverse(predicted, self.ceiling) if self.transform else predicted


class WeightedEnsemble(SerializableRecord, record="Blend"):
    """Pipelines whose predictions are averaged with weights that sum to 1."""

    pipelines: list[Pipeline]
    weights: Floats

    def check(self) -> None:
        if self.weights.shape != (len(self.pipelines),) or not np.isclose(self.weights.sum(), 1):
            raise ValueError("weights must have one entry per pipeline and sum to 1")

    def get_required_bands(self) -> Mask:
        """Return the mask of the input bands that any pipeline reads."""
        return np.any([pipeline.chain.get_required_bands() for pipeline in self.pipelines], axis=0)

    def predict(self, values: Floats, cache: PreprocessingCache) -> tuple[Floats, Floats]:
        """Return each row's weighted mean and standard deviation over the pipelines."""
        predictions = [pipeline.predict(values, cache) for pipeline in self.pipelines]
        return self._average_predictions(np.array(predictions))

    def to_onnx(self, values: Tensor, cache: dict[bytes, Tensor]) -> tuple[Tensor, Tensor]:
        predictions = [pipeline.to_onnx(values, cache) for pipeline in self.pipelines]
        return self._average_predictions(np.stack(predictions))

    def _average_predictions(self, predictions: Floats) -> tuple[Floats, Floats]:
        mean = self.weights @ predictions
        return mean, np.sqrt(self.weights @ (predictions - mean) ** 2)
