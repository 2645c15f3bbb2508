import numpy as np
import pytest
import shapely

from benchmarks.harness.simulated_fields import (
    create_map,
    make_passes,
    make_rectangle,
    make_veris_export,
    offsets_to_degrees,
    upload_run,
)
from soilcal.formats.boundary import read_boundary
from tests.support.files import assert_input_error

PLOTS = [make_rectangle(west, 0, west + 100, 100) for west in (0, 200, 400)]
MULTIPOLYGON = {"type": "MultiPolygon", "coordinates": [plot["coordinates"] for plot in PLOTS[1:]]}
CLOSED_LINES = {
    "type": "MultiLineString",
    "coordinates": [plot["coordinates"][0] for plot in PLOTS[1:]],
}
FIELD = shapely.box(0, 0, 300, 200)


def make_collection(*geometries):
    return {"type": "GeometryCollection", "geometries": list(geometries)}


def make_feature(geometry):
    return {"type": "Feature", "properties": {}, "geometry": geometry}


def make_polygon(coordinates):
    return {
        "type": "Polygon",
        "coordinates": [offsets_to_degrees([*coordinates, coordinates[0]]).tolist()],
    }


def simulate_track(vertex_count, noise_metres, lap_count=1):
    fractions = np.linspace(0, lap_count, vertex_count, endpoint=False) % 1
    points = shapely.line_interpolate_point(FIELD.exterior, fractions, normalized=True)
    noise = np.random.default_rng(0).normal(0, noise_metres, (vertex_count, 2))
    return make_polygon(shapely.get_coordinates(points) + noise)


@pytest.mark.parametrize(
    "document",
    [
        make_feature(make_collection(PLOTS[0], MULTIPOLYGON)),
        make_collection(make_collection(make_collection(MULTIPOLYGON), PLOTS[0])),
        make_feature(make_collection(PLOTS[0], CLOSED_LINES, make_collection())),
        {
            "type": "FeatureCollection",
            "features": [
                make_feature(None),
                make_feature({"type": "Point", "coordinates": [11.6, 48.2]}),
                make_feature(make_collection(make_collection(*PLOTS))),
            ],
        },
    ],
    ids=["multipolygon", "nested", "closed lines", "features"],
)
def test_collections_keep_every_polygon(document):
    polygons = read_boundary(document)
    expected = shapely.MultiPolygon([shapely.geometry.shape(plot) for plot in PLOTS])
    assert len(polygons) == 3 and shapely.MultiPolygon(polygons).equals(expected)


@pytest.mark.parametrize(
    ("vertex_count", "noise_metres", "lap_count"),
    [(140_000, 1, 1), (50_000, 3, 1), (20_000, 0.2, 1), (3000, 1, 2)],
)
def test_a_noisy_track_is_smoothed_to_its_field(vertex_count, noise_metres, lap_count):
    polygons = read_boundary(simulate_track(vertex_count, noise_metres, lap_count))
    expected = shapely.transform(FIELD, offsets_to_degrees)
    assert shapely.union_all(polygons).symmetric_difference(expected).area < 0.03 * expected.area
    assert shapely.count_coordinates(polygons) < 3000


def test_a_dense_boundary_without_noise_keeps_its_vertices():
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    circle = make_polygon(100 * np.column_stack([np.cos(angles), np.sin(angles)]))
    [polygon] = read_boundary(circle)
    assert polygon.equals(shapely.geometry.shape(circle))


def test_unordered_vertices_are_rejected():
    with assert_input_error("boundary_too_complex"):
        read_boundary(make_polygon(np.random.default_rng(0).uniform(0, 500, (20_000, 2))))


def test_too_many_rings_are_rejected():
    with assert_input_error("too_many_corners"):
        read_boundary({"type": "MultiPolygon", "coordinates": [PLOTS[0]["coordinates"]] * 10_001})


def test_a_field_is_mapped_inside_a_noisy_track(admin, model):
    run = upload_run(admin, make_veris_export(make_passes()), model=model)
    field_map = admin.get(create_map(admin, run, boundary=simulate_track(50_000, 1)))
    assert field_map["area_ha"] == pytest.approx(6, rel=0.01)
    assert sum(zone["area_ha"] for zone in field_map["zones"]) == pytest.approx(6, rel=0.01)
