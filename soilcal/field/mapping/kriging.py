"""Ordinary kriging in local neighbourhoods.

Coordinates are (n, 2) arrays, in metres.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack
from scipy.spatial import KDTree

from soilcal.core.numerics.arrays import Floats
from soilcal.field.geometry.point_geometry import bin_points
from soilcal.field.mapping.covariance import Covariance, fit_covariance

# Up to this many readings, every estimate uses all of them.
MAX_GLOBAL_READINGS = 300
NEIGHBOUR_COUNT = 100
TILE_SIZE_GAPS = 2.5
# More readings are averaged in bins of a third of a gap, or one pass would fill a neighbourhood.
MAX_UNBINNED_READINGS = 2000
# Fewer readings are also averaged if the mean count per bin exceeds this.
MAX_READINGS_PER_BIN = 2.5
QUERY_CHUNK_SIZE = 4096


@dataclass(frozen=True)
class KrigingModel:
    coordinates: Floats
    values: Floats
    gap: float
    covariance: Covariance
    # The variance among readings that were averaged into one value; `covariance` excludes it.
    within_variance: float

    @classmethod
    def fit(cls, coordinates: Floats, values: Floats, gap: float) -> Self:
        """Fit the covariance of `values`. `gap` is the typical distance between passes."""
        bins = bin_points(coordinates, gap / 3)[1]
        counts, within_variance = np.bincount(bins), 0.0
        is_dense = len(values) > MAX_GLOBAL_READINGS and counts.mean() > MAX_READINGS_PER_BIN
        if is_dense or len(values) > MAX_UNBINNED_READINGS:
            *axes, means = (
                np.bincount(bins, column) / counts for column in (*coordinates.T, values)
            )
            deviations = values - means[bins]
            within_variance = float(deviations @ deviations) / max(len(values) - len(means), 1)
            coordinates, values = np.column_stack(axes), means
        return cls(
            coordinates, values, gap, fit_covariance(coordinates, values, gap), within_variance
        )

    @property
    def nugget(self) -> float:
        """The variance of a single reading about the kriged surface."""
        return max(self.covariance.sill * self.covariance.nugget_ratio, self.within_variance)

    def count_independent_errors(self, reading_count: int) -> float:
        """Return the effective sample size of the field mean. Errors persist along strips."""
        if (strips := self.covariance.unresolved_component) is None:
            return reading_count
        offsets = self.coordinates @ (np.cos(strips.angle), np.sin(strips.angle))
        # The integral of the correlation along a strip, or the field's length if that is less.
        length = min(2 * (1 + strips.smoothness) * strips.along_range, np.ptp(offsets))
        pass_length = len(bin_points(self.coordinates, self.gap)[0]) * self.gap
        return float(min(reading_count, pass_length / max(length, self.gap)))

    def predict(self, query_points: Floats) -> tuple[Floats, Floats]:
        """Return the estimate at each query point, and its error variance without the nugget."""
        if len(self.values) <= MAX_GLOBAL_READINGS:
            return self._solve_system(self.coordinates, self.values, query_points)
        # The points of a tile share one neighbourhood, and so one factorisation.
        tiles = bin_points(query_points, TILE_SIZE_GAPS * self.gap)[1]
        tile_rows = np.split(np.argsort(tiles, kind="stable"), np.bincount(tiles).cumsum()[:-1])
        tree, predictions = KDTree(self.coordinates), np.empty((2, len(query_points)))
        for rows in tile_rows:
            neighbours = tree.query(query_points[rows].mean(axis=0), NEIGHBOUR_COUNT)[1]
            predictions[:, rows] = self._solve_system(
                self.coordinates[neighbours], self.values[neighbours], query_points[rows]
            )
        return predictions[0], predictions[1]

    def _solve_system(
        self, data_points: Floats, values: Floats, query_points: Floats
    ) -> tuple[Floats, Floats]:
        correlate = self.covariance.compute_correlations
        correlations = correlate(data_points, data_points) + self.covariance.nugget_ratio * np.eye(
            len(data_points)
        )
        whitening = lapack.dtrtri(lapack.dpotrf(correlations, lower=True)[0], lower=True)[0]
        ones, whitened = whitening.sum(axis=1), whitening @ values
        mean = ones @ whitened / (ones @ ones)
        estimates, variances = np.empty((2, len(query_points)))
        for start in range(0, len(query_points), QUERY_CHUNK_SIZE):
            rows = slice(start, start + QUERY_CHUNK_SIZE)
            cross = blas.dtrmm(
                1, whitening, correlate(query_points[rows], data_points).T, lower=True
            )
            estimates[rows] = mean + (whitened - mean * ones) @ cross
            variances[rows] = 1 - (cross**2).sum(axis=0) + (1 - ones @ cross) ** 2 / (ones @ ones)
        return estimates, self.covariance.sill * variances.clip(0)
