"""Assembly of validated targets into a `Calibration`."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from soilcal.core.bounds import Bounds
from soilcal.core.grid import convert_positions
from soilcal.core.numerics.arrays import Floats
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.spectra import Spectra
from soilcal.fitting.constant_sums import find_constant_sums
from soilcal.fitting.validated_target import ValidatedTarget
from soilcal.model.calibration import Calibration, compute_check_predictions
from soilcal.model.description import Description, Diagnostics

RECORDED_PACKAGES = ("soilcal", "numpy", "scipy", "numba", "scikit-learn", "cubist")
MAX_MEAN_SPECTRUM_ROWS = 1000


def compute_mean_spectrum(spectra: Spectra, bounds: Bounds) -> Floats:
    """Return the mean (bands,) of the in-bounds values of evenly subsampled `spectra`."""
    values = spectra.values[subsample_indices(len(spectra), MAX_MEAN_SPECTRUM_ROWS)]
    return np.ma.masked_invalid(bounds.mask_outside(values)).mean(axis=0).filled(np.nan)


def assemble_calibration(
    spectra: Spectra,
    bounds: Bounds,
    targets: Mapping[str, ValidatedTarget],
    **description_fields: Any,
) -> Calibration:
    """Combine validated targets into the calibration that is stored and served.

    Args:
        spectra: The training spectra.
        bounds: The valid range of each band.
        targets: The validated targets, by name.
        **description_fields: The fields of `Description` that record the request.
    """
    grid, predictors = spectra.grid, {name: target.predictor for name, target in targets.items()}
    mean = compute_mean_spectrum(spectra, bounds)
    mean_spectrum = Spectra(values=mean[None], grid=grid, signal=spectra.signal)
    description = Description(
        **description_fields,
        signal=spectra.signal,
        axis_unit=grid.unit,
        axis_range=grid.positions[[0, -1]].tolist(),
        libraries={name: version(name) for name in RECORDED_PACKAGES},
        targets={name: target.description for name, target in targets.items()},
    )
    diagnostics = Diagnostics(
        positions=grid.positions.tolist(),
        mean_spectrum=mean.tolist(),
        targets={name: target.diagnostics for name, target in targets.items()},
    )
    grids = [member.grid for target in targets.values() for member in target.fitted.members]
    axes = [convert_positions(source.positions, source.unit, grid.unit) for source in grids]
    spacings = [float(np.median(np.abs(np.diff(axis)))) for axis in axes if len(axis) > 1]
    return Calibration(
        mean=mean_spectrum,
        answers=compute_check_predictions(predictors, mean_spectrum),
        bounds=bounds,
        working_spacing=max(grid.spacing, min(spacings, default=0)),
        predictors=predictors,
        sums=find_constant_sums({name: target.uncertainty for name, target in targets.items()}),
        description=description,
        diagnostics_json=diagnostics.model_dump_json(),
    )
