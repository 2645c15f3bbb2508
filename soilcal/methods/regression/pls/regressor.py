"""The PLSR regressor and its band subset scorer."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.methods.method import Curve
from soilcal.methods.regression.components import ComponentRegressor
from soilcal.methods.regression.linear import LinearModel
from soilcal.methods.regression.pls.downdate import fit_downdated
from soilcal.methods.regression.pls.fold_grams import FoldGrams
from soilcal.methods.regression.pls.solver import (
    SPLIT_CHUNK_SIZE,
    PlsModels,
    centre_and_transpose,
    fit_centred,
    predict_held_out,
)
from soilcal.methods.regression.regressor import SubsetScorer, Training, TunedRegression

MAX_GRAM_BYTES = 2**29
# Fewer fits are faster from the rows, unless the Gram matrices have been computed already.
MIN_SPLITS_FOR_GRAMS = 5


class Plsr(ComponentRegressor):
    """Partial least squares regression on centred, unscaled bands: the standard baseline."""

    method: Literal["plsr"] = "plsr"

    def fit(self, training: Training) -> TunedRegression:
        scorer = self.engine(training)
        max_components = scorer.get_max_components(len(training.positions))
        held_out = predict_held_out(scorer.xt, training.y, scorer.folds, max_components)
        full_fit = fit_centred(scorer.xt, training.y, scorer.all_rows, max_components)
        count, findings = self.select_component_count(
            held_out, training.y, scorer.folds, full_fit.ranks[0]
        )
        coefficients = full_fit.compute_coefficients(count)[0]
        intercept = training.y.mean() - training.x.mean(axis=0) @ coefficients
        vip = Curve(
            title="Variable importance in projection",
            y_label="VIP",
            x=training.positions.tolist(),
            y=full_fit.compute_vip(count)[0].tolist(),
            threshold=1,
        )
        findings.curves.append(vip)
        model = LinearModel(coefficients=coefficients, intercept=intercept)
        return TunedRegression(model, held_out[:, count - 1], findings)

    def engine(self, training: Training) -> PlsScorer:
        return PlsScorer(self, training)

    def predict_splits(self, training: Training, training_masks: Mask) -> Floats:
        if self.components is None:
            return super().predict_splits(training, training_masks)
        xt = centre_and_transpose(training.x)
        blocks = np.array_split(training_masks, -(-len(training_masks) // SPLIT_CHUNK_SIZE))
        return np.concatenate(
            [
                fit_centred(xt, training.y, block, self.components).predictions[:, -1].copy()
                for block in blocks
            ]
        )


class PlsScorer(SubsetScorer):
    """A scorer that uses the lowest RMSECV over component counts, or that at the fixed count."""

    def __init__(self, plsr: Plsr, training: Training) -> None:
        self.plsr, self.y = plsr, training.y
        self.xt = centre_and_transpose(training.x)
        self.folds = training.assign_folds(plsr.folds)
        self.all_rows = np.ones((1, len(self.y)), dtype=bool)
        self._max_components = plsr.get_max_components(self.folds, len(self.xt))
        self._cached_rmse = b"", np.empty(0)

    @cached_property
    def _grams(self) -> FoldGrams | None:
        """The per-fold Gram matrices, or None if they are too large or slower than the rows."""
        (bands, rows), folds = self.xt.shape, self.folds.max() + 1
        use_grams = bands <= 4 * rows and 8 * folds * bands**2 <= MAX_GRAM_BYTES
        return FoldGrams(self.xt, self.y, self.folds) if use_grams else None

    def get_max_components(self, bands: int) -> int:
        return min(self._max_components, bands)

    def compute_rmse(self, bands: Ints) -> Floats:
        """Return the RMSECV of `bands` at every component count."""
        # Cache the last result: searches rank the subset that they have just scored.
        if self._cached_rmse[0] != (key := bands.tobytes()):
            self._cached_rmse = key, self._cross_validate(bands)
        return self._cached_rmse[1]

    def _cross_validate(self, bands: Ints) -> Floats:
        components = self.get_max_components(len(bands))
        if len(bands) < len(self.y) and self._grams:
            return self._grams.compute_rmse(bands, components)
        held_out = predict_held_out(self.xt[bands], self.y, self.folds, components)
        return np.sqrt(np.mean((held_out - self.y[:, None]) ** 2, axis=0))

    def fit(self, bands: Ints, training_masks: Mask, components: int) -> PlsModels:
        """Fit one model on `bands` for each row of `training_masks` (splits, rows)."""
        xt = self.xt if len(bands) == len(self.xt) else self.xt[bands]
        prefers_grams = "_grams" in vars(self) or len(training_masks) >= MIN_SPLITS_FOR_GRAMS
        if prefers_grams and len(bands) < len(self.y) and self._grams:
            gram = self._grams.gram.take(bands, axis=0).take(bands, axis=1)
            return fit_downdated(xt, self.y, gram, training_masks, components)
        return fit_centred(xt, self.y, training_masks, components)

    def score(self, subsets: Sequence[Ints]) -> Floats:
        has_fixed_count = self.plsr.components is not None
        curves = map(self.compute_rmse, subsets)
        return np.array([curve[-1] if has_fixed_count else curve.min() for curve in curves])

    def rank(self, bands: Ints) -> Floats:
        """Return |coefficient| x SD for each band, which tracks its permutation importance."""
        rmse = self.compute_rmse(bands)
        components = len(rmse) if self.plsr.components else int(rmse.argmin()) + 1
        if len(bands) < len(self.y) and self._grams:
            coefficients = self._grams.compute_coefficients(bands, components)
        else:
            coefficients = self.fit(bands, self.all_rows, components).compute_coefficients(
                components
            )[0]
        return np.abs(coefficients) * self._deviations[bands]

    @cached_property
    def _deviations(self) -> Floats:
        return self.xt.std(axis=1)
