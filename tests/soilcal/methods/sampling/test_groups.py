"""Automatic grouping of dependent rows."""

import numpy as np
import pytest

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    simulate_soils,
)
from soilcal.core.dataset import Column
from soilcal.datasets.reading import DatasetOptions, read_dataset
from soilcal.methods.sampling.groups import GroupBuilder
from tests.support.files import CASES_DIRECTORY

X, Y = simulate_soils(80)
SITE = np.arange(80) // 20


def make_pooled_dataset(**texts):
    """Return four fields, each with its own mean value and an identifying spectral peak."""
    signatures = 0.02 * np.exp(
        -(((POSITIONS - np.array([1200, 1450, 1700, 1950])[:, None]) / 30) ** 2)
    )
    y = np.array([5, 7, 4, 8])[SITE] + np.random.default_rng(0).normal(0, 0.2, 80)
    return make_dataset(
        X + signatures[SITE], y=y, texts={k: [*map(str, v)] for k, v in texts.items()}
    )


def build_groups(dataset, group_by=None):
    return GroupBuilder(dataset, group_by).build_groups("y")


def test_pooled_fields_are_validated_as_new_fields():
    model = calibrate_dataset(make_pooled_dataset(site=SITE)).description
    target = model.targets["y"]
    assert (model.group_by, target.validation.validation_groups) == ("site", 4)
    assert target.validation.rmse > 1.5 and target.verdict.category == "no_better_than_mean"
    assert target.known_site_validation.rmse < target.validation.rmse
    assert "'site' makes 4 groups" in target.notes[-1]


def test_group_by_false_validates_within_the_same_fields():
    same_sites = calibrate_dataset(
        make_pooled_dataset(site=SITE), group_by=False
    ).description.targets["y"]
    assert same_sites.validation.rmse < 0.3 and same_sites.known_site_validation is None


@pytest.mark.parametrize("name", ["Site ID", "field_name", "FARM", "core no.", "soil_profile"])
def test_site_column_is_detected_by_its_header(name):
    assert build_groups(make_pooled_dataset(**{name: SITE})).sites.tolist() == SITE.tolist()


@pytest.mark.parametrize(
    "texts", [{"field_capacity": SITE}, {"site": ["A"] * 80}, {"site": range(80)}]
)
def test_other_columns_make_no_groups(texts):
    assert build_groups(make_pooled_dataset(**texts)).column is None


def test_fields_of_one_name_on_two_farms_are_two_fields():
    groups = build_groups(
        make_pooled_dataset(farm=SITE // 2, field=SITE % 2, core=np.arange(80) % 20 // 2)
    )
    assert (groups.column, groups.sites.tolist()) == ("field", SITE.tolist())


def test_each_of_two_sites_is_predicted_from_the_other():
    target = calibrate_dataset(make_pooled_dataset(site=SITE // 2)).description.targets["y"]
    assert target.validation.validation_groups == 2


def test_user_defined_split_may_divide_sites():
    split = {"method": "column", "column": "part", "test": "1"}
    dataset = make_pooled_dataset(site=SITE, part=np.arange(80) % 2)
    target = calibrate_dataset(dataset, validation=split).description.targets["y"]
    assert target.validation.calibration_samples == 40
    assert target.random_validation.validation_groups == 4
    assert target.verdict.category == "no_better_than_mean"


def test_chance_ties_do_not_chain_sites():
    options = DatasetOptions(signal="reflectance")
    dataset, _ = read_dataset([CASES_DIRECTORY / "sites_chance_ties.csv"], None, options)
    model = calibrate_dataset(dataset, targets=["SOC"], group_by="site")
    assert model.description.targets["SOC"].validation.validation_groups == 4


@pytest.mark.parametrize("values", ["rounded", "distinct"])
def test_real_replicates_are_detected_from_spectra(values):
    dataset, rng = load_soils("yamsys_mir"), np.random.default_rng(0)
    scans = dataset.select_rows(
        rng.permutation(np.flatnonzero(np.isfinite(dataset.get_target("pH").values)))
    )
    y = scans.get_target("pH").values
    y = y.round(1) if values == "rounded" else y + rng.normal(0, 0.05, len(y))
    column = Column(values=y, below_limit=np.zeros(len(y), bool))
    detected = build_groups(scans.model_copy(update={"numbers": {"y": column}, "texts": {}})).soils
    expected = scans.texts["soil_id"]
    assert len(set(expected)) == 80
    assert len(set(detected)) >= 76 and len(set(zip(expected, detected, strict=True))) <= 84


@pytest.mark.parametrize("values", ["rounded", "distinct"])
def test_simulated_repacking_is_detected_from_spectra(values):
    """Three scans of each of 80 real soils differ by a random gain, offset and noise."""
    dataset, rng = load_soils("limesoda_sl125"), np.random.default_rng(0)
    expected = rng.permutation(np.repeat(np.arange(80), 3))
    x = dataset.spectra.to_signal("absorbance").values[expected, ::10]
    x = x * rng.normal(1, 0.01, (240, 1)) + rng.normal(0, 0.005, (240, 1))
    x += rng.normal(0, 2e-4, x.shape)
    y = dataset.numbers["pH"].values[expected]
    y = y.round(1) if values == "rounded" else y + rng.normal(0, 0.05, len(y))
    detected = build_groups(make_dataset(x, dataset.spectra.grid.positions[::10], y=y)).soils
    assert len(set(detected)) >= 76 and len(set(zip(expected, detected, strict=True))) <= 84


def test_subsamples_with_distinct_values_do_not_inflate_validation():
    rng, soil = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    y = rng.normal(5, 1, 30)[soil] + rng.normal(0, 0.1, 90)
    dataset = make_dataset(X[soil] + rng.normal(0, 1e-4, (90, 60)), y=y)
    assert build_groups(dataset).soils.tolist() == soil.tolist()
    assert calibrate_dataset(dataset, recipe="auto").description.targets["y"].validation.r2 < 0.2


@pytest.mark.parametrize("count", [10, 25, None])
@pytest.mark.parametrize(("name", "target"), [("geeves", "clay"), ("limesoda_sl125", "Clay")])
def test_different_soils_are_not_grouped(name, target, count):
    dataset = load_soils(name)
    rows = np.random.default_rng(0).permutation(len(dataset.ids))[:count]
    soils = GroupBuilder(dataset.select_rows(rows), None).build_groups(target).soils
    assert len(set(soils)) >= 0.98 * len(rows)


@pytest.mark.parametrize(
    ("name", "target"), [("geeves", "total_carbon"), ("nirsoil", "Ciso"), ("limesoda_sp231", "SOM")]
)
def test_ties_in_a_single_skewed_property_are_not_replicates(name, target):
    """Compare with the groups from all properties, since nirsoil has real replicates."""
    dataset = load_soils(name)
    dataset = dataset.select_rows(np.flatnonzero(np.isfinite(dataset.get_target(target).values)))
    single_property = dataset.model_copy(
        update={"numbers": {"y": dataset.get_target(target)}, "texts": {}}
    )
    assert len(set(build_groups(single_property).soils)) >= 0.95 * len(
        set(GroupBuilder(dataset, None).build_groups(target).soils)
    )
