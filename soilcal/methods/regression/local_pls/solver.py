"""PLS fits on each query's nearest neighbours, without copying their rows.

Neighbourhoods larger than the CPU cache are stored in float32. Tuning also computes their products
in float32, and refits a query in float64 if one of its components is too weak for that. The error
is then about 1e-4 of the target's standard deviation, and up to 1e-2 in rare ill-conditioned fits.
"""

import numpy as np
from numpy.typing import DTypeLike

from soilcal.core.numerics.arrays import Float32Array, Floats, Ints, Mask, kernel
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.numerics.simd import dot, make_aligned_zeros, pad_length
from soilcal.methods.regression.pls.solver import RANK_TOLERANCE, deflate_component, set_rotation

FloatArray = Floats | Float32Array

PADDING = 16
MAX_FLOAT64_VALUES = 2**17
# Minimum ratio of a component's sum of squares to the neighbours' for float32 products.
MIN_FLOAT32_VARIANCE_RATIO = 5e-5
# The fit has converged once |X'y|^2 is this fraction of |X|^2 |y|^2. The rest is rounding error,
# which further components would amplify.
CONVERGENCE_TOLERANCE = 1e-24
ROW_CHUNK_SIZE = 64


class LocalPlsSolver:
    """Calibration data, centred and aligned for PLS fits on `neighbors` rows at a time."""

    def __init__(self, x: Floats, y: Floats, neighbors: int) -> None:
        self.mean, self.y, self.squared_norms = x.mean(axis=0), np.array(y), np.empty(len(y))
        dtype = np.float32 if neighbors * x.shape[1] > MAX_FLOAT64_VALUES else np.float64
        # Scaling by a power of two is exact, and keeps the values within float32's range.
        max_deviation = np.abs(x[subsample_indices(len(x), ROW_CHUNK_SIZE)] - self.mean).max()
        self.scale = 2.0 ** -np.frexp(max_deviation)[1]
        self.x = _allocate_aligned(len(x), pad_length(x.shape[1], PADDING), dtype)
        for start in range(0, len(x), ROW_CHUNK_SIZE):
            rows = slice(start, start + ROW_CHUNK_SIZE)
            self.x[rows] = centred = self._centre_and_scale(x[rows])
            self.squared_norms[rows] = np.vecdot(centred, centred)

    def predict(
        self, x: Floats, neighbor_rows: Ints, components: int, float32_products: bool = True
    ) -> Floats:
        """Predict each query from its `neighbor_rows`. Returns shape (queries, components)."""
        queries = self._centre_and_scale(x)

        def predict_rows(rows: Mask | slice, dtype: DTypeLike) -> Floats:
            workspace = _allocate_aligned(2, queries.shape[1], dtype)
            min_ratio = MIN_FLOAT32_VARIANCE_RATIO if dtype == np.float32 else 0.0
            data = self.x, self.squared_norms, self.y
            return _predict(
                *data, queries[rows], neighbor_rows[rows], components, workspace, min_ratio
            )

        predictions = predict_rows(slice(None), self.x.dtype if float32_products else np.float64)
        if (needs_float64 := np.isnan(predictions[:, -1])).any():
            predictions[needs_float64] = predict_rows(needs_float64, np.float64)
        return predictions

    def _centre_and_scale(self, x: Floats) -> Floats:
        centred = np.zeros((len(x), pad_length(len(self.mean), PADDING)))
        np.subtract(x, self.mean, out=centred[:, : len(self.mean)])
        centred *= self.scale
        return centred


def _allocate_aligned(rows: int, columns: int, dtype: DTypeLike) -> FloatArray:
    """Allocate an array on a cache line boundary, with numpy, whose allocator uses huge pages."""
    buffer = np.empty(rows * columns + PADDING, dtype)
    offset = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[offset : offset + rows * columns].reshape(rows, columns)


@kernel
def _accumulate_loading(
    x: FloatArray, rows: Ints, rotation: FloatArray, offset: float, loading: FloatArray
) -> float:
    """Add X't to `loading` and return t't, for t = X rotation - offset.

    While two rows are read from memory for their scores, the two before, still in the nearest
    cache, are added to the loading.
    """
    last, score_square, scores = len(rows) - 1, 0.0, np.zeros(2, rotation.dtype)
    zero, row_a, row_b = scores[0], rows[0], rows[0]
    for index in range(0, last + 3, 2):
        next_a, next_b = rows[min(index, last)], rows[min(index + 1, last)]
        (a, b), s, t = (scores[0], scores[1]), zero, zero
        for band in range(len(rotation)):
            s += x[next_a, band] * rotation[band]
            t += x[next_b, band] * rotation[band]
            loading[band] += a * x[row_a, band] + b * x[row_b, band]
        scores[0], scores[1] = (s - offset) * (index <= last), (t - offset) * (index < last)
        row_a, row_b, score_square = next_a, next_b, score_square + scores[0] ** 2 + scores[1] ** 2
    return score_square


@kernel
def _compute_mean_and_cross(
    x: FloatArray, y: FloatArray, rows: Ints, workspace: FloatArray
) -> tuple[Floats, Floats]:
    """Return the mean spectrum and X'y over `rows`, whose centred targets are `y`."""
    workspace[:] = 0
    total, cross = workspace[0], workspace[1]
    for index in range(1, len(rows), 2):
        row_a, row_b, y_a, y_b = rows[index - 1], rows[index], y[index - 1], y[index]
        for band in range(len(cross)):
            a, b = x[row_a, band], x[row_b, band]
            total[band] = total[band] + a + b
            cross[band] += y_a * a + y_b * b
    odd_row = x[rows[-1]] * np.float64(len(rows) % 2)
    return (total + odd_row) / len(rows), cross + y[-1] * odd_row


@kernel
def _predict(
    x: FloatArray,
    squared_norms: Floats,
    y: Floats,
    queries: Floats,
    neighbors: Ints,
    components: int,
    workspace: FloatArray,
    min_ratio: float,
) -> Floats:
    """Fit and predict each query. `workspace` (2, bands) sets the dtype of the products.

    A query with a component below `min_ratio` is abandoned: its predictions end in NaN.
    """
    predictions, bands = np.full((len(queries), components), np.nan), queries.shape[1]
    rotations = make_aligned_zeros(components, bands)
    loadings = make_aligned_zeros(components, bands)
    rotation_copy, loading_sum = workspace[0], workspace[1]
    # Queries with the same first neighbour share many rows, which then stay in cache.
    for query in np.argsort(neighbors[:, 0]):
        rows = neighbors[query]
        # Alternate the row order, so each pass starts on the rows that are still in cache.
        reversed_rows, predicted = rows[::-1].copy(), y[rows].mean()
        mean, cross = _compute_mean_and_cross(
            x, (y[rows] - predicted).astype(workspace.dtype), rows, workspace
        )
        total_square, centred_query = squared_norms[rows].sum(), queries[query] - mean
        min_cross_square = CONVERGENCE_TOLERANCE * total_square * y[rows].var() * len(rows)
        for component in range(components):
            if dot(cross, cross) <= min_cross_square:
                predictions[query, component:] = predicted
                break
            rotation, loading = rotations[component], loadings[component]
            set_rotation(cross, rotations, loadings, component)
            for band in range(bands):
                rotation_copy[band], loading_sum[band] = rotation[band], 0
            order = rows if component % 2 else reversed_rows
            score_square = _accumulate_loading(
                x, order, rotation_copy, dot(mean, rotation), loading_sum
            )
            if score_square < min_ratio * total_square * dot(rotation, rotation):
                break
            if score_square <= RANK_TOLERANCE * total_square or component >= len(rows) - 1:
                predictions[query, component:] = predicted
                break
            for band in range(bands):
                loading[band] = loading_sum[band]
            y_loading = deflate_component(cross, rotation, loading, score_square)
            predicted += y_loading * dot(centred_query, rotation)
            predictions[query, component] = predicted
    return predictions
