"""Cubist's instance-based correction, from the residuals of the nearest calibration samples."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Float32Array, Floats, Ints, kernel
from soilcal.core.serialization import SerializableRecord

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

MAX_NEIGHBORS = 9
# As in Cubist: extra candidates for ties, distances in sixteenths, differences capped at 5 SDs.
CANDIDATE_COUNT = 20
DISTANCE_STEPS = 16
MAX_BAND_DIFFERENCE = np.float32(5)

SAMPLED_PAIRS = 1000
BAND_CHUNK_SIZE = 64


class CubistNeighbors(SerializableRecord, record="CubistNeighbors"):
    """Standardised calibration rows and the rules' residual for each."""

    rows: Float32Array
    residuals: Floats
    count: int = Field(ge=1, le=MAX_NEIGHBORS)
    farthest: float
    floor: float
    ceiling: float

    def check(self) -> None:
        if self.rows.ndim != 2 or self.residuals.shape != (len(self.rows),):
            raise ValueError("residuals must have one value per row of rows")

    def find_nearest(self, x: Float32Array) -> tuple[Ints, Floats]:
        """Return each row's candidate indices and ascending distances, padded with infinity."""
        if x.shape[1] != self.rows.shape[1]:
            raise ValueError(f"expected {self.rows.shape[1]} bands, got {x.shape[1]}")
        return _find_nearest(x, self.rows, self.count, self.farthest)

    def correct_predictions(self, predicted: Floats, nearest: tuple[Ints, Floats]) -> Floats:
        """Adjust `predicted` by the neighbours' residuals. `nearest` may be for a larger count."""
        return _correct_predictions(
            predicted, *nearest, self.residuals, self.count, self.floor, self.ceiling
        )

    def to_onnx(self, predicted: Tensor, x: Tensor) -> Tensor:
        """Add the ONNX form of `correct_predictions`, for the neighbours of float32 `x`."""
        candidate_count = min(CANDIDATE_COUNT, len(self.rows))
        distances, indices = x.graph.add_node(
            "TopK", self._add_distances(x), [candidate_count], largest=0, output_count=2
        )
        is_neighbor = distances[:, : self.count] <= self.farthest
        neighbor_counts = is_neighbor.astype(np.float64).sum(axis=1, keepdims=True)
        cutoffs = np.where(is_neighbor, distances[:, : self.count], 0.0).max(axis=1, keepdims=True)
        closer = (distances < cutoffs).astype(np.float64)
        tied = (distances == cutoffs).astype(np.float64)
        remaining_counts = neighbor_counts - closer.sum(axis=1, keepdims=True)
        fractions = closer + tied * remaining_counts / tied.sum(axis=1, keepdims=True)
        weights = fractions / (distances + 0.5)
        residuals = x.graph.add_constant(self.residuals)[indices]
        values = np.clip(predicted[:, None] + residuals, self.floor, self.ceiling)
        corrected = (weights * values).sum(axis=1) / weights.sum(axis=1)
        return np.where(neighbor_counts[:, 0] < (self.count + 1) // 2, predicted, corrected)

    def _add_distances(self, x: Tensor) -> Tensor:
        """Add the distances to `rows`, in a Loop: a broadcast needs samples x rows x bands."""
        from soilcal.core.numerics.onnx_graph import Graph

        body = Graph(x.graph)
        # An infinite band gives the capped difference, as NaN does in the kernel.
        queries = np.where(np.isnan(x), np.inf, x)
        query = queries[body.add_input(np.int64, ())]
        condition = body.add_input(bool, ())
        differences = np.minimum(abs(self.rows - query), MAX_BAND_DIFFERENCE)
        loop = body.to_proto([condition, differences.astype(np.float64).sum(axis=1)])
        sample_count = x.graph.add_node("Shape", x)[0]
        totals = x.graph.add_node("Loop", sample_count, True, body=loop).reshape(-1, len(self.rows))
        steps = x.graph.add_node("Round", totals * DISTANCE_STEPS / MAX_BAND_DIFFERENCE)
        return steps / DISTANCE_STEPS


def estimate_mean_distance(rows: Float32Array, seed: int) -> float:
    """Return the mean distance of seeded random row pairs. Cubist's own estimate is unseeded."""
    first, second = np.random.default_rng(seed).integers(len(rows), size=(2, SAMPLED_PAIRS))
    band_distances = np.minimum(np.abs(rows[first] - rows[second]) / MAX_BAND_DIFFERENCE, 1)
    return float(band_distances.sum(axis=1, dtype=np.float64).mean())


@kernel
def _sum_capped_differences(left: Float32Array, right: Float32Array) -> Any:
    total = np.float32(0)
    for band in range(len(left)):
        difference = abs(left[band] - right[band])
        total += difference if difference < MAX_BAND_DIFFERENCE else MAX_BAND_DIFFERENCE
    return total


@kernel
def _find_nearest(
    x: Float32Array, rows: Float32Array, count: int, max_distance: float
) -> tuple[Ints, Floats]:
    indices = np.zeros((len(x), CANDIDATE_COUNT), dtype=np.int64)
    distances = np.full((len(x), CANDIDATE_COUNT), np.inf)
    for query in range(len(x)):
        for row in range(len(rows)):
            limit = min(max_distance, distances[query, count - 1])
            total = distance = 0.0
            for start in range(0, x.shape[1], BAND_CHUNK_SIZE):
                stop = start + BAND_CHUNK_SIZE
                total += _sum_capped_differences(x[query, start:stop], rows[row, start:stop])
                distance = np.rint(total * DISTANCE_STEPS / MAX_BAND_DIFFERENCE) / DISTANCE_STEPS
                if distance > limit:
                    break
            if distance <= limit and distance < distances[query, -1]:
                rank = CANDIDATE_COUNT - 1
                while rank and distances[query, rank - 1] > distance:
                    distances[query, rank] = distances[query, rank - 1]
                    indices[query, rank] = indices[query, rank - 1]
                    rank -= 1
                distances[query, rank], indices[query, rank] = distance, row
    return indices, distances


@kernel
def _correct_predictions(
    predicted: Floats, indices: Ints, distances: Floats, residuals: Floats,
    count: int, floor: float, ceiling: float,
) -> Floats:  # fmt: skip
    corrected = predicted.copy()
    for query in range(len(predicted)):
        query_distances = distances[query]
        neighbor_count = min(count, np.isfinite(query_distances).sum())
        if neighbor_count < (count + 1) // 2:
            continue
        cutoff = query_distances[neighbor_count - 1]
        closer_count = (query_distances < cutoff).sum()
        tied_count = (query_distances == cutoff).sum()
        total = weight_sum = 0.0
        for rank in range(closer_count + tied_count):
            fraction = 1.0 if rank < closer_count else (neighbor_count - closer_count) / tied_count
            weight = fraction / (query_distances[rank] + 0.5)
            value = predicted[query] + residuals[indices[query, rank]]
            total += weight * min(max(value, floor), ceiling)
            weight_sum += weight
        corrected[query] = total / weight_sum
    return corrected
