"""Export of a dataset as one wide CSV table."""

import csv
import io
from collections.abc import Iterable, Iterator

import polars as pl

from soilcal.core.dataset import Dataset
from soilcal.core.units import format_header
from soilcal.formats.tables.cells import escape_formula

BLOCK_VALUES = 1 << 20


def format_csv_line(cells: Iterable[object]) -> str:
    """Format a CSV line without its terminator. Formulas are escaped; None is blank."""
    line = io.StringIO()
    csv.writer(line).writerow(
        escape_formula(cell) if isinstance(cell, str) else cell for cell in cells
    )
    return line.getvalue().removesuffix("\r\n")


def write_dataset_csv(dataset: Dataset) -> Iterator[bytes]:
    """Yield CSV that reads back to the same ids, spectra, columns and units."""
    spectra = dataset.spectra
    columns = dict(_format_numeric_columns(dataset)) | dataset.texts
    id_header = "sample_id"
    while id_header in columns:
        id_header += "_"
    headers = [id_header, *columns, *map(_format_position, spectra.grid.positions)]
    yield f"{format_csv_line(headers)}\n".encode()
    block_rows = max(1, BLOCK_VALUES // len(spectra.grid))
    for start in range(0, len(spectra), block_rows):
        row_slice = slice(start, start + block_rows)
        bands = pl.DataFrame(spectra.values[row_slice], orient="row", nan_to_null=True)
        rows = zip(
            dataset.ids[row_slice], *(cells[row_slice] for cells in columns.values()), strict=True
        )
        lines = zip(rows, bands.write_csv(include_header=False).splitlines(), strict=True)
        yield "".join(f"{format_csv_line(row)},{values}\n" for row, values in lines).encode()


def _format_position(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def _format_numeric_columns(dataset: Dataset) -> Iterator[tuple[str, list[str]]]:
    """Yield the numeric columns. A unit gets its own column, so that it survives copying rows."""
    for name, column in dataset.numbers.items():
        yield name, column.format_cells()
        if column.unit and format_header(name, column.unit) != name:
            yield f"{name}_unit", [column.unit] * len(dataset.ids)
