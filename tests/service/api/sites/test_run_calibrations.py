import numpy as np
import polars as pl
import pytest

from benchmarks.harness.simulated_fields import (
    compute_true_carbon,
    create_map,
    make_passes,
    make_veris_export,
    offsets_to_degrees,
    upload_run,
)
from tests.support.field_runs import download_table

COORDINATES = make_passes()
CORED_ROWS = np.random.default_rng(0).choice(len(COORDINATES), 20, replace=False)


def make_core_table(values, rows=CORED_ROWS):
    coordinates = dict(
        zip(("longitude", "latitude"), offsets_to_degrees(COORDINATES).T, strict=True)
    )
    return pl.DataFrame(coordinates | values)[rows]


def post_calibration(admin, run, table, **fields):
    files = {"file": ("cores.csv", table.write_csv())}
    return admin.http.post(f"{run}/calibrations", files=files, data=fields)


def calibrate_run(admin, run, table, **fields):
    response = post_calibration(admin, run, table, **fields)
    assert response.status_code == 202, response.text
    return admin.wait_for_result(response.json())


def download_points(admin, run):
    return download_table(admin, f"{run}/points?format=csv")


def compute_rmse(values, truth):
    return np.sqrt(np.nanmean((values.to_numpy() - truth) ** 2))


@pytest.fixture(scope="module")
def run(admin):
    return upload_run(admin, make_veris_export(COORDINATES))


def test_spatial_covariates_reduce_the_error_of_spectrally_inactive_properties(admin):
    rng = np.random.default_rng(1)
    salt, carbon = rng.uniform(10, 40, len(COORDINATES)), rng.uniform(2, 4, len(COORDINATES))
    truth = {
        "SOC": carbon,
        "pH": 4 + carbon / 2 + COORDINATES[:, 1] / 150,
        "Na": 5 * carbon + salt / 2,
    }
    log = np.column_stack([offsets_to_degrees(COORDINATES), salt, salt, salt * 0])
    files = {
        "file": ("field spectra.txt", make_veris_export(COORDINATES, carbon=carbon)),
        "vsec": ("VSEC0001.DAT", pl.DataFrame(log).write_csv(include_header=False, separator="\t")),
    }
    job = admin.request("POST", "/v1/veris/runs", files=files).json()
    run = f"/v1/veris/runs/{admin.wait_for_result(job)['run']}"

    calibrate_run(admin, run, make_core_table(truth), model="located", radius=1)
    spatial_points, diagnostics = (
        download_points(admin, run),
        admin.get(run)["predictions"][0]["cores"],
    )
    admin.wait_for_result(admin.post(f"{run}/predictions", {"model": "located"}))
    spectral_points = download_points(admin, run)

    assert diagnostics["pH"]["position"] > 0.95 and diagnostics["Na"]["conductivity"] > 0.95
    assert (
        max(diagnostics["SOC"]["position"], diagnostics["SOC"]["conductivity"]) < 2 / 3
    )  # The prior.
    for name in ("pH", "Na"):
        assert compute_rmse(spatial_points[name], truth[name]) < 0.7 * compute_rmse(
            spectral_points[name], truth[name]
        )
        is_covered = (spatial_points[f"{name}_lower"] < truth[name]) & (
            spatial_points[f"{name}_upper"] > truth[name]
        )
        assert is_covered.mean() > 0.8
    assert compute_rmse(spatial_points["SOC"], carbon) < 1.1 * compute_rmse(
        spectral_points["SOC"], carbon
    )
    assert spatial_points["version"].unique().to_list() == [1]


def test_uninformative_position_does_not_increase_the_error(admin, run):
    calibrate_run(
        admin,
        run,
        make_core_table({"SOC": compute_true_carbon(COORDINATES)}),
        model="plain",
        radius=1,
    )
    spatial_rmse = compute_rmse(
        download_points(admin, run)["SOC"], compute_true_carbon(COORDINATES)
    )
    admin.wait_for_result(admin.post(f"{run}/predictions", {"model": "plain"}))
    assert spatial_rmse < 1.1 * compute_rmse(
        download_points(admin, run)["SOC"], compute_true_carbon(COORDINATES)
    )


def test_only_a_property_without_spatial_skill_is_flagged(admin):
    rng = np.random.default_rng(2)
    run = upload_run(
        admin, make_veris_export(COORDINATES, carbon=rng.uniform(2, 4, len(COORDINATES)))
    )
    table = make_core_table(
        {"pH": 5 + COORDINATES[:, 1] / 100, "Zn": rng.uniform(1, 2, len(COORDINATES))}
    )

    calibrate_run(admin, run, table, model="blind", radius=1)

    points = download_points(admin, run)
    assert (points["pH_status"] == "ok").mean() > 0.9 and "ok" not in points["Zn_status"]
    [warning] = admin.get(create_map(admin, run))["warnings"]
    assert warning["code"] == "no_better_than_mean" and warning["message"].endswith(": Zn.")


def test_a_parent_is_corrected_by_cores_in_another_unit(admin, model, run):
    truth = compute_true_carbon(COORDINATES) + 0.5

    result = calibrate_run(
        admin, run, make_core_table({"soc (g/kg)": 10 * truth}), model="farm", parent=model
    )

    assert compute_rmse(download_points(admin, run)["SOC"], truth) < 0.15
    version = admin.get(f"/v1/models/farm/versions/{result['version']}")
    assert version["adaptation"]["parent"]["model"] == model
    mean = admin.get(create_map(admin, run))["targets"]["SOC"]
    assert (mean["cores"], mean["unit"]) == (len(CORED_ROWS), "%")
    assert mean["lower"] < truth.mean() < mean["upper"] < mean["lower"] + 0.2


@pytest.mark.parametrize(
    ("rows", "fields", "code"),
    [
        (CORED_ROWS[:2], {}, "too_few_samples"),
        (CORED_ROWS, {"targets": "zinc"}, "unknown_target"),
        (CORED_ROWS, {"parent": "nobody"}, "model_not_found"),
    ],
)
def test_a_rejected_calibration_leaves_no_dataset(admin, run, rows, fields, code):
    dataset_count = admin.get("/v1/datasets")["total"]
    response = post_calibration(
        admin,
        run,
        make_core_table({"SOC": compute_true_carbon(COORDINATES)}, rows),
        model="refused",
        **fields,
    )
    assert (response.json()["code"], admin.get("/v1/datasets")["total"]) == (code, dataset_count)


def test_a_parent_of_other_properties_is_rejected(admin, model, run):
    response = post_calibration(
        admin,
        run,
        make_core_table({"pH": compute_true_carbon(COORDINATES) + 3}),
        model="refused",
        parent=model,
    )
    assert response.json()["detail"].startswith("The parent predicts SOC, and the table has pH.")


def calibrate_on_cores(admin, run, core_count, coverage):
    table = make_core_table({"SOC": compute_true_carbon(COORDINATES)}, CORED_ROWS[:core_count])
    calibrate_run(admin, run, table, model=f"cores-{core_count}", radius=1, coverage=coverage)
    return download_points(admin, run).drop_nulls("SOC")


def test_eight_cores_give_intervals_at_the_default_coverage(admin, run):
    readings = calibrate_on_cores(admin, run, 8, 0.9)
    assert readings.height > 0
    assert readings["SOC_lower"].null_count() == 0


def test_readings_without_intervals_are_mapped_as_caution(admin, run):
    readings = calibrate_on_cores(admin, run, 15, 0.99)
    assert readings["SOC_lower"].null_count() == readings.height > 0
    assert set(readings["status"]) == {"caution"}
    counts = admin.get(create_map(admin, run))["readings"]
    assert counts["used"] == counts["caution"] == readings.height
