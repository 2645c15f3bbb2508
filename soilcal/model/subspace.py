"""The principal subspace of the training spectra, and distances from it and within it."""

import math
from typing import TYPE_CHECKING, Self

import numpy as np

from soilcal.core.numerics.arrays import Floats, kernel
from soilcal.core.numerics.neighbors import find_nearest_neighbors, find_nearest_neighbors_onnx
from soilcal.core.numerics.pca import fit_pca
from soilcal.core.numerics.simd import add_multiple, dot
from soilcal.core.serialization import SerializableRecord

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

EXPLAINED_VARIANCE = 0.9999
MIN_COMPONENTS, MAX_COMPONENTS = 3, 15


class Subspace(SerializableRecord, record="Subspace"):
    """The principal components of binned absorbance, and the calibration rows' scores."""

    mean: Floats
    components: Floats
    deviations: Floats
    points: Floats

    def check(self) -> None:
        if self.components.shape != (*self.deviations.shape, *self.mean.shape):
            raise ValueError("components must have shape (len(deviations), len(mean))")

    @classmethod
    def fit(cls, binned: Floats, n_components: int | None = None) -> Self:
        """Fit a PCA to `binned` (rows, bins), by default up to `EXPLAINED_VARIANCE`."""
        mean, components, variances, total = fit_pca(binned, n_components or MAX_COMPONENTS)
        if n_components is None:
            required = int(np.searchsorted(np.cumsum(variances), EXPLAINED_VARIANCE * total)) + 1
            n_components = min(max(required, MIN_COMPONENTS), max(1, binned.shape[1] - 1))
        components = np.ascontiguousarray(components[:n_components])
        deviations, points = np.sqrt(variances[:n_components]), (binned - mean) @ components.T
        return cls(mean=mean, components=components, deviations=deviations, points=points)

    def reconstruct_spectra(self) -> Floats:
        """Reconstruct the training rows' binned absorbance from their scores."""
        return self.mean + self.points @ self.components

    def project_rows(self, binned: Floats) -> tuple[Floats, Floats]:
        """Return the scores (rows, components) and the residual, score and neighbour distances."""
        if binned.shape[1] != len(self.mean):
            raise ValueError(f"binned must have {len(self.mean)} columns; got {binned.shape[1]}")
        rows = np.ascontiguousarray(binned)
        scores, distances = _project_rows(rows, self.mean, self.components, self.deviations)
        _, neighbor_distances = find_nearest_neighbors(scores, self.points, 1)
        distances[:, 2] = neighbor_distances[:, 0] / math.sqrt(len(self.mean))
        return scores, distances

    def to_onnx(self, binned: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Add the ONNX form of `project_rows`, with one tensor for each distance."""
        centred = binned - self.mean
        scores = centred @ self.components.T
        _, neighbor_distances = find_nearest_neighbors_onnx(scores, self.points, 1)
        return scores, [
            np.sqrt(np.square(centred - scores @ self.components).mean(axis=1)),
            np.sqrt(np.square(scores / self.deviations).sum(axis=1)),
            neighbor_distances[:, 0] / math.sqrt(len(self.mean)),
        ]


@kernel
def _project_rows(
    binned: Floats, mean: Floats, components: Floats, deviations: Floats
) -> tuple[Floats, Floats]:
    scores, distances = np.empty((len(binned), len(components))), np.zeros((len(binned), 3))
    for row in range(len(binned)):
        residual, squared_distance = binned[row] - mean, 0.0
        for component in range(len(components)):
            scores[row, component] = score = dot(components[component], residual)
            add_multiple(residual, -score, components[component])
            squared_distance += (score / deviations[component]) ** 2
        distances[row, 0] = math.sqrt(dot(residual, residual) / len(mean))
        distances[row, 1] = math.sqrt(squared_distance)
    return scores, distances
