"""Carbon stocks, and maps of one depth layer."""

import numpy as np
import polars as pl
import pytest

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import (
    FEATURES,
    create_map,
    make_passes,
    offsets_to_degrees,
)
from soilcal.core.errors import InputError
from soilcal.field.mapping.schemas import MapOptions
from soilcal.field.mapping.stock import compute_stocks
from soilcal.field.mapping.survey import Cores, GeoreferencedResults, Survey, SurveyedProperty
from soilcal.formats.tables.metadata.layers import Layer
from tests.support.batch_requests import submit_batch, wait_for_batch
from tests.support.files import assert_input_error

COORDINATES = make_passes(250, 200, 25, 25)
READING_COUNT = len(COORDINATES)
CARBON = 1 + COORDINATES[:, 0] / 62.5
DENSITY = 1 / (0.5 + 0.15 * CARBON)
TOPSOIL = Layer(0, 10, has_unit=True)


def make_property(values, unit="%", cores=None):
    return SurveyedProperty(
        unit=unit, values=values, errors=np.full(READING_COUNT, 0.1), cores=cores
    )


def make_survey(properties=None, layer=TOPSOIL, density=None):
    layers = layer if isinstance(layer, list) else [layer] * READING_COUNT
    properties = properties or {"SOC": make_property(CARBON)}
    results = GeoreferencedResults(
        offsets_to_degrees(COORDINATES),
        np.zeros(READING_COUNT, bool),
        properties,
        layers,
        np.full(READING_COUNT, np.nan) if density is None else density,
    )
    return Survey.from_results(results, None, 10)


def make_cores(**fields):
    observed = CARBON[::7]
    return Cores(
        places=offsets_to_degrees(COORDINATES[::7]), observed=observed, held_out=observed, **fields
    )


def compute_values(survey, **options):
    [stock] = compute_stocks(survey, MapOptions(**options)).values()
    return stock.surveyed.values


def make_table(carbon, **columns):
    spectra = 0.4 + np.column_stack([carbon / 50, np.full(READING_COUNT, 25 / 400)]) @ FEATURES
    spectra += np.random.default_rng(0).normal(0, 0.001, spectra.shape)
    longitude, latitude = offsets_to_degrees(COORDINATES).T
    details = {"sample_id": [f"S{row}" for row in range(READING_COUNT)]}
    details |= {"longitude": longitude, "latitude": latitude} | columns
    bands = dict(zip(map(str, simulated.WAVELENGTHS), spectra.T, strict=True))
    return pl.DataFrame(details | bands)


def upload_source(admin, model, kind, table):
    if kind == "run":
        form = simulated.make_csv_form(table, model=model)
        job = admin.request("POST", "/v1/veris/runs", **form).json()
        return f"/v1/veris/runs/{admin.wait_for_result(job)['run']}"
    body = simulated.make_json_samples(table)
    details = table.drop("sample_id", *map(str, simulated.WAVELENGTHS)).to_dicts()
    fields = ("longitude", "latitude", "depth_top_cm", "depth_bottom_cm")
    for sample, row in zip(body["samples"], details, strict=True):
        sample |= {name: row.pop(name) for name in fields if name in row} | {"metadata": row}
    return wait_for_batch(admin, submit_batch(admin, model, body))


@pytest.mark.parametrize(
    ("layer", "depth_cm", "expected_cm"),
    [
        (TOPSOIL, None, 10),
        (TOPSOIL, 10, 10),
        (Layer(30, 50, has_unit=True), None, 20),
        (Layer(0, 6), 15, 15),
        (Layer(20, 20, is_point=True), 20, 20),
        (Layer(label="A"), 25, 25),
    ],
)
def test_stock_has_the_sampled_thickness(layer, depth_cm, expected_cm):
    # 1% of 1 cm at 1 g/cm³ is 1 t/ha.
    values = compute_values(make_survey(layer=layer), depth_cm=depth_cm, bulk_density=1.2)
    assert values == pytest.approx(CARBON * 1.2 * expected_cm)


@pytest.mark.parametrize(
    ("layer", "depth_cm", "code"),
    [
        (TOPSOIL, 30, "depth_conflict"),
        (TOPSOIL, 5, "depth_conflict"),
        (Layer(0, 10), 30, "depth_conflict"),
        (Layer(5, 5, has_unit=True, is_point=True), 30, "depth_conflict"),
        (Layer(0, 6), None, "depth_required"),
        (Layer(), None, "depth_required"),
    ],
)
def test_stock_is_not_extrapolated(layer, depth_cm, code):
    with assert_input_error(code):
        compute_values(make_survey(layer=layer), depth_cm=depth_cm, bulk_density=1.2)


def test_readings_without_a_depth_take_that_of_the_cores():
    cores = make_cores(layers=[TOPSOIL] * len(CARBON[::7]))
    survey = make_survey({"SOC": make_property(CARBON, cores=cores)}, Layer())
    assert compute_values(survey, bulk_density=1.2) == pytest.approx(12 * CARBON)


def test_a_horizon_of_varying_depth_has_each_samples_thickness():
    thickness = 20 + np.arange(READING_COUNT) % 3 * 5
    survey = make_survey(layer=[Layer(0, float(cm), "A", True) for cm in thickness])
    assert compute_values(survey, bulk_density=1) == pytest.approx(CARBON * thickness)


@pytest.mark.parametrize(
    "name", ["Clay", "clay <2um", "OM", "Organic matter", "Humus", "LOI", "Total N", "C/N", "pH",
             "CaCO3", "P", "SOC change"],
)  # fmt: skip
def test_another_property_cannot_be_named_as_carbon(name):
    with assert_input_error("carbon_required"):
        compute_values(make_survey({name: make_property(CARBON)}), carbon=name, bulk_density=1)


@pytest.mark.parametrize("name", ["Kohlenstoff", "SIC", "Corg", "Total carbon"])
def test_carbon_can_be_named(name):
    survey = make_survey({name: make_property(10 * CARBON, "g/kg")})
    assert compute_values(survey, carbon=name, bulk_density=1) == pytest.approx(10 * CARBON)


def test_organic_matter_is_not_offered_as_carbon():
    survey = make_survey({name: make_property(CARBON) for name in ("OM", "Clay", "Kohlenstoff")})
    with pytest.raises(InputError, match=r"of: Kohlenstoff\. Organic matter is only about half"):
        compute_values(survey, bulk_density=1)


@pytest.mark.parametrize("source", ["measured", "partly measured", "predicted", "cores"])
def test_density_per_sample_takes_precedence_over_the_option(source):
    cores = make_cores(bulk_density=DENSITY[::7]) if source == "cores" else None
    properties = {"SOC": make_property(CARBON, cores=cores)}
    if source == "predicted":
        properties["Bulk density"] = make_property(1000 * DENSITY, "kg/m3")
    partial = np.where(np.arange(READING_COUNT) % 7, np.nan, DENSITY)
    measured = {"measured": DENSITY, "partly measured": partial}.get(source)
    values = compute_values(make_survey(properties, density=measured), bulk_density=1.5)
    assert values == pytest.approx(10 * CARBON * DENSITY)


def test_unrequested_stock_is_omitted_without_a_density():
    assert compute_stocks(make_survey(), MapOptions()) == {}


@pytest.mark.parametrize("kind", ["run", "batch"])
def test_the_field_stock_is_computed_per_sample(admin, model, kind):
    columns = {"depth_top_cm": 0, "depth_bottom_cm": 10, "Bulk density (g/cm3)": DENSITY}
    source = upload_source(admin, model, kind, make_table(CARBON, **columns))
    route = create_map(admin, source)

    carbon, expected = admin.get(route)["targets"]["SOC"], np.mean(10 * CARBON * DENSITY)
    assert 10 * CARBON.mean() * DENSITY.mean() > 1.08 * expected
    assert carbon["stock"]["mean"] == pytest.approx(expected, rel=0.02)
    assert carbon["stock"]["lower"] < expected < carbon["stock"]["upper"]
    report = admin.request("GET", f"{route}/report").text
    assert (
        "0-10 cm, from the samples" in report and f"measured ({READING_COUNT} readings)" in report
    )
    problem = admin.http.post(f"{source}/maps", json={"depth_cm": 30}).json()
    assert problem["code"] == "depth_conflict"


@pytest.mark.parametrize("kind", ["run", "batch"])
@pytest.mark.parametrize(
    ("upper", "lower", "layer", "expected_list"),
    [
        ({"layer": "A"}, {"layer": "B"}, "B", "A, B"),
        ({"depth_cm": "0-30"}, {"depth_cm": "30-60"}, "30-60", "0-30 cm, 30-60 cm"),
    ],
    ids=["labels", "depths"],
)
def test_a_map_is_of_one_layer(admin, model, kind, upper, lower, layer, expected_list):
    table = pl.concat([make_table(CARBON, **upper), make_table(1 + CARBON / 5, **lower)])
    source = upload_source(admin, model, kind, table)

    problem = admin.http.post(f"{source}/maps").json()
    assert problem["code"] == "layer_required" and expected_list in problem["detail"]
    field_map = admin.get(create_map(admin, source, layer=layer))
    assert field_map["layer"].startswith(layer) and field_map["readings"]["used"] == READING_COUNT
    assert field_map["targets"]["SOC"]["mean"] == pytest.approx(1.6, abs=0.05)


def test_a_label_that_covers_stacked_depths_is_rejected(admin, model):
    parts = [make_table(CARBON, horizon="A", depth_cm=depth) for depth in ("0-10", "10-20")]
    source = upload_source(admin, model, "run", pl.concat(parts))
    problem = admin.http.post(f"{source}/maps", json={"layer": "A"}).json()
    assert problem["code"] == "layer_required" and "A 0-10 cm, A 10-20 cm" in problem["detail"]


def test_a_map_is_of_one_year(admin, model):
    surveys = {"2022-04-01": CARBON, "2027-04-01": 1 + CARBON / 5}
    table = pl.concat([make_table(carbon, sampling_date=day) for day, carbon in surveys.items()])
    source = upload_source(admin, model, "batch", table)

    problem = admin.http.post(f"{source}/maps").json()
    assert problem["code"] == "year_required" and "2022, 2027" in problem["detail"]
    carbon = admin.get(create_map(admin, source, year=2027))["targets"]["SOC"]
    assert carbon["mean"] == pytest.approx(1.6, abs=0.05)


def test_sampling_that_spans_new_year_is_one_survey(admin, model):
    days = np.where(np.arange(READING_COUNT) < 50, "2026-12-29", "2027-01-04")
    source = upload_source(admin, model, "run", make_table(CARBON, sampling_date=days))
    assert admin.get(create_map(admin, source))["readings"]["used"] == READING_COUNT
