"""Principal components, from the Gram matrix of the data's smaller side."""

from typing import NamedTuple

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats

# A Gram matrix cannot resolve a component with less than this fraction of the variance.
RANK_TOLERANCE = 1e-13
# Variance below this fraction of the squared mean is rounding error from centring.
CENTRING_ERROR = 1e-26
ROW_CHUNK_SIZE = 2048


class PrincipalComponents(NamedTuple):
    mean: Floats
    components: Floats
    variances: Floats
    total_variance: float

    def compute_scores(self, x: Floats) -> Floats:
        return x @ self.components.T - self.components @ self.mean


def fit_pca(x: Floats, count: int) -> PrincipalComponents:
    """Compute the first `count` principal components of the finite array `x` (rows, bands).

    Components are rows, and each one's largest loading is positive. There are fewer, possibly none,
    if the rank is lower. Variances are sample variances.
    """
    mean, (row_count, band_count) = x.mean(axis=0), x.shape
    if row_count < band_count:
        centred = x - mean
        gram = centred @ centred.T
    else:
        gram = np.zeros((band_count, band_count))
        for start in range(0, row_count, ROW_CHUNK_SIZE):
            centred = x[start : start + ROW_CHUNK_SIZE] - mean
            gram += centred.T @ centred
    total = float(np.trace(gram))
    squares, vectors = compute_leading_eigenvectors(gram, count)
    is_resolved = squares > RANK_TOLERANCE * total + CENTRING_ERROR * row_count * (mean @ mean)
    components = vectors[is_resolved] @ centred if row_count < band_count else vectors[is_resolved]
    largest = np.take_along_axis(components, np.abs(components).argmax(axis=1)[:, None], axis=1)
    components *= np.sign(largest) / np.linalg.norm(components, axis=1, keepdims=True)
    degrees_of_freedom = max(row_count - 1, 1)
    return PrincipalComponents(
        mean, components, squares[is_resolved] / degrees_of_freedom, total / degrees_of_freedom
    )


def compute_leading_eigenvectors(gram: Floats, count: int) -> tuple[Floats, Floats]:
    """Return a symmetric matrix's largest eigenvalues, descending, and their vectors as rows."""
    index_range = (max(len(gram) - max(count, 1), 0), len(gram) - 1)
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=index_range, check_finite=False)
    return values[::-1][:count], vectors.T[::-1][:count]
