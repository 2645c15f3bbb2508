"""Validation of a finished calibration on a separate test dataset."""

import numpy as np

from soilcal.core.dataset import Dataset
from soilcal.model.calibration import Calibration
from soilcal.model.description import Coverage
from soilcal.quality.version_test import get_reference_columns, run_version_test


def record_test_results(
    calibration: Calibration, training_dataset: Dataset, test_dataset: Dataset
) -> None:
    """Add the test to the description, and replace the coverages with those on the test."""
    targets = calibration.description.targets
    # `validation` holds the test's own scores, so compare the test with the random folds instead.
    reference_description = calibration.description.model_copy(deep=True)
    for target in reference_description.targets.values():
        target.validation = target.random_validation or target.validation
    reference = calibration.model_copy(update={"description": reference_description})
    version_test = run_version_test(reference, test_dataset, [training_dataset])
    version_test.add_to_description(calibration.description, "the test dataset")
    for name, column in get_reference_columns(targets, test_dataset).items():
        target = targets[name]
        nominal_coverages, target.intervals = [entry.nominal for entry in target.intervals], []
        for nominal in nominal_coverages:
            estimate = calibration.estimate(test_dataset.spectra, nominal).targets[name]
            if (rows := np.isfinite(estimate.lower + column.values)).any():
                y, lower, upper = column.values[rows], estimate.lower[rows], estimate.upper[rows]
                covered, width = np.mean((lower <= y) & (y <= upper)), np.mean(upper - lower)
                coverage = Coverage(nominal=nominal, observed=covered, mean_width=width)
                target.intervals.append(coverage)
