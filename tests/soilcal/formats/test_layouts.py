"""One set of soils, in the layouts that pandas, R and instruments' software write by default."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.files import make_zip

AXIS = list(range(400, 2401, 100))
TEXT_IDS, NUMERIC_IDS = (
    ["q", "w", "e", "r2", "t2", "y2"],
    ["1041", "1007", "1100", "1011", "1002", "1350"],
)
SEQUENTIAL_IDS = [str(number) for number in range(1001, 1061)]


def make_spectra_frame(ids):
    random = np.random.default_rng(0)
    levels = random.uniform(0.1, 0.4, (len(ids), 1))
    values = levels + np.linspace(0, 0.3, len(AXIS)) + random.normal(0, 1e-3, (len(ids), len(AXIS)))
    return pd.DataFrame(values.round(5), pd.Index(ids, name="sample_id"), AXIS)


def to_long_frame(frame, *headers):
    return frame.stack().reset_index().set_axis(headers, axis=1)


def write_table(frame):
    """Format `frame` as R's write.table does, without quotes."""
    return frame.to_csv(sep="\t", index_label=False)


def format_axis_pairs(frame, names, headers):
    rows = (",".join(f"{nm},{value}" for value in frame[nm]) for nm in AXIS)
    header = [
        ",".join(template.format(sample) for sample in frame.index) for template in (names, headers)
    ]
    return "\n".join([*header, *rows])


LAYOUTS = {
    "transposed": lambda f: f.T.to_csv(),
    "transposed with its corner": lambda f: f.T.to_csv(index_label="sample_id"),
    "transposed by R": lambda f: write_table(f.T),
    "axis after row numbers": lambda f: f.T.rename_axis("wav").reset_index().to_csv(),
    "unnamed axis after row numbers": lambda f: f.T.reset_index().to_csv(),
    "names above the quantity": lambda f: f.T.to_csv().replace(
        "\n", "\nWavelength" + ",Reflectance" * len(f) + "\n", 1
    ),
    "stacked": lambda f: f.stack().to_csv(),
    "stacked and reset": lambda f: f.stack().reset_index().to_csv(),
    "melted matrix": lambda f: (
        to_long_frame(f, "Var1", "Var2", "value").sort_values("Var2").to_csv()
    ),
    "shuffled": lambda f: to_long_frame(f, "id", "nm", "R").sample(frac=1, random_state=1).to_csv(),
    "pivoted": lambda f: (
        to_long_frame(f, "id", "wavelength", "R").pivot(index="id", columns="wavelength").to_csv()
    ),
    "pairs": lambda f: format_axis_pairs(f, "{},", "Wavelength (nm),R").replace(",\n", "\n", 1),
    "pairs under one header": lambda f: format_axis_pairs(f, ",", "nm,{}"),
    "kept as text": lambda f: f.rename(index='="{}"'.format).to_csv(),
    "digits in the prefix": lambda f: f.add_prefix("log1R_").to_csv(),
}


@pytest.mark.parametrize(
    "ids", [TEXT_IDS, NUMERIC_IDS, SEQUENTIAL_IDS], ids=["named", "numbered", "counted"]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_scans(read_files, layout, ids):
    frame = make_spectra_frame(ids)
    [scans] = read_files(LAYOUTS[layout](frame))
    assert sorted(scans.ids) == sorted(ids)
    assert_array_equal(scans.spectra.grid.positions, AXIS)
    assert_array_equal(scans.spectra.values, frame.loc[scans.ids])


def test_similar_spectra_with_sequential_ids_are_read_by_row(read_files):
    frame = make_spectra_frame(SEQUENTIAL_IDS)
    frame[:] = frame.iloc[0].to_numpy() + np.arange(len(frame))[:, None] / 1000
    assert read_files(frame.to_csv())[0].ids == SEQUENTIAL_IDS


@pytest.mark.parametrize(
    ("index", "stored", "ids"),
    [
        ("__index_level_0__", {"__index_level_0__": ["a", "b"]}, ["a", "b"]),
        ({"kind": "range", "name": "Lab No", "start": 7, "stop": 9, "step": 1}, {}, ["7", "8"]),
        # Metadata that another library kept after it filtered rows or dropped the index column.
        (
            {"kind": "range", "name": "ID", "start": 7, "stop": 12, "step": 1},
            {},
            ["row 1", "row 2"],
        ),
        ("Lab No", {}, ["row 1", "row 2"]),
    ],
)
def test_pandas_index_in_parquet(read_files, index, stored, ids):
    file, metadata = io.BytesIO(), {"pandas": json.dumps({"index_columns": [index]})}
    frame = pl.DataFrame({"SOC": [1.5, 2], "400": [0.1, 0.2], "500": [0.3, 0.4]} | stored)
    frame.write_parquet(file, metadata=metadata)
    assert read_files(file.getvalue())[0].ids == ids


EXPORTS = {
    "Ocean Optics": ("User: ann\nPixels: 21\n>>>>>Begin Spectral Data<<<<<\n", "{0}\t{1:.3f}"),
    "PerkinElmer": ("PE UV\n350.0\n860.8\n#GR\nnm\n%R\n2400.0\n21\n#DATA\n", "{0}\t{1:.3f}"),
    "JASCO": ("TITLE\tx\nFIRSTX\t400\nNPOINTS\t21\nXYDATA\n", "{0}\t{1:.3f}"),
    "Avantes": ("Wave;Sample;Dark;Ref;Reflectance\n[nm];[counts];;;[%]\n", "{0};1{0};9;3{0};{1}"),
    "two axes": ("Pixel,Wavelength,Wavenumber,Dark,Reflectance\n", "{0},{0},9{0},10,{1}"),
    "counts": ("nm,counts,R\n", "{0},2{0},{1}"),
    "percent cells": ("Wavelength,Value,SD\n", "{0},{1}%,0.{0}"),
    "numpy": ("# wavelength reflectance counts\n", "{0:.18e} {1:.18e} 3{0}"),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_instrument_text_export_is_one_sample(make_dataset, export):
    (header, row), frame = EXPORTS[export], 100 * make_spectra_frame(TEXT_IDS)
    files = {
        f"{soil}.txt": header + "\n".join(map(row.format, AXIS, frame.loc[soil], strict=True))
        for soil in TEXT_IDS
    }
    dataset, _ = make_dataset(make_zip(files), signal="reflectance_percent")
    assert dataset.ids == TEXT_IDS
    assert_allclose(dataset.spectra.values, frame)
