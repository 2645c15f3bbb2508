"""Cross-validated PLS errors of band subsets, at a cost that does not depend on the samples.

X'X and X'y are formed once per fold (Engstrøm and Jensen 2025), and PLS runs on their sub-matrices.
A fold's held-out error is the error on all rows less the training error.
"""

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, kernel
from soilcal.core.numerics.simd import add_multiple, dot, make_aligned_zeros, pad_length
from soilcal.methods.regression.pls.packed_matrix import (
    allocate_packed,
    compute_quadratic_forms,
    gather_padded,
    multiply_packed,
    pack_submatrix,
)
from soilcal.methods.regression.pls.solver import RANK_TOLERANCE, deflate_component, set_rotation


class FoldGrams:
    """X'X and X'y of each fold's training rows."""

    def __init__(self, xt: Floats, y: Floats, folds: Ints) -> None:
        y = y - y.mean()
        fold_count, bands = folds.max() + 1, len(xt)
        self.rows = len(y)
        self.grams = np.empty((fold_count, bands, bands))
        self.crosses, self.x_means = np.empty((2, fold_count, bands))
        self.y_means, self.held_out_squares = np.empty((2, fold_count))
        self.cross = xt @ y
        self.counts = self.rows - np.bincount(folds)
        for fold in range(fold_count):
            test_x, test_y = xt.compress(folds == fold, axis=1), y[folds == fold]
            training_count = self.counts[fold]
            np.matmul(test_x, test_x.T, out=self.grams[fold])
            self.x_means[fold] = -test_x.sum(axis=1) / training_count
            self.y_means[fold] = -test_y.sum() / training_count
            offset = training_count * self.y_means[fold]
            self.crosses[fold] = self.cross - test_x @ test_y - offset * self.x_means[fold]
            self.held_out_squares[fold] = test_y @ test_y + offset * self.y_means[fold]
        self.gram = self.grams.sum(axis=0)
        _complement_grams(self.grams, self.gram, self.x_means, self.counts)

    def compute_rmse(self, bands: Ints, components: int) -> Floats:
        """Return the RMSECV of `bands` at every component count."""
        squares = _compute_held_out_squares(
            bands, components, self.rows, self.counts, self.gram, self.cross,
            self.grams, self.crosses, self.x_means, self.y_means,
        )  # fmt: skip
        return np.sqrt(np.maximum(squares + self.held_out_squares.sum(), 0) / self.rows)

    def compute_coefficients(self, bands: Ints, components: int) -> Floats:
        """Return the coefficients of the model fitted to all rows."""
        return _compute_coefficients(bands, components, self.rows, self.gram, self.cross)


@kernel
def _complement_grams(grams: Floats, gram: Floats, x_means: Floats, counts: Ints) -> None:
    """Replace each fold's X'X by the centred X'X of all other rows."""
    for fold in range(len(grams)):
        for row in range(len(gram)):
            offset = counts[fold] * x_means[fold, row]
            for column in range(len(gram)):
                complement = gram[row, column] - grams[fold, row, column]
                grams[fold, row, column] = complement - offset * x_means[fold, column]


@kernel
def _fit_packed(
    packed: Floats, cross: Floats, min_square: float, max_components: int, coefficients: Floats
) -> Floats:
    """Fill in the coefficients (components x bands). Returns the explained sums of squares."""
    rotations = make_aligned_zeros(*coefficients.shape)
    loadings = make_aligned_zeros(*coefficients.shape)
    explained = np.zeros(len(coefficients))
    for component in range(len(coefficients)):
        rotation, loading = rotations[component], loadings[component]
        set_rotation(cross, rotations, loadings, component)
        multiply_packed(packed, rotation, loading, component % 2 == 0)
        score_square, y_loading = dot(rotation, loading), 0.0
        if score_square > min_square and component < max_components:
            y_loading = deflate_component(cross, rotation, loading, score_square)
        else:
            cross[:] = 0.0
        # At the first component, this reads the last sum, which is still zero.
        explained[component] = explained[component - 1] + y_loading**2 * score_square
        if component:
            add_multiple(coefficients[component], 1.0, coefficients[component - 1])
        add_multiple(coefficients[component], y_loading, rotation)
    return explained


@kernel
def _compute_min_square(gram: Floats, bands: Ints) -> float:
    total = 0.0
    for band in bands:
        total += gram[band, band]
    return RANK_TOLERANCE * total


@kernel
def _compute_coefficients(
    bands: Ints, components: int, rows: int, gram: Floats, cross: Floats
) -> Floats:
    coefficients = np.zeros((components, pad_length(len(bands))))
    packed = pack_submatrix(gram, bands, allocate_packed(len(bands)))
    _fit_packed(
        packed,
        gather_padded(cross, bands),
        _compute_min_square(gram, bands),
        rows - 1,
        coefficients,
    )
    return coefficients[-1, : len(bands)]


@kernel
def _compute_held_out_squares(
    bands: Ints, components: int, rows: int, counts: Ints, gram: Floats, cross: Floats,
    grams: Floats, cross_products: Floats, x_means: Floats, y_means: Floats,
) -> Floats:  # fmt: skip
    """Return the band-dependent part of the held-out sum of squares, per component count."""
    packed, all_cross = allocate_packed(len(bands)), gather_padded(cross, bands)
    min_square, squares = _compute_min_square(gram, bands), np.zeros(components)
    models = make_aligned_zeros(pad_length(len(grams) * components), len(all_cross))
    for fold in range(len(grams)):
        fold_models = models[fold * components : (fold + 1) * components]
        x_mean = gather_padded(x_means[fold], bands)
        pack_submatrix(grams[fold], bands, packed)
        squares += _fit_packed(
            packed,
            gather_padded(cross_products[fold], bands),
            min_square,
            counts[fold] - 1,
            fold_models,
        )
        for component in range(components):
            intercept = y_means[fold] - dot(x_mean, fold_models[component])
            squares[component] += rows * intercept**2 - 2 * dot(all_cross, fold_models[component])
    forms = compute_quadratic_forms(pack_submatrix(gram, bands, packed), models)
    for model in range(len(grams) * components):
        squares[model % components] += forms[model]
    return squares
