"""The mean of a field or a zone, with an interval that includes the calibration's error."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.field.mapping.schemas import MeanEstimate
from soilcal.field.mapping.survey import Cores
from soilcal.field.sampling.strata import Strata, assign_cells_to_cores

MIN_CORE_COUNT = 5


@dataclass(frozen=True)
class KrigedSurface:
    """One property over a field's cells. Arrays are (cells,), and `centres` (cells, 2)."""

    centres: Floats
    values: Floats
    kriging_variances: Floats  # with the nugget
    calibration_errors: Floats
    reading_count: float  # the effective number of independent readings
    reading_values: Floats  # of each cell's nearest reading
    cores: Cores | None
    strata: Strata | None = None  # of the proposal that the cores came from
    is_signed: bool = False  # whether the property can be negative

    @property
    def core_count(self) -> int:
        """The number of cores that the mean uses: 0 if the field has under `MIN_CORE_COUNT`."""
        count = len(self.cores.observed) if self.cores else 0
        return count if count >= MIN_CORE_COUNT else 0

    def estimate_mean(self, mask: Mask, coverage: float) -> MeanEstimate:
        """Average the cells in `mask`, and add the cores' residuals, weighted by area represented.

        This is the difference estimator of a stratified sample. Cells have equal areas.
        """
        level, mean = (1 + coverage) / 2, float(self.values[mask].mean())
        sampling_variance = self.kriging_variances[mask].mean() / max(
            1, self.reading_count * mask.mean()
        )
        if self.core_count:
            weights = np.bincount(self._core_indices[mask], minlength=self.core_count)
            adjustment, variance = self._estimate_adjustment(weights / mask.sum())
            mean += adjustment
            half_width = stdtrit(self.core_count - 1, level) * np.sqrt(variance)
        else:
            # A model fitted elsewhere may have the same bias at every reading, so errors do not
            # average out.
            half_width = ndtri(level) * self.calibration_errors[mask].mean()
        half_width = np.hypot(half_width, ndtri(level) * np.sqrt(sampling_variance))
        lower_bound = 0 if self.values.min() >= 0 and not self.is_signed else -np.inf
        mean = max(mean, lower_bound)
        return MeanEstimate(
            mean=mean, lower=max(mean - half_width, lower_bound), upper=mean + half_width
        )

    def _estimate_adjustment(self, weights: Floats) -> tuple[float, float]:
        """Return the weighted mean residual of the cores, and the variance of the adjusted mean."""
        cores = self.cores
        assert cores
        fitted = cores.held_out if cores.fitted is None else cores.fitted
        at_readings = fitted if cores.at_readings is None else cores.at_readings
        # Fitting pulls the model towards a core, by `fitted - held_out`. The part of that pull that
        # does not reach the rest of the core's stratum is overfit, and is added to its residual.
        # A random core's excess over its stratum's mean prediction estimates that part.
        pull, excess = fitted - cores.held_out, at_readings - self._stratum_means
        overfit = excess.clip(np.minimum(pull, 0), np.maximum(pull, 0))
        residuals = cores.observed - fitted + overfit
        variance = np.mean((cores.observed - cores.held_out) ** 2) * (weights @ weights)
        # The cores may have been scanned on another day. A shift since then is either drift or a
        # real change of the soil, so it widens the interval and does not move the mean.
        shift = np.mean(at_readings - fitted)
        return float(weights @ residuals), float(variance + shift**2)

    @cached_property
    def _stratum_means(self) -> Floats:
        """For each core, the mean prediction over the cells that it represents."""
        sums = np.bincount(self._core_indices, self.reading_values, self.core_count)
        return sums / np.bincount(self._core_indices, minlength=self.core_count).clip(1)

    @cached_property
    def _core_indices(self) -> Ints:
        assert self.cores
        return assign_cells_to_cores(self.centres, self.cores.places, self.strata)
