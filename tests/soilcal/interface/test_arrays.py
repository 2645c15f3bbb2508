"""Reading an array with its wavelengths."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import soilcal
from benchmarks.harness.simulated import WAVELENGTHS, make_soil_table

FRAME = make_soil_table(6).with_columns(SOC=pl.Series([1.5, None, 2, 3, 4, 5]))
TABLE, VALUES = FRAME[:, :3], FRAME[:, 3:].to_numpy()


def read_array(values=VALUES, **options):
    return soilcal.read(values, **{"signal": "absorbance", "wavelengths": WAVELENGTHS} | options)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        {name: column.to_numpy() for name, column in TABLE.to_dict().items()},
        pd.DataFrame(TABLE.to_dict(as_series=False)).convert_dtypes(),
        pd.DataFrame(TABLE[:, 1:].to_dict(as_series=False), index=TABLE["sample_id"].to_list()),
    ],
    ids=["polars", "dict", "pandas", "pandas index"],
)
def test_array_and_table_equal_the_same_frame(table):
    dataset, expected = read_array(table=table), soilcal.read(FRAME, "absorbance")
    assert_frame_equal(dataset.table, expected.table)
    np.testing.assert_array_equal(dataset.spectra, expected.spectra)


def test_descending_wavelengths_are_sorted_with_their_values():
    dataset = read_array(VALUES[:, ::-1], wavelengths=WAVELENGTHS[::-1])
    np.testing.assert_array_equal(dataset.wavelengths, WAVELENGTHS)
    np.testing.assert_array_equal(dataset.spectra, VALUES)


def test_rows_are_numbered_without_a_table():
    dataset = read_array(VALUES[:2].tolist())
    assert (dataset.ids, dataset.warnings) == (["row 1", "row 2"], [])


def test_array_is_copied():
    values = np.ascontiguousarray(VALUES)
    dataset = read_array(values)
    values[:] = 0
    np.testing.assert_array_equal(dataset.spectra, VALUES)


def test_masked_values_are_missing():
    values = np.ma.masked_array(VALUES, np.zeros(VALUES.shape, bool))
    values[0, 0] = np.ma.masked
    assert np.isnan(read_array(values).spectra[0, 0])


def test_text_that_spells_a_missing_value_is_kept():
    treatments = ["None", "lime", None] * 2
    dataset = read_array(table={"sample_id": TABLE["sample_id"], "treatment": treatments})
    assert dataset.table["treatment"].to_list() == ["None", "lime", ""] * 2


@pytest.mark.filterwarnings("ignore:Samples averaged", "ignore:Scans that differ")
def test_id_pattern_groups_scans():
    table = {"sample_id": ["a_1", "a_2", "b_1", "b_2", "c_1", "c_2"]}
    assert read_array(table=table, id_pattern=r"(.*)_\d").ids == ["a", "b", "c"]


def test_references_are_joined_by_id():
    dataset = read_array(table=TABLE[:, :1], references=TABLE.reverse())
    assert dataset.table["clay"].to_list() == TABLE["clay"].to_list()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signal": None}, "Set `signal`"),
        ({"wavelengths": WAVELENGTHS[1:]}, f"a spectrum has {len(WAVELENGTHS)} values"),
        ({"values": VALUES[None]}, r"got \(1, 6, "),
        ({"values": VALUES[:0]}, r"got \(0, "),
        ({"values": "library.csv"}, "source must be a rectangular array"),
        ({"table": {"SOC": [1, 2]}}, "'SOC' of table has 2 rows, but source has 6"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(soilcal.InputError, match=message):
        read_array(**options)


@pytest.mark.parametrize("options", [{}, {"table": TABLE}])
def test_wavelengths_are_required(options):
    with pytest.raises(TypeError, match="wavelengths"):
        read_array(wavelengths=None, **options)
