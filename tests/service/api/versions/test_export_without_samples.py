"""By default a model file has no sample ids, and only the values that prediction needs."""

import numpy as np
import polars as pl
import pytest

import soilcal
from benchmarks.harness import simulated
from soilcal.quality.leakage import find_held_out_errors
from tests.support.quality_requests import make_prefixed_soils

CALIBRATION_SOILS = make_prefixed_soils("private-", 60, seed=0)
# A suspect value, which the description lists by id.
CALIBRATION_SOILS[7, "SOC"] += 1
NEW_SOILS = make_prefixed_soils("new-", 30)
BANDS = pl.col(r"^\d+$")
OPTIONS = {"workers": 1, "progress": False}


def read_table(directory, table):
    table.write_csv(directory / "table.csv")
    return soilcal.read(directory / "table.csv", signal="absorbance")


def save_and_load(directory, model):
    model.save(directory / "model.soilcal")
    return soilcal.load(directory / "model.soilcal")


def find_values(content):
    """Return the calibration's laboratory values found in `content` as text, float64 or float32."""
    return {
        value
        for value in CALIBRATION_SOILS["SOC"]
        if f"{value:.10f}"[:9].encode() in content
        or np.float64(value).tobytes() in content
        or np.float32(value).tobytes() in content
    }


@pytest.fixture(scope="module")
def full_model(tmp_path_factory):
    dataset = read_table(tmp_path_factory.mktemp("library"), CALIBRATION_SOILS)
    return soilcal.calibrate(dataset, ["SOC"], recipe=simulated.PLSR, **OPTIONS)


@pytest.fixture
def loaded_model(full_model, tmp_path):
    return save_and_load(tmp_path, full_model)


@pytest.fixture(scope="module")
def export_path(admin):
    """Return the export URL of a tested version whose dataset lineage contains sample ids."""
    edits = {"exclude": ["private-S059"], "reason": "private-S059 was mislabelled"}
    parent = simulated.upload_dataset(admin, CALIBRATION_SOILS)
    dataset = admin.post("/v1/datasets/derived", edits | {"parents": [parent]})["id"]
    simulated.calibrate_model(admin, dataset, "private")
    body = {"dataset": simulated.upload_dataset(admin, make_prefixed_soils("private-test-", 30))}
    admin.wait_for_result(admin.post("/v1/models/private/versions/1/tests", body))
    return "/v1/models/private/versions/1/export"


def test_default_export_omits_sample_data(admin, export_path):
    content = admin.request("GET", export_path).content
    assert b"private-" not in content
    assert find_values(content) == {
        CALIBRATION_SOILS["SOC"][:59].min(),
        CALIBRATION_SOILS["SOC"][:59].max(),
    }


def test_export_with_samples_includes_sample_data(admin, export_path):
    content = admin.request("GET", f"{export_path}?include_samples=true").content
    assert all(sample_id.encode() in content for sample_id in CALIBRATION_SOILS["sample_id"])
    assert find_values(content) == set(CALIBRATION_SOILS["SOC"][:59])


def test_child_of_an_import_cannot_pass_on_its_parents_samples(admin, export_path):
    content = admin.request("GET", export_path).content
    admin.request("POST", "/v1/models/private-import/versions", files={"file": ("m", content)})
    body = {
        "dataset": simulated.upload_dataset(admin, NEW_SOILS),
        "parent": {"model": "private-import"},
    }
    admin.wait_for_result(admin.post("/v1/adaptations", body | {"model": "private-child"}))

    body = {"dataset": simulated.upload_dataset(admin, CALIBRATION_SOILS[:50])}
    job = admin.post("/v1/models/private-child/versions/1/tests", body)

    target = admin.get(f"/v1/tests/{admin.wait_for_result(job)['test']}")["targets"]["SOC"]
    assert (target["result"], target["left_out"]["calibrated_on"]["count"]) == ("inconclusive", 50)


@pytest.mark.parametrize("include_samples", [False, True])
def test_save_includes_sample_data_only_on_request(full_model, tmp_path, include_samples):
    full_model.save(tmp_path / "model.soilcal", include_samples=include_samples)
    content = (tmp_path / "model.soilcal").read_bytes()
    expected = (True, 60) if include_samples else (False, 2)
    assert (b"private-" in content, len(find_values(content))) == expected


@pytest.mark.parametrize("method", ["local_plsr", "gaussian_process", "cubist"])
def test_instance_based_model_round_trips_without_ids(tmp_path, method):
    recipe = {"regress": {"method": method}}
    validation = {"method": "kfold", "folds": 3}
    dataset = read_table(tmp_path, CALIBRATION_SOILS)
    model = soilcal.calibrate(dataset, ["SOC"], recipe=recipe, validation=validation, **OPTIONS)
    new_soils = read_table(tmp_path, NEW_SOILS)

    assert save_and_load(tmp_path, model).predict(new_soils).equals(model.predict(new_soils))
    assert b"private-" not in (tmp_path / "model.soilcal").read_bytes()


def test_report_says_that_the_samples_are_missing(loaded_model):
    assert "exported without its samples" in loaded_model.report()


def test_calibration_scans_are_recognised_despite_rounding_under_new_ids(loaded_model, tmp_path):
    renamed = CALIBRATION_SOILS.with_columns(
        BANDS.round(4), sample_id="renamed-" + pl.col("sample_id")
    )
    target = loaded_model.test(read_table(tmp_path, renamed)).targets["SOC"]
    assert (target.result, target.left_out["calibrated_on"].count) == ("inconclusive", 60)


def test_pass_states_that_only_scans_were_compared(loaded_model, tmp_path):
    target = loaded_model.test(read_table(tmp_path, NEW_SOILS)).targets["SOC"]
    assert (target.result, target.samples, target.independence) == ("passed", 30, "scans_only")
    assert "by their scans only" in target.message


def test_no_pass_if_calibration_scans_cannot_be_recognised(loaded_model, tmp_path):
    scans = read_table(
        tmp_path, CALIBRATION_SOILS[:20].drop("SOC", "clay").with_columns(BANDS + 0.05)
    )
    pairs = read_table(tmp_path, CALIBRATION_SOILS[:20])
    child = save_and_load(tmp_path, loaded_model.adapt(scans, pairs=pairs, **OPTIONS))

    target = child.test(read_table(tmp_path, NEW_SOILS.with_columns(BANDS + 0.05))).targets["SOC"]

    assert (target.result, target.independence) == ("inconclusive", "unchecked")
    assert "include_samples" in target.message


def test_held_out_errors_are_found_by_scan(full_model, loaded_model, tmp_path):
    spectra = read_table(tmp_path, pl.concat([CALIBRATION_SOILS, NEW_SOILS[:1]])).data.spectra
    samples = full_model.calibration.diagnostics.targets["SOC"].held_out
    expected = [abs(sample.predicted - sample.observed) for sample in samples]
    errors = find_held_out_errors(loaded_model.calibration, "SOC", spectra)
    np.testing.assert_allclose(errors, [*expected, np.nan])


def test_adaptation_uses_held_out_errors_for_calibration_samples(
    full_model, loaded_model, tmp_path
):
    local_soils = read_table(tmp_path, CALIBRATION_SOILS[10:30])
    expected, actual = (
        model.adapt(local_soils, **OPTIONS).description.adaptation.targets["SOC"].before.rmse
        for model in (full_model, loaded_model)
    )
    assert actual == pytest.approx(expected, rel=1e-6)


def test_adaptation_still_refuses_values_in_another_unit(tmp_path):
    dataset = read_table(tmp_path, CALIBRATION_SOILS.rename({"SOC": "SOC (%)"}))
    model = soilcal.calibrate(dataset, ["SOC"], recipe=simulated.PLSR, **OPTIONS)
    local_soils = read_table(tmp_path, NEW_SOILS.with_columns(pl.col("SOC") * 10))
    with pytest.raises(soilcal.InputError, match="not all state a unit"):
        save_and_load(tmp_path, model).adapt(local_soils, **OPTIONS)
