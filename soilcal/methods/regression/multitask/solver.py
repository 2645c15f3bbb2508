"""The solver of the dirty model (Jalali et al. 2010).

It minimises  sum_t |X_t w_t - y_t|² + lambda_b sum_j max_t |B_tj| + lambda_e sum_tj |E_tj|  over
W = B + E, for targets t and bands j. The best B is W clipped to one level per band, so the two
penalties are one norm of W, whose dual ball is |z|_1 <= lambda_b with |z|_inf <= lambda_e.
Block coordinate descent runs on a working set of bands, with Anderson extrapolation (Bertrand and
Massias 2021), until the duality gap is small.
"""

from typing import NamedTuple

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, kernel
from soilcal.core.numerics.simd import add_multiple, dot
from soilcal.methods.regression.multitask.newton import apply_newton_step

SWEEPS_PER_EXTRAPOLATION = 5
MIN_WORKING_SET_GROWTH = 20
MAX_SWEEPS_BEFORE_NEWTON = 100
# Bands with a dual norm above this join the working set early, which saves an iteration.
WORKING_SET_THRESHOLD = 0.95


class QuadraticLoss(NamedTuple):
    """The squared loss: 2 X'X per missing-value pattern, each target's pattern, 2 X'y, and y'y."""

    grams: Floats
    gram_indices: Ints
    crosses: Floats
    total: float


def canonicalize_penalties(
    lambda_b: Floats, lambda_e: Floats, targets: int
) -> tuple[Floats, Floats]:
    """Return the smallest penalties with the same dual ball, and so with the same solution."""
    return np.minimum(lambda_b, targets * lambda_e), np.minimum(lambda_b, lambda_e)


def minimize_objective(
    quadratic: QuadraticLoss,
    lambda_b: float,
    lambda_e: float,
    weights: Floats,
    tolerance: float,
    sweeps: int,
) -> bool:
    """Optimize `weights` (targets, bands) in place. Both penalties must be positive.

    Returns:
        True if the relative duality gap fell to `tolerance` within `sweeps` sweeps.
    """
    while True:
        descent = _compute_descent(quadratic, weights)
        gap = _compute_objective_and_gap(quadratic, weights, descent, lambda_b, lambda_e)[1]
        if gap <= tolerance or sweeps <= 0:
            return gap <= tolerance
        is_active = weights.any(axis=0)
        priorities = np.where(is_active, np.inf, _compute_dual_norms(descent, lambda_b, lambda_e))
        max_size = 2 * is_active.sum() + MIN_WORKING_SET_GROWTH
        size = min(np.count_nonzero(priorities > WORKING_SET_THRESHOLD), max_size)
        bands = np.sort(np.argsort(-priorities)[:size])
        subproblem, sub_weights = _restrict_to_bands(quadratic, bands), weights.take(bands, axis=1)
        sub_tolerance = max(tolerance / 2, gap / 100)
        sub_descent = descent.take(bands, axis=1)
        settings = lambda_b, lambda_e, sub_tolerance, MAX_SWEEPS_BEFORE_NEWTON
        sweep_count = _run_coordinate_descent(subproblem, sub_weights, sub_descent, *settings)
        sweeps -= sweep_count
        converged = sweep_count < MAX_SWEEPS_BEFORE_NEWTON
        while not converged and (sweeps := sweeps - _estimate_newton_cost(sub_weights)) > 0:
            sub_descent = _compute_descent(subproblem, sub_weights)
            grams, indices = subproblem.grams, subproblem.gram_indices
            converged = apply_newton_step(
                grams, indices, sub_weights, sub_descent, lambda_b, lambda_e
            )
        weights[:, bands] = sub_weights


def _estimate_newton_cost(weights: Floats) -> int:
    """Estimate the cost of one Newton step, in coordinate descent sweeps."""
    return 5 + int(np.count_nonzero(weights)) ** 2 // (30 * weights.shape[1])


@kernel
def _restrict_to_bands(quadratic: QuadraticLoss, bands: Ints) -> QuadraticLoss:
    grams, gram_indices, cross_products, total = quadratic
    sub_grams = np.empty((len(grams), len(bands), len(bands)))
    sub_crosses = np.empty((len(cross_products), len(bands)))
    for row, band in enumerate(bands):
        for gram in range(len(grams)):
            for column in range(len(bands)):
                sub_grams[gram, row, column] = grams[gram, band, np.uint64(bands[column])]
        for target in range(len(cross_products)):
            sub_crosses[target, row] = cross_products[target, band]
    return QuadraticLoss(sub_grams, gram_indices, sub_crosses, total)


@kernel
def _compute_descent(quadratic: QuadraticLoss, weights: Floats) -> Floats:
    """Return the negative gradient of the squared loss."""
    grams, gram_indices, cross_products, _ = quadratic
    descent = cross_products.copy()
    for band in range(weights.shape[1]):
        for target in range(len(weights)):
            weight, gram = weights[target, band], gram_indices[target]
            if weight != 0:
                for column in range(weights.shape[1]):
                    descent[target, column] -= weight * grams[gram, band, column]
    return descent


@kernel
def _compute_dual_norms(descent: Floats, lambda_b: float, lambda_e: float) -> Floats:
    norms = np.empty(descent.shape[1])
    for band in range(len(norms)):
        total = largest = 0.0
        for target in range(len(descent)):
            total += abs(descent[target, band])
            largest = max(largest, abs(descent[target, band]))
        norms[band] = max(total / lambda_b, largest / lambda_e)
    return norms


@kernel
def _compute_objective_and_gap(
    quadratic: QuadraticLoss, weights: Floats, descent: Floats, lambda_b: float, lambda_e: float
) -> tuple[float, float]:
    """Return the objective and the relative duality gap."""
    residual_dot_y = quadratic.total - dot(weights.ravel(), quadratic.crosses.ravel()) / 2
    error = residual_dot_y - dot(weights.ravel(), descent.ravel()) / 2
    objective = error
    for band in range(weights.shape[1]):
        # The norm allocates lambda_b to the largest weights first, at most lambda_e to each.
        for target in range(len(weights)):
            magnitude = abs(weights[target, band])
            if magnitude > 0:
                rank = 0
                for other_target in range(len(weights)):
                    other_abs = abs(weights[other_target, band])
                    rank += (other_abs > magnitude) | (
                        (other_abs == magnitude) & (other_target < target)
                    )
                objective += magnitude * min(max(lambda_b - rank * lambda_e, 0.0), lambda_e)
    dual_scale = 1.0
    for norm in _compute_dual_norms(descent, lambda_b, lambda_e):
        dual_scale = max(dual_scale, norm)
    dual = 2 * residual_dot_y / dual_scale - error / dual_scale**2
    return objective, (objective - dual) / objective if objective > 0 else 0.0


@kernel
def _run_coordinate_descent(
    quadratic: QuadraticLoss, weights: Floats, descent: Floats,
    lambda_b: float, lambda_e: float, tolerance: float, max_sweeps: int,
) -> int:  # fmt: skip
    """Optimize `weights` in place and return the number of sweeps."""
    depth, sweeps = SWEEPS_PER_EXTRAPOLATION, 0
    levels = np.zeros(weights.shape[1])
    flat, flat_descent = weights.ravel(), descent.ravel()
    steps, descents = np.empty((depth, len(flat))), np.empty((depth, len(flat)))
    while True:
        for sweep in range(depth):
            _sweep_bands(quadratic, weights, descent, levels, lambda_b, lambda_e, steps[sweep])
            for index in range(len(flat)):
                descents[sweep, index] = flat_descent[index]
        sweeps += depth
        objective, gap = _compute_objective_and_gap(quadratic, weights, descent, lambda_b, lambda_e)
        if gap <= tolerance or sweeps >= max_sweeps:
            return sweeps
        # The gradient is affine in the weights, so the same combination extrapolates it.
        extrapolated, extrapolated_descent, cumulative = weights.copy(), np.zeros_like(descent), 0.0
        for sweep, coefficient in enumerate(_compute_anderson_coefficients(steps)):
            add_multiple(extrapolated.ravel(), -cumulative, steps[sweep])
            add_multiple(extrapolated_descent.ravel(), coefficient, descents[sweep])
            cumulative += coefficient
        if (
            _compute_objective_and_gap(
                quadratic, extrapolated, extrapolated_descent, lambda_b, lambda_e
            )[0]
            < objective
        ):
            for index in range(len(flat)):
                flat[index] = extrapolated.flat[index]
                flat_descent[index] = extrapolated_descent.flat[index]


@kernel
def _compute_anderson_coefficients(steps: Floats) -> Floats:
    """Return the coefficients, summing to 1, of the minimum-norm combination of `steps`."""
    products = steps @ steps.T
    for index in range(len(steps)):
        products[index, index] = products[index, index] * (1 + 1e-10) + 1e-200
    coefficients = np.linalg.solve(products, np.ones(len(steps)))
    return coefficients / coefficients.sum()


@kernel
def _sweep_bands(
    quadratic: QuadraticLoss, weights: Floats, descent: Floats, levels: Floats,
    lambda_b: float, lambda_e: float, steps: Floats,
) -> None:  # fmt: skip
    """Minimise exactly over each band's weights in turn, and write their changes to `steps`."""
    grams, gram_indices, _, _ = quadratic
    targets, bands = weights.shape
    linear_terms, curvatures = np.empty(targets), np.empty(targets)
    for band in range(bands):
        clipped_sum = 0.0
        for target in range(targets):
            curvatures[target] = grams[gram_indices[target], band, band]
            linear_terms[target] = (
                curvatures[target] * weights[target, band] + descent[target, band]
            )
            clipped_sum += min(abs(linear_terms[target]), lambda_e)
        level = 0.0
        if clipped_sum > lambda_b * (1 + 1e-12):
            level = levels[band] = _solve_shared_level(
                linear_terms, curvatures, lambda_b, lambda_e, levels[band]
            )
        for target in range(targets):
            linear_term, magnitude = abs(linear_terms[target]), 0.0
            if curvatures[target] > 0:
                magnitude = max(
                    min(level * curvatures[target], linear_term), linear_term - lambda_e
                )
                magnitude /= curvatures[target]
            weight = np.copysign(magnitude, linear_terms[target])
            step = steps[target * bands + band] = weight - weights[target, band]
            if step != 0:
                weights[target, band], gram = weight, gram_indices[target]
                for column in range(bands):
                    descent[target, column] -= step * grams[gram, band, column]


@kernel
def _solve_shared_level(
    linear_terms: Floats, curvatures: Floats, lambda_b: float, lambda_e: float, level: float
) -> float:
    """Solve for the shared level at which the subgradient sums to lambda_b, by bracketed Newton."""
    low, high = 0.0, np.inf
    for _ in range(100):
        excess, slope, upper_bound = -lambda_b, 0.0, 0.0
        for target in range(len(linear_terms)):
            remainder = abs(linear_terms[target]) - curvatures[target] * level
            excess += min(max(remainder, 0.0), lambda_e)
            slope += curvatures[target] if 0 < remainder <= lambda_e else 0.0
        if abs(excess) <= 1e-12 * lambda_b:
            break
        low, high = (level, high) if excess > 0 else (low, level)
        level += excess / slope
        if not low < level < high:
            for target in range(len(linear_terms)):
                if high == np.inf and curvatures[target] > 0:
                    upper_bound = max(upper_bound, abs(linear_terms[target]) / curvatures[target])
            level = (low + (upper_bound if high == np.inf else high)) / 2
    return level
