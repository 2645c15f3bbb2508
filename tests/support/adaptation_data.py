"""Simulated soils in a parent's condition, on a second instrument, and on a new farm."""

from functools import cache

import numpy as np

from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    predict_spectra,
    simulate_soils,
)
from soilcal.adaptation.parent import Parent
from soilcal.adaptation.spec import AdaptationSpec
from soilcal.model.lineage import Ancestor
from soilcal.plans.adaptation import adapt_calibration

PARENT_NAME = Ancestor(model="parent", version=3)
X, Y = simulate_soils(60)
PARENT_DATASET = make_dataset(X, unit="%", y=Y)
NEW, TRUTH = simulate_soils(200, seed=1)


@cache
def fit_parent():
    return calibrate_dataset(PARENT_DATASET)


def simulate_second_instrument(x):
    """Apply another gain, and a baseline that overlaps the property's feature."""
    baseline = 0.1 * np.exp(-(((POSITIONS - 1350) / 100) ** 2))
    return 1.05 * x + baseline + np.random.default_rng(0).normal(0, 0.0003, x.shape)


def make_rescans(count=12, bands=slice(None), **values):
    return make_dataset(simulate_second_instrument(X[:count])[:, bands], POSITIONS[bands], **values)


def make_farm_dataset(count=10, seed=2, **options):
    """Return a dataset whose values are one unit higher than the parent predicts."""
    x, y = simulate_soils(count, seed=seed)
    return prefix_ids(make_dataset(x, y=y + 1, **options), f"F{seed}-")


def prefix_ids(dataset, prefix):
    return dataset.model_copy(update={"ids": [prefix + sample_id for sample_id in dataset.ids]})


def adapt_parent(dataset, pairs=None, model=None, parent_dataset=None, **spec):
    return adapt_calibration(
        Parent(model or fit_parent(), PARENT_NAME, parent_dataset),
        dataset,
        pairs,
        AdaptationSpec(**spec),
    )


def score_predictions(model, x, truth, **axis):
    """Return the RMSE, the fraction of rows that get a value, and their interval coverage."""
    predictions = predict_spectra(model, x, **axis)
    value, lower, upper = np.array(
        [(prediction.value, prediction.lower, prediction.upper) for prediction in predictions],
        float,
    ).T
    has_value = np.isfinite(value)
    covered = ((lower <= truth) & (truth <= upper))[has_value]
    return np.sqrt(np.mean((value - truth)[has_value] ** 2)), has_value.mean(), covered.mean()
