"""The PCR regressor and its band subset scorer."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.numerics.pca import PrincipalComponents, fit_pca
from soilcal.methods.regression.components import ComponentRegressor
from soilcal.methods.regression.linear import LinearModel
from soilcal.methods.regression.pcr.cross_validation import predict_held_out
from soilcal.methods.regression.regressor import MAX_FOLDS, SubsetScorer, Training, TunedRegression


class Pcr(ComponentRegressor):
    """Least squares on the first principal components of the centred, unscaled bands."""

    method: Literal["pcr"] = "pcr"

    def fit(self, training: Training) -> TunedRegression:
        scorer, y = self.engine(training), training.y
        held_out = scorer.cross_validate(np.arange(len(training.positions)))
        pca = fit_pca(training.x, held_out.shape[1])
        count, findings = self.select_component_count(held_out, y, scorer.folds, len(pca.variances))
        coefficients = _compute_coefficients(pca, training.x, y, count)
        model = LinearModel(coefficients=coefficients, intercept=y.mean() - pca.mean @ coefficients)
        return TunedRegression(model, held_out[:, count - 1], findings)

    def engine(self, training: Training) -> PcrScorer:
        return PcrScorer(self, training)

    def estimate_score_seconds(self, samples: int, bands: float) -> float:
        return 10 * super().estimate_score_seconds(samples, bands)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        return super().estimate_seconds(samples, bands) + 2e-9 * min(samples, bands) ** 3


class PcrScorer(SubsetScorer):
    """A scorer that uses the lowest RMSECV over component counts, or that at the fixed count."""

    def __init__(self, pcr: Pcr, training: Training) -> None:
        self.pcr, self.y = pcr, training.y
        # Subtracting the first row makes a constant band exactly zero.
        self.centred = training.x - training.x[0]
        self.centred -= self.centred.mean(axis=0)
        _, groups, sizes = np.unique(training.groups, return_inverse=True, return_counts=True)
        # Leaving out single rows is a cheap rank-one update, so only larger groups count.
        leave_one_group_out = pcr.folds == "loo" and (sizes > 1).sum() <= MAX_FOLDS
        self.folds = groups if leave_one_group_out else training.assign_folds(pcr.folds)

    def cross_validate(self, bands: Ints) -> Floats:
        max_components = self.pcr.get_max_components(self.folds, len(bands))
        return predict_held_out(
            self.centred.take(bands, axis=1), self.y, self.folds, max_components
        )

    def score(self, subsets: Sequence[Ints]) -> Floats:
        return np.array([self._select_components(bands)[1] for bands in subsets])

    def rank(self, bands: Ints) -> Floats:
        """Return |coefficient| x SD for each band, as for PLSR."""
        x, count = self.centred.take(bands, axis=1), self._select_components(bands)[0]
        return np.abs(_compute_coefficients(fit_pca(x, count), x, self.y, count)) * x.std(0)

    def _select_components(self, bands: Ints) -> tuple[int, float]:
        rmse = np.sqrt(np.mean((self.cross_validate(bands) - self.y[:, None]) ** 2, axis=0))
        count = len(rmse) if self.pcr.components else int(rmse.argmin()) + 1
        return count, rmse[count - 1]


def _compute_coefficients(pca: PrincipalComponents, x: Floats, y: Floats, count: int) -> Floats:
    slopes = (y - y.mean()) @ pca.compute_scores(x) / (pca.variances * (len(y) - 1))
    return slopes[:count] @ pca.components[:count]
