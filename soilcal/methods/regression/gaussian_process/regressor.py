"""Gaussian process regression with a Matérn kernel (Rasmussen and Williams 2006)."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import scipy
from pydantic import Field

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.numerics.pca import fit_pca
from soilcal.methods.method import Curve, Findings
from soilcal.methods.regression.components import Components
from soilcal.methods.regression.gaussian_process.matern import (
    compute_matern,
    compute_squared_distances,
    fit_hyperparameters,
    invert_covariance,
    stack_groups_by_size,
)
from soilcal.methods.regression.regressor import Regression, Regressor, Training, TunedRegression

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

MAX_TUNING_ROWS = 700
ROW_CHUNK_SIZE = 2048
JITTER = 1e-10


class KernelModel(Regression, record="KernelModel"):
    """A fitted Gaussian process: a weighted sum of kernels between a spectrum and `points`."""

    mean: Floats
    projection: Floats | None
    scales: Floats
    points: Floats
    weights: Floats
    intercept: float

    def check(self) -> None:
        if self.points.shape != (*self.weights.shape, *self.scales.shape):
            raise ValueError("points must have the shape (len(weights), len(scales))")

    @cached_property
    def _squared_norms(self) -> Floats:
        return np.vecdot(self.points, self.points)

    def predict(self, x: Floats) -> Floats:
        predicted = np.empty(len(x))
        for start in range(0, len(x), ROW_CHUNK_SIZE):
            rows = slice(start, start + ROW_CHUNK_SIZE)
            scaled = _project_spectra(x[rows], self.mean, self.projection) * self.scales
            squares = compute_squared_distances(scaled, self.points, self._squared_norms)
            predicted[rows] = compute_matern(squares) @ self.weights
        return predicted + self.intercept

    def to_onnx(self, x: Any) -> Tensor:
        from soilcal.core.numerics.onnx_rows import add_shared_rows

        # Without this target's mean and scales, the points are spectra that other models store too.
        offset = self.mean if self.projection is None else 0.0
        rows = self.points / np.where(self.scales, self.scales, 1) + offset
        points = (add_shared_rows(x.graph, rows) - offset) * self.scales
        projection: Any = (
            None if self.projection is None else add_shared_rows(x.graph, self.projection)
        )
        scaled = _project_spectra(x, self.mean, projection) * self.scales
        squares = (scaled * scaled).sum(axis=1, keepdims=True) + (points * points).sum(axis=1)
        squares = np.maximum(squares - 2 * (scaled @ points.transpose(1, 0)), 0)
        return compute_matern(squares) @ self.weights + self.intercept


class GaussianProcess(Regressor):
    """Gaussian process regression: a smooth non-linear model with a weight per spectral region.

    The best single method on datasets of up to a few thousand samples.
    """

    stand_in: ClassVar[str | None] = "plsr"

    method: Literal["gaussian_process"] = "gaussian_process"
    regions: int = Field(20, ge=1, le=100)
    """The number of equal ranges of bands, or of components, that each have a weight."""
    penalty: float = Field(1.5, gt=0, le=1000)
    """The strength of the shrinkage of the regions' log weights towards each other."""
    components: Components | None = None
    """Use this many principal components instead of the bands, each divided by the square root of
    its SD."""
    max_points: int = Field(2000, ge=10, le=10000)
    """With more samples than this, a random subset of this size forms the kernel basis."""

    def estimate_seconds(self, samples: int, bands: int) -> float:
        tuning_rows = min(samples, MAX_TUNING_ROWS)
        point_count = min(samples, self.max_points)
        return (
            0.02 + 1e-9 * tuning_rows**2 * (tuning_rows + bands) + 1e-10 * samples * point_count**2
        )

    def fit(self, training: Training) -> TunedRegression:
        mean, y_mean = training.x.mean(axis=0), float(training.y.mean())
        projection = self._fit_projection(training.x)
        x, y = _project_spectra(training.x, mean, projection), training.y - y_mean
        regions = np.arange(x.shape[1]) * min(self.regions, x.shape[1]) // x.shape[1]
        order = np.random.default_rng(training.seed).permutation(len(y))
        tuning_rows = np.sort(order[:MAX_TUNING_ROWS])
        scales, relevance, noise = fit_hyperparameters(
            x[tuning_rows], y[tuning_rows], regions, self.penalty
        )
        x *= scales
        points = x[np.sort(order[: self.max_points])]
        if len(points) == len(y):
            weights, errors = _fit_exact(points, y, noise, stack_groups_by_size(training.groups))
        else:
            test_groups = training.groups[training.sample_validation_rows()]
            test_rows = np.flatnonzero(np.isin(training.groups, test_groups))
            groups = [test_rows[rows] for rows in stack_groups_by_size(training.groups[test_rows])]
            weights, errors = _fit_sparse(points, x, y, noise, groups)
        findings = Findings(chosen={"noise_ratio": noise})
        if projection is None:
            positions, band_weights = training.positions.tolist(), relevance[regions].tolist()
            title = "Relevance of each region"
            findings.curves = [Curve(title=title, y_label="Weight", x=positions, y=band_weights)]
        model = KernelModel(
            mean=mean, projection=projection, scales=scales,
            points=points, weights=weights, intercept=y_mean,
        )  # fmt: skip
        return TunedRegression(model, training.y - errors, findings)

    def _fit_projection(self, x: Floats) -> Floats | None:
        """Return the half-whitening PCA projection (bands, components), or None to use the bands.

        Half whitening gives weight to low-variance components without amplifying noise as much.
        """
        if self.components is None:
            return None
        _, components, variances, _ = fit_pca(x, self.components)
        return np.ascontiguousarray(components.T / variances**0.25) if len(variances) else None


def _project_spectra(x: Floats, mean: Floats, projection: Floats | None) -> Floats:
    return x - mean if projection is None else (x - mean) @ projection


def _fit_exact(
    points: Floats, y: Floats, noise: float, groups: list[Ints]
) -> tuple[Floats, Floats]:
    """Return the kernel weights and each row's leave-group-out error (section 5.4.2)."""
    inverse, _ = invert_covariance(compute_matern(compute_squared_distances(points, points)), noise)
    weights = inverse @ y
    errors = np.empty(len(y))
    for rows in groups:
        blocks = inverse[rows[:, :, None], rows[:, None, :]]
        errors[rows] = np.linalg.solve(blocks, weights[rows][..., None])[..., 0]
    return weights, errors


def _fit_sparse(
    points: Floats, scaled: Floats, y: Floats, noise: float, groups: list[Ints]
) -> tuple[Floats, Floats]:
    """Approximate `_fit_exact` by a subset of regressors (section 8.3.1), in O(rows) memory."""

    # Whiten first: normal equations on the raw kernel would square its large condition number.
    point_kernel = compute_matern(compute_squared_distances(points, points))
    point_kernel += JITTER * np.eye(len(points))
    kernel_factor = scipy.linalg.cholesky(point_kernel, lower=True)
    whitening = scipy.linalg.lapack.dtrtri(kernel_factor, lower=True)[0]

    def compute_features(rows: Ints | slice) -> Floats:
        covariances = compute_matern(compute_squared_distances(scaled[rows], points))
        return scipy.linalg.blas.dtrmm(1, whitening, covariances.T, lower=True, overwrite_b=True).T

    normal_matrix, cross = noise * np.eye(len(points)), np.zeros(len(points))
    for start in range(0, len(y), ROW_CHUNK_SIZE):
        block = compute_features(slice(start, start + ROW_CHUNK_SIZE))
        normal_matrix += block.T @ block
        cross += y[start : start + ROW_CHUNK_SIZE] @ block
    cholesky = scipy.linalg.cholesky(normal_matrix, lower=True, check_finite=False)
    weights = scipy.linalg.cho_solve((cholesky, True), cross)

    errors = np.full(len(y), np.nan)
    for rows_of_size in groups:
        size = rows_of_size.shape[1]
        chunk_size = max(1, ROW_CHUNK_SIZE // size)
        for start in range(0, len(rows_of_size), chunk_size):
            rows = rows_of_size[start : start + chunk_size]
            block = compute_features(rows.ravel())
            residuals = (y[rows.ravel()] - block @ weights).reshape(-1, size, 1)
            hat_factor = scipy.linalg.solve_triangular(
                cholesky, block.T, lower=True, check_finite=False
            ).T
            errors[rows] = _solve_held_out_errors(
                hat_factor.reshape(len(rows), size, -1), residuals
            )[..., 0]
    return weights @ whitening, errors


def _solve_held_out_errors(hat_factor: Floats, residuals: Floats) -> np.ndarray:
    """Solve (I - H H') errors = residuals per group, in the smaller dimension of H."""
    size, point_count = hat_factor.shape[1:]
    if size <= point_count:
        return np.linalg.solve(np.eye(size) - hat_factor @ hat_factor.mT, residuals)
    system = np.eye(point_count) - hat_factor.mT @ hat_factor
    return residuals + hat_factor @ np.linalg.solve(system, hat_factor.mT @ residuals)
