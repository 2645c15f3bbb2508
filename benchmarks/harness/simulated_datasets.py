"""Simulated datasets, and calibrations of them that run in this process."""

import numpy as np

from soilcal.core import serialization
from soilcal.core.dataset import Column, Dataset
from soilcal.core.results import Result
from soilcal.core.spectra import Spectra
from soilcal.methods.regression.regressor import Training
from soilcal.model.calibration import Calibration
from soilcal.model.description import Leaderboard
from soilcal.plans.calibration import CalibrationPlan
from soilcal.plans.comparison import ComparisonPlan
from soilcal.prediction.predict import PredictionOptions, predict_results
from soilcal.recipes.specs import CalibrationSpec, ComparisonSpec

POSITIONS = np.arange(1000.0, 2200, 20)
PLSR = {"regress": {"method": "plsr"}}


def simulate_soils(count, seed=0, noise=0.1):
    """Return absorbance with five smooth features, and a property that depends on two of them."""
    random = np.random.default_rng(seed)
    amounts = random.uniform(0, 1, (count, 5))
    features = np.exp(-(((POSITIONS - np.linspace(1100, 2100, 5)[:, None]) / 120) ** 2))
    x = 0.9 - POSITIONS / 4000 + 0.1 * amounts @ features
    x += random.normal(0, 0.0005, x.shape)
    return x, 1 + 3 * amounts[:, 1] + amounts[:, 3] + random.normal(0, noise, count)


def make_dataset(x, positions=POSITIONS, signal="absorbance", texts=None, unit=None, **numbers):
    return Dataset(
        ids=[f"S{row}" for row in range(len(x))],
        spectra=Spectra.from_arrays(x, positions, signal),
        numbers={
            name: Column(values=np.array(y, float), below_limit=np.zeros(len(x), bool), unit=unit)
            for name, y in numbers.items()
        },
        texts=texts or {},
    )


def make_training(x, y, groups=None):
    groups = np.arange(len(y)) if groups is None else groups
    return Training(x, y, groups, np.arange(x.shape[1]) + 400.0, seed=1)


def make_calibration_plan(dataset, tests=None, **spec):
    spec = CalibrationSpec.model_validate({"targets": ["y"], "recipe": PLSR} | spec)
    return CalibrationPlan(spec, dataset, tests or {})


def calibrate_dataset(dataset, tests=None, **spec):
    return serialization.loads(
        make_calibration_plan(dataset, tests, **spec).run_locally(), Calibration
    )


def compare_recipes(dataset, **spec):
    plan = ComparisonPlan(ComparisonSpec.model_validate({"targets": ["y"]} | spec), dataset, {})
    return Leaderboard.model_validate_json(plan.run_locally()).rows


def predict_spectra(model, x, positions=POSITIONS, signal="absorbance", unit=None, **options):
    spectra = Spectra.from_arrays(x, positions, signal, unit)
    results = predict_results(
        model, [str(row) for row in range(len(spectra))], spectra, PredictionOptions(**options)
    )
    return [Result(**result).predictions["y"] for result in results]


def predict_values(model, *spectra, **options):
    return np.array(
        [prediction.value for prediction in predict_spectra(model, *spectra, **options)], float
    )
