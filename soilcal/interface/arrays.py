"""Conversion of an array of spectra, with its wavelengths and table, to scans."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.core.spectra import Spectra
from soilcal.formats.reading import apply_id_pattern, assign_missing_ids
from soilcal.formats.scans import Columns, ReadOptions, Scans
from soilcal.formats.tables.id_columns import clear_placeholder_ids, find_named_id_column

ARRAY_NAME = "array"
# What `str` gives for the missing values of Python, NumPy and pandas.
MISSING_VALUE_TEXTS = {"None", "nan", "<NA>", "NaT"}


def read_array(
    source: Any, wavelengths: ArrayLike, table: Any, options: ReadOptions
) -> list[Scans]:
    """Convert `source` (scans, bands) to scans, with the ids and other columns of `table`."""
    if options.signal is None:
        raise InputError(
            "signal_required",
            "An array does not say what its values are. Set `signal` to `reflectance`, "
            "`reflectance_percent` or `absorbance`.",
        )
    values, positions = _to_floats("source", source), _to_floats("wavelengths", wavelengths)
    if values.ndim not in (1, 2) or not values.size or positions.ndim != 1:
        raise InputError(
            "bad_shape",
            "source must have shape (scans, bands) and wavelengths (bands,); "
            f"got {values.shape} and {positions.shape}.",
        )
    joins = options.joins or ()
    spectra = Spectra.from_arrays(values, positions, options.signal, options.axis_unit, joins)
    columns = {} if table is None else _format_columns(table, len(spectra))
    id_column = find_named_id_column(columns, options.id_column)
    ids = clear_placeholder_ids(columns.pop(id_column)) if id_column else [""] * len(spectra)
    scans = Scans(ids=ids, spectra=spectra, columns=columns, id_column=id_column)
    parts = assign_missing_ids([scans], ARRAY_NAME, ARRAY_NAME, has_other_files=False)
    if table is None:  # Row numbers are then expected, and need no warning.
        parts = [part.model_copy(update={"warnings": []}) for part in parts]
    return apply_id_pattern(parts, options.id_pattern, {})


def has_id_index(frame: Any) -> bool:
    """Return whether a pandas frame's index holds labels, and not just row numbers."""
    return bool(frame.index.name is not None or frame.index.dtype.kind != "i")


def _to_floats(parameter: str, values: ArrayLike) -> Floats:
    """Copy `values` to a float64 array, in which masked elements are NaN."""
    try:
        return np.array(np.ma.asarray(values, dtype=np.float64).filled(np.nan), order="C")
    except (TypeError, ValueError) as error:
        detail = f"{parameter} must be a rectangular array of numbers: {error}."
        raise InputError("bad_array", detail) from error


def _format_columns(table: Any, row_count: int) -> Columns:
    """Convert a frame or a mapping of columns to text cells, as a file reader returns them."""
    if isinstance(table, pl.DataFrame):
        table = table.to_dict()
    elif hasattr(table, "reset_index") and hasattr(table, "columns"):
        if has_id_index(table):
            table = table.reset_index(names=table.index.name or "sample_id")
        table = table.to_dict("list")
    elif not isinstance(table, Mapping):
        raise TypeError(f"table must be a data frame or a dict; got {type(table).__name__}.")
    columns = {str(name): list(map(_format_cell, cells)) for name, cells in table.items()}
    for name, cells in columns.items():
        if len(cells) != row_count:
            raise InputError(
                "length_mismatch",
                f"Column {name!r} of table has {len(cells)} rows, but source has {row_count}.",
            )
    return columns


def _format_cell(value: Any) -> str:
    text = str(value).strip()
    return "" if text in MISSING_VALUE_TEXTS and not isinstance(value, str) else text
