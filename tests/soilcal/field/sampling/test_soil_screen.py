"""Readings that are not soil get no site, and enter neither a core nor the domain."""

import numpy as np
import pytest

from benchmarks.harness.reference_data import LIMESODA_NAMES, load_soils
from benchmarks.harness.simulated_fields import make_passes, offsets_to_degrees, upload_run
from benchmarks.harness.veris_files import make_field_spectra
from soilcal.field.sampling.soil_screen import compute_screen_features, find_non_soil
from tests.support.field_runs import download_table

DATASET_NAMES = [*LIMESODA_NAMES, "geeves", "icraf_isric", "south_africa_visnir", "yamsys_mir"]


def make_non_soil(band_count):
    """Return the reflectance of dark frames, reference panels and noise."""
    rng = np.random.default_rng(0)
    levels_and_noise = [(0.005, 0.001), (0.02, 0.002), (0.99, 0.003), (0.4, 0.0001), (0.4, 0.1)]
    rows = [rng.normal(level, noise, band_count) for level, noise in levels_and_noise]
    return np.array([*rows, rng.uniform(0.05, 0.8, band_count)]).clip(0.001)


@pytest.mark.parametrize("name", DATASET_NAMES)
def test_only_non_soil_readings_are_flagged_among_real_soils(name):
    soils = load_soils(name).spectra.to_signal("reflectance")
    values = np.vstack([soils.values, make_non_soil(len(soils.grid))])

    features = compute_screen_features(soils.model_copy(update={"values": values}))

    assert np.flatnonzero(find_non_soil(features)).tolist() == [*range(len(soils), len(values))]


@pytest.fixture(scope="module")
def contaminated_run(admin):
    """A run of real soils 5 m apart: its route, non-soil rows, absorbance and organic matter."""
    dataset, coordinates = load_soils("limesoda_sp231"), make_passes(width=100, length=145)
    spectra = dataset.spectra.select_rows(np.arange(len(coordinates))).to_signal("reflectance")
    non_soil_rows = np.arange(5, 180, 15)
    spectra.values[non_soil_rows] = np.tile(make_non_soil(len(spectra.grid)), (2, 1))
    spectra = spectra.to_signal("absorbance")
    run = upload_run(admin, make_field_spectra(spectra, *offsets_to_degrees(coordinates).T))
    som = dataset.numbers["SOM"].values[: len(coordinates)]
    return run, non_soil_rows, spectra.values, som


def make_cores(rows, som):
    coordinates = offsets_to_degrees(make_passes(width=100, length=145)[rows]).tolist()
    return [
        {
            "id": f"c{row}",
            "longitude": east,
            "latitude": north,
            "values": {"SOM": som[row]},
        }
        for row, (east, north) in zip(rows, coordinates, strict=True)
    ]


def test_no_site_is_proposed_on_a_non_soil_reading(admin, contaminated_run):
    run, non_soil_rows, _, _ = contaminated_run
    sites = download_table(admin, f"{run}/sites?count=168&format=csv")
    assert set(range(180)) - set(sites["reading_id"] - 1) == set(non_soil_rows)


def test_a_cores_spectrum_omits_a_non_soil_reading(admin, contaminated_run):
    run, _, absorbance, som = contaminated_run

    dataset = admin.post(f"{run}/datasets", {"sites": make_cores([5, 65], som), "radius": 6})

    table = download_table(admin, f"/v1/datasets/{dataset['id']}/export")
    expected = [absorbance[[row - 1, row + 1]].mean(axis=0) for row in (5, 65)]
    assert table[:, -absorbance.shape[1] :].to_numpy() == pytest.approx(
        np.array(expected), abs=1e-5
    )
    assert "not_soil" in [warning["code"] for warning in dataset["warnings"]]


def test_non_soil_readings_beside_cores_are_rejected_after_calibration(admin, contaminated_run):
    run, non_soil_rows, _, som = contaminated_run
    cores = make_cores([*(non_soil_rows + 1), 28, 103, 163], som)

    admin.wait_for_result(
        admin.post(f"{run}/calibrations", {"sites": cores, "model": "contaminated"})
    )

    statuses = download_table(admin, f"{run}/points?format=csv")["status"]
    assert set(statuses[non_soil_rows]) == {"rejected"}
    assert (statuses == "rejected").sum() < 0.1 * len(statuses)
