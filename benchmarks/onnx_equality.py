"""Equality of exported ONNX files with the server, for every kind of model, natively and in wasm.

`python -m benchmarks.onnx_equality CACHE_DIRECTORY` prints the table of
docs/benchmarks/onnx-equality.md.
It exits with an error if any file differs.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.onnx_comparison import (
    add_faulty_scans,
    compare_outputs,
    predict_as_server,
    run_native,
    run_wasm,
)
from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_datasets import calibrate_dataset
from benchmarks.harness.spectral_shifts import DERIVATIVE_PLSR, load_wet_mixture, with_values
from soilcal.adaptation.parent import Parent
from soilcal.adaptation.spec import AdaptationSpec
from soilcal.core.serialization import dumps, loads
from soilcal.methods.regression import AnyRegressor
from soilcal.model.calibration import Calibration
from soilcal.model.lineage import Ancestor
from soilcal.model.onnx_export import export_onnx
from soilcal.plans.adaptation import adapt_calibration
from soilcal.recipes.catalogue import get_method_classes
from soilcal.recipes.presets import PRESETS

CARBON, TEXTURE = ["total_carbon"], ["clay", "silt", "sand"]
DRY, WET = "geeves_moisture_dry", "geeves_moisture_wet"
VALIDATION = {"method": "kfold", "folds": 2}
TEST_ROW_STEP, PAIR_COUNT = 5, 20
THINNED = [*DERIVATIVE_PLSR["preprocess"], {"method": "snv"}, {"method": "resample", "spacing": 20}]
# Shorter searches than the presets' own. They change which bands are selected, not the operators.
SHORT_SEARCHES = {
    "continental-local": {"generations": 2},
    "phosphorus-ga": {"runs": 5, "selections": 1},
    "veris-pcr": {"generations": 3},
}
REGRESSOR_PARAMETERS = {
    "cubist": {"committees": 5, "neighbors": 5},
    "random_forest": {"trees": 100, "mtry": 30},
}
OTHER_SETS = {"limesoda_ssp58": ["SOC"], "limesoda_nrw115": ["pH"], "yamsys_mir": ["ex_Al"]}
ADAPTERS = ["direct_standardisation", "weighted_refit", "slope_and_bias", "local_gaussian_process"]


def select_training_rows(name):
    dataset = load_soils(name)
    return dataset.select_rows(np.flatnonzero(np.arange(len(dataset.ids)) % TEST_ROW_STEP))


def calibrate_soils(name, targets, recipe):
    dataset = select_training_rows(name)
    return calibrate_dataset(dataset, targets=targets, recipe=recipe, validation=VALIDATION)


def adapt_to_wet_soils(cache_directory, method):
    """Adapt `auto` of dry soils to wet ones, from pairs with laboratory values."""
    dry, wet = select_training_rows(DRY), select_training_rows(WET)
    parent = load_calibration(cache_directory, "dry", partial(calibrate_soils, DRY, CARBON, "auto"))
    rescans, spec = wet.select_rows(np.arange(PAIR_COUNT)), AdaptationSpec(method=method)
    return adapt_calibration(
        Parent(parent, Ancestor(model="dry", version=1), dry), rescans, dry, spec
    )


def iterate_cases(cache_directory):
    """Yield each model's label, the name of its data set, and a function that fits it."""
    yield "auto", "geeves", partial(calibrate_soils, "geeves", CARBON + TEXTURE, "auto")
    for name, preset in PRESETS.items():
        recipe = preset.recipe.model_dump(mode="json", exclude_unset=True)
        if name in SHORT_SEARCHES:
            recipe["select"] |= SHORT_SEARCHES[name]
        if name == "continental-local":
            recipe["regress"]["neighbors"] = [100]
        targets = CARBON + TEXTURE if name == "field-multitask" else CARBON
        yield name, "geeves", partial(calibrate_soils, "geeves", targets, recipe)
    for regressor in get_method_classes(AnyRegressor):
        name = regressor.model_fields["method"].default
        parameters = {"method": name, **REGRESSOR_PARAMETERS.get(name, {})}
        recipe = {"preprocess": THINNED, "regress": parameters}
        yield name, "geeves", partial(calibrate_soils, "geeves", [*CARBON, "clay"], recipe)
    for method in ADAPTERS:
        yield f"adapted by {method}", WET, partial(adapt_to_wet_soils, cache_directory, method)
    for name, targets in OTHER_SETS.items():
        yield f"auto on {name}", name, partial(calibrate_soils, name, targets, "auto")


def load_calibration(cache_directory, label, fit_calibration):
    path = cache_directory / f"{label}.calibration"
    if not path.exists():
        path.write_bytes(dumps(fit_calibration()))
    return loads(path.read_bytes(), Calibration)


def make_test_spectra(name):
    """Return held-out soils, soils from dry to wet if on the same axis, and faulty scans."""
    spectra = load_soils(name).spectra
    rows = [spectra.values[::TEST_ROW_STEP]]
    if spectra.grid == load_soils(DRY).spectra.grid:
        for wet_fraction in (0, 0.05, 0.1, 0.3, 1):
            rows.append(
                load_wet_mixture(wet_fraction).to_signal(spectra.signal).values[::TEST_ROW_STEP]
            )
    return add_faulty_scans(with_values(spectra, np.vstack(rows)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache_directory", type=Path, help="where fitted models are kept")
    cache_directory = parser.parse_args().cache_directory
    cache_directory.mkdir(parents=True, exist_ok=True)
    print(
        "| Model | Predictions | With a value | Native | Wasm | Mismatches |\n" + "|---" * 6 + "|"
    )
    failed, reason_codes = [], set()
    for label, name, fit_calibration in iterate_cases(cache_directory):
        calibration = load_calibration(cache_directory, label, fit_calibration)
        spectra, model = make_test_spectra(name), export_onnx(calibration, label, 1)
        expected = predict_as_server(calibration, spectra)
        native, wasm = (
            compare_outputs(calibration, expected, run_model(model, spectra.values))
            for run_model in (run_native, run_wasm)
        )
        print(
            f"| {label} | {expected['value'].size} | {np.isfinite(expected['value']).sum()} "
            f"| {native.max_error:.0e} | {wasm.max_error:.0e} "
            f"| {native.mismatch_count + wasm.mismatch_count} |",
            flush=True,
        )
        reason_codes |= native.reason_codes
        if not (native.is_equal and wasm.is_equal):
            failed.append(label)
    print(f"\nMain reasons: {', '.join(sorted(reason_codes))}")
    if failed:
        sys.exit(f"These differ from the server: {', '.join(failed)}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
