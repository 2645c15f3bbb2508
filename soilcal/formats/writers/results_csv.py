"""Results as CSV: a row per sample, with values as reported."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from soilcal.formats.writers.result_table import (
    Analyte,
    ResultTable,
    escape_formula_column,
    get_flat_headers,
)
from soilcal.formats.writers.wide_csv import format_csv_line


def write_csv(
    tables: Iterable[ResultTable], analytes: Sequence[Analyte], metadata: Sequence[str] = ()
) -> Iterator[bytes]:
    """Write the results as CSV, with a column for each name in `metadata`."""
    yield f"{format_csv_line(get_flat_headers(analytes, metadata))}\n".encode()
    for table in tables:
        columns = table.get_columns(analytes, metadata, reported=True)
        frame = pl.DataFrame({str(number): column for number, column in enumerate(columns)})
        texts = [pl.col(name) for name, dtype in frame.schema.items() if dtype == pl.String]
        frame = frame.with_columns(
            pl.when(text != "").then(escape_formula_column(text)) for text in texts
        )
        yield frame.write_csv(include_header=False).encode()
