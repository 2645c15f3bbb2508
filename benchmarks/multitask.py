"""The dirty model over the `field-multitask` paper's whole grid of penalties."""

import cvxpy as cp
import numpy as np

from benchmarks.data import make_mixtures, standardize
from benchmarks.report import check_agreement, make_speedup_row, measure_best_time, measure_call
from soilcal.methods.regression.multitask.problem import FINAL_STOP_CRITERIA
from soilcal.methods.regression.multitask.regressor import Multitask, PenaltyGrid

# Only the mid-infrared set has seven properties.
PROPERTIES = ("C", "N", "S", "P_tot", "pH", "CEC_eff", "clay")
TIMED_PAIRS = 4


def measure_dirty(quick):
    """Time the penalty grid. cvxpy is compiled first, and extrapolated to all distinct pairs."""
    soils = make_mixtures(*((30, 21) if quick else (108, 356)), "yamsys_mir", PROPERTIES)
    x = standardize(np.diff(standardize(soils.absorbance, axis=1)))
    y = standardize(np.column_stack(list(soils.properties.values())))
    pairs = PenaltyGrid(Multitask(), len(PROPERTIES)).unique_pairs
    seconds, path = measure_best_time(
        lambda: list(Multitask().build_problem(x, y).solve_path(pairs, FINAL_STOP_CRITERIA)),
        budget=3,
    )

    timed_indices = ((np.arange(TIMED_PAIRS) + 0.5) * len(pairs) / TIMED_PAIRS).astype(int)
    solve = _build_convex_solver(x, y)
    times, optima = zip(
        *(measure_call(solve, pairs[pair_index]) for pair_index in timed_indices), strict=True
    )
    yield make_speedup_row(
        "Dirty model, the whole grid, {} x {} x {}".format(*x.shape, y.shape[1]),
        seconds,
        f"a general solver, cvxpy with Clarabel, from {TIMED_PAIRS} of {len(pairs)} distinct pairs",
        np.mean(times) * len(pairs),
        100,
        check_agreement(
            [
                _compute_objective(x, y, path[pair_index], *pairs[pair_index])
                for pair_index in timed_indices
            ],
            optima,
            1e-5,
        ),
    )


def _build_convex_solver(x, y):
    """Build the cvxpy problem, with one shared level per band to halve the variables."""
    weights = cp.Variable((x.shape[1], y.shape[1]))
    levels = cp.Variable((x.shape[1], 1), nonneg=True)
    excess, penalties = cp.Variable(weights.shape, nonneg=True), cp.Parameter(2, nonneg=True)
    penalty = penalties[0] * cp.sum(levels) + penalties[1] * cp.sum(excess)
    bounds = excess + levels @ np.ones((1, y.shape[1]))
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(x @ weights - y) + penalty),
        [weights <= bounds, -weights <= bounds],
    )
    penalties.value = np.ones(2)
    problem.get_problem_data("CLARABEL")

    def solve(pair):
        penalties.value = pair
        return problem.solve("CLARABEL", max_threads=1)

    return solve


def _compute_objective(x, y, weights, lambda_b, lambda_e):
    magnitudes = np.abs(weights)
    levels = np.vstack([magnitudes, np.zeros(magnitudes.shape[1])])
    penalties = lambda_b * levels + lambda_e * (magnitudes - levels[:, None]).clip(min=0).sum(
        axis=1
    )
    return np.sum((x @ weights.T - y) ** 2) + penalties.min(axis=0).sum()
