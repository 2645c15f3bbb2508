"""Real instrument files, compared with their published values."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.harness.reference_data import MISSING_DATA_REASON, SHARED_DIRECTORY
from soilcal.datasets.averaging import average_scans
from tests.support.files import assert_input_error, get_sample_file

EXPECTED_PATH = SHARED_DIRECTORY / "samples/expected.json"
EXPECTED_BY_FILE = json.loads(EXPECTED_PATH.read_text())["files"] if EXPECTED_PATH.exists() else {}


def get_expected_error_code(expected):
    if "transmittance" in expected["quantity"]:
        return "unsupported_signal"
    return "counts_only" if "no reflectance" in expected["quantity"] else None


@pytest.mark.skipif(not SHARED_DIRECTORY.is_dir(), reason=MISSING_DATA_REASON)
@pytest.mark.parametrize("name", EXPECTED_BY_FILE)
def test_real_file_matches_its_published_values(read_files, name):
    expected = EXPECTED_BY_FILE[name]
    if code := get_expected_error_code(expected):
        with assert_input_error(code, detail_part=get_sample_file(name).name):
            read_files(get_sample_file(name))
        return
    signal = expected["quantity"].split()[0] + "_percent" * ("percent" in expected["quantity"])
    is_table = name.endswith((".csv", ".txt"))
    [scans] = read_files(get_sample_file(name), signal=signal if is_table else None)
    spectra, positions = scans.spectra, scans.spectra.grid.positions
    assert (len(spectra), spectra.signal) == (expected["spectra"], signal)
    assert spectra.grid.unit == expected["unit"]
    assert len(positions) == expected["bands"] or "axis_steps_back" in expected
    assert positions[[0, -1]] == pytest.approx(sorted([expected["first"], expected["last"]]))
    for point in expected["values"]:
        band = np.abs(positions - point["x"]).argmin()
        assert (positions[band], spectra.values[0, band]) == pytest.approx((point["x"], point["y"]))
    if "splices_nm" in expected:
        assert list(spectra.grid.joins) == expected["splices_nm"]


def test_detector_overlap_is_split_at_the_midpoint(read_files):
    [scans] = read_files(get_sample_file("sig/BNL13001_000.sig"))
    grid = scans.spectra.grid
    assert grid.joins == pytest.approx([994.2, 1905.15])
    assert 990 < len(grid) < 1024
    assert not grid.cuts


@pytest.mark.parametrize(
    ("name", "longitude", "latitude"),
    [
        ("asd/ww00045.asd", 11 + 42.5925 / 60, 48 + 15.0544 / 60),
        ("sed/darwin.sed", 126.31747, 72.3567),
        ("sig/250527_0942_R001_T002-de.sig", 13 + 32.049 / 60, 52 + 25.9748 / 60),
    ],
)
def test_gps_is_converted_to_decimal_degrees(read_files, name, longitude, latitude):
    [scans] = read_files(get_sample_file(name))
    coordinates = [float(scans.columns[axis][0]) for axis in ("longitude", "latitude")]
    assert coordinates == pytest.approx([longitude, latitude], abs=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "asd/ww00045.asd",
        "sed/darwin.sed",
        "opus/235157XS01.0",
        "spc/example.spc",
        "jcamp/nist_sucrose_ir.jdx",
    ],
)
def test_truncated_file_is_rejected(read_files, name):
    data = get_sample_file(name).path.read_bytes()
    with assert_input_error("damaged_spectrum_file"):
        read_files(data[: len(data) * 2 // 3])


@pytest.mark.parametrize("name", ["asd/ribb00003.asd", "sig/250527_0942_R001_T002-en.sig"])
def test_noisy_water_bands_do_not_make_a_scan_unusable(read_files, name):
    [scans] = read_files(get_sample_file(name), get_sample_file(name))
    averaged = average_scans(scans.ids, scans.spectra)
    assert averaged.usable.all()
    assert not averaged.disagreeing.any()
    assert_allclose(averaged.spectra.values[0], scans.spectra.values[0])


def test_real_omnic_group_gives_both_spectra(read_files):
    [scans] = read_files(get_sample_file("spa/wodger.spg"))
    assert (scans.ids, scans.spectra.values.shape) == (["vz0470", "vz0468"], (2, 5549))
    assert sorted(scans.spectra.values[:, -1]) == pytest.approx([1.983, 2.005], abs=5e-4)


def test_second_quantity_of_one_measurement_is_named_in_a_warning(read_files):
    [scans] = read_files(get_sample_file("jcamp/nist_sucrose_ir.jdx"), signal=None)
    assert scans.ids == ["nist_sucrose_ir"]
    assert "'Diffuse-only reflectance'" in scans.warnings[0].message
