"""Real spectra under distribution shifts, and the outcomes of predicting them."""

import numpy as np

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_datasets import calibrate_dataset
from soilcal.core.dataset import Column, Dataset
from soilcal.core.numerics.folds import assign_folds
from soilcal.core.spectra import Spectra
from soilcal.datasets.averaging import average_scans
from soilcal.model.estimates import OK, REJECTED

DERIVATIVE_PLSR = {
    "preprocess": [
        {"method": "absorbance"},
        {"method": "trim_noise"},
        {"method": "savgol", "window": 21, "derivative": 1},
    ],
    "transform": "auto",
}


def load_task(name, target):
    dataset = load_soils(name)
    return dataset.spectra, dataset.numbers[target].values


def with_values(spectra, values):
    return spectra.model_copy(update={"values": values})


def load_wet_mixture(wet_fraction):
    """Return 100 soils, each with `wet_fraction` of its wet absorbance mixed into its dry one."""
    dry, wet = (load_soils(f"geeves_moisture_{state}").spectra for state in ("dry", "wet"))
    return with_values(dry, (1 - wet_fraction) * dry.values + wet_fraction * wet.values)


def shift_axis(spectra, offset):
    positions = spectra.grid.positions
    return with_values(
        spectra, np.array([np.interp(positions + offset, positions, row) for row in spectra.values])
    )


def simulate_panel(template, reflectance):
    noise = np.random.default_rng(0).normal(0, 0.001, template.values.shape)
    return Spectra(values=reflectance + noise, grid=template.grid, signal="reflectance")


def fit_model(spectra, y, recipe=DERIVATIVE_PLSR, repeat_scans=None, **texts):
    column = Column(values=y, below_limit=np.zeros(len(y), bool))
    ids = [f"S{row}" for row in range(len(y))]
    dataset = Dataset(ids=ids, spectra=spectra, numbers={"y": column}, texts=texts)
    return calibrate_dataset(dataset.copy_with(repeat_scans=repeat_scans), recipe=recipe)


def fit_three_folds(spectra, y, recipe=DERIVATIVE_PLSR, groups=None):
    """Return each fold's model with the mask of its test rows."""
    has_value = np.isfinite(y)
    folds = assign_folds(np.arange(len(y)) if groups is None else groups, 3, seed=1)
    splits = [(has_value & (folds != fold), has_value & (folds == fold)) for fold in range(3)]
    return [
        (fit_model(spectra.select_rows(train_mask), y[train_mask], recipe), test_mask)
        for train_mask, test_mask in splits
    ]


def compute_outcomes(models, spectra, y):
    """Map each outcome's name to a boolean array over all test rows."""
    outcomes = []
    for model, test_mask in models:
        estimate = model.estimate(spectra.select_rows(test_mask)).targets["y"]
        covered = (estimate.lower <= y[test_mask]) & (y[test_mask] <= estimate.upper)
        codes = [
            [reason.code for reason in estimate.reasons.get(row, [])]
            for row in range(test_mask.sum())
        ]
        outcomes.append(
            {
                "ok": estimate.status == OK,
                "no value": estimate.status >= REJECTED,
                "looks moist": np.array(["moisture_distance" in row_codes for row_codes in codes]),
                "given and wrong": np.isfinite(estimate.value) & ~covered,
                "observed": y[test_mask],
            }
        )
    return {
        name: np.concatenate([fold_outcomes[name] for fold_outcomes in outcomes])
        for name in outcomes[0]
    }


def predict_under_one_id(model, spectra, rows):
    """Estimate each sample of `rows` (samples, scans) from its scans, sent under one id."""
    ids = np.repeat(np.arange(len(rows)), len(rows[0])).astype(str).tolist()
    samples = average_scans(ids, spectra.select_rows(np.ravel(rows)))
    return model.estimate(samples.spectra, replicates=samples.replicates).targets["y"]


def draw_different_pairs(y, test_mask, count=200):
    """Draw pairs of test soils whose values differ by more than one standard deviation."""
    pairs = np.random.default_rng(0).choice(np.flatnonzero(test_mask), (20 * count, 2))
    return pairs[np.abs(np.subtract(*y[pairs.T])) > np.nanstd(y)][:count]


def find_repeat_pairs(soil_ids, test_mask):
    rows = np.flatnonzero(test_mask[1:] & (soil_ids[1:] == soil_ids[:-1]))
    return np.column_stack([rows, rows + 1])
