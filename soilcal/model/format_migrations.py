"""Migration of calibrations that were stored in earlier format versions."""

import numpy as np

from soilcal.core.grid import Grid
from soilcal.core.valid_ranges import get_valid_range
from soilcal.model.domain import Domain
from soilcal.model.intervals import compute_conformal_quantile
from soilcal.model.predictor import Predictor


def migrate_predictor(name: str, predictor: Predictor, grid: Grid) -> Predictor:
    """Add to a format 1 predictor the checks that can be derived from its contents."""
    intervals = predictor.intervals
    if compute_conformal_quantile(intervals.scores, 0.9) is None:
        intervals = intervals.model_copy(update={"freedom": len(intervals.scores)})
    # Enough values across the calibrated range for their unit to be inferred.
    range_values = np.linspace(max(predictor.lowest, 0), predictor.highest, 20)
    domain = _add_moisture_check(predictor.domain, grid)
    valid_range = get_valid_range(name, predictor.unit, range_values)
    update = {"domain": domain, "intervals": intervals, "possible": valid_range}
    return predictor.model_copy(update=update)


def _add_moisture_check(domain: Domain, grid: Grid) -> Domain:
    """Fit the check to reconstructed spectra plus residual noise; the originals are not stored."""
    binned = domain.subspace.reconstruct_spectra()
    binned += np.random.default_rng(0).normal(0, domain.limits[0] / 2, binned.shape)
    return domain.with_moisture_check(binned, grid, np.arange(len(binned)) % 10)
