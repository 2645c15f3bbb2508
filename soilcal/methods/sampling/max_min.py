"""Exact max-min distance sample selection in linear memory.

Float32 matrix products bound each distance. Only pairs that the bound cannot rule out are
computed in float64, so the result equals that of an exhaustive search.
"""

from typing import NamedTuple

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Float32Array, Floats, Ints, kernel

BLOCK_SIZE = 128
SELECTED = -1.0


class MetricSpace(NamedTuple):
    """Rows with the distance `x_weight` * |x_i - x_j| + |y_i - y_j|."""

    x: Floats
    y: Floats
    x_weight: float
    # Centred x in float32, divided by `scale`, and its squared row norms.
    x_float32: Float32Array
    squares: Floats
    scale: float
    # Error bound of a float32 squared distance, relative to the sum of the two squared norms.
    error_bound: float

    @classmethod
    def from_array(cls, x: Floats) -> MetricSpace:
        x = np.ascontiguousarray(x, dtype=np.float64)
        scale = float(np.ptp(x, axis=0).max()) or 1.0
        x_float32 = np.subtract(x, x.mean(axis=0), out=np.empty(x.shape, dtype=np.float32))
        x_float32 /= scale
        squared_distances = np.einsum("ij,ij->i", x_float32, x_float32, dtype=np.float64)
        error_bound = (x.shape[1] + 16) * float(np.finfo(np.float32).eps)
        return cls(x, np.empty((len(x), 0)), 1.0, x_float32, squared_distances, scale, error_bound)


def find_farthest_pair(space: MetricSpace) -> tuple[float, int, int]:
    """Return the largest distance and the first pair of rows at that distance."""
    radii = space.x_weight * space.scale * np.sqrt(space.squares) * (1 + space.error_bound)
    radii += np.linalg.norm(space.y - space.y.mean(axis=0), axis=1) * (1 + space.error_bound)
    order = np.argsort(-radii, kind="stable")
    radii, x_float32 = radii[order], space.x_float32[order]
    best = (0.0, 0, 1)
    for start in range(0, len(order), BLOCK_SIZE):
        # No two rows are farther apart than the sum of their distances from the centre.
        stop = np.count_nonzero(radii + radii[start] > best[0])
        if stop <= start:
            break
        block, other_rows = slice(start, start + BLOCK_SIZE), slice(start, stop)
        products = x_float32[block] @ x_float32[other_rows].T
        best = _update_farthest_pair(space, order[block], order[other_rows], products, *best)
    return best


def select_max_min(space: MetricSpace, count: int) -> Ints:
    """Select the farthest pair, then repeatedly the row farthest from all selected rows.

    Ties go to the lower row index.
    """
    if not 0 <= count <= len(space.x):
        raise InputError("too_few_samples", f"Cannot pick {count} of {len(space.x)} samples.")
    rows, x_float32 = np.arange(len(space.x)), space.x_float32
    nearest = np.full(len(rows), np.inf)
    selected = list(find_farthest_pair(space)[1:])
    new_rows = np.array(selected)
    while len(selected) < count:
        nearest[new_rows] = SELECTED
        _update_nearest(space, rows, new_rows, x_float32 @ space.x_float32[new_rows].T, nearest)
        if 8 * (is_unselected := nearest[rows] != SELECTED).sum() < 7 * len(rows):
            rows, x_float32 = rows[is_unselected], x_float32[is_unselected]
        # Select repeatedly among the top candidates before updating the distances of all rows.
        ranking = rows[np.argsort(-nearest[rows], kind="stable")]
        candidates = np.sort(ranking[:BLOCK_SIZE])
        runner_up = ranking[min(BLOCK_SIZE, len(rows) - 1)]
        candidate_x = space.x_float32[candidates]
        new_rows = _select_candidates(
            space, candidates, candidate_x @ candidate_x.T, nearest, runner_up
        )
        selected += new_rows.tolist()
    return np.array(selected[:count], dtype=np.int64)


@kernel
def _compute_distance(values: Floats, row_a: int, row_b: int) -> float:
    square = 0.0
    for column in range(values.shape[1]):
        square += (values[row_a, column] - values[row_b, column]) ** 2
    return np.sqrt(square)


@kernel
def _update_farthest_pair(
    space: MetricSpace,
    rows: Ints,
    other_rows: Ints,
    products: Float32Array,
    largest: float,
    low: int,
    high: int,
) -> tuple[float, int, int]:
    x, y, x_weight, _, squared_distances, scale, error_bound = space
    for index, row in enumerate(rows):
        for column, other_row in enumerate(other_rows):
            norms = squared_distances[row] + squared_distances[other_row]
            upper_bound = norms * (1 + error_bound) - 2 * products[index, column]
            y_distance = _compute_distance(y, row, other_row)
            if row != other_row and x_weight * scale * np.sqrt(upper_bound) + y_distance >= largest:
                distance = x_weight * _compute_distance(x, row, other_row) + y_distance
                pair = min(row, other_row), max(row, other_row)
                if distance > largest or (distance == largest and pair < (low, high)):
                    largest, (low, high) = distance, pair
    return largest, low, high


@kernel
def _update_nearest(
    space: MetricSpace, rows: Ints, selected: Ints, products: Float32Array, nearest: Floats
) -> None:
    """Update `nearest`, each row's distance to its nearest selected row."""
    x, y, x_weight, _, squared_distances, scale, error_bound = space
    for index, row in enumerate(rows):
        for column, selected_row in enumerate(selected):
            norms = squared_distances[row] + squared_distances[selected_row]
            lower_bound = norms * (1 - error_bound) - 2 * products[index, column]
            y_distance = _compute_distance(y, row, selected_row)
            margin = nearest[row] - y_distance
            if margin > 0 and (x_weight * scale) ** 2 * lower_bound < margin**2:
                distance = x_weight * _compute_distance(x, row, selected_row) + y_distance
                nearest[row] = min(nearest[row], distance)


@kernel
def _select_candidates(
    space: MetricSpace, candidates: Ints, products: Float32Array, nearest: Floats, runner_up: int
) -> Ints:
    """Select from `candidates` while the best is ahead of `runner_up`, the best other row."""
    selected, threshold = np.empty_like(candidates), nearest[runner_up]
    for count in range(len(candidates)):
        best = 0
        for index in range(len(candidates)):
            if nearest[candidates[index]] > nearest[candidates[best]]:
                best = index
        row = candidates[best]
        if nearest[row] == SELECTED or (-nearest[row], row) > (-threshold, runner_up):
            return selected[:count]
        selected[count], nearest[row] = row, SELECTED
        _update_nearest(
            space, candidates, selected[count : count + 1], products[best].reshape(-1, 1), nearest
        )
    return selected
