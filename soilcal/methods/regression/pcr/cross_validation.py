"""Held-out predictions of principal component regression, with the components refitted.

Leaving out one row changes X'X by rank one. Its eigenvalues are then the roots of a secular
equation (Bunch, Nielsen and Sorensen 1978), so one decomposition serves every row.
"""

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, kernel
from soilcal.core.numerics.pca import RANK_TOLERANCE, compute_leading_eigenvectors

ROOT_TOLERANCE = 1e-10
MAX_ITERATIONS = 100
# Scores are kept this far from zero, so that every eigenvalue stays a pole of the equation.
MIN_RELATIVE_SCORE = 1e-16


def predict_held_out(centred: Floats, y: Floats, folds: Ints, components: int) -> Floats:
    """Predict each row from the model fitted without its fold. Returns shape (rows, components)."""
    sizes, y_mean, y = np.bincount(folds), y.mean(), y - y.mean()
    singleton_rows = np.flatnonzero(sizes[folds] == 1)
    terms = np.zeros((len(y), components))
    if len(singleton_rows) or centred.shape[1] > len(y):
        squares, centred = _compute_pca_scores(centred)
        if len(squares):
            terms[singleton_rows] = _compute_leave_one_out_terms(
                squares, centred, y @ centred, y, singleton_rows, components
            )
    if len(singleton_rows) < len(y) and centred.shape[1]:
        gram, cross = centred.T @ centred, y @ centred
        for fold in np.flatnonzero(sizes > 1):
            is_fold = folds == fold
            fold_terms = _compute_fold_terms(
                gram, cross, centred[is_fold], y[is_fold], len(y), components
            )
            terms[is_fold, : fold_terms.shape[1]] = fold_terms
    means = y_mean - np.bincount(folds, y) / np.maximum(len(y) - sizes, 1)
    return means[folds, None] + terms.cumsum(axis=1)


def _compute_pca_scores(centred: Floats) -> tuple[Floats, Floats]:
    """Return the sums of squares and the scores of all components above the rank tolerance."""
    is_wide = centred.shape[1] > len(centred)
    squares, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    significant = np.flatnonzero(squares > RANK_TOLERANCE * squares.sum())[::-1]
    squares, vectors = squares[significant], vectors.take(significant, axis=1)
    return squares, vectors * np.sqrt(squares) if is_wide else centred @ vectors


def _compute_fold_terms(
    gram: Floats, cross: Floats, x: Floats, y: Floats, rows: int, components: int
) -> Floats:
    """Return each component's contribution to the predictions of the held-out rows `x`."""
    training_count = max(rows - len(y), 1)
    mean = -x.sum(axis=0) / training_count
    training_gram = gram - x.T @ x - training_count * np.outer(mean, mean)
    squares, vectors = compute_leading_eigenvectors(training_gram, components)
    significant = squares > RANK_TOLERANCE * np.trace(gram)
    slopes = vectors[significant] @ (cross - y @ x + y.sum() * mean) / squares[significant]
    return (x - mean) @ vectors[significant].T * slopes


@kernel
def _compute_leave_one_out_terms(
    squares: Floats, scores: Floats, cross: Floats, y: Floats, rows: Ints, components: int
) -> Floats:
    """Return each component's contribution to the leave-one-out prediction of each of `rows`."""
    rank, inflation = len(squares), len(y) / (len(y) - 1)
    min_square, min_score = RANK_TOLERANCE * squares.sum(), MIN_RELATIVE_SCORE * np.sqrt(squares[0])
    poles, weights = np.zeros(rank + 1), np.full(rank + 1, min_score**2)
    products, inverses = np.zeros(rank + 1), np.empty(rank + 1)
    for index in range(rank):
        poles[index] = squares[index]
    terms = np.zeros((len(rows), components))
    for output_index, row in enumerate(rows):
        for index in range(rank):
            score = scores[row, index] if abs(scores[row, index]) > min_score else min_score
            weights[index], products[index] = inflation * score**2, cross[index] * score
        for component in range(min(components, rank)):
            if poles[component] - poles[component + 1] <= min_square / 100:
                continue  # A repeated eigenvalue keeps a direction in which this row scores 0.
            square, slope = _solve_secular_equation(poles, weights, component, inverses)
            if square > min_square:
                covariance = -y[row]
                for index in range(rank):
                    covariance += products[index] * inverses[index]
                terms[output_index, component] = inflation * covariance / (square * slope)
    return terms


@kernel
def _solve_secular_equation(
    poles: Floats, weights: Floats, upper: int, inverses: Floats
) -> tuple[float, float]:
    """Solve sum(weights / (poles - root)) = 1 just below pole `upper`. Return the root and slope.

    Writes 1 / (poles - root) to `inverses`. Each step solves a model with only the two adjacent
    poles (Li 1993). For accuracy, the root is represented as an offset from the nearer pole.
    """
    gap = poles[upper] - poles[upper + 1]
    to_upper = min(weights[upper], gap / 2)
    to_lower = gap - to_upper
    for _ in range(MAX_ITERATIONS):
        origin, offset = (upper, to_upper) if to_upper < to_lower else (upper + 1, -to_lower)
        pole, value, upper_slope, lower_slope = poles[origin], -1.0, 0.0, 0.0
        # A separate loop, or the compiler may add the small offset before it subtracts.
        for index in range(len(poles)):
            inverses[index] = poles[index] - pole
        for index in range(len(poles)):
            inverse = 1 / (inverses[index] + offset)
            inverses[index] = inverse
            term = weights[index] * inverse
            value += term
            upper_slope += term * max(inverse, 0.0)
            lower_slope += term * min(inverse, 0.0)
        constant = (value - to_upper * upper_slope + to_lower * lower_slope) * gap
        high, low = to_upper**2 * upper_slope, to_lower**2 * lower_slope
        radical = np.sqrt((constant + high - low) ** 2 + 4 * high * low)
        to_upper = gap * _compute_root_fraction(high, low, -constant, radical)
        to_lower = gap * _compute_root_fraction(low, high, constant, radical)
        if abs(min(to_upper, to_lower) - abs(offset)) <= ROOT_TOLERANCE * abs(offset):
            break
    return pole - offset, upper_slope + lower_slope


@kernel
def _compute_root_fraction(near: float, far: float, constant: float, radical: float) -> float:
    """Return the two-pole root as a fraction of the gap from the `near` pole, stably."""
    middle = constant + near + far
    return 2 * near / (middle + radical) if middle > 0 else (middle - radical) / (2 * constant)
