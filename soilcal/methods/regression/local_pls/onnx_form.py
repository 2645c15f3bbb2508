"""The ONNX forms of the neighbour search and of the local PLS solver.

Each takes one query at a time, so working memory does not depend on the batch size.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from soilcal.core.numerics.arrays import Floats
from soilcal.core.numerics.onnx_graph import Graph, Tensor
from soilcal.core.numerics.onnx_rows import MAX_EXACT_WIDTH, add_shared_rows
from soilcal.methods.regression.local_pls.neighbor_search import NeighborSearch
from soilcal.methods.regression.local_pls.solver import CONVERGENCE_TOLERANCE, LocalPlsSolver
from soilcal.methods.regression.pls.solver import RANK_TOLERANCE


def find_neighbors(search: NeighborSearch, x: Tensor, count: int) -> Tensor:
    """Return the row indices of each query's `count` neighbours, shape (queries, count)."""
    points = search.embedding.to_onnx(add_shared_rows(x.graph, search.x))
    # Equal points share one distance, so that rounding cannot reorder them: the first row wins.
    _, first_rows, inverse = np.unique(
        search.embedding.apply(search.x), axis=0, return_index=True, return_inverse=True
    )
    representatives = x.graph.add_constant(first_rows[inverse], stored_as=np.int32)

    def find_nearest(query: Any) -> Tensor:
        if search.x.shape[1] <= MAX_EXACT_WIDTH:
            # On few bands, distinct points often tie. This formula rounds as the server's does.
            distances = np.square(points - query).sum(axis=1)
        else:
            distances = (points * points).sum(axis=1) - points @ (2 * query)
        distances = np.where(np.isnan(distances), np.inf, distances)[representatives]
        return query.graph.add_node("TopK", distances, [count], largest=0, output_count=2)[1]

    return _map_rows(find_nearest, search.embedding.to_onnx(x))


def predict_average(
    solver: LocalPlsSolver, spectra: Floats, x: Tensor, neighbor_rows: Tensor, counts: range
) -> Tensor:
    """Return the mean of `solver.predict` over the component `counts`, shape (queries,).

    `spectra` are those that `solver` was built from. They are rounded as it stores them.
    """
    scaled = (add_shared_rows(x.graph, spectra) - solver.mean) * solver.scale
    stored, y = scaled.astype(solver.x.dtype), x.graph.add_constant(solver.y)
    # A component's weight in the mean is the fraction of `counts` that include it.
    components = np.arange(counts[-1])
    weights = (components[:, None] < counts).mean(axis=1)
    weights[components >= neighbor_rows.shape[1] - 1] = 0

    def predict_query(query: Tensor, rows: Tensor) -> Tensor:
        return _fit_and_predict(stored[rows].astype(np.float64), y[rows], query, weights)

    return _map_rows(predict_query, (x - solver.mean) * solver.scale, neighbor_rows)


def _map_rows(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Stack the results of `function`, which takes one row of each of `tensors`."""
    graph = tensors[0].graph
    body = Graph(graph)
    index, condition = body.add_input(np.int64, ()), body.add_input(bool, ())
    result = function(*(tensor[index] for tensor in tensors))
    # Unlike Scan, Loop accepts an empty batch. It infers no output shape, so Reshape declares one.
    row_count = graph.add_node("Shape", tensors[0])[0]
    results = graph.add_node("Loop", row_count, True, body=body.to_proto([condition, result]))
    return results.reshape(-1, *result.shape)


def _fit_and_predict(x: Any, y: Any, query: Tensor, weights: Floats) -> Tensor:
    """Fit PLS to `x` and `y`, and predict `query` with each component scaled by its weight."""
    x_mean, y_mean, band_count = x.mean(axis=0), y.mean(axis=0), x.shape[1]
    total_square = np.square(x).sum(axis=1).sum(axis=0)
    x, y = x - x_mean, y - y_mean
    min_score_square = RANK_TOLERANCE * total_square
    min_cross_square = CONVERGENCE_TOLERANCE * total_square * (y @ y)

    body = Graph(query.graph)
    component, _ = body.add_input(np.int64, ()), body.add_input(bool, ())
    cross: Any = body.add_input(np.float64, (band_count,))
    rotations, loadings = (body.add_input(np.float64, (None, band_count)) for _ in range(2))
    coefficients = body.add_input(np.float64, (band_count,))

    cross_square = cross @ cross
    direction = np.where(cross_square > min_cross_square, cross / np.sqrt(cross_square), 0)
    rotation = direction - (loadings @ direction) @ rotations
    scores = x @ rotation
    score_square, loading = scores @ scores, scores @ x
    is_resolved = score_square > min_score_square
    inverse_square = np.where(is_resolved, 1 / score_square, 0)
    y_loading = (rotation @ cross) * inverse_square
    outputs = [
        is_resolved,
        cross - y_loading * loading,
        np.concatenate([rotations, rotation[None]]),
        np.concatenate([loadings, (loading * inverse_square)[None]]),
        coefficients + y_loading * body.add_constant(weights)[component] * rotation,
    ]
    zeros = np.zeros((1, band_count))
    *_, coefficients = query.graph.add_node(
        "Loop", len(weights), True, y @ x, zeros, zeros, zeros[0],
        body=body.to_proto(outputs), output_count=4,
    )  # fmt: skip
    return y_mean + (query - x_mean) @ coefficients.reshape(band_count)
