"""Nearest neighbours among a few thousand short vectors."""

from typing import TYPE_CHECKING

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, kernel

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

NO_LABELS = np.empty(0, np.int64)


def find_nearest_neighbors(
    queries: Floats,
    points: Floats,
    count: int,
    group_labels: tuple[Ints, Ints] | None = None,
) -> tuple[Ints, Floats]:
    """Find the `count` nearest points of each query.

    Args:
        queries: Shape (queries, dimensions).
        points: Shape (points, dimensions).
        count: Neighbours per query. If too few are eligible, the farthest is repeated.
        group_labels: Labels of the queries and the points. A query skips points with its label.

    Returns:
        Indices and distances, each of shape (queries, count), nearest first.
    """
    if queries.shape[1] != points.shape[1] or not len(points):
        raise ValueError("points must be non-empty, with as many columns as queries")
    labels = group_labels or (NO_LABELS, NO_LABELS)
    return _search_neighbors(
        np.ascontiguousarray(queries), np.ascontiguousarray(points), count, *labels
    )


def find_nearest_neighbors_onnx(
    queries: Tensor, points: Floats, count: int
) -> tuple[Tensor, Tensor]:
    """Add the ONNX form of `find_nearest_neighbors`. A query with NaN gets NaN distances."""
    graph, found_count = queries.graph, min(count, len(points))
    stored = graph.add_constant(points)
    # Ranking by |p|²/2 - q·p needs no (queries, points, dimensions) array.
    products = np.where(np.isfinite(queries), queries, 0) @ stored.transpose(1, 0)
    keys = (stored * stored).sum(axis=1) / 2 - products
    _, indices = graph.add_node("TopK", keys, [found_count], largest=0, output_count=2)
    if found_count < count:
        indices = indices[:, np.arange(count).clip(max=found_count - 1)]
    return indices, np.sqrt(np.square(stored[indices] - queries[:, None]).sum(axis=2))


@kernel
def _search_neighbors(
    queries: Floats, points: Floats, count: int, query_labels: Ints, point_labels: Ints
) -> tuple[Ints, Floats]:
    is_unlabelled = not len(point_labels)
    rows = np.zeros((len(queries), count), np.int64)
    squared_distances = np.full((len(queries), count), np.inf)
    for query in range(len(queries)):
        neighbors, nearest_squared_distances = rows[query], squared_distances[query]
        for point in range(len(points)):
            squared_distance = 0.0
            for axis in range(points.shape[1]):
                squared_distance += (queries[query, axis] - points[point, axis]) ** 2
            if squared_distance < nearest_squared_distances[-1] and (
                is_unlabelled or query_labels[query] != point_labels[point]
            ):
                rank = count - 1
                while rank and nearest_squared_distances[rank - 1] > squared_distance:
                    neighbors[rank], nearest_squared_distances[rank] = (
                        neighbors[rank - 1],
                        nearest_squared_distances[rank - 1],
                    )
                    rank -= 1
                neighbors[rank], nearest_squared_distances[rank] = point, squared_distance
        for rank in range(1, count):
            if nearest_squared_distances[rank] == np.inf:
                neighbors[rank], nearest_squared_distances[rank] = (
                    neighbors[rank - 1],
                    nearest_squared_distances[rank - 1],
                )
    return rows, np.sqrt(squared_distances)
