"""Joint linear regression of several targets, with shared and target-specific bands."""

from functools import cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.method import Findings, ScoreSurface
from soilcal.methods.regression.linear import LinearModel
from soilcal.methods.regression.multitask.newton import compute_shared_levels
from soilcal.methods.regression.multitask.problem import DirtyProblem
from soilcal.methods.regression.multitask.solver import canonicalize_penalties
from soilcal.methods.regression.regressor import JointRegressor, Training, TunedRegression

Penalty = Annotated[float, Field(ge=0, le=1e9)]
Penalties = Penalty | Annotated[list[Penalty], Field(min_length=1, max_length=60)]

# Cross-validation stops once every target has this many held-out values; more changes little.
MIN_HELD_OUT_VALUES = 300
NOT_CONVERGED_NOTE = "The solver did not converge. Use a derivative or fewer bands."


class Multitask(JointRegressor):
    """Sparse linear regression of all targets at once (the dirty model). Some bands are shared by
    the targets and others are specific to one. Target values may be missing."""

    stand_in = "plsr"
    method: Literal["multitask"] = "multitask"
    lambda_b: Penalties | None = None
    """The penalty on shared bands, or a list to choose from. Default: 0 to 200 in steps of 10."""
    lambda_e: Penalties | None = None
    """The penalty on target-specific bands, or a list to choose from. Default: 0 to 50."""
    standardize_x: bool = True
    """Scale each band to an SD of 1 for fitting, as the default penalties assume."""
    standardize_y: bool = True
    """Scale each target to an SD of 1 for fitting, so that its unit has no effect."""
    folds: int = Field(5, ge=2, le=20)
    """The number of cross-validation folds for choosing each target's pair of penalties."""
    min_ssr_sst: float = Field(0.5, ge=0, le=1)
    """Prefer penalties whose held-out predictions have more than this fraction of the target's
    variance (SSR/SST), provided that they predict better than the mean."""

    def estimate_seconds(self, samples: int, bands: int) -> float:
        return 0.5 + 5e-3 * bands + 1e-9 * samples * bands**2

    def build_problem(self, x: Floats, y: Floats) -> DirtyProblem:
        return DirtyProblem(x, y, self.standardize_x, self.standardize_y)

    def fit_jointly(self, training: Training) -> list[TunedRegression]:
        y = training.y
        if np.isnan(y).all(axis=0).any():
            raise InputError("no_reference_values", "A target has no values in the training rows.")
        grid = PenaltyGrid(self, y.shape[1])
        rows, held_out = self._cross_validate(training, grid.unique_pairs)
        problem = self.build_problem(training.x, y)
        solve_cached = cache(lambda point: problem.solve_weights(*grid.unique_pairs[point]))
        fits = []
        for target, predicted in enumerate(held_out):
            best_index, rmse, notes = self._select_penalties(predicted, y[rows, target])
            (weights, converged), pair = solve_cached(best_index), grid.get_pair(best_index)
            is_used = weights[target] != 0
            is_shared = is_used & (compute_shared_levels(weights, *pair) > 0)
            findings = Findings(
                chosen={"lambda_b": pair[0], "lambda_e": pair[1], "bands": int(is_used.sum())},
                notes=notes if converged else [*notes, NOT_CONVERGED_NOTE],
                surfaces=[grid.build_surface(rmse, pair)] if len(rmse) > 1 else [],
                band_sets={
                    "shared": training.positions[is_shared].tolist(),
                    "property_specific": training.positions[is_used & ~is_shared].tolist(),
                },
            )
            coefficients, intercepts = problem.unscale_weights(weights)
            model = LinearModel(coefficients=coefficients[target], intercept=intercepts[target])
            row_predictions = np.full(len(y), np.nan)
            row_predictions[rows] = predicted[best_index]
            fits.append(TunedRegression(model, row_predictions, findings))
        return fits

    def _cross_validate(self, training: Training, pairs: Floats) -> tuple[Ints, Floats]:
        """Return the held-out row indices and their predictions, shape (targets, pairs, rows)."""
        x, y, folds = training.x, training.y, training.assign_folds(self.folds)
        value_masks = [~np.isnan(y[folds <= fold]) for fold in range(folds.max())]
        last_fold = sum(
            has_value.sum(axis=0).min() < MIN_HELD_OUT_VALUES for has_value in value_masks
        )
        rows = np.flatnonzero(folds <= last_fold)
        predicted = np.full((y.shape[1], len(pairs), len(rows)), np.nan)
        for fold in range(last_fold + 1 if folds.any() else 0):
            training_mask, test_x = folds != fold, x[folds == fold]
            is_fold = folds[rows] == fold
            problem = self.build_problem(x[training_mask], y[training_mask])
            # The squared error is a sum over rows, so scale the penalties by the training fraction.
            for pair_index, weights in enumerate(problem.solve_path(pairs * training_mask.mean())):
                coefficients, intercepts = problem.unscale_weights(weights)
                predicted[:, pair_index, is_fold] = coefficients @ test_x.T + intercepts[:, None]
        return rows, predicted

    def _select_penalties(self, predicted: Floats, y: Floats) -> tuple[int, Floats, list[str]]:
        """Return the index of the best penalty pair for one target, each pair's RMSE, and notes."""
        has_value = ~np.isnan(predicted[0] + y)
        if not has_value.any():
            return 0, np.zeros(1), ["Too few samples to tune on: the largest penalties were used."]
        predicted, y = predicted[:, has_value], y[has_value]
        rmse = np.sqrt(np.mean((predicted - y) ** 2, axis=1))
        meets_ssr_sst = np.mean((predicted - y.mean()) ** 2, axis=1) > self.min_ssr_sst * y.var()
        preferred = meets_ssr_sst & (rmse < y.std())
        if preferred.any():
            return int(np.where(preferred, rmse, np.inf).argmin()), rmse, []
        note = f"No penalties both beat the mean and reached an SSR/SST of {self.min_ssr_sst:g}."
        return int(rmse.argmin()), rmse, [note]


class PenaltyGrid:
    """The grid of penalty pairs. `unique_pairs` has one per distinct solution, descending."""

    def __init__(self, multitask: Multitask, targets: int) -> None:
        lambda_b, lambda_e = multitask.lambda_b, multitask.lambda_e
        self.lambda_b = np.unique(range(0, 201, 10) if lambda_b is None else lambda_b).astype(float)
        self.lambda_e = np.unique(range(51) if lambda_e is None else lambda_e).astype(float)
        pairs = np.stack(canonicalize_penalties(self.lambda_b[:, None], self.lambda_e, targets), -1)
        negated, pair_indices = np.unique(-pairs.reshape(-1, 2), axis=0, return_inverse=True)
        self.unique_pairs, self.pair_indices = -negated, pair_indices.reshape(pairs.shape[:2])

    def get_pair(self, pair_index: int) -> tuple[float, float]:
        row, column = np.argwhere(self.pair_indices == pair_index)[0]
        return float(self.lambda_b[row]), float(self.lambda_e[column])

    def build_surface(self, rmse: Floats, chosen: tuple[float, float]) -> ScoreSurface:
        return ScoreSurface(
            title="Choice of penalties",
            x_label="lambda_b",
            y_label="lambda_e",
            z_label="RMSECV",
            x=self.lambda_b.tolist(),
            y=self.lambda_e.tolist(),
            z=rmse[self.pair_indices].tolist(),
            chosen=chosen,
        )
