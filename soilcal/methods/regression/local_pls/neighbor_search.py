"""Exact nearest-neighbour search over large sets of spectra."""

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from soilcal.core.numerics.arrays import Float32Array, Floats, Ints
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.numerics.pca import fit_pca
from soilcal.core.serialization import SerializableRecord

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

Distance = Literal["euclidean", "mahalanobis", "correlation", "cosine"]

MAHALANOBIS_COMPONENTS = 20
PAIR_CHUNK_SIZE, ROW_CHUNK_SIZE = 5 * 2**20, 64
# Error bound of a float32 squared distance, relative to the sum of the two squared norms.
FLOAT32_ERROR_BOUND = 4e-6


class Embedding(SerializableRecord, record="Embedding"):
    """A transform after which Euclidean distance orders neighbours as `distance` does."""

    distance: Distance
    mean: Floats
    whitening: Floats | None = None

    @classmethod
    def fit(cls, x: Floats, distance: Distance) -> Self:
        if distance != "mahalanobis":
            return cls(distance=distance, mean=x.mean(axis=0))
        mean, components, variances, _ = fit_pca(x, MAHALANOBIS_COMPONENTS)
        whitening = np.ascontiguousarray(components.T / np.sqrt(variances))
        return cls(distance=distance, mean=mean, whitening=whitening)

    def apply(self, x: Floats) -> Floats:
        """Embed `x`, centred on the calibration mean to preserve float32 precision."""
        if self.distance in ("correlation", "cosine"):
            return self._normalize_rows(x) - self._normalize_rows(self.mean[None])
        centred = x - self.mean
        # Multiply row by row: a matrix product's rounding depends on the other rows.
        return centred if self.whitening is None else np.vecmat(centred, self.whitening)

    def to_onnx(self, x: Any) -> Tensor:
        """Add the ONNX form of `apply` to the graph of the tensor `x`."""
        if self.distance == "correlation":
            x = x - x.mean(axis=1, keepdims=True)
        if self.distance in ("correlation", "cosine"):
            norms = np.maximum(np.sqrt((x * x).sum(axis=1, keepdims=True)), np.finfo(float).tiny)
            return x / norms - self._normalize_rows(self.mean[None])
        return x - self.mean if self.whitening is None else (x - self.mean) @ self.whitening

    def _normalize_rows(self, x: Floats) -> Floats:
        if self.distance == "correlation":
            x = x - x.mean(axis=1, keepdims=True)
        return x / np.sqrt(np.vecdot(x, x)).clip(min=np.finfo(float).tiny)[:, None]


class NeighborSearch:
    """A search that screens in float32 and resolves near-ties in float64, so results are exact."""

    def __init__(self, embedding: Embedding, x: Floats) -> None:
        self.embedding, self.x = embedding, x
        sample_points = embedding.apply(x[subsample_indices(len(x), ROW_CHUNK_SIZE)])
        self.scale = 1 / (np.abs(sample_points).max(initial=0) or 1.0)
        # The extra column holds each point's squared norm, which the matrix product then adds.
        self.points_float32 = np.empty((len(x), sample_points.shape[1] + 1), np.float32)
        for start in range(0, len(x), ROW_CHUNK_SIZE):
            rows = slice(start, start + ROW_CHUNK_SIZE)
            self.points_float32[rows, :-1] = points = embedding.apply(x[rows]) * self.scale
            self.points_float32[rows, -1] = np.vecdot(points, points)

    def find_neighbors(
        self, x: Floats, count: int, exclusion_labels: tuple[Ints, Ints] | None = None
    ) -> Ints:
        """Return the sorted row indices of each query's `count` neighbours, shape (queries, count).

        `exclusion_labels` labels the queries and the calibration rows: equal labels never match.
        """
        chunk_size = max(1, PAIR_CHUNK_SIZE // len(self.x))
        neighbor_rows = np.empty((len(x), count), np.int64)
        for start in range(0, len(x), chunk_size):
            rows = slice(start, start + chunk_size)
            queries = self.embedding.apply(x[rows])
            scaled = (queries * self.scale).clip(-1e15, 1e15)
            queries_float32 = np.ones((len(scaled), self.points_float32.shape[1]), np.float32)
            queries_float32[:, :-1] = -2 * scaled
            approximations = queries_float32 @ self.points_float32.T
            squared_norms = np.vecdot(scaled, scaled).tolist()
            if exclusion_labels:
                approximations[exclusion_labels[0][rows, None] == exclusion_labels[1]] = np.inf
            for row, query_data in enumerate(
                zip(queries, squared_norms, approximations, strict=True), start
            ):
                neighbor_rows[row] = self._find_nearest(*query_data, count)
        return neighbor_rows

    def _find_nearest(
        self, query: Floats, squared_norm: float, approximations: Float32Array, count: int
    ) -> Ints:
        cutoff = float(np.partition(approximations, count - 1)[count - 1])
        # A point near the cutoff has a norm of at most the query's norm plus their distance.
        margin = FLOAT32_ERROR_BOUND * (5 * squared_norm + 2 * abs(cutoff))
        candidates = (approximations <= cutoff + margin).nonzero()[0]
        if len(candidates) == count:
            return candidates
        exact = np.full(len(candidates), -1.0)
        is_near_cutoff = approximations[candidates] >= cutoff - margin
        exact[is_near_cutoff] = np.square(
            self.embedding.apply(self.x[candidates[is_near_cutoff]]) - query
        ).sum(axis=1)
        return np.sort(candidates[np.argsort(exact, kind="stable")[:count]])
