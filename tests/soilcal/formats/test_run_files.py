from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.harness.reference_data import load_soil_table, load_soils
from benchmarks.harness.veris_files import VERIS_LABELS, make_field_spectra, make_vsec_log
from soilcal.formats.instruments.veris import read_vsec
from soilcal.formats.limits import Limits
from soilcal.formats.run import read_run
from soilcal.formats.scans import ReadOptions
from soilcal.formats.tables.metadata.coordinates import read_coordinates
from soilcal.formats.tables.spectra import by_row
from tests.support.files import assert_input_error
from tests.support.memory import measure_peak_bytes


@pytest.fixture
def soil_spectra():
    return load_soils("limesoda_ssp58").spectra.to_signal("absorbance").select_rows(np.arange(5))


def read_run_file(file, crs=None, **options):
    return read_run(file, ReadOptions(**options), Limits(), crs)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"separator": ","},
        {"separator": " "},
        {"labels": [*VERIS_LABELS, "Steps"]},
        {"labels": VERIS_LABELS[:-1]},
    ],
)
def test_veris_export_is_read_in_every_layout(make_upload, read_files, soil_spectra, layout):
    soil_spectra.values[3, 40] = np.nan
    east, north = [-97.6, 0, np.nan, -97.7, -97.8], [38.8, 0, np.nan, 38.9, 39]
    file = make_upload(make_field_spectra(soil_spectra, east, north, **layout))
    [readings] = read_run_file(file)
    assert [problem and problem.code for problem in readings.problems] == [
        None,
        "no_fix",
        "no_fix",
        "no_data",
        None,
    ]
    assert_array_equal(readings.longitude, [-97.6, np.nan, np.nan, -97.7, -97.8])
    assert (readings.auxiliary["Speed"][0], readings.auxiliary["X"][0]) == ("6.1", "")
    for spectra in (readings.spectra, read_files(file, signal=None)[0].spectra):
        assert (spectra.signal, spectra.grid) == ("absorbance", soil_spectra.grid)
        assert_allclose(spectra.values, soil_spectra.values, atol=1e-7)


def test_veris_export_is_always_absorbance(make_upload, soil_spectra):
    file = make_upload(make_field_spectra(soil_spectra, [-97.6], [38.8]))
    with assert_input_error("signal_conflict"):
        next(read_run_file(file, signal="reflectance"))


def parse_coordinates(headers, rows, crs=None):
    columns = zip(headers.split(), zip(*rows, strict=True), strict=True)
    return np.transpose(
        read_coordinates({name: [*map(str, cells)] for name, cells in columns}, crs)
    )


DEGREES = [(9.10012, 48.20034), (9.10112, 48.20134)]
METRES = [(10.2531, 20.7519), (60.5012, 85.2534)]


@pytest.mark.parametrize(
    ("headers", "crs"),
    [("longitude latitude", "EPSG:32632"), ("Long Lat", None), ("x y", None), ("x y", "4326")],
)
def test_degrees_are_not_transformed(headers, crs):
    assert_allclose(parse_coordinates(headers, DEGREES, crs), DEGREES)


def test_veris_probe_columns_are_not_coordinates(make_upload, soil_spectra):
    [readings] = read_run_file(
        make_upload(make_field_spectra(soil_spectra, [9.1], [48.2])), "EPSG:32632"
    )
    assert (readings.longitude[0], readings.latitude[0]) == (9.1, 48.2)


@pytest.mark.parametrize(
    ("headers", "rows", "crs"),
    [
        ("x y", METRES, None),
        ("x y", [(10, 20)], None),
        ("easting northing", METRES, None),
        ("x y", METRES, "EPSG:32632"),
        ("x y", DEGREES, "EPSG:32632"),
        ("x y", [(5338000, 507000)], "EPSG:32632"),
        ("lon lat", [(906.1, 4812.3)], None),
    ],
)
def test_positions_without_a_suitable_crs_are_rejected(headers, rows, crs):
    with assert_input_error("crs_required", str(rows[0][0])):
        parse_coordinates(headers, rows, crs)


def test_sexagesimal_coordinates_are_rejected():
    with assert_input_error("bad_coordinates", "9°06'"):
        parse_coordinates("lon lat", [("9°06'", "48°12'")])


def test_run_needs_coordinates(make_upload):
    with assert_input_error("coordinates_required"):
        next(read_run_file(make_upload("id,400,500\na,.1,.2"), signal="reflectance"))


def read_last_id(file):
    """Read a run in small blocks, and without the threads whose timing varies the peak."""
    with patch.multiple(by_row, BLOCK_VALUES=20_000, _parse_in_threads=map):
        return [readings.ids[-1] for readings in read_run_file(file)][-1]


def make_run_file(make_upload, soil_spectra, reading_count):
    return make_upload(
        make_field_spectra(soil_spectra, [10.0] * reading_count, [50.0] * reading_count)
    )


def test_memory_does_not_grow_with_the_readings(make_upload, soil_spectra):
    files = [make_run_file(make_upload, soil_spectra, count) for count in (400, 1600)]
    small_peak, large_peak = measure_peak_bytes(*(partial(read_last_id, file) for file in files))
    assert large_peak < 1.2 * small_peak


def test_ids_continue_across_blocks(make_upload, soil_spectra):
    assert read_last_id(make_run_file(make_upload, soil_spectra, 400)) == "400"


def test_read_ahead_is_bounded():
    parts = iter(range(100))
    assert next(by_row._parse_in_threads(str, parts)) == "0"
    assert next(parts) == 3


def test_vsec_log_is_read(make_upload):
    log = (
        make_vsec_log([-97.6, 0, -97.7], [38.8, 0, 38.9], [12.5, 1, -1], [30, 1, 31]) + b"-97.8\t3"
    )
    conductivity = read_vsec(make_upload(log), Limits())
    assert (conductivity.coordinates[:, 0].tolist(), conductivity.deep.tolist()) == (
        [-97.6, -97.7],
        [30, 31],
    )
    assert_array_equal(conductivity.shallow, [12.5, np.nan])


def test_table_without_conductivity_is_rejected_as_vsec(make_upload):
    with assert_input_error("not_vsec"):
        read_vsec(make_upload("id,pH\na,7"), Limits())


def test_ph_log_is_rejected_as_vsec(make_upload):
    lines = [f"-97.6{n}\t38.8\t6.{n}\t310.5\t{n}\r\n" for n in range(1, 6)]
    for log in ("".join(lines), "Long,Lat,pH,Alt\n-97.6,38.8,6.1,310"):
        with assert_input_error("not_vsec", "pH"):
            read_vsec(make_upload(log), Limits())


def test_conductivity_in_the_range_of_ph_is_accepted(make_upload):
    low_ec_log = make_vsec_log([-97.6, -97.7, -97.8], [38.8] * 3, [5.1, 6.2, 7.3], [8, 9, 10])
    assert read_vsec(make_upload(low_ec_log), Limits()).shallow.tolist() == [5.1, 6.2, 7.3]


@pytest.fixture
def projected_run(make_upload):
    return make_upload(load_soil_table("limesoda_sp231").head(5).write_csv())


def test_projected_coordinates_are_converted_with_crs(projected_run):
    [readings] = read_run_file(projected_run, "EPSG:32654", signal="reflectance_percent")
    # By hand: 139.6 km west of the zone's meridian, 141 E, and 3,972 km north of the equator.
    assert readings.coordinates[0] == pytest.approx((139.454, 35.882), abs=2e-3)


@pytest.mark.parametrize(
    ("crs", "code"), [(None, "crs_required"), ("EPSG:1", "unknown_crs"), ("+init=a", "unknown_crs")]
)
def test_projected_coordinates_require_a_known_crs(projected_run, crs, code):
    with assert_input_error(code):
        next(read_run_file(projected_run, crs, signal="reflectance_percent"))
