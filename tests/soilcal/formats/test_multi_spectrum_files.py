"""Every spectrum of a multi-spectrum binary file is read."""

import re
from types import ModuleType

import numpy as np
import pytest

from benchmarks.harness.servers import ROOT
from soilcal.formats import reading
from soilcal.formats.limits import Limits
from tests.support.files import assert_input_error
from tests.support.instrument_files import (
    OMNIC_ABSORBANCE,
    OMNIC_SINGLE_BEAM,
    make_omnic,
    make_opus,
    make_spc,
)

VALUES = np.array([[0.125, 0.25, 0.5], [0.375, 0.625, 0.75]])


def test_omnic_group_with_mixed_axes_skips_its_background(read_files):
    spectra = [
        ("S1", OMNIC_ABSORBANCE, VALUES[0]),
        ("Background", OMNIC_SINGLE_BEAM, VALUES[0]),
        ("Wed Jul 06 21:40:37 2016 (GMT+02:00)", OMNIC_ABSORBANCE, VALUES[1, :2]),
    ]
    first, second = read_files(make_omnic(spectra), signal=None)
    assert (first.ids, second.ids) == (["S1"], ["row 2"])
    assert second.spectra.values.tolist() == [[0.625, 0.375]]
    assert "spectrum 2: The file holds single beam" in first.warnings[-1].message


def test_spectra_of_a_group_count_toward_the_limit(read_files):
    group = make_omnic([(title, OMNIC_ABSORBANCE, VALUES[0]) for title in "abc"])
    with assert_input_error("too_many_spectra"):
        read_files(group, limits=Limits(spectra=2))


@pytest.mark.parametrize(
    ("second_axis", "shared_axis"),
    [([400, 500, 600], True), ([400, 500, 600], False), ([410, 520, 600], False)],
)
def test_spc_multifile_gives_every_subfile(read_files, second_axis, shared_axis):
    parts = read_files(make_spc([[400, 500, 600], second_axis], VALUES, shared_axis))
    assert [sample_id for scans in parts for sample_id in scans.ids] == ["row 1", "row 2"]
    assert parts[-1].spectra.grid.positions.tolist() == second_axis
    np.testing.assert_array_equal(np.vstack([scans.spectra.values for scans in parts]), VALUES)


def test_opus_series_gives_every_spectrum(read_files):
    [scans] = read_files(make_opus(VALUES))
    assert (scans.ids, scans.spectra.signal) == (["row 1", "row 2"], "absorbance")
    np.testing.assert_array_equal(scans.spectra.values, VALUES)


def test_documented_single_scan_reader_works_as_written(read_files, make_upload, monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text()
    module = ModuleType("acme")
    exec(re.search(r"(?s)## Adding a file format.*?```python(.*?)```", page)[1], vars(module))
    monkeypatch.setattr(reading, "INSTRUMENTS", (*reading.INSTRUMENTS, module))
    [scans] = read_files(
        make_upload(b"ACME" + np.float32([400, 0.25, 500, 0.5]).tobytes(), "S1.acme")
    )
    assert (scans.ids, scans.spectra.values.tolist()) == (["S1"], [[0.25, 0.5]])
