"""Single-target PLS by the improved kernel algorithm (Dayal and MacGregor 1997), centred.

Many splits of the same rows are fitted in lockstep, so that each component of them all costs two
matrix products and no split needs a copy of the rows.
"""

from dataclasses import dataclass

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, Mask, kernel
from soilcal.core.numerics.simd import add_multiple, dot

# A component with less than this fraction of the spectra's variance is rounding error.
RANK_TOLERANCE = 1e-14
SPLIT_CHUNK_SIZE = 32


@dataclass(frozen=True)
class PlsModels:
    """One PLS model per split. Components beyond a split's numerical rank are zero."""

    weights: Floats  # splits x components x bands
    rotations: Floats  # splits x components x bands
    y_loadings: Floats  # splits x components
    score_squares: Floats  # splits x components

    @property
    def ranks(self) -> Ints:
        return np.count_nonzero(self.score_squares, axis=1)

    def compute_coefficients(self, components: int) -> Floats:
        """Return the regression coefficients, shape (splits, bands)."""
        return (self.y_loadings[:, None, :components] @ self.rotations[:, :components])[:, 0]

    def compute_vip(self, components: int) -> Floats:
        """Return the variable importance in projection (splits, bands), whose mean square is 1."""
        explained = (self.y_loadings**2 * self.score_squares)[:, :components]
        explained_ratio = explained / explained.sum(axis=1, keepdims=True).clip(
            min=np.finfo(float).tiny
        )
        squares = (explained_ratio[:, None] @ self.weights[:, :components] ** 2)[:, 0]
        return np.sqrt(self.weights.shape[2] * squares)


@dataclass(frozen=True)
class PlsFits(PlsModels):
    predictions: Floats  # splits x components x rows: every row, at every component count


def centre_and_transpose(x: Floats) -> Floats:
    """Return centred `x` as (bands, rows), so that each band is contiguous in memory."""
    return np.subtract(x.T, x.mean(axis=0)[:, None], order="C")


def fit_pls(x: Floats, y: Floats, training_masks: Mask, components: int) -> PlsFits:
    """Fit one PLS model of `x` (rows, bands) per row of `training_masks` (splits, rows)."""
    return fit_centred(centre_and_transpose(x), y, training_masks, components)


def fit_centred(xt: Floats, y: Floats, training_masks: Mask, components: int) -> PlsFits:
    """Run `fit_pls` on `xt` (bands, rows), the output of `centre_and_transpose`."""
    weights = np.ascontiguousarray(training_masks, dtype=np.float64)
    return PlsFits(*_fit_splits(xt, np.array(y), weights, components))


def predict_held_out(xt: Floats, y: Floats, folds: Ints, components: int) -> Floats:
    """Predict each row from the model fitted without its fold. Returns shape (rows, components)."""
    predicted = np.empty((len(y), components))
    fold_count = int(folds.max()) + 1
    for start in range(0, fold_count, SPLIT_CHUNK_SIZE):
        test_masks = folds == np.arange(start, min(start + SPLIT_CHUNK_SIZE, fold_count))[:, None]
        splits, rows = np.nonzero(test_masks)
        predicted[rows] = fit_centred(xt, y, ~test_masks, components).predictions[splits, :, rows]
    return predicted


@kernel
def set_rotation(cross: Floats, rotations: Floats, loadings: Floats, component: int) -> float:
    """Write `rotations[component]` from the deflated X'y. Return 1 / the norm of that X'y."""
    squares = dot(cross, cross)
    scale = 1 / np.sqrt(squares) if squares > 0 else 0.0
    rotation = rotations[component]
    for band in range(len(cross)):
        rotation[band] = scale * cross[band]
    for previous in range(component):
        add_multiple(rotation, -scale * dot(loadings[previous], cross), rotations[previous])
    return scale


@kernel
def deflate_component(
    cross: Floats, rotation: Floats, loading: Floats, score_square: float
) -> float:
    """Turn `loading` from X't into the loading, deflate X'y, and return the y loading."""
    y_loading = dot(rotation, cross) / score_square
    add_multiple(cross, -y_loading, loading)
    scale = 1 / score_square
    for band in range(len(loading)):
        loading[band] *= scale
    return y_loading


@kernel
def _fit_splits(
    xt: Floats, y: Floats, training_masks: Floats, components: int
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    (bands, rows), splits = xt.shape, len(training_masks)
    weights = np.zeros((splits, components, bands))
    rotations = np.zeros((splits, components, bands))
    loadings = np.zeros((splits, components, bands))
    y_loadings = np.zeros((splits, components))
    score_squares = np.zeros((splits, components))
    predictions = np.empty((splits, components, rows))
    min_square = RANK_TOLERANCE * dot(xt.ravel(), xt.ravel())

    counts = training_masks.sum(axis=1)
    predicted = np.empty((splits, rows))
    masked = np.empty((splits, rows))
    for split in range(splits):
        mean = dot(training_masks[split], y) / counts[split]
        for row in range(rows):
            predicted[split, row] = mean
            masked[split, row] = training_masks[split, row] * (y[row] - mean)
    cross = masked @ xt.T

    directions = np.empty((splits, bands))
    for component in range(components):
        for split in range(splits):
            scale = set_rotation(cross[split], rotations[split], loadings[split], component)
            for band in range(bands):
                weights[split, component, band] = scale * cross[split, band]
                directions[split, band] = rotations[split, component, band]
        scores = directions @ xt
        for split in range(splits):
            mean = dot(training_masks[split], scores[split]) / counts[split]
            for row in range(rows):
                scores[split, row] -= mean
                masked[split, row] = training_masks[split, row] * scores[split, row]
        projected = masked @ xt.T
        for split in range(splits):
            score_square = dot(masked[split], masked[split])
            if score_square > min_square and component < counts[split] - 1:
                loading = loadings[split, component]
                add_multiple(loading, 1.0, projected[split])
                y_loading = deflate_component(
                    cross[split], directions[split], loading, score_square
                )
                y_loadings[split, component] = y_loading
                score_squares[split, component] = score_square
                add_multiple(predicted[split], y_loading, scores[split])
            else:
                cross[split] = 0.0
            for row in range(rows):
                predictions[split, component, row] = predicted[split, row]
    return weights, rotations, y_loadings, score_squares, predictions
