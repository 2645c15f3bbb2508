"""Simulated spectra, and quick instances of every class of `soilcal.sklearn`."""

import soilcal.sklearn
from benchmarks.harness.simulated_datasets import simulate_soils

X, Y = simulate_soils(40)
X_NEW = simulate_soils(6, seed=1)[0]

# Required parameters, and small values for slow ones. Other classes run with their defaults.
PARAMETERS = {
    "Trim": {"start": 1100, "end": 2000},
    "Exclude": {"windows": [(1400, 1400)]},
    "Splice": {"joins": [1500]},
    "Resample": {"spacing": 30},
    "Boxplot": {"properties": ["y"], "whisker": 0.2},
    "Mahalanobis": {"threshold": 1.3},
    "CARS": {"runs": 3},
    "ISE": {"drop": 0.3},
    "SPA": {"starts": 2, "max_bands": 4},
    "GA": {"population": 4, "generations": 2},
    "ACO": {"ants": 3, "iterations": 2},
    "FRFS": {"max_bands": 2},
    "Boruta": {"trees": 10, "rounds": 5},
    "Cubist": {"committees": 1, "neighbors": 0},
    "RandomForest": {"trees": 10, "mtry": 2},
    "LocalPLSR": {"neighbors": 20, "max_components": 3},
    "Multitask": {"lambda_b": 2, "lambda_e": 1, "folds": 2},
    "GaussianProcess": {"regions": 2},
}


def list_class_names(base_class):
    names = soilcal.sklearn.__all__
    return [name for name in names if issubclass(getattr(soilcal.sklearn, name), base_class)]


def make_estimator(name, **parameters):
    return getattr(soilcal.sklearn, name)(**PARAMETERS.get(name, {}) | parameters)
