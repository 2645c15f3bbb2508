"""Predictions of a fitted calibration for valid and invalid spectra."""

import numpy as np
import pytest

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_calibration_plan,
    make_dataset,
    predict_spectra,
    predict_values,
    simulate_soils,
)
from soilcal.core import serialization
from soilcal.core.errors import CorruptFileError, InputError
from soilcal.core.grid import Grid
from soilcal.core.spectra import Spectra
from soilcal.model import calibration
from soilcal.recipes.presets import PRESETS

X, Y = simulate_soils(80)
NEW, TRUTH = simulate_soils(12, seed=1)
TRIMMED_RECIPE = {
    "preprocess": [{"method": "trim", "start": 1100}, {"method": "savgol", "window": 5}]
}


@pytest.fixture(scope="module")
def model():
    return calibrate_dataset(make_dataset(X, y=Y), recipe=TRIMMED_RECIPE)


def test_predictions_are_invariant_to_input_representation(model):
    expected = predict_values(model, NEW)
    for arguments in [
        (10**-NEW, POSITIONS, "reflectance"),
        (100 * 10**-NEW, POSITIONS, "reflectance_percent"),
        (NEW[:, ::-1], POSITIONS[::-1]),
        (NEW, 1e7 / POSITIONS, "absorbance", "cm-1"),
        (NEW[:, 5:], POSITIONS[5:]),
    ]:
        np.testing.assert_allclose(predict_values(model, *arguments), expected, rtol=1e-9)


def test_wavenumbers_convert_to_wavelengths():
    spectra = Spectra.from_arrays([1, 2, 3, 4], [10000, 8000, 5000, 4000], "absorbance", "cm-1")
    in_nm = spectra.to_grid(Grid.from_positions(np.array([1000.0, 1250, 2000, 2500]), "nm"))
    assert in_nm.values.tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("bands", "code"),
    [
        (np.arange(50), "bands_missing"),
        (np.r_[:20, 30:60], "bands_missing"),
        (np.r_[0:60:8, 59], "axis_too_coarse"),
    ],
)
def test_incompatible_grid_error_names_both_grids(model, bands, code):
    with pytest.raises(
        InputError, match=f"{len(bands)} bands over 1000.*55 bands over 1100"
    ) as exc_info:
        predict_values(model, NEW[:, bands], POSITIONS[bands])
    assert exc_info.value.code == code


def test_invalid_rows_do_not_affect_other_rows(model, monkeypatch):
    reflectance = 10**-NEW
    (
        reflectance[1, 30],
        reflectance[2, 40],
        reflectance[3],
        reflectance[4, 10],
        reflectance[5, :5],
    ) = 0, 1e31, 30_000, np.nan, -9
    reflectance[6] *= np.linspace(0.2, 2, 60)
    monkeypatch.setattr(calibration, "ROW_CHUNK_SIZE", 5)
    [clean_result] = predict_spectra(model, NEW[5])
    results = predict_spectra(model, reflectance, POSITIONS, "reflectance")
    assert [result.status for result in results[1:7]] == [
        *["invalid"] * 4,
        clean_result.status,
        "rejected",
    ]
    for row, band in [(1, "1600 nm"), (2, "1800 nm"), (4, "1200 nm")]:
        assert band in results[row].reasons[0].message
    single_row_values = [
        predict_values(model, row, POSITIONS, "reflectance")[0] for row in reflectance
    ]
    np.testing.assert_allclose(
        np.array([result.value for result in results], float), single_row_values, rtol=1e-12
    )
    assert np.isnan(single_row_values).tolist() == [row in (1, 2, 3, 4, 6) for row in range(12)]
    [extrapolated] = predict_spectra(
        model, reflectance[6], POSITIONS, "reflectance", extrapolate=True
    )
    assert (extrapolated.status, extrapolated.value is None) == ("rejected", False)


def test_invalid_training_rows_are_excluded():
    x, recipe = (
        X.copy(),
        {"preprocess": [{"method": "msc"}], "regress": {"method": "plsr", "components": 4}},
    )
    x[78, 3], x[79, 9] = 1e31, np.nan
    corrupted, clean = (
        calibrate_dataset(make_dataset(x, y=Y), recipe=recipe),
        calibrate_dataset(make_dataset(X[:78], y=Y[:78]), recipe=recipe),
    )
    assert [sample.id for sample in corrupted.description.targets["y"].left_out] == ["S78", "S79"]
    np.testing.assert_allclose(predict_values(corrupted, NEW), predict_values(clean, NEW))


def test_recipe_reading_a_mostly_missing_band_raises():
    x = X.copy()
    x[:60, 59] = np.nan
    with pytest.raises(InputError, match="2180"):
        make_calibration_plan(make_dataset(x, y=Y))


@pytest.mark.parametrize("regress", ["plsr", "multitask"])
def test_sample_missing_one_target_trains_the_others(regress):
    sparse_values = np.where(np.arange(80) % 4, Y**2, np.nan)
    model = calibrate_dataset(
        make_dataset(X, y=Y, other=sparse_values),
        targets=["y", "other"],
        recipe={"regress": {"method": regress}},
        validation={"method": "kfold", "folds": 3},
    )
    targets = model.description.targets
    assert [targets[name].validation.samples for name in ("y", "other")] == [80, 60]
    assert min(target.validation.r2 for target in targets.values()) > 0.85


def test_exported_equation_reproduces_predictions():
    scales = 10.0 ** np.linspace(-3, 3, 60)
    model = calibrate_dataset(
        make_dataset(X * scales + 100, y=Y), recipe={"select": {"method": "correlation"}}
    )
    equation, spectra = model.diagnostics.targets["y"].members[0].equation, NEW * scales + 100
    expected = (
        spectra[:, np.isin(POSITIONS, equation.bands)] @ equation.coefficients + equation.intercept
    )
    np.testing.assert_allclose(
        predict_values(model, spectra, extrapolate=True), expected, rtol=0, atol=1e-10
    )


def test_component_cap_from_band_selection_is_noted():
    recipe = {
        "select": {"method": "spa", "max_bands": 2},
        "regress": {"method": "plsr", "max_components": 15},
    }
    target = calibrate_dataset(make_dataset(X[:14], y=Y[:14]), recipe=recipe).description.targets[
        "y"
    ]
    assert target.members[0].chosen["components"] <= len(target.bands) <= 2
    assert any(f"capped at {len(target.bands)}" in note for note in target.notes)


def test_negative_prediction_of_non_negative_property_is_clipped():
    model = calibrate_dataset(make_dataset(X, y=np.maximum(Y - 3, 0)))
    clipped = [result for result in predict_spectra(model, X) if result.unclipped]
    assert {(result.value, result.lower, result.status) for result in clipped} == {
        (0, 0, "caution")
    }
    assert max(result.unclipped for result in clipped) < 0


def test_task_order_does_not_change_the_model():
    dataset, spec = make_dataset(X, y=Y), {"recipe": {"select": {"method": "cars"}}, "seed": 3}
    outputs = {}
    for stage, count in make_calibration_plan(dataset, **spec).stages.items():
        for task_index in reversed(range(count)):
            outputs[stage, task_index] = make_calibration_plan(dataset, **spec).run_task(
                stage, task_index, lambda *key: outputs[key]
            )
    assert outputs["join", 0] == make_calibration_plan(dataset, **spec).run_locally()


def test_altered_model_fails_verification(model):
    model.verify()
    altered = serialization.loads(serialization.dumps(model), calibration.Calibration)
    altered.predictors["y"].blend.pipelines[0].model.coefficients[0] += 1
    with pytest.raises(CorruptFileError):
        altered.verify()


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_refuse_mid_infrared_spectra(preset):
    with pytest.raises(InputError, match="bands"):
        make_calibration_plan(load_soils("limesoda_nrw115"), targets=["SOC"], recipe=preset)
