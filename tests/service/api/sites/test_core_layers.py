"""Sites, cores and a run's calibration respect depth layers."""

import numpy as np
import polars as pl
import pytest

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import (
    FEATURES,
    compute_true_carbon,
    create_map,
    make_passes,
    make_veris_export,
    offsets_to_degrees,
    upload_run,
)
from soilcal.field.sampling.core_layers import match_layer
from soilcal.formats.tables.metadata.layers import read_layers
from tests.support.field_runs import download_table

COORDINATES = make_passes(step=20)
READING_COUNT = len(COORDINATES)
CARBON = {
    "0-30": compute_true_carbon(COORDINATES),
    "30-60": compute_true_carbon(COORDINATES[::-1]) / 4,
}
CORED_ROWS = np.random.default_rng(0).choice(READING_COUNT, 12, replace=False)
CLAY = np.random.default_rng(1).uniform(20, 30, READING_COUNT)
SPECTRA = {
    layer: 0.4
    + np.c_[carbon / 50, CLAY / 400] @ FEATURES
    + np.random.default_rng(index).normal(0, 0.001, (READING_COUNT, FEATURES.shape[1]))
    for index, (layer, carbon) in enumerate(CARBON.items())
}


def make_table(get_columns):
    position = dict(zip(("longitude", "latitude"), offsets_to_degrees(COORDINATES).T, strict=True))
    return {
        layer: pl.DataFrame(position | get_columns(layer)).insert_column(
            0, pl.lit(layer).alias("depth_cm")
        )
        for layer in CARBON
    }


def make_cores(*layers):
    ids = [f"c{row}" for row in range(READING_COUNT)]
    tables = make_table(lambda layer: {"sample_id": ids, "SOC (%)": CARBON[layer]})
    return pl.concat(tables[layer][CORED_ROWS] for layer in layers)


def post_cores(admin, route, table, **fields):
    return admin.http.post(route, files={"file": ("cores.csv", table.write_csv())}, data=fields)


def download_spectra(admin, response):
    assert response.status_code == 201, response.text
    table = download_table(admin, f"/v1/datasets/{response.json()['id']}/export")
    return table[:, -len(simulated.WAVELENGTHS) :].to_numpy()


def make_run_table():
    bands = [*map(str, simulated.WAVELENGTHS)]
    tables = make_table(lambda layer: dict(zip(bands, SPECTRA[layer].T, strict=True)))
    return pl.concat(tables.values())


@pytest.fixture(scope="module")
def run(admin):
    job = admin.request(
        "POST", "/v1/veris/runs", **simulated.make_csv_form(make_run_table())
    ).json()
    return f"/v1/veris/runs/{admin.wait_for_result(job)['run']}"


@pytest.mark.parametrize(
    ("core", "readings", "expected"),
    [
        ("0-30", ["0-30", "30-60"], [True, False]),
        ("0-20", ["0-30", "30-60"], [True, False]),
        ("20-40", ["0-30", "30-60"], [False, False]),
        ("0-30", ["5 cm", "25 cm", "30 cm"], [True, True, False]),
        ("30-60", ["0-30"], [False]),
        ("b", ["A", "B"], [False, True]),
        ("0-30", ["A", "B"], [False, False]),
        ("", ["0-30", "30-60"], [False, False]),
        ("", ["0-30"], [True]),
        ("0-30", [""], [True]),
    ],
)
def test_a_core_matches_only_readings_of_its_layer(core, readings, expected):
    core_layer, *layers = read_layers({"layer": [core, *readings]}, len(readings) + 1)
    assert match_layer(core_layer, layers).tolist() == expected


def test_sites_of_a_run_with_two_layers_need_a_layer(admin, run):
    assert admin.http.get(f"{run}/sites").json()["code"] == "layer_required"


def test_sites_are_readings_of_the_requested_layer(admin, run):
    top, bottom = (
        download_table(admin, f"{run}/sites?layer={layer}&format=csv") for layer in CARBON
    )
    assert top["reading_id"].max() <= READING_COUNT < bottom["reading_id"].min()
    assert [proposal["layer"] for proposal in admin.get(run)["proposals"]] == ["30-60", "0-30"]


def test_each_core_gets_the_spectrum_of_its_own_layer(admin, run):
    response = post_cores(admin, f"{run}/datasets", make_cores(*CARBON))
    expected = np.vstack([spectra[CORED_ROWS] for spectra in SPECTRA.values()])
    assert download_spectra(admin, response) == pytest.approx(expected, abs=1e-6)


def test_cores_without_a_depth_need_a_layer(admin, run):
    response = post_cores(admin, f"{run}/datasets", make_cores("30-60").drop("depth_cm"))
    assert response.json()["code"] == "layer_required"


def test_the_layer_option_applies_to_cores_without_a_depth(admin, run):
    cores = make_cores("30-60").drop("depth_cm")
    response = post_cores(admin, f"{run}/datasets", cores, layer="30-60")
    assert download_spectra(admin, response) == pytest.approx(
        SPECTRA["30-60"][CORED_ROWS], abs=1e-6
    )


def test_a_calibration_on_both_layers_gives_each_layer_its_own_mean(admin, run):
    job = post_cores(admin, f"{run}/calibrations", make_cores(*CARBON), model="layers").json()
    admin.wait_for_result(job)
    for layer, carbon in CARBON.items():
        mean = admin.get(create_map(admin, run, layer=layer))["targets"]["SOC"]
        assert mean["cores"] == len(CORED_ROWS)
        assert mean["mean"] == pytest.approx(carbon.mean(), abs=0.05)


def test_a_calibration_lists_excluded_cores(admin, run):
    cores = pl.concat([make_cores("0-30"), make_cores("30-60")[:1]])
    cores[1, "longitude"], cores[2, "longitude"], cores[3, "SOC (%)"] = None, 11.7, None

    job = post_cores(admin, f"{run}/calibrations", cores, model="partial", layer="0-30").json()
    admin.wait_for_result(job)

    left_out = admin.get(run)["predictions"][0]["cores"]["SOC"]["left_out"]
    ids = cores["sample_id"]
    assert {core["id"]: core["reason"] for core in left_out} == {
        f"{ids[0]}@30-60 cm": "a layer other than 0-30",
        ids[1]: "no position, and no proposed site's name",
        ids[2]: "no usable reading of soil within 10 m",
        ids[3]: "no usable laboratory value",
    }


def test_a_stock_deeper_than_the_cores_is_rejected(admin):
    run = upload_run(admin, make_veris_export(COORDINATES))
    cores = make_cores("0-30").with_columns(depth_cm=pl.lit("0-10"))
    admin.wait_for_result(post_cores(admin, f"{run}/calibrations", cores, model="shallow").json())

    response = admin.http.post(f"{run}/maps", json={"depth_cm": 30, "bulk_density": 1.3})

    assert response.json()["code"] == "depth_conflict"


def test_cores_of_two_depths_need_a_layer_in_a_run_that_states_none(admin):
    run = upload_run(admin, make_veris_export(COORDINATES))
    response = post_cores(admin, f"{run}/datasets", make_cores(*CARBON))
    assert response.json()["code"] == "layer_required"
