"""The names that `import soilcal` exports, and their agreement with the service."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import soilcal
from benchmarks.harness import simulated

PLSR = {"regress": {"method": "plsr"}}
NEW_SOILS = simulated.make_soil_table(6, seed=5)


def read_absorbance(frame, **options):
    return soilcal.read(frame, "absorbance", **options)


@pytest.fixture(scope="module")
def soil_dataset():
    return read_absorbance(simulated.make_soil_table(), units={"SOC": "%"})


@pytest.fixture(scope="module")
def local_model(soil_dataset):
    return soilcal.calibrate(soil_dataset, "SOC", PLSR, seed=3, name="carbon")


def predict_over_http(admin, model):
    results = admin.post(f"/v1/models/{model}/predict", simulated.make_json_samples(NEW_SOILS))[
        "results"
    ]
    return [
        [result["predictions"]["SOC"][key] for key in ("value", "lower", "upper")]
        for result in results
    ]


def predict_locally(model):
    return (
        model.predict(read_absorbance(NEW_SOILS)).select("SOC", "SOC_lower", "SOC_upper").to_numpy()
    )


@pytest.mark.parametrize("recipe", ["auto", PLSR | {"select": {"method": "cars", "runs": 10}}])
def test_predictions_match_the_service_for_any_worker_count(admin, dataset, soil_dataset, recipe):
    simulated.calibrate_model(
        admin, dataset, name := f"python-{len(recipe)}", recipe=recipe, validation=None, seed=3
    )
    for workers in (1, 4):
        model = soilcal.calibrate(soil_dataset, ["SOC"], recipe, seed=3, workers=workers)
        np.testing.assert_allclose(
            predict_locally(model), predict_over_http(admin, name), rtol=1e-9
        )


def test_saved_model_is_imported_by_the_service(admin, local_model, tmp_path):
    local_model.save(path := tmp_path / "model.soilcal")
    admin.upload("/v1/models/from-python/versions", [("file", path)])
    np.testing.assert_allclose(
        predict_over_http(admin, "from-python"), predict_locally(local_model), rtol=1e-9
    )


def test_exported_version_is_loaded_in_python(admin, model, tmp_path):
    path = tmp_path / "model.soilcal"
    path.write_bytes(admin.request("GET", f"/v1/models/{model}/versions/1/export").content)
    np.testing.assert_allclose(
        predict_locally(soilcal.load(path)), predict_over_http(admin, model), rtol=1e-9
    )


def test_prediction_table_has_the_batch_csv_columns(admin, model, tmp_path):
    path = tmp_path / "model.soilcal"
    path.write_bytes(admin.request("GET", f"/v1/models/{model}/versions/1/export").content)
    job = admin.post("/v1/batches", simulated.make_json_samples(NEW_SOILS) | {"model": model})
    results = f"/v1/batches/{admin.wait_for_result(job)['batch']}/results"
    exported = pl.read_csv(
        io.BytesIO(admin.request("GET", results, params={"format": "csv"}).content)
    )
    table = soilcal.load(path).predict(read_absorbance(NEW_SOILS.drop("SOC", "clay")))
    assert table.columns == exported.columns
    assert_frame_equal(table["model", "version", "status"], exported["model", "version", "status"])


def test_invalid_scan_has_a_row_without_a_value(local_model):
    frame = NEW_SOILS.clone()
    frame[1, "1400"] = 1e31
    table = local_model.predict(read_absorbance(frame))
    assert table["status"][1] == "invalid"
    assert table["SOC"].is_null().to_list() == [False, True, False, False, False, False]


def test_predict_warns_about_a_skipped_file(local_model, tmp_path):
    NEW_SOILS.write_csv(tmp_path / "new.csv")
    (tmp_path / "cut.asd").write_bytes(b"ASD\0")
    with pytest.warns(UserWarning, match="Left out: .*cut.asd"):
        assert len(local_model.predict(read_absorbance(tmp_path))) == len(NEW_SOILS)


def test_directories_read_the_same_as_data_frames(soil_dataset, tmp_path):
    frame = simulated.make_soil_table()
    frame.drop("SOC", "clay").write_csv(tmp_path / "spectra.csv")
    values = frame["sample_id", "SOC", "clay"].reverse()
    for actual in (
        read_absorbance(tmp_path, references=values),
        read_absorbance(pd.DataFrame(frame.to_dict(as_series=False))),
    ):
        np.testing.assert_array_equal(actual.spectra, soil_dataset.spectra)
        assert_frame_equal(actual.table, soil_dataset.table)


def test_hidden_subdirectories_are_skipped(tmp_path):
    (checkpoints := tmp_path / ".scans/.ipynb_checkpoints").mkdir(parents=True)
    NEW_SOILS.head(3).write_csv(checkpoints.parent / "new.csv")
    NEW_SOILS.write_csv(checkpoints / "new-checkpoint.csv")
    assert read_absorbance(checkpoints.parent).ids == NEW_SOILS["sample_id"].head(3).to_list()


def test_html_representation_escapes_column_names():
    dataset = read_absorbance(simulated.make_soil_table().rename({"clay": "<b>clay"}))
    assert "<b>clay" in repr(dataset) and "&lt;b&gt;clay" in dataset._repr_html_()


def test_model_representation_shows_the_rmse(local_model):
    rmse = f"{local_model.figures['rmse'][0]:.3f}"
    assert rmse in repr(local_model) and rmse in local_model._repr_html_()


def test_report_is_displayed_in_a_sandboxed_frame(local_model):
    assert "carbon, version 1" in local_model.report()
    assert local_model.report()._repr_html_().startswith("<iframe sandbox")


def test_comparison_rmse_matches_the_calibration(soil_dataset, local_model):
    table = soilcal.compare(
        soil_dataset, "SOC", [{"regress": {"method": "pcr", "components": 1}}, PLSR], seed=3
    )
    assert table["regress"].to_list() == ["plsr", "pcr"]
    assert table["rmse"][0] == pytest.approx(local_model.figures["rmse"][0])


def test_prediction_does_not_import_fitting_dependencies(local_model, tmp_path):
    local_model.save(tmp_path / "model")
    NEW_SOILS.write_csv(tmp_path / "new.csv")
    program = """
import sys, soilcal
assert "numpy" not in sys.modules
soilcal.load(sys.argv[1]).predict(soilcal.read(sys.argv[2], "absorbance"))
print(*{"sklearn", "cubist", "sqlalchemy", "rasterio", "scipy.stats"} & set(sys.modules))
"""
    command = [sys.executable, "-c", program, tmp_path / "model", tmp_path / "new.csv"]
    assert subprocess.check_output(command, text=True).strip() == ""
