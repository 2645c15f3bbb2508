"""A Gaussian process regressor for very small calibration sets, such as one farm's."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.pca import fit_pca
from soilcal.methods.regression.components import Components
from soilcal.methods.regression.gaussian_process.matern import (
    compute_matern,
    compute_squared_distances,
)
from soilcal.methods.regression.gaussian_process.model_averaging import (
    Kernel,
    PriorMean,
    ProcessAverage,
    average_processes,
)
from soilcal.methods.regression.gaussian_process.regressor import KernelModel
from soilcal.methods.regression.regressor import Regressor, Training, TunedRegression

MAX_SAMPLES = 2000
# In units of the mean squared distance between samples. At 10, the kernel is nearly linear.
SQUARED_LENGTH_SCALE = 10
# A band whose SD is below this fraction of the largest value is treated as constant.
CONSTANT_BAND_TOLERANCE = 1e-9


class LocalGaussianProcess(Regressor):
    """A Gaussian process for 5 to 30 samples. It averages over noise levels instead of tuning."""

    stand_in: ClassVar[str | None] = "plsr"

    method: Literal["local_gaussian_process"] = "local_gaussian_process"
    components: Components = 15
    """The number of principal components of the standardised bands. Each is divided by the square
    root of its SD."""

    def check(self, samples: int, bands: int) -> None:
        if samples > MAX_SAMPLES:
            raise InputError(
                "too_many_samples",
                f"local_gaussian_process takes up to {MAX_SAMPLES} samples, not {samples}. "
                "Use gaussian_process.",
            )

    def estimate_seconds(self, samples: int, bands: int) -> float:
        return 0.003 + 1e-9 * samples**2 * (samples + bands)

    def fit(self, training: Training) -> TunedRegression:
        model, average = self.fit_with_terms(training)
        return TunedRegression(model, average.held_out)

    def fit_with_terms(
        self,
        training: Training,
        prior_mean: PriorMean | None = None,
        extra_kernels: Sequence[Kernel] = (),
    ) -> tuple[KernelModel, ProcessAverage]:
        """Fit the spectral kernel together with an optional prior mean and extra kernels.

        Returns:
            The model of the intercept and the spectral term, and the average with all terms.
        """
        x, mean = training.x, training.x.mean(axis=0)
        deviations = x.std(axis=0)
        deviations[deviations <= CONSTANT_BAND_TOLERANCE * np.abs(x).max()] = np.inf
        _, components, variances, _ = fit_pca((x - mean) / deviations, self.components)
        projection = np.ascontiguousarray(components.T / deviations[:, None] / variances**0.25)
        mean_square = 2 * np.sqrt(variances).sum() or 1
        scales = np.full(len(variances), (SQUARED_LENGTH_SCALE * mean_square) ** -0.5)
        points = (x - mean) @ projection * scales
        spectral_kernel = Kernel(compute_matern(compute_squared_distances(points, points)))
        average = average_processes(
            [spectral_kernel, *extra_kernels], training.y, training.groups, prior_mean
        )
        model = KernelModel(
            mean=mean, projection=projection, scales=scales,
            points=points, weights=average.weights[0], intercept=average.intercept,
        )  # fmt: skip
        return model, average
