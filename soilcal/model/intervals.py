"""Normalised conformal intervals: held-out errors scaled by each sample's estimated difficulty."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats, Ints, Operand, elementwise_formula, kernel
from soilcal.core.numerics.neighbors import find_nearest_neighbors, find_nearest_neighbors_onnx
from soilcal.core.serialization import SerializableRecord

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

NEIGHBOR_COUNT = 5
# With fewer independent errors the empirical quantile is unstable, and Student's t is used.
MIN_CONFORMAL_ERRORS = 30
MAX_STUDENT_COVERAGE = 0.95
GROWTH_EXPONENTS = np.linspace(0, 1.5, 16)
MIN_FLOOR_FRACTION = 0.1
MIN_SKEWNESS, TAIL_FRACTION, MAX_TAIL_STRETCH = 0.75, 0.2, 1.5
NO_GROWTH, NO_TAIL = (1.0, 1.0, 0.0), (0.0, 1.0)


def compute_conformal_quantile(sorted_scores: Floats, coverage: float) -> float | None:
    """Return the conformal quantile, or None if `coverage` exceeds n / (n + 1) for n scores."""
    rank = math.ceil((len(sorted_scores) + 1) * coverage - 1e-9)
    return float(sorted_scores[max(rank, 1) - 1]) if rank <= len(sorted_scores) else None


class Intervals(SerializableRecord, record="Intervals"):
    """The prediction intervals of one target.

    A sample's difficulty is 1 plus four features, each divided by its held-out mean, times the
    `growth` factor. The features are the ensemble spread, the distance to the nearest held-out
    samples, the absolute prediction, and those samples' errors.
    """

    points: Floats
    errors: Floats
    sign_weights: Floats
    scores: Floats  # ascending: each held-out error divided by its sample's difficulty
    # (start, end, exponent): between these predictions, errors grow as a power of the prediction.
    growth: tuple[float, float, float] = NO_GROWTH
    freedom: float | None = None  # Student's degrees of freedom, if independent errors are too few
    # (start, stretch): high values of a skewed property are underpredicted, so the upper half-width
    # is stretched where the stretched bound exceeds `start`.
    tail: tuple[float, float] = NO_TAIL

    def check(self) -> None:
        if not len(self.points) == len(self.errors) == len(self.scores):
            raise ValueError("points, errors and scores must have the same length")

    @classmethod
    def fit(
        cls, points: Floats, observed: Floats, predicted: Floats, spread: Floats, groups: Ints
    ) -> tuple[Self, Floats]:
        """Fit intervals to samples held out in whole groups; also return their difficulties.

        `points` has the domain scores (samples, components); other arrays have shape (samples,).
        """
        errors = np.abs(observed - predicted)
        neighbors = find_nearest_neighbors(points, points, NEIGHBOR_COUNT, (groups, groups))
        features = _compute_difficulty_features(errors, *neighbors, predicted, spread)
        means = features.mean(axis=1)
        weights = np.divide(1, means, out=np.zeros(len(means)), where=means > 0)
        difficulty = 1 + weights @ features
        growth = _fit_growth(predicted, errors / difficulty)
        difficulty = _apply_growth_and_tail(difficulty, predicted, growth, NO_TAIL)[0]
        dof = _estimate_degrees_of_freedom((observed - predicted) / difficulty, groups)
        scores = _sort_scores(errors / difficulty, observed)
        intervals = cls(
            points=points, errors=errors, sign_weights=weights, scores=scores, growth=growth,
            freedom=dof if dof < MIN_CONFORMAL_ERRORS else None,
            tail=_fit_tail(errors / difficulty, observed, scores),
        )  # fmt: skip
        return intervals, difficulty

    def scale_widths(self, factor: float) -> Self:
        """Return a copy with every width multiplied by `factor`."""
        return self.model_copy(update={"scores": self.scores * factor})

    @property
    def highest_coverage(self) -> float:
        conformal_limit = len(self.scores) / (len(self.scores) + 1)
        return max(conformal_limit, MAX_STUDENT_COVERAGE) if self.freedom else conformal_limit

    def compute_quantile(self, scores: Floats, coverage: float) -> float | None:
        """Return the conformal or Student quantile of ascending `scores`; None if too few."""
        if not self.freedom:
            return compute_conformal_quantile(scores, coverage)
        if coverage > self.highest_coverage or not len(scores):
            return None
        rms_score = math.sqrt(scores @ scores / len(scores))
        return _compute_student_quantile(self.freedom, coverage) * rms_score

    def compute_widths(
        self, points: Floats, predicted: Floats, spread: Floats, coverage: float
    ) -> Floats:
        """Return the lower and upper half-widths (2, rows); NaN if `coverage` is unsupported."""
        if (quantile := self.compute_quantile(self.scores, coverage)) is None:
            return np.full((2, len(points)), np.nan)
        neighbors = find_nearest_neighbors(points, self.points, NEIGHBOR_COUNT)
        features = _compute_difficulty_features(self.errors, *neighbors, predicted, spread)
        base_widths = quantile * (1 + self.sign_weights @ features)
        return _apply_growth_and_tail(base_widths, predicted, self.growth, self.tail)

    def to_onnx(
        self, points: Tensor, predicted: Tensor, spread: Tensor, coverage: float
    ) -> tuple[Tensor, Tensor]:
        """Add the ONNX form of `compute_widths`."""
        if (quantile := self.compute_quantile(self.scores, coverage)) is None:
            return predicted * np.nan, predicted * np.nan
        neighbors, distances = find_nearest_neighbors_onnx(points, self.points, NEIGHBOR_COUNT)
        errors = points.graph.add_constant(self.errors)[neighbors]
        features = np.stack([spread, distances.sum(axis=1), abs(predicted), errors.sum(axis=1)])
        base_widths = quantile * (1 + self.sign_weights @ features)
        return _compute_half_widths(base_widths, predicted, self.growth, self.tail)


@kernel
def _compute_difficulty_features(
    errors: Floats, neighbors: Ints, distances: Floats, predicted: Floats, spread: Floats
) -> Floats:
    features = np.zeros((4, len(predicted)))
    for row in range(len(predicted)):
        features[0, row], features[2, row] = spread[row], abs(predicted[row])
        for rank in range(neighbors.shape[1]):
            features[1, row] += distances[row, rank]
            features[3, row] += errors[neighbors[row, rank]]
    return features


@kernel
def _apply_growth_and_tail(
    base: Floats, predicted: Floats, growth: tuple[float, float, float], tail: tuple[float, float]
) -> Floats:
    widths = np.empty((2, len(base)))
    for row in range(len(base)):
        lower, upper = _compute_half_widths(base[row], predicted[row], growth, tail)
        widths[0, row], widths[1, row] = lower, upper
    return widths


@elementwise_formula
def _compute_half_widths(
    base: Operand, predicted: Operand, growth: tuple[float, float, float], tail: tuple[float, float]
) -> tuple[Operand, Operand]:
    (start, end, power), (tail_start, stretch) = growth, tail
    width = base * (np.minimum(np.maximum(predicted, start), end) / start) ** power
    reaches_tail = predicted + stretch * width > tail_start
    return width, np.maximum(width, reaches_tail * (stretch * width))


def _fit_growth(predicted: Floats, scores: Floats) -> tuple[float, float, float]:
    """Fit the exponent by maximum a posteriori: exponential scores, and a prior centred on 0."""
    start, end = np.median(predicted) + 0.1 * predicted.std(), predicted.max()
    if not 0 < start < end or not scores.any():
        return NO_GROWTH
    logs = np.log(predicted.clip(start) / start)
    scales = np.mean(scores * np.exp(-GROWTH_EXPONENTS[:, None] * logs), axis=1)
    losses = np.log(scales) + GROWTH_EXPONENTS * logs.mean() + GROWTH_EXPONENTS**2 / len(scores)
    return start, end, GROWTH_EXPONENTS[losses.argmin()]


def _sort_scores(scores: Floats, observed: Floats) -> Floats:
    """Sort `scores`, so that easy samples at zero or the detection limit do not lower quantiles."""
    sorted_scores, is_above_floor = np.sort(scores), observed > observed.min()
    if len(scores) < MIN_CONFORMAL_ERRORS or not 0 < is_above_floor.mean() < 1 - MIN_FLOOR_FRACTION:
        return sorted_scores
    levels = np.linspace(0, 1, len(scores))
    return np.maximum(sorted_scores, np.quantile(scores[is_above_floor], levels, method="higher"))


def _fit_tail(scores: Floats, observed: Floats, sorted_scores: Floats) -> tuple[float, float]:
    """Return the start of the upper tail of `observed`, and the factor by which its scores grow."""
    is_skewed = np.mean((observed - observed.mean()) ** 3) > MIN_SKEWNESS * observed.std() ** 3
    overall_quantile = np.quantile(sorted_scores, 0.9)
    if not is_skewed or len(scores) < MIN_CONFORMAL_ERRORS or not overall_quantile:
        return NO_TAIL
    start = np.quantile(observed, 1 - TAIL_FRACTION)
    stretch = np.quantile(scores[observed >= start], 0.9) / overall_quantile
    return start, np.clip(stretch, 1, MAX_TAIL_STRETCH)


def _estimate_degrees_of_freedom(signed_scores: Floats, groups: Ints) -> float:
    """Apply Satterthwaite's approximation: the error that a group shares counts only once."""
    _, group_indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if not signed_scores.any():
        return len(signed_scores)
    between_groups = np.sum(np.bincount(group_indices, signed_scores) ** 2 / sizes)
    fraction = between_groups / (signed_scores @ signed_scores)
    return float(1 / (fraction**2 / len(sizes) + (1 - fraction**2) / len(signed_scores)))


@lru_cache(maxsize=1024)
def _compute_student_quantile(dof: float, coverage: float) -> float:
    return float(scipy.special.stdtrit(dof, (1 + coverage) / 2))
