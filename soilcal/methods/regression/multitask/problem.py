"""A dirty model problem: data scaling, and solutions along a regularization path."""

from collections.abc import Iterator

import numpy as np

from soilcal.core.errors import LimitError
from soilcal.core.numerics.arrays import Floats
from soilcal.core.numerics.pca import fit_pca
from soilcal.methods.preprocessing.standardize import BandStandardization
from soilcal.methods.regression.multitask.solver import QuadraticLoss, minimize_objective

# Duality gap tolerance and maximum sweeps. The gap greatly overstates the objective's error.
TUNING_STOP_CRITERIA = 1e-2, 1000
FINAL_STOP_CRITERIA = 1e-5, 100_000
MAX_GRAM_BYTES = 2**31


class DirtyProblem:
    """The dirty model of one training set. Each target uses the rows where it has a value."""

    def __init__(self, x: Floats, y: Floats, standardize_x: bool, standardize_y: bool) -> None:
        targets, bands = y.shape[1], x.shape[1]
        self.row_sets, gram_indices = np.unique(~np.isnan(y.T), axis=0, return_inverse=True)
        if 8 * len(self.row_sets) * bands**2 > MAX_GRAM_BYTES:
            raise LimitError(
                "too_many_bands",
                f"multitask would need over 2 GiB for {bands} bands and {len(self.row_sets)} "
                "patterns of missing values. Resample to fewer bands.",
            )
        self.x = x
        factors = BandStandardization.fit(x).factors
        self.x_factors = factors if standardize_x else np.sign(factors)
        self.x_means, self.y_means = np.zeros((targets, bands)), np.full(targets, np.nan)
        self.y_scales = np.ones(targets)
        grams, cross_products = (
            np.zeros((len(self.row_sets), bands, bands)),
            np.zeros((targets, bands)),
        )
        y_sum_of_squares = 0.0
        for gram, rows in enumerate(self.row_sets):
            if not rows.any():
                continue
            target_mask, centred = gram_indices == gram, x[rows]
            self.x_means[target_mask] = mean = centred.mean(axis=0)
            centred -= mean
            centred *= self.x_factors
            scaling = BandStandardization.fit(observed_y := y[rows][:, target_mask])
            self.y_means[target_mask] = scaling.means
            if standardize_y:
                self.y_scales[target_mask] = 1 / np.where(scaling.factors, scaling.factors, 1)
            scaled = (observed_y - scaling.means) / self.y_scales[target_mask]
            grams[gram], cross_products[target_mask] = (
                2 * (centred.T @ centred),
                2 * (scaled.T @ centred),
            )
            y_sum_of_squares += float((scaled**2).sum())
        self.quadratic = QuadraticLoss(grams, gram_indices, cross_products, y_sum_of_squares)

    def solve_weights(self, lambda_b: float, lambda_e: float) -> tuple[Floats, bool]:
        """Return the weights (targets, bands) and whether the solver converged."""
        if not min(lambda_b, lambda_e):
            return self._solve_least_squares(), True
        weights = np.zeros_like(self.quadratic.crosses)
        return weights, minimize_objective(
            self.quadratic, lambda_b, lambda_e, weights, *FINAL_STOP_CRITERIA
        )

    def solve_path(
        self, pairs: Floats, stop_criteria: tuple[float, int] = TUNING_STOP_CRITERIA
    ) -> Iterator[Floats]:
        """Yield the weights for each penalty pair, warm-started from the nearest solved pair."""
        log_pairs = np.log(np.maximum(pairs, 1e-300))
        warm_starts = [
            int(np.abs(log_pairs[:index] - log_pairs[index]).sum(axis=1).argmin()) if index else -1
            for index in range(len(pairs))
        ]
        last_use = {start: index for index, start in enumerate(warm_starts)}
        solved = {-1: np.zeros_like(self.quadratic.crosses)}
        for index, ((lambda_b, lambda_e), start) in enumerate(zip(pairs, warm_starts, strict=True)):
            weights = solved.pop(start) if last_use[start] == index else solved[start].copy()
            if min(lambda_b, lambda_e):
                minimize_objective(self.quadratic, lambda_b, lambda_e, weights, *stop_criteria)
            else:
                weights = self._solve_least_squares()
            if index in last_use:
                solved[index] = weights.copy()
            yield weights

    def unscale_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return each target's coefficients and intercept in the original units of x and y."""
        coefficients = weights * self.x_factors * self.y_scales[:, None]
        return coefficients, self.y_means - np.vecdot(coefficients, self.x_means)

    def _solve_least_squares(self) -> Floats:
        """Return the minimum-norm least-squares weights, the solution when either penalty is 0."""
        _, gram_indices, cross_products, _ = self.quadratic
        weights = np.zeros_like(cross_products)
        for gram, rows in enumerate(self.row_sets):
            if (count := int(rows.sum())) > 1:
                pca = fit_pca(self.x[rows] * self.x_factors, count)
                slopes = cross_products[gram_indices == gram] @ pca.components.T / pca.variances
                weights[gram_indices == gram] = slopes @ pca.components / (2 * (count - 1))
        return weights
