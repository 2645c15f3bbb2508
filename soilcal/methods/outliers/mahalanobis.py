"""Spectral outliers by their distance from the mean spectrum."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.core.numerics.arrays import Floats
from soilcal.core.numerics.pca import fit_pca
from soilcal.methods.outliers.rule import OutlierRule

DEFAULT_COMPONENTS = 10
# H cannot exceed samples / components, so with many components nothing could be an outlier.
SAMPLES_PER_COMPONENT = 5


class Mahalanobis(OutlierRule):
    """Remove calibration samples whose spectra lie far from the rest. H is the squared Mahalanobis
    distance on principal components, divided by their number; its mean is about 1."""

    method: Literal["mahalanobis"] = "mahalanobis"
    threshold: float = Field(3, ge=1, le=1000)
    """Samples with a larger H are removed."""
    components: int | None = Field(None, ge=1, le=100)
    """The number of principal components. Default: 10, or one per five samples if fewer."""

    def find_outliers(self, x: Floats, references: dict[str, Floats]) -> dict[int, str]:
        default_count = min(DEFAULT_COMPONENTS, len(x) // SAMPLES_PER_COMPONENT)
        pca = fit_pca(x, self.components or default_count)
        count = len(pca.variances)
        h = (pca.compute_scores(x) ** 2 / pca.variances).sum(axis=1) / max(count, 1)
        return {
            int(row): f"Its spectrum has a Mahalanobis H of {h[row]:.2f} on {count} components, "
            f"above {self.threshold:g}."
            for row in np.flatnonzero(h > self.threshold)
        }
