"""A field's mean: the estimator, its strata, and which cores count."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from pyproj import Transformer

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
from soilcal.field.mapping.means import KrigedSurface
from soilcal.field.mapping.survey import Cores
from soilcal.field.sampling.sites import FieldReadings, propose_sites
from soilcal.field.sampling.strata import Strata, assign_cells_to_cores, find_cored_proposal
from soilcal.formats.limits import Limits
from soilcal.formats.run import read_run
from soilcal.formats.scans import ReadOptions
from soilcal.formats.unpack import Upload

COORDINATES = make_passes(step=20)
CORED_ROWS = np.random.default_rng(0).choice(len(COORDINATES), 15, replace=False)
LINE = np.column_stack([50.0 * np.arange(10), np.zeros(10)])
LABELS = np.array([0, 1, 2, 0, 3, 4, 0, 1, 2, 0])


def compute_mean(values, rows, observed, **predictions):
    cores = Cores(places=LINE[rows], observed=observed[rows], **predictions)
    strata = Strata(coordinates=LINE, labels=LABELS, site_rows=rows)
    surface = KrigedSurface(LINE, values, np.zeros(10), np.ones(10), 10, values, cores, strata)
    return surface.estimate_mean(np.ones(10, bool), 0.9)


def test_the_mean_over_all_possible_draws_is_the_true_mean():
    truth = np.random.default_rng(0).lognormal(1, 1, 10)
    values = np.minimum(truth, 3)  # The model misses the upper tail.
    draws = map(np.array, product(*(np.flatnonzero(label == LABELS) for label in range(5))))

    means = [
        compute_mean(values, rows, truth, held_out=values[rows], fitted=values[rows]).mean
        for rows in draws
    ]

    assert values.mean() < 0.8 * truth.mean()
    assert np.mean(means) == pytest.approx(truth.mean())


@pytest.mark.parametrize(("excess", "expected_overfit"), [(0, 0), (0.4, 0.3), (4, 1), (-0.4, 0)])
def test_a_cores_overfit_is_its_excess_over_its_stratum_up_to_the_pull(excess, expected_overfit):
    """The first core is one of four readings in its stratum, and pulled the model by 1."""
    rows, values = np.array([0, 1, 2, 4, 5]), np.full(10, 2.0)
    values[0] += excess
    held_out = values[rows] - [1, 0, 0, 0, 0]

    mean = compute_mean(values, rows, values, held_out=held_out, fitted=values[rows])

    assert mean.mean == pytest.approx(values.mean() + 0.4 * expected_overfit)


def test_drift_since_the_cores_were_scanned_only_widens_the_interval():
    rows, before, after = np.array([0, 1, 2, 4, 5]), np.full(10, 2.0), np.full(10, 3.0)
    predictions = {"held_out": before[:5], "fitted": before[:5], "at_readings": after[:5]}
    mean = compute_mean(after, rows, before, **predictions)
    assert mean.mean == pytest.approx(3) and mean.lower < 2


def test_a_stratum_without_a_core_is_represented_by_the_nearest_core():
    strata = Strata(coordinates=LINE, labels=LABELS, site_rows=np.array([0, 1, 2, 4, 5]))
    cores = LINE[[0, 1, 4, 5]] + 3
    assert assign_cells_to_cores(LINE, cores, strata).tolist() == [0, 1, 1, 0, 2, 3, 0, 1, 3, 0]


@pytest.mark.parametrize(("rows", "expected"), [([0, 1, 2], "a"), ([2, 3, 4], "b"), ([9], None)])
def test_the_cored_proposal_is_found_by_position(rows, expected):
    sites = [(*position, "id") for position in offsets_to_degrees(LINE)]
    proposals = {"a": sites[:3], "b": sites[2:6]}
    assert find_cored_proposal(proposals, offsets_to_degrees(LINE[rows] + 3)) == expected


def test_sites_are_drawn_from_the_tails_without_bias(tmp_path):
    carbon = np.random.default_rng(0).lognormal(1, 0.6, len(COORDINATES))
    (path := tmp_path / "run.txt").write_bytes(make_veris_export(COORDINATES, carbon=carbon))
    chunks = list(read_run(Upload(path.name, path), ReadOptions(), Limits()))
    field, tail_fractions = FieldReadings(lambda: chunks), []
    is_extreme = np.abs(carbon.argsort().argsort() / len(carbon) - 0.5) > 0.4

    for seed in range(200):
        strata = propose_sites(field, 1, seed)[1]
        tail_fractions.append(is_extreme[strata.site_rows].mean())

    assert np.mean(tail_fractions) == pytest.approx(is_extreme.mean(), abs=0.08)


@pytest.fixture(scope="module")
def run(admin):
    return upload_run(admin, make_veris_export(COORDINATES))


def test_a_field_of_two_soils_gets_its_true_mean_from_proposed_sites(admin):
    """A fifth of the readings, scattered over the field, are a soil with a far higher value."""
    is_rich = np.random.default_rng(0).random(len(COORDINATES)) < 0.2
    run = upload_run(admin, make_veris_export(COORDINATES, carbon=np.where(is_rich, 12.0, 2.0)))
    sites = [site["properties"] for site in admin.get(f"{run}/sites", count=10)["features"]]
    truth = np.where(is_rich, 12.0, 2.0) + np.random.default_rng(1).normal(
        0, 0.05, len(COORDINATES)
    )
    cores = [
        {"id": site["sample_id"], "values": {"SOC": truth[int(site["reading_id"]) - 1]}}
        for site in sites
    ]

    admin.wait_for_result(admin.post(f"{run}/calibrations", {"sites": cores, "model": "strata"}))

    mean = admin.get(create_map(admin, run))["targets"]["SOC"]
    assert mean["cores"] == 10 and mean["core_adjustment"] != 0
    assert mean["mean"] == pytest.approx(truth.mean(), rel=0.03)


def map_with_utm_cores(admin, run, model, missing_count=0, **fields):
    transformer = Transformer.from_crs(4326, 32632, always_xy=True)
    east, north = transformer.transform(*offsets_to_degrees(COORDINATES[CORED_ROWS]).T)
    east[:missing_count] = np.nan
    carbon, rng = compute_true_carbon(COORDINATES[CORED_ROWS]), np.random.default_rng(0)
    spectra = 0.4 + np.c_[carbon / 50, rng.uniform(20, 30, 15) / 400] @ FEATURES
    spectra += rng.normal(0, 0.001, spectra.shape)
    columns = {"sample_id": [f"c{row}" for row in range(15)], "x": east, "y": north, "SOC": carbon}
    table = pl.DataFrame(
        columns | dict(zip(map(str, simulated.WAVELENGTHS), spectra.T, strict=True))
    )
    simulated.calibrate_model(
        admin, simulated.upload_dataset(admin, table.fill_nan(None), **fields), model
    )
    admin.wait_for_result(admin.post(f"{run}/predictions", {"model": model}))
    summary = admin.get(create_map(admin, run))
    warnings = {warning["code"]: warning["message"] for warning in summary["warnings"]}
    return summary["targets"]["SOC"]["cores"], warnings.get("cores_not_located")


def test_cores_with_utm_coordinates_are_used(admin, run):
    assert map_with_utm_cores(admin, run, "utm", crs="EPSG:32632") == (15, None)


def test_cores_without_a_crs_are_listed_in_a_warning(admin, run):
    core_count, message = map_with_utm_cores(admin, run, "utm-no-crs")
    assert core_count == 0 and "crs" in message and "(15): c0, c1" in message


def test_a_core_without_a_position_is_listed_in_a_warning(admin, run):
    core_count, message = map_with_utm_cores(admin, run, "utm-gap", 1, crs="EPSG:32632")
    assert core_count == 14 and message.endswith("(1): c0.")
