"""Real spectra and reference values, from the limesoda package and from ../shared."""

import json
import os
import re
from functools import cache
from pathlib import Path
from unittest import SkipTest

import numpy as np
import polars as pl

from soilcal.core.dataset import Column, Dataset
from soilcal.core.spectra import Spectra

SHARED_DIRECTORY = Path(os.getenv("SOILCAL_TEST_SHARED", Path(__file__).parents[3] / "shared"))
MISSING_DATA_REASON = "the reference data (../shared) is not beside this checkout"
LIMESODA_NAMES = {
    "limesoda_sl125": "SL.125",
    "limesoda_sp231": "SP.231",
    "limesoda_ssp58": "SSP.58",
    "limesoda_nrw115": "NRW.115",
}
AXES = {
    "geeves": ("reflectance", "nm"),
    "yamsys_mir": ("absorbance", "cm-1"),
    "limesoda_sl125": ("reflectance_percent", "nm"),
    "limesoda_sp231": ("reflectance_percent", "nm"),
    "limesoda_ssp58": ("reflectance_percent", "nm"),
    "limesoda_nrw115": ("reflectance_percent", "cm-1"),
}


def get_shared_path(relative_path):
    if not SHARED_DIRECTORY.is_dir():
        raise SkipTest(MISSING_DATA_REASON)
    return SHARED_DIRECTORY / relative_path


@cache
def load_r_values():
    return json.loads(get_shared_path("reference/r_values.json").read_text())


def load_soil_table(name):
    """Return a public data set as a table: `sample_id`, other columns, and one per band."""
    if name not in LIMESODA_NAMES:
        return pl.read_csv(get_shared_path(f"data/{name}.csv.gz"), infer_schema_length=None)
    from LimeSoDa import load_dataset

    field = load_dataset(LIMESODA_NAMES[name])
    columns = {"sample_id": np.arange(len(field["Folds"])) + 1, "fold": field["Folds"]}
    for frame in (field["Coordinates"], field["Dataset"]):
        for header in getattr(frame, "columns", ()):  # A field without coordinates has NaN.
            columns[re.sub(r"^w[ln]_|_target$", "", header)] = frame[header].to_numpy()
    return pl.DataFrame(columns)


@cache
def load_soils(name):
    """Load a public data set without using the product's readers."""
    table = load_soil_table(name)
    bands = [column for column in table.columns if column[0].isdigit()]
    other_columns = table.drop("sample_id", *bands)
    signal, unit = AXES.get(name, ("absorbance", "nm"))
    return Dataset(
        ids=table["sample_id"].cast(str).to_list(),
        spectra=Spectra.from_arrays(
            table[bands].to_numpy(order="c"), np.array(bands, float), signal, unit
        ),
        numbers={
            column.name: Column(
                values=column.cast(float).to_numpy().copy(), below_limit=np.zeros(len(column), bool)
            )
            for column in other_columns
            if column.dtype.is_numeric()
        },
        texts={
            column.name: column.fill_null("").to_list()
            for column in other_columns
            if not column.dtype.is_numeric()
        },
    )


def load_r_problem():
    """Return the X, y and Z on which r_values.json was computed."""
    dataset = load_soils("nirsoil")
    y, train = dataset.numbers["Ciso"].values, dataset.numbers["train"].values == 1
    has_value = ~np.isnan(y)
    values = dataset.spectra.values
    return values[train & has_value], y[train & has_value], values[~train & has_value][:20]
