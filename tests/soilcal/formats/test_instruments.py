"""Instrument readers, on files that the tests write."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose

from soilcal.datasets.options import DatasetOptions
from soilcal.datasets.reading import read_dataset
from soilcal.formats import reading
from tests.support.files import assert_input_error, make_zip
from tests.support.instrument_files import (
    ABSORBANCE,
    INSTRUMENT_FILES,
    OMNIC_TRANSMITTANCE,
    OPUS_SINGLE_CHANNEL,
    OPUS_TRANSMITTANCE,
    REFLECTANCE,
    WAVELENGTHS,
    WAVENUMBERS,
    make_asd,
    make_jcamp,
    make_omnic,
    make_opus,
    make_sed,
    make_sig,
)

ASD, SED = INSTRUMENT_FILES["asd"], INSTRUMENT_FILES["sed"]


def test_file_signal_overrides_the_option_with_a_warning(read_files):
    [scans] = read_files(SED, signal="absorbance")
    assert scans.spectra.signal == "reflectance_percent"
    assert [warning.code for warning in scans.warnings] == ["signal_from_file"]


def test_archive_is_read_in_order_by_grid(read_files):
    archive = make_zip(
        {
            "day/S2_00001.asd": ASD,
            "__MACOSX/day/._S2_00001.asd": b"\0\5",
            "day/.ipynb_checkpoints/S2_00001.asd": ASD,
            "day/S1_00002.asd.gz": gzip.compress(ASD),
            "day/S1_00003.sed": SED,
        }
    )
    assert [scans.ids for scans in read_files(archive)] == [["S2_00001", "S1_00002"], ["S1_00003"]]
    assert [scans.ids for scans in read_files(archive, id_pattern=r"^(.+)_\d+")] == [
        ["S2", "S1"],
        ["S1"],
    ]


def test_same_file_name_in_two_directories_gives_two_samples(read_files):
    [scans] = read_files(make_zip({"a/1.asd": ASD, "b/1.asd": ASD, "b/c.000": ASD, "b/c.001": ASD}))
    assert scans.ids == ["a/1", "b/1", "c.000", "c.001"]


@pytest.mark.parametrize(
    "retained_keys", [("Comment", "Data"), ("Version", "Instrument", "Data"), ()]
)
def test_sed_with_a_shortened_header_is_recognised(read_files, make_upload, retained_keys):
    lines = SED.decode().splitlines(keepends=True)
    start = next(row for row, line in enumerate(lines) if line.startswith("Wvl"))
    header = [line for line in lines[:start] if line.startswith(retained_keys)]
    [shortened] = read_files(make_upload("".join(header + lines[start:]), "S1.sed"), signal=None)
    [complete] = read_files(SED)
    assert (shortened.ids, shortened.spectra.signal) == (["S1"], "reflectance_percent")
    np.testing.assert_array_equal(shortened.spectra.values, complete.spectra.values)


def test_unusable_files_are_skipped_with_a_warning(make_upload):
    files = {"a.asd": ASD, "b.asd": ASD, "cut.asd": ASD[:900], "notes.txt": b"Rain all day"}
    files["lost.zip"] = make_zip({"c.asd": ASD})[:-30]
    scans, options = (
        [make_upload(make_zip(files), "day.zip"), make_upload(INSTRUMENT_FILES["opus"], "mir.0")],
        DatasetOptions(),
    )

    dataset, warnings = read_dataset(scans, None, options)

    assert (dataset.ids, len(dataset.spectra.grid)) == (["a", "b"], 2151)
    messages = " ".join(warning.message for warning in warnings if warning.code == "unusable_file")
    assert all(name in messages for name in ("cut.asd", "notes.txt", "lost.zip", "mir.0"))


def test_scans_from_two_instruments_are_linked_samples(make_dataset, make_upload):
    # The files' GPS fixes differ, so the id S1 alone would be ambiguous.
    references = "id,SOC\nS1@ASD 16076,2\nS1@SR-2500_SN1,2"
    dataset, _ = make_dataset(
        make_upload(ASD, "S1.asd"), make_upload(SED, "S1.sed"), references=references
    )
    assert dataset.spectra.values[:, 0] == pytest.approx([0.1, 0.2])
    assert (dataset.texts["same_soil"], dataset.get_target("SOC").format_cells()) == (
        ["S1"] * 2,
        ["2"] * 2,
    )


def test_device_column_separates_scans_with_one_id(make_dataset):
    dataset, _ = make_dataset("id,Device Id,400,500\na,X,.1,.1\na,Y,.4,.4\nb,X,.1,.1\nb,X,.4,.4")
    assert dataset.ids == ["a@X", "a@Y", "b"]
    assert dataset.spectra.values[:, 0] == pytest.approx([0.1, 0.4, 0.2])


@pytest.mark.parametrize(
    ("name", "signal", "unit", "positions", "values"),
    [
        ("asd", "reflectance", "nm", WAVELENGTHS, REFLECTANCE),
        ("asd-v1", "reflectance", "nm", WAVELENGTHS, REFLECTANCE),
        ("sed", "reflectance_percent", "nm", WAVELENGTHS, 200 * REFLECTANCE),
        ("sig", "reflectance_percent", "nm", WAVELENGTHS, 100 * REFLECTANCE),
        ("opus", "absorbance", "cm-1", WAVENUMBERS, ABSORBANCE),
        ("spa", "absorbance", "cm-1", WAVENUMBERS, ABSORBANCE),
        ("spc", "absorbance", "nm", WAVELENGTHS, ABSORBANCE),
        ("jcamp", "absorbance", "cm-1", WAVENUMBERS, ABSORBANCE),
    ],
)
def test_written_spectrum_is_read_back(read_files, name, signal, unit, positions, values):
    [scans] = read_files(INSTRUMENT_FILES[name], signal=None)
    assert (scans.spectra.signal, scans.spectra.grid.unit) == (signal, unit)
    assert_allclose(scans.spectra.grid.positions, positions)
    assert_allclose(scans.spectra.values, [values], rtol=1e-6)


@pytest.mark.parametrize("reader", reading.INSTRUMENTS, ids=lambda reader: reader.__name__)
def test_every_reader_has_a_synthetic_file(reader):
    assert any(reader.recognises(data[:4096]) for data in INSTRUMENT_FILES.values())


@pytest.mark.parametrize("name", INSTRUMENT_FILES)
def test_truncated_file_is_rejected(read_files, name):
    data = INSTRUMENT_FILES[name]
    with assert_input_error("damaged_spectrum_file"):
        read_files(data[: len(data) * 2 // 3])


UNUSABLE_FILES = {
    "asd without reference": (make_asd(has_reference=False), "counts_only"),
    "asd-v1 counts": (make_asd(version=b"ASD", has_reference=False), "counts_only"),
    "sed radiance": (make_sed(column="Rad. (Target)"), "counts_only"),
    "sed without last row": (SED.rsplit(b"\n", 2)[0], "damaged_spectrum_file"),
    "sig out of order": (make_sig(WAVELENGTHS[::-1]), "damaged_spectrum_file"),
    "opus single channel": (make_opus(block_type=OPUS_SINGLE_CHANNEL), "counts_only"),
    "opus transmittance": (make_opus(block_type=OPUS_TRANSMITTANCE), "unsupported_signal"),
    "spa transmittance": (
        make_omnic([("a", OMNIC_TRANSMITTANCE, ABSORBANCE)]),
        "unsupported_signal",
    ),
    "spc old format": (b"\0\x4d" + INSTRUMENT_FILES["spc"][2:], "unknown_format"),
    "jcamp transmittance": (make_jcamp("TRANSMITTANCE"), "unsupported_signal"),
}


@pytest.mark.parametrize("case", UNUSABLE_FILES)
def test_unusable_file_is_rejected_by_name(read_files, make_upload, case):
    data, code = UNUSABLE_FILES[case]
    with assert_input_error(code, detail_part="scan.000"):
        read_files(make_upload(data, "scan.000"))


def test_asd_splices_become_joins(read_files):
    assert read_files(ASD)[0].spectra.grid.joins == (1000, 1800)


def test_sig_detector_overlap_is_split_at_the_midpoint(read_files):
    [scans] = read_files(make_sig(np.r_[900:1011:10, 975:1100:10]))
    assert scans.spectra.grid.joins == (992.5,)
    assert scans.spectra.grid.positions.tolist() == [*range(900, 991, 10), *range(995, 1100, 10)]


@pytest.mark.parametrize(
    ("data", "longitude", "latitude"),
    [
        (ASD, 11 + 42.5925 / 60, 48 + 15.0544 / 60),
        (SED, 126.31747, 72.3567),
        (make_sig(decimal_mark=","), 13 + 32.049 / 60, 52 + 25.9748 / 60),
    ],
    ids=["asd", "sed", "sig"],
)
def test_gps_is_converted_to_decimal_degrees(read_files, data, longitude, latitude):
    [scans] = read_files(data)
    coordinates = [float(scans.columns[axis][0]) for axis in ("longitude", "latitude")]
    assert coordinates == pytest.approx([longitude, latitude], abs=1e-6)
