"""Submission-time checks that a recipe can run on its dataset."""

from collections.abc import Sequence

import numpy as np

from soilcal.core.band_map import build_regridding
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import find_finite_rows
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.spectra import Spectra, convert_signal
from soilcal.methods.preprocessing.chain import Preprocessed
from soilcal.plans.study import Study
from soilcal.recipes.recipe import Recipe

DRY_RUN_ROW_COUNT = 32


def check_preprocessing(study: Study, recipe: Recipe) -> int:
    """Run the preprocessing on a few rows, and return the number of output bands.

    Raises:
        InputError: If most rows are unusable, or a test dataset lacks required bands.
    """
    spectra, grid = study.dataset.spectra, study.dataset.spectra.grid
    rows = subsample_indices(len(spectra), DRY_RUN_ROW_COUNT)
    values = study.bounds.mask_outside(spectra.values[rows])
    subset = Spectra(values=values, grid=grid, signal=spectra.signal)
    prepared = Preprocessed.from_spectra(subset).apply_steps(recipe.preprocess)
    required_bands = prepared.chain.get_required_bands()
    # Unusable rows are excluded individually, but a model of a small remainder would be misleading.
    if find_finite_rows(prepared.values).mean() < 0.5:
        missing_bands = np.isnan(convert_signal(values, spectra.signal, "absorbance")).any(axis=0)
        missing_bands &= required_bands
        bands = f" ({grid.select_bands(missing_bands)})" if missing_bands.any() else ""
        raise InputError(
            "no_usable_spectra",
            f"Most spectra are flat, or have missing or impossible values in bands that the recipe "
            f"reads{bands}. Drop those with trim, exclude or trim_noise, or check the signal.",
        )
    for test in study.test_datasets.values():
        if (required_bands & ~build_regridding(test.spectra.grid, grid)[1]).any():
            raise InputError(
                "bands_missing",
                f"The test dataset has {test.spectra.grid}; "
                f"the recipe reads {grid.select_bands(required_bands)}.",
            )
    return len(prepared.chain.grid)


def check_stages(
    study: Study, recipe: Recipe, targets: Sequence[str], sample_count: int, band_count: int
) -> None:
    """Validate the regressor, outlier rules and transform for the smallest training set."""
    if sample_count < 3:
        detail = f"A split leaves only {sample_count} samples to calibrate on; 3 are needed."
        raise InputError("too_few_samples", detail)
    recipe.regress.check(sample_count, band_count)
    for rule in recipe.outliers:
        for name in rule.columns:
            study.dataset.get_target(name)
    for target in targets:
        labelled_rows = study.get_labelled_rows(target)
        y = study.y[target][labelled_rows]
        if transform := recipe.resolve_transform(y):
            transform.validate_values([study.ids[row] for row in labelled_rows], y)
