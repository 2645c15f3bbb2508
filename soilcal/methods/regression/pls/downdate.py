"""PLS on a subset of rows, by downdating the cross products of all rows."""

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, Mask, kernel
from soilcal.core.numerics.simd import add_multiple, dot
from soilcal.methods.regression.pls.solver import (
    RANK_TOLERANCE,
    PlsModels,
    deflate_component,
    set_rotation,
)


def fit_downdated(
    xt: Floats, y: Floats, gram: Floats, training_masks: Mask, components: int
) -> PlsModels:
    """Fit like `fit_centred` from `gram` = X'X. A split's cost grows with its held-out rows."""
    centred_y = y - y.mean()
    splits, rows = np.nonzero(~training_masks)
    edges = np.searchsorted(splits, np.arange(len(training_masks) + 1))
    test_x = np.ascontiguousarray(xt.T[rows])
    return PlsModels(
        *_fit_splits(gram, xt @ centred_y, len(y), test_x, centred_y[rows], edges, components)
    )


@kernel
def _fit_splits(
    gram: Floats, all_cross: Floats, rows: int, test_x: Floats, test_y: Floats, edges: Ints,
    components: int,
) -> tuple[Floats, Floats, Floats, Floats]:  # fmt: skip
    splits, bands, counts = len(edges) - 1, len(gram), rows - np.diff(edges)
    weights = np.zeros((splits, components, bands))
    rotations, loadings = np.zeros(weights.shape), np.zeros(weights.shape)
    y_loadings, score_squares = np.zeros((splits, components)), np.zeros((splits, components))
    # The data are centred, so a split's mean is -(sum of held-out rows) / training count.
    sums, cross = np.zeros((splits, bands)), np.zeros((splits, bands))
    for split in range(splits):
        split_rows = slice(edges[split], edges[split + 1])
        for row in range(split_rows.start, split_rows.stop):
            add_multiple(sums[split], 1.0, test_x[row])
            add_multiple(cross[split], -test_y[row], test_x[row])
        cross[split] += all_cross - test_y[split_rows].sum() / counts[split] * sums[split]

    min_square = RANK_TOLERANCE * np.trace(gram)
    for component in range(components):
        for split in range(splits):
            scale = set_rotation(cross[split], rotations[split], loadings[split], component)
            add_multiple(weights[split, component], scale, cross[split])
        products = rotations[:, component].copy() @ gram
        for split in range(splits):
            rotation, loading = rotations[split, component], products[split]
            for row in range(edges[split], edges[split + 1]):
                add_multiple(loading, -dot(test_x[row], rotation), test_x[row])
            add_multiple(loading, -dot(sums[split], rotation) / counts[split], sums[split])
            score_square = dot(rotation, loading)
            if score_square > min_square and component < counts[split] - 1:
                y_loadings[split, component] = deflate_component(
                    cross[split], rotation, loading, score_square
                )
                score_squares[split, component], loadings[split, component] = score_square, loading
            else:
                cross[split] = 0.0
    return weights, rotations, y_loadings, score_squares
