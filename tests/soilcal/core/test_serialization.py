import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.harness.simulated_datasets import make_dataset, simulate_soils
from soilcal.core import serialization
from soilcal.core.dataset import Dataset
from soilcal.core.errors import CorruptFileError
from soilcal.core.format_migrations import FORMAT_VERSION
from soilcal.core.grid import Grid

X, Y = simulate_soils(5)
FILE = serialization.dumps(make_dataset(X, texts={"array": ["é"] * 5, "record": [""] * 5}, y=Y))


def append_checksum(body):
    return body + hashlib.sha256(body).digest()


def test_record_round_trips(tmp_path):
    (tmp_path / "file").write_bytes(FILE)
    for dataset in (
        serialization.loads(FILE, Dataset),
        serialization.open_mapped(tmp_path / "file", Dataset),
    ):
        np.testing.assert_array_equal(dataset.spectra.values, X)
        assert dataset.texts["array"] == ["é"] * 5
        assert serialization.dumps(dataset) == FILE


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, len(FILE) - 1))
def test_any_changed_byte_or_truncation_is_detected(offset):
    for damaged in (FILE[:offset], FILE[:offset] + bytes([FILE[offset] ^ 1]) + FILE[offset + 1 :]):
        with pytest.raises(CorruptFileError):
            serialization.loads(damaged, Dataset)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (b"[5,60]", b"[9,60]", "inconsistent_file"),
        (b"[5,60]", b"[5,59]", "inconsistent_file"),
        (b'"Spectra"', b'"Spectre"', "inconsistent_file"),
        (
            serialization.MAGIC + bytes([FORMAT_VERSION]),
            serialization.MAGIC + b"\xff",
            "newer_format",
        ),
    ],
)
def test_invalid_contents_with_a_valid_checksum_are_rejected(old, new, code):
    with pytest.raises(CorruptFileError) as error:
        serialization.loads(append_checksum(FILE[:-32].replace(old, new)), Dataset)
    assert error.value.code == code


def test_record_of_another_type_is_rejected():
    with pytest.raises(CorruptFileError, match="Grid"):
        serialization.loads(FILE, Grid)


def test_copy_keeps_no_cached_property():
    grid = Grid.from_positions(np.array([400.0, 410, 420]), "nm")
    assert grid.spacing == 10 and grid == grid.model_copy()
    wider = grid.model_copy(update={"positions": grid.positions * 2})
    assert wider.spacing == 20 and wider != grid
