"""Parquet files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from soilcal.core.errors import InputError
from soilcal.formats.limits import Limits

MAGIC = b"PAR1"
UNNAMED = re.compile(r"^__index_level_\d+__$")
BLOCK_VALUES = 1 << 21
READ_ERRORS = (
    pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError, LookupError,
    TypeError, OverflowError,
)  # fmt: skip


def read_parquet_rows(path: Path, limits: Limits, tab_placeholder: str) -> Iterator[str]:
    """Yield the header and rows, tab-separated. `tab_placeholder` replaces tabs inside cells."""
    try:
        file = pl.scan_parquet(path, glob=False)
        schema, height = file.collect_schema(), file.select(pl.len()).collect().item()
        limits.check(values=height * len(schema))
        if nested := [name for name, dtype in schema.items() if dtype.is_nested()]:
            detail = f"Column {nested[0]!r} holds lists. Save the table with a column per band."
            raise InputError("nested_column", detail)
        file = _move_index_first(file, pl.read_parquet_metadata(path), height)
        names = (UNNAMED.sub("", name) for name in file.collect_schema())
        yield "\t".join(name.replace("\t", tab_placeholder) for name in names)
        non_numeric = pl.selectors.all() - pl.selectors.numeric()
        as_text = non_numeric.cast(pl.String).str.replace_many(["\t", "\n"], [tab_placeholder, " "])
        for block in (
            file.with_columns(as_text).collect().iter_slices(BLOCK_VALUES // len(schema) + 1)
        ):
            text = block.write_csv(include_header=False, separator="\t", quote_style="never")
            yield from text.split("\n")
    except READ_ERRORS as error:
        raise InputError(
            "damaged_table", "The Parquet file cannot be read. Save it again."
        ) from error


def _move_index_first(file: pl.LazyFrame, metadata: dict[str, str], row_count: int) -> pl.LazyFrame:
    """Move the pandas index to the front. pandas stores it last, or only as a range.

    Other libraries keep that metadata when they filter rows or select columns. An index that no
    longer fits the table is ignored.
    """
    stored_index = json.loads(metadata["pandas"])["index_columns"] if "pandas" in metadata else []
    index = [
        level
        for level in stored_index
        if (
            level in file.collect_schema()
            if isinstance(level, str)
            else len(range(level["start"], level["stop"], level["step"])) == row_count
        )
    ]
    index_columns = [
        pl.col(index_level)
        if isinstance(index_level, str)
        else (pl.int_range(pl.len()) * int(index_level["step"]) + int(index_level["start"])).alias(
            str(index_level["name"] or "__index_level_0__")
        )
        for index_level in index
    ]
    return file.select(
        *index_columns,
        pl.exclude([index_level for index_level in index if isinstance(index_level, str)]),
    )
