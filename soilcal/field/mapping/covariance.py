"""The spatial covariance of a property, fitted by restricted maximum likelihood (Stein 1999).

Coordinates are (n, 2) arrays, in metres. `gap` is the typical distance between passes.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from soilcal.core.numerics.arrays import Floats, Ints

# Up to this many readings form one block. More are split into blocks, each with its own mean.
MAX_SINGLE_BLOCK_SIZE = 300
BLOCK_SIZE = 100
MAX_BLOCK_COUNT = 12
RANGE_COUNT = 12
NUGGET_RATIOS = np.geomspace(1e-4, 10, 21)
DIRECTION_BIN_COUNT = 60
START_DIRECTION_COUNT = 3
# Free parameters that the anisotropic component adds: weight, two ranges, angle and smoothness.
ANISOTROPIC_PARAMETER_COUNT = 5
MAX_ITERATIONS = 30
# Passes along strips cannot resolve a range across them that is shorter than the gap, so the
# likelihood is flat there. A log-normal prior settles it: its median in gaps, and its log SD.
ACROSS_RANGE_PRIOR = (0.15, 0.7)
# The range, in gaps, given to variation that is too narrow for the passes to resolve.
UNRESOLVED_RANGE = 0.06
# The fraction of variance given that range is the relative semivariance to this power.
UNRESOLVED_EXPONENT = 1.5
MIN_UNSAMPLED_FRACTION = 0.1
MIN_STRIP_ELONGATION = 2


def compute_matern(distances: Floats, smoothness: float) -> Floats:
    """Interpolate the exponential (0) and Matérn 3/2 (1) kernels; `distances` are in ranges."""
    return (1 + smoothness * distances) * np.exp(-distances)


@dataclass(frozen=True)
class MaternComponent:
    """A Matérn term. `angle` is the direction of `along_range`, in radians from east to north."""

    weight: float
    smoothness: float
    along_range: float
    across_range: float
    angle: float = 0.0

    def compute_correlations(self, row_points: Floats, column_points: Floats) -> Floats:
        cosine, sine = np.cos(self.angle), np.sin(self.angle)
        scaling = np.array([[cosine, -sine], [sine, cosine]]) / (
            self.along_range,
            self.across_range,
        )
        distances = cdist(row_points @ scaling, column_points @ scaling)
        return self.weight * compute_matern(distances, self.smoothness)


@dataclass(frozen=True)
class Covariance:
    """The sum of `components`, whose weights sum to 1.

    The first is isotropic. A second holds strips, and a third those that the passes cannot resolve.
    """

    components: tuple[MaternComponent, ...]
    sill: float
    nugget_ratio: float

    def compute_correlations(self, row_points: Floats, column_points: Floats) -> Floats:
        """Return the correlation matrix between two sets of points, without the nugget."""
        terms = (term.compute_correlations(row_points, column_points) for term in self.components)
        return reduce(np.add, terms)

    @property
    def unresolved_component(self) -> MaternComponent | None:
        return self.components[2] if len(self.components) > 2 else None


def fit_covariance(coordinates: Floats, values: Floats, gap: float) -> Covariance:
    """Fit an isotropic model, and add an anisotropic component if that lowers the BIC."""
    if not np.ptp(values):
        return Covariance((MaternComponent(1, 0, gap, gap),), 0, 1)
    blocks = _select_blocks(coordinates)
    coordinates, values = coordinates[blocks], values[blocks] - values.mean()
    if not np.ptp(values, axis=1).any():
        values = values + np.random.default_rng(0).normal(0, 1e-12, values.shape)
    isotropic, log_likelihood = _fit_isotropic(coordinates, values, gap)
    model = _NestedModel(coordinates, values, gap)
    nested, nested_log_likelihood = model.fit(isotropic)
    penalty = ANISOTROPIC_PARAMETER_COUNT * np.log(values.size) / 2
    if nested_log_likelihood - log_likelihood <= penalty:
        return isotropic
    return model.correct_aliasing(nested)


def _select_blocks(coordinates: Floats) -> Ints:
    """Return row indices (blocks, block size) of compact, disjoint blocks across the field."""
    row_count = len(coordinates)
    if row_count <= MAX_SINGLE_BLOCK_SIZE:
        return np.arange(row_count)[None]
    block_count = row_count // BLOCK_SIZE
    block_size = row_count // block_count

    def split_rows(rows: Ints, count: int) -> list[Ints]:
        if count == 1:
            return [rows[:block_size]]
        axis = np.ptp(coordinates[rows], axis=0).argmax()
        rows, half = rows[np.argsort(coordinates[rows, axis], kind="stable")], count // 2
        cut = len(rows) * half // count
        return split_rows(rows[:cut], half) + split_rows(rows[cut:], count - half)

    blocks = np.array(split_rows(np.arange(row_count), block_count))
    return np.random.default_rng(0).permutation(blocks)[:MAX_BLOCK_COUNT]


def _fit_isotropic(coordinates: Floats, values: Floats, gap: float) -> tuple[Covariance, float]:
    """Average the parameters over a grid by likelihood. Also return the highest log likelihood."""
    distances = np.array([cdist(block, block) for block in coordinates])
    ranges = np.geomspace(gap / 4, distances.max(), RANGE_COUNT)
    log_likelihoods = np.array(
        [
            [
                _profile_nuggets(compute_matern(distances / length, smoothness), values)[0]
                for length in ranges
            ]
            for smoothness in (0, 1)
        ]
    )
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    weights /= weights.sum()
    smoothness = weights[1].sum()
    length = np.exp(weights.sum(axis=(0, 2)) @ np.log(ranges))
    ratio = np.exp(weights.sum(axis=(0, 1)) @ np.log(NUGGET_RATIOS))
    sill = _profile_nuggets(compute_matern(distances / length, smoothness), values, [ratio])[1][0]
    component = MaternComponent(1, smoothness, length, length)
    return Covariance((component,), sill, ratio), log_likelihoods.max()


def _profile_nuggets(
    correlations: Floats, values: Floats, ratios: Floats | list[float] = NUGGET_RATIOS
) -> tuple[Floats, Floats]:
    """Return, for each nugget ratio, the log likelihood at the best sill, and that sill."""
    eigenvalues, vectors = np.linalg.eigh(correlations)
    ones, rotated = vectors.sum(axis=1), (values[:, None] @ vectors)[:, 0]
    precision = 1 / (eigenvalues + np.reshape(ratios, (-1, 1, 1)))
    total, level = (precision * ones**2).sum(axis=2), (precision * ones * rotated).sum(axis=2)
    squares = ((precision * rotated**2).sum(axis=2) - level**2 / total).sum(axis=1)
    degrees_of_freedom = values.size - len(values)
    sills = np.maximum(squares / degrees_of_freedom, 1e-300)
    determinants = np.log(total).sum(axis=1) - np.log(precision).sum(axis=(1, 2))
    return -(degrees_of_freedom * np.log(sills) + determinants) / 2, sills


class _NestedModel:
    """The sum of an isotropic and an anisotropic component. Lengths are in gaps.

    The parameter vector holds the isotropic component's log weight (the other's weight is 1),
    log range and smoothness; the anisotropic one's log range along and across, angle and
    smoothness; and the log nugget ratio.
    """

    BOUNDS = (
        (-9, 7), (np.log(0.25), np.log(30)), (0, 1),
        (np.log(0.25), np.log(300)), (np.log(0.02), np.log(30)), (None, None), (0, 1),
        (np.log(1e-5), np.log(1e3)),
    )  # fmt: skip

    def __init__(self, coordinates: Floats, values: Floats, gap: float) -> None:
        self.values, self.gap = values, gap
        self.pair_rows, self.pair_columns = np.tril_indices(values.shape[1], -1)
        lags = (coordinates[:, self.pair_rows] - coordinates[:, self.pair_columns]) / gap
        self.east, self.north = lags[..., 0].copy(), lags[..., 1].copy()
        self.distances = np.hypot(self.east, self.north)
        self.squared_differences = (values[:, self.pair_rows] - values[:, self.pair_columns]) ** 2

    def fit(self, isotropic: Covariance) -> tuple[Covariance, float]:
        """Return the covariance at the posterior mode, and its log likelihood."""
        ratio = 2 * isotropic.nugget_ratio + 1e-3
        starts = [
            np.array([0, np.log(2), 1, np.log(4), np.log(across), angle, 1, np.log(ratio)])
            for angle in self._find_directions()
            for across in (0.2, 1)
        ]
        start = min(starts, key=lambda parameters: self._evaluate_loss(parameters, False)[0])
        options = {"maxiter": MAX_ITERATIONS, "maxfun": 2 * MAX_ITERATIONS, "ftol": 1e-4}
        # The likelihood is far more sensitive to the angle than to the other parameters.
        scales = np.array([1, 1, 1, 1, 1, 0.1, 1, 1])

        def compute_loss(scaled: Floats) -> tuple[float, Floats]:
            loss, _, gradient = self._evaluate_loss(scaled * scales, True)
            median, deviation = ACROSS_RANGE_PRIOR
            score = (scaled[4] - np.log(median)) / deviation
            gradient[4] += score / deviation
            return loss + score**2 / 2, gradient * scales

        result = minimize(
            compute_loss, start / scales, jac=True, method="L-BFGS-B", bounds=self.BOUNDS,
            options=options,
        )  # fmt: skip
        parameters = result.x * scales
        loss, sill, _ = self._evaluate_loss(parameters, False)
        weight, length, _, along, across, _, _, ratio = np.exp(parameters)
        total, gap = 1 + weight, self.gap
        components = (
            MaternComponent(weight / total, parameters[2], length * gap, length * gap),
            MaternComponent(1 / total, parameters[6], along * gap, across * gap, parameters[5]),
        )
        return Covariance(components, sill * total, ratio / total), -loss

    def correct_aliasing(self, covariance: Covariance) -> Covariance:
        """Move part of the anisotropic variance to a range much shorter than the gap.

        Sampled only by passes along them, narrow strips look like wider ones, and no likelihood
        tells the two apart. The part moved rises with the difference between adjacent passes. It
        is zero where the passes cross the strips, and so sample every lag across them.
        """
        isotropic, strips = covariance.components
        if strips.along_range < MIN_STRIP_ELONGATION * strips.across_range:
            return covariance
        along, across = np.abs(self._rotate_lags(strips.angle))
        is_side_by_side = along < max(strips.along_range / self.gap, 1)
        short_lags = across[is_side_by_side & (across < 1)]
        between_count = int(np.count_nonzero(abs(short_lags - 0.5) < 0.25))
        unsampled = 1 - between_count / max(len(short_lags) - between_count, 1)
        is_adjacent = is_side_by_side & (abs(across - 1) < 0.25)
        if unsampled < MIN_UNSAMPLED_FRACTION or not is_adjacent.any():
            return covariance

        # The likelihood trades the sill against the range along the strips, so take the strips'
        # variance from the observed differences between adjacent passes.
        lags = self.gap * np.column_stack([self.east[is_adjacent], self.north[is_adjacent]])
        isotropic_part, strips_part = (
            term.weight - term.compute_correlations(lags, np.zeros((1, 2))).mean()
            for term in (isotropic, strips)
        )
        observed = self.squared_differences[is_adjacent].mean() / (2 * covariance.sill)
        scale = (observed - isotropic_part - covariance.nugget_ratio) / strips_part
        weight = strips.weight * np.clip(scale, 0.5, 2) ** unsampled
        unresolved_weight = (
            weight * unsampled * (strips_part / strips.weight) ** UNRESOLVED_EXPONENT
        )
        narrow_range = min(UNRESOLVED_RANGE * self.gap, strips.across_range)
        unresolved = replace(strips, weight=unresolved_weight, across_range=narrow_range)
        total = isotropic.weight + weight
        terms = (isotropic, replace(strips, weight=weight - unresolved_weight), unresolved)
        components = tuple(replace(term, weight=term.weight / total) for term in terms)
        return Covariance(components, covariance.sill * total, covariance.nugget_ratio / total)

    def _rotate_lags(self, angle: float) -> tuple[Floats, Floats]:
        """Return each pair's lag along `angle`, and across it."""
        cosine, sine = np.cos(angle), np.sin(angle)
        return self.east * cosine + self.north * sine, self.north * cosine - self.east * sine

    def _find_directions(self) -> Floats:
        """Return the angles with the lowest semivariance, relative to all pairs at the same lag."""
        is_used = (self.distances > 0.5) & (self.distances < 5)
        squares = self.squared_differences[is_used]
        lag_bins = (2 * self.distances[is_used]).astype(int)
        expected = (np.bincount(lag_bins, squares) / np.bincount(lag_bins).clip(1))[lag_bins]
        width = np.pi / DIRECTION_BIN_COUNT
        steps = np.arctan2(self.north[is_used], self.east[is_used]) / width
        bins = steps.round().astype(int) % DIRECTION_BIN_COUNT
        counts, observed, expected, offsets = (
            np.bincount(bins, weights, DIRECTION_BIN_COUNT)
            for weights in (None, squares, expected, steps - steps.round())
        )
        # Shrinkage towards 1 keeps a bin of few pairs from ranking first by chance.
        shrinkage = 0.2 * expected.mean() + 1e-300
        best = np.argsort((observed + shrinkage) / (expected + shrinkage))[:START_DIRECTION_COUNT]
        return (best + offsets[best] / counts[best].clip(1)) * width

    def _evaluate_loss(
        self, parameters: Floats, with_gradient: bool
    ) -> tuple[float, float, Floats]:
        """Return the negative log likelihood at the best sill, that sill, and the gradient."""
        weight, length, _, along_range, across_range, _, _, ratio = np.exp(parameters)
        smoothness, angle, strip_smoothness = parameters[[2, 5, 6]]
        along, across = self._rotate_lags(angle)
        along, across = along / along_range, across / across_range
        distances, strip_distances = self.distances / length, np.sqrt(along**2 + across**2)
        decay, strip_decay = weight * np.exp(-distances), np.exp(-strip_distances.clip(max=50))
        isotropic = (1 + smoothness * distances) * decay
        correlations = isotropic + (1 + strip_smoothness * strip_distances) * strip_decay

        block_count, size = self.values.shape
        projections, residuals = np.empty_like(correlations), np.empty_like(self.values)
        log_determinant = trace = 0.0
        for block, values in enumerate(self.values):
            matrix = np.eye(size, order="F") * (weight + 1 + ratio)
            matrix[self.pair_rows, self.pair_columns] = correlations[block]
            factor = lapack.dpotrf(matrix, lower=True, overwrite_a=True)[0]
            right_hand_sides = np.column_stack([np.ones(size), values])
            ones, solved = lapack.dpotrs(factor, right_hand_sides, lower=True)[0].T
            residuals[block] = solved - ones * solved.sum() / ones.sum()
            log_determinant += 2 * np.log(factor.diagonal()).sum() + np.log(ones.sum())
            if with_gradient:
                inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
                projection = inverse - np.outer(ones, ones / ones.sum())
                projections[block] = projection[self.pair_rows, self.pair_columns]
                trace += projection.trace()
        degrees_of_freedom = block_count * (size - 1)
        sill = max(np.vdot(residuals, self.values) / degrees_of_freedom, 1e-300)
        loss = (degrees_of_freedom * np.log(sill) + log_determinant) / 2
        if not with_gradient:
            return loss, sill, np.empty(0)

        # The loss's derivatives by each pair's correlation, and by the whole diagonal.
        by_pair = (
            projections - residuals[:, self.pair_rows] * residuals[:, self.pair_columns] / sill
        )
        by_diagonal = (trace - np.vdot(residuals, residuals) / sill) / 2
        by_smoothness, by_strip = by_pair * decay * distances, by_pair * strip_decay
        slope = by_strip * (strip_smoothness + (1 - strip_smoothness) / strip_distances.clip(1e-9))
        aspect = along_range / across_range
        gradient = [
            np.vdot(by_pair, isotropic) + weight * by_diagonal,
            np.vdot(by_smoothness, 1 - smoothness + smoothness * distances),
            by_smoothness.sum(),
            np.vdot(slope, along**2),
            np.vdot(slope, across**2),
            np.vdot(slope, along * across) * (aspect - 1 / aspect),
            np.vdot(by_strip, strip_distances),
            ratio * by_diagonal,
        ]
        return loss, sill, np.array(gradient)
