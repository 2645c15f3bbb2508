import json
import subprocess

import numpy as np
import pytest
import shapely
from pyproj import Geod
from shapely.geometry import shape

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import (
    MUNICH,
    PAMPAS,
    compute_true_carbon,
    create_map,
    make_passes,
    make_rectangle,
    make_veris_export,
    offsets_to_degrees,
    upload_run,
)
from tests.support.batch_requests import submit_batch, wait_for_batch

PROBE_POINTS = [(70, 140), (70, 30), (250, 140), (150, 100)]
# The west is sampled six times as densely as the rest.
UNEVEN_COORDINATES = np.vstack([make_passes(), make_passes(100, 200, 20, 1)])
BOUNDARY = make_rectangle(10, 10, 290, 190)
SOILS = simulated.make_soil_table(60)


def run_gdal(*command):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout


def download_file(admin, route, path):
    path.write_bytes(admin.request("GET", route).content)
    return path


def compute_hectares(geometry):
    return Geod(ellps="WGS84").geometry_area_perimeter(shape(geometry))[0] / 1e4


@pytest.fixture(scope="module")
def run(admin, model):
    """A run with one GPS fix 38 km from the field."""
    coordinates = np.vstack([make_passes(), [(38_000, 0)]])
    return upload_run(
        admin,
        make_veris_export(coordinates, carbon=np.append(compute_true_carbon(make_passes()), 3)),
        model=model,
    )


@pytest.fixture(scope="module")
def map_route(admin, run):
    return create_map(admin, run, depth_cm=30, bulk_density=1.25)


@pytest.mark.parametrize("origin", [MUNICH, PAMPAS])
def test_gdal_reads_the_true_values_at_their_coordinates(admin, model, origin, tmp_path):
    route = create_map(
        admin,
        upload_run(admin, make_veris_export(make_passes(), origin), model=model),
        zones=4,
        least_area=0.2,
    )
    raster = download_file(admin, f"{route}/raster?target=SOC", tmp_path / "map.tif")
    zones = download_file(
        admin, f"{route}/zones?format=shapefile&rates=120,90.5,60,0", tmp_path / "z.zip"
    )

    info = json.loads(run_gdal("gdalinfo", "-json", raster))
    assert info["stac"]["proj:epsg"] == (32632 if origin == MUNICH else 32720)
    assert [band["unit"] for band in info["bands"]] == ["%", "%"]
    assert {"model": model, "version": "1"}.items() <= info["metadata"][""].items()
    rates = []
    for (east, north), expected in zip(
        offsets_to_degrees(PROBE_POINTS, origin), compute_true_carbon(PROBE_POINTS), strict=True
    ):
        value, error = run_gdal(
            "gdallocationinfo", "-valonly", "-wgs84", raster, east, north
        ).split()
        assert float(value) == pytest.approx(expected, abs=0.06) and 0 < float(error) < 0.2
        spatial_filter = ("-spat", east, north, east + 1e-7, north + 1e-7)
        output = run_gdal(
            "ogr2ogr", "-f", "GeoJSON", "/vsistdout/", f"/vsizip/{zones}", *spatial_filter
        )
        [zone] = (feature["properties"] for feature in json.loads(output)["features"])
        assert zone["SOC"] == pytest.approx(expected, abs=0.8)
        rates.append(zone["rate"])
    assert rates[:2] == [0, 120]
    assert 'ID["EPSG",4326]' in run_gdal("ogrinfo", "-so", "-al", f"/vsizip/{zones}")


def test_a_position_outlier_is_excluded_from_the_map(admin, map_route):
    field_map = admin.get(map_route)
    assert (field_map["readings"]["stray_fix"], field_map["readings"]["used"]) == (
        1,
        len(make_passes()),
    )
    assert field_map["area_ha"] == pytest.approx(320 * 220 / 1e4, rel=0.03)
    preview = admin.get(f"{map_route}/picture")
    assert len(preview["cells"]) > 0.9 * preview["width"] * preview["height"]


def test_carbon_mean_is_converted_to_a_stock(admin, map_route):
    carbon = admin.get(map_route)["targets"]["SOC"]
    # 30 cm at 1.25 g/cm³ is 3,750 t of soil a hectare.
    assert carbon["stock"] == pytest.approx({key: 37.5 * carbon[key] for key in carbon["stock"]})


@pytest.fixture(scope="module")
def zoned_map_route(admin, model):
    run = upload_run(admin, make_veris_export(UNEVEN_COORDINATES), model=model)
    return create_map(admin, run, boundary=BOUNDARY, zones=4, least_area=0.5, cell_size=4)


def test_field_mean_is_weighted_by_area(admin, zoned_map_route):
    carbon = admin.get(zoned_map_route)["targets"]["SOC"]
    expected = compute_true_carbon(make_passes(280, 180, 1, 1) + 10).mean()
    reading_mean = compute_true_carbon(UNEVEN_COORDINATES).mean()
    assert carbon["mean"] == pytest.approx(expected, abs=0.02) != reading_mean
    assert carbon["lower"] < expected < carbon["upper"]


def test_readings_outside_the_boundary_are_counted(admin, zoned_map_route):
    assert admin.get(zoned_map_route)["readings"]["outside_boundary"] > 0


def test_zones_partition_the_boundary(admin, zoned_map_route):
    zones = admin.get(zoned_map_route)["zones"]
    polygons = [zone["geometry"] for zone in admin.get(f"{zoned_map_route}/zones")["features"]]
    assert [polygon["type"] for polygon in polygons] == ["Polygon"] * 4
    areas = [*map(compute_hectares, polygons)]
    assert areas == pytest.approx([zone["area_ha"] for zone in zones], rel=2e-3)
    assert min(areas) >= 0.5 and sum(areas) == pytest.approx(compute_hectares(BOUNDARY), rel=1e-4)
    union = shapely.union_all([*map(shape, polygons)])
    assert union.symmetric_difference(shape(BOUNDARY)).area < 1e-4 * union.area


def test_zones_are_ordered_by_mean(admin, zoned_map_route):
    means = [zone["targets"]["SOC"]["mean"] for zone in admin.get(zoned_map_route)["zones"]]
    assert means == sorted(means)


def test_zone_means_average_to_the_field_mean(admin, zoned_map_route):
    field_map = admin.get(zoned_map_route)
    means = [zone["targets"]["SOC"]["mean"] for zone in field_map["zones"]]
    mean = np.average(means, weights=[zone["area_ha"] for zone in field_map["zones"]])
    assert mean == pytest.approx(field_map["targets"]["SOC"]["mean"], abs=0.01)


def test_zones_cover_a_plot_beyond_a_narrow_track(admin, run, tmp_path):
    plots = [
        make_rectangle(0, 0, 280, 200)["coordinates"],
        make_rectangle(281, 0, 300, 200)["coordinates"],
    ]
    boundary = {"type": "MultiPolygon", "coordinates": plots}
    route = create_map(admin, run, boundary=boundary, cell_size=10)
    zones = download_file(admin, f"{route}/zones?format=shapefile", tmp_path / "z.zip")
    collection = json.loads(run_gdal("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", f"/vsizip/{zones}"))
    covered_hectares = sum(
        abs(compute_hectares(zone["geometry"])) for zone in collection["features"]
    )
    assert covered_hectares == pytest.approx(compute_hectares(boundary), rel=1e-4)


def test_area_far_from_any_reading_is_not_mapped(admin, run):
    boundary = json.dumps(make_rectangle(0, 0, 700, 200))
    job = admin.request("POST", f"{run}/maps", files={"boundary": ("farm.geojson", boundary)})
    field_map = admin.get(f"/v1/maps/{admin.wait_for_result(job.json())['map']}")
    assert field_map["area_ha"] == pytest.approx(7, abs=0.2)
    assert field_map["warnings"][0]["message"].startswith("50% of the area")


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"boundary": make_rectangle(0, 0, 300, 200, PAMPAS)}, "outside_boundary"),
        ({"boundary": {"type": "Point", "coordinates": [11, 48]}}, "bad_boundary"),
        ({"cell_size": 0.01}, "raster_too_large"),
        ({"cell_size": 500}, "cells_too_large"),
        ({"least_area": 50}, "zones_too_large"),
        ({"zone_by": "zinc"}, "unknown_target"),
        ({"depth_cm": 30}, "bulk_density_required"),
        ({"depth_cm": 30, "bulk_density": 1250}, "invalid_request"),
        ({"prediction": "another"}, "prediction_not_found"),
    ],
)
def test_invalid_map_options_are_rejected_before_the_job_starts(admin, run, options, code):
    assert admin.http.post(f"{run}/maps", json=options).json()["code"] == code


@pytest.mark.parametrize("rates", ["1,2", "1,2,-3", "1,2,nan", "1;2;3"])
def test_invalid_rates_are_rejected(admin, map_route, rates):
    assert (
        admin.http.get(f"{map_route}/zones", params={"rates": rates}).json()["code"] == "bad_rates"
    )


def test_the_report_shows_the_maps_figures(admin, map_route):
    page = admin.request("GET", f"{map_route}/report?rates=120,90,60").text
    field_map = admin.get(map_route)
    for region in (field_map, *field_map["zones"]):
        assert f"<b>{region['targets']['SOC']['reported']}</b>" in page
    assert "Stray fix: 1" in page and "<td>90</td>" in page


def test_the_report_escapes_user_text(admin, map_route):
    page = admin.request("GET", f"{map_route}/report?rates=120,90,60&rate_unit=<i>kg").text
    assert "&lt;i&gt;kg" in page and "<i>kg" not in page


def test_all_exports_share_one_legend(admin, map_route, tmp_path):
    legend = admin.get(f"{map_route}/picture")["value_legend"]
    page = admin.request("GET", f"{map_route}/report").text
    raster = download_file(admin, f"{map_route}/raster", tmp_path / "map.tif")
    tags = json.loads(run_gdal("gdalinfo", "-json", raster))["metadata"][""]

    assert len(legend) > 2 and json.loads(tags["legend"]) == legend
    for entry in legend:
        assert f'fill="{entry["color"]}"/></svg>{entry["label"]}<' in page


@pytest.fixture
def layered_batch(admin, model):
    body = simulated.make_json_samples(SOILS)
    coordinates = offsets_to_degrees(make_passes(250, 200, 50, 50))
    for row, sample in enumerate(body["samples"]):
        sample |= dict(zip(("longitude", "latitude"), coordinates[row % 30], strict=True))
        sample |= {"depth_top_cm": 30 * (row // 30), "depth_bottom_cm": 30 * (row // 30) + 30}
    return wait_for_batch(admin, submit_batch(admin, model, body))


def test_a_batch_is_mapped_one_layer_at_a_time(admin, layered_batch):
    assert "0-30 cm, 30-60 cm" in admin.http.post(f"{layered_batch}/maps").json()["detail"]
    carbon = admin.get(create_map(admin, layered_batch, layer=[30, 60]))["targets"]["SOC"]
    assert carbon["lower"] < SOILS["SOC"][30:].mean() < carbon["upper"]


def test_maps_are_filtered_by_batch(admin, layered_batch, map_route):
    create_map(admin, layered_batch, layer=[30, 60])
    assert admin.get("/v1/maps", batch=layered_batch.rpartition("/")[2])["total"] == 1


def test_a_batchs_map_is_hidden_from_other_clients(admin, layered_batch, key_for):
    route, key = create_map(admin, layered_batch, layer=[30, 60]), key_for("predict", "neighbour")
    assert admin.http.get(f"{route}/raster", headers=key).status_code == 404
    assert admin.http.post(f"{layered_batch}/maps", headers=key).status_code == 404


def test_deleting_a_batch_deletes_its_maps(admin, layered_batch):
    route = create_map(admin, layered_batch, layer=[30, 60])
    admin.request("DELETE", layered_batch)
    assert admin.http.get(route).status_code == 404


@pytest.mark.parametrize(
    ("coordinates", "code", "advice"),
    [
        (make_passes(0, 300), "readings_on_a_line", "Drive more passes"),
        (make_passes(20, 10), "too_few_readings", "10 readings or more"),
        (np.zeros((30, 2)), "too_few_readings", "10 positions or more"),
    ],
)
def test_a_run_that_covers_no_area_is_rejected(admin, model, coordinates, code, advice):
    run = upload_run(admin, make_veris_export(coordinates), model=model)
    problem = admin.http.post(f"{run}/maps").json()
    assert problem["code"] == code and advice in problem["detail"]


@pytest.mark.parametrize("name", ["farm.shp.zip", "farm.geojson"])
def test_a_boundary_that_gdal_projected_is_read(admin, run, name, tmp_path):
    source_path = tmp_path / "drawn.geojson"
    source_path.write_text(json.dumps(make_rectangle(0, 0, 200, 100)))
    run_gdal("ogr2ogr", "-t_srs", "EPSG:25832", tmp_path / name, source_path)
    job = admin.upload(f"{run}/maps", [("boundary", tmp_path / name)])
    field_map = admin.get(f"/v1/maps/{admin.wait_for_result(job)['map']}")
    assert field_map["area_ha"] == pytest.approx(2, rel=0.002)
