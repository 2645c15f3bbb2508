"""Selecting the scanned samples whose laboratory analysis would improve a calibration most."""

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.spectra import Spectra
from soilcal.methods.sampling.lab_selection import extend_facility_location
from soilcal.model.calibration import Calibration

# Reason codes that call for a rescan instead of a laboratory analysis.
SCAN_FAULT_CODES = frozenset(
    {"moisture_distance", "featureless_spectrum", "inverted_spectrum", "replicates_disagree"}
)


def compute_domain_scores(calibration: Calibration, target: str, spectra: Spectra) -> Floats:
    """Project `spectra` onto the target's domain subspace: (rows, components), NaN if unusable."""
    with np.errstate(all="ignore"):
        return (
            calibration.predictors[target]
            .domain.compute_distances(calibration.prepare_inputs(spectra))
            .scores
        )


def select_informative_rows(
    calibration: Calibration, target: str, scores: Floats, is_analysed: Mask, count: int
) -> Ints:
    """Select `count` rows that represent many soils far from any with a laboratory value.

    Args:
        scores: (rows, components), from `compute_domain_scores`.
        is_analysed: (rows,), true where the sample already has a laboratory value.

    Raises:
        InputError: If fewer than `count` rows are usable and not analysed.
    """
    subspace = calibration.predictors[target].domain.subspace
    usable = np.isfinite(scores).all(axis=1)
    candidate_rows = np.flatnonzero(usable & ~is_analysed)
    if count > len(candidate_rows):
        raise InputError(
            "too_few_samples",
            f"count is {count}, but only {len(candidate_rows)} stored samples have a usable scan "
            f"and no laboratory value of {target!r}. Reduce count.",
        )
    # Half-whitened, because brightness would dominate unscaled distances.
    scale = np.sqrt(subspace.deviations)
    labelled_scores = np.vstack([subspace.points, scores[usable & is_analysed]])
    return candidate_rows[
        extend_facility_location(scores[candidate_rows] / scale, labelled_scores / scale, count)
    ]
