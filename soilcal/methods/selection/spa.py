"""The successive projections algorithm (Araújo and others 2001)."""

from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Floats, Ints, kernel
from soilcal.core.numerics.simd import add_multiple, dot
from soilcal.methods.regression.pls.solver import centre_and_transpose
from soilcal.methods.regression.regressor import Folds, SubsetScorer, Training
from soilcal.methods.regression.two_stage_scoring import CachedScorer
from soilcal.methods.selection.selector import Selection, Selector, select_best_subset

# A band with less than this fraction of its variance left is collinear with the earlier ones.
COLLINEARITY_TOLERANCE = 1e-11


class Spa(Selector):
    """Successive projections algorithm. From each starting band, it repeatedly adds the band least
    collinear with those already added. The start and length with the lowest RMSECV in a multiple
    linear regression are selected."""

    method: Literal["spa"] = "spa"
    max_bands: int = Field(60, ge=1, le=500)
    """The maximum number of bands to keep."""
    starts: int = Field(100, ge=1, le=20_000)
    """The number of evenly spaced starting bands, up to the number of bands."""
    folds: Folds = 10
    """The number of cross-validation folds, or `loo` for leave-one-out."""

    def select(self, training: Training) -> Selection:
        folds = training.assign_folds(self.folds)
        order, edges = np.argsort(folds, kind="stable"), np.cumsum([0, *np.bincount(folds)])
        xt, y = centre_and_transpose(training.x[order]), training.y[order] - training.y.mean()
        ones = np.ones(len(y))
        return self._select_best_chain(
            training,
            lambda chain: _compute_prefix_rmse(np.vstack([ones, xt[chain], y]).T.copy(), edges),
        )

    def select_with_scorer(self, training: Training, scorer: SubsetScorer) -> Selection:
        """Score the projection chains with a custom `scorer`."""
        score = CachedScorer(scorer).score
        return self._select_best_chain(
            training, lambda chain: score([np.sort(chain[: end + 1]) for end in range(len(chain))])
        )

    def _select_best_chain(
        self, training: Training, score_prefixes: Callable[[Ints], Floats]
    ) -> Selection:
        training_count = len(training.y) - int(np.bincount(training.assign_folds(self.folds)).max())
        chains = build_projection_chains(
            training.x, self.starts, max(1, min(self.max_bands, training_count - 2))
        )
        scored = [(score_prefixes(chain), chain) for chain in chains]
        errors, chain = min(scored, key=lambda entry: entry[0].min())
        prefixes = [np.sort(chain[: end + 1]) for end in range(len(chain))]
        return select_best_subset("Successive projections", prefixes, errors)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        length = min(self.max_bands, samples, bands)
        return min(self.starts, bands) * length * (3e-5 + 1e-9 * length * (samples + bands))


def build_projection_chains(x: Floats, starts: int, length: int) -> list[Ints]:
    """Return one band chain per start, by pivoted Cholesky of X'X with lazily computed rows."""
    xt = centre_and_transpose(x - x[0])
    squares = np.einsum("ij,ij->i", xt, xt)
    gram_row = cache(lambda band: xt @ xt[band])

    def build_chain(band: int) -> Ints:
        chain, residual_squares = [band], squares.copy()
        factor = np.empty((length, len(residual_squares)))
        for step in range(length - 1):
            projected = gram_row(band) - factor[:step, band] @ factor[:step]
            factor[step] = projected / np.sqrt(residual_squares[band])
            residual_squares -= factor[step] ** 2
            residual_squares[band] = 0
            residual_squares[residual_squares <= COLLINEARITY_TOLERANCE * squares] = 0
            band = int(residual_squares.argmax())
            if not residual_squares[band]:
                break
            chain.append(band)
        return np.array(chain)

    varying = np.flatnonzero(squares)
    start_indices = np.linspace(0, len(varying) - 1, min(starts, len(varying))).round().astype(int)
    return [build_chain(band) for band in varying[start_indices].tolist()] or [np.array([0])]


@kernel
def _compute_prefix_rmse(table: Floats, edges: Ints) -> Floats:
    """RMSECV of the last column on the first two, three, ... columns. `edges` bound the folds.

    Eliminating a column from the calibration rows' cross products, and likewise from the held-out
    rows, leaves the held-out residuals of the model so far in the last column.
    """
    width = table.shape[1]
    gram = table.T @ table
    squares = np.zeros(width - 1)
    for fold in range(len(edges) - 1):
        rows = table[edges[fold] : edges[fold + 1]]
        products, held_out = gram - rows.T @ rows, rows.T.copy()
        for i in range(width - 1):
            pivot = products[i, i]
            if pivot > COLLINEARITY_TOLERANCE * gram[i, i]:
                for j in range(i + 1, width):
                    factor = -products[i, j] / pivot
                    add_multiple(products[j, j:], factor, products[i, j:])
                    add_multiple(held_out[j], factor, held_out[i])
            squares[i] += dot(held_out[-1], held_out[-1])
    return np.sqrt(squares[1:] / len(table))
