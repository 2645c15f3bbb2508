"""The rows of delimited text, a workbook or a Parquet file.

A row stays one string, so that thousands of bands can be parsed without a string for each.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import TextIO
from unicodedata import normalize

import numpy as np
import polars as pl

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.core.results import Reason
from soilcal.core.valid_ranges import is_measured_property
from soilcal.formats.limits import Limits
from soilcal.formats.scans import make_warnings
from soilcal.formats.tables.cells import NUMBER, unescape_formula
from soilcal.formats.tables.headers import find_id_header
from soilcal.formats.tables.sources import parquet, workbook
from soilcal.formats.text import open_text
from soilcal.formats.unpack import Upload

SEPARATORS = "\t;|,"
SEPARATOR_PLACEHOLDER = "\x1f"  # Replaces a separator inside a cell.
HEAD_ROWS, HEAD_CHARACTERS = 200, 1 << 20
MAX_ROW_LENGTH = 1 << 24


@dataclass
class Sheet:
    """Non-blank, unquoted rows: the first few in `head`, and an iterator over the `rest`."""

    separator: str
    head: list[str]
    rest: Iterator[str]
    warnings: list[Reason]
    sheets: Sequence[str] = ()

    def iter_rows(self, start: int) -> Iterator[str]:
        return chain(self.head[start:], self.rest)

    def split_cells(self, row: str) -> list[str]:
        is_plain = SEPARATOR_PLACEHOLDER not in row and "'" not in row and '"' not in row
        return list(map(str.strip if is_plain else self.decode_cell, row.split(self.separator)))

    def decode_cell(self, text: str) -> str:
        return unescape_formula(text.replace(SEPARATOR_PLACEHOLDER, self.separator).strip())

    def count_filled_cells(self, row: str) -> int:
        return sum(map(bool, row.split(self.separator)))

    def split_headers(self, row: str) -> tuple[str, ...]:
        return tuple(self.split_cells(row.rstrip(f"{self.separator} ")))

    def get_first_cell(self, row: str) -> str:
        return self.decode_cell(row.partition(self.separator)[0])

    def is_comment(self, row: str) -> bool:
        return row.startswith(("#", "```")) and self.count_filled_cells(row) == 1

    def parse_floats(self, rows: list[str]) -> Floats:
        """Parse rows of equal width into an array (rows, cells); NaN for non-numeric cells."""
        text = self.separator.join(["0", *rows, "0"])
        if not text.isascii():
            text = normalize("NFKC", text)
        comma = SEPARATOR_PLACEHOLDER if self.separator == "," else ","
        for old, new in ((comma, "."), (" ", ""), ("%", ""), ("−", "-"), ("\n", "?")):
            if old in text:  # Far quicker than a replace that finds nothing.
                text = text.replace(old, new)
        # One long column: polars' cost per column would outweigh the parsing.
        column = pl.read_csv(
            text.encode(),
            has_header=False,
            separator="\n",
            eol_char=self.separator,
            quote_char=None,
            schema={"value": pl.Float64},
            ignore_errors=True,
        ).to_series()
        values = column.to_numpy(writable=True)[1:-1]
        values[np.isinf(values)] = np.nan
        return values.reshape(len(rows), -1)


@contextmanager
def open_sheet(upload: Upload, limits: Limits, name: str | None = None) -> Iterator[Sheet]:
    """Open delimited text, a Parquet file, or the sheet `name` of a workbook."""
    if (magic := upload.read_prefix(4)) == parquet.MAGIC:
        yield _build_sheet(
            parquet.read_parquet_rows(upload.path, limits, SEPARATOR_PLACEHOLDER), "\t", []
        )
    elif magic in workbook.MAGICS:
        cells, sheet_name, other_sheets = workbook.read_workbook(upload.path, limits, name)
        message = f"Only sheet {sheet_name!r} was read. Set `sheet` for one of the others"
        warnings = [] if name else make_warnings("sheets_ignored", message, other_sheets)
        yield _build_sheet(
            (_join_cells(row, "\t") for row in cells), "\t", warnings, [sheet_name, *other_sheets]
        )
    else:
        with open_text(upload.path) as file:
            lines = _read_lines(file)
            head = _read_head(line for line in lines if line.strip())
            separator = _detect_separator(head)
            if separator is None and head[1:] and len(head[0].split()) == len(head[1].split()) + 1:
                head[0] = head[0].removeprefix("# ")  # As numpy writes a header.
            sheet = _build_sheet(
                _strip_quotes(chain(head, lines), separator), separator or "\t", []
            )
            if _has_row_names(sheet, head):
                sheet.head[0] = sheet.separator + sheet.head[0]
            yield sheet


def _build_sheet(
    rows: Iterable[str], separator: str, warnings: list[Reason], sheets: Sequence[str] = ()
) -> Sheet:
    non_blank_rows = (row for row in rows if row.strip(f"{separator} \t\xa0\x1a"))
    head = _read_head(non_blank_rows)
    if not head:
        raise InputError("empty_file", "The file is empty.")
    return Sheet(separator, head, non_blank_rows, warnings, sheets)


def _read_lines(file: TextIO) -> Iterator[str]:
    for line in iter(partial(file.readline, MAX_ROW_LENGTH), ""):
        if len(line) == MAX_ROW_LENGTH:
            raise InputError("row_too_long", f"A line is over {MAX_ROW_LENGTH:,} characters long.")
        yield line.rstrip("\n").replace("\0", "").removeprefix("\ufeff")


def _read_head(rows: Iterator[str]) -> list[str]:
    head, size = [], 0
    for row in rows:
        head.append(row)
        size += len(row)
        if len(head) == HEAD_ROWS or (size > HEAD_CHARACTERS and len(head) > 10):
            break
    return head


def _detect_separator(lines: list[str]) -> str | None:
    """Return the separator that splits most lines into equal counts; None for whitespace."""
    unquoted = ["x".join(line.split('"')[::2]) for line in lines]

    def count_consistent_lines(counts: Iterable[int]) -> int:
        return max(Counter(filter(None, counts)).values(), default=0)

    scores = {
        separator: count_consistent_lines(line.count(separator) for line in unquoted)
        for separator in SEPARATORS
    }
    best = max(scores, key=scores.__getitem__)
    # A cell has at most one decimal comma, so far more commas than cells are separators.
    if scores[","] == scores[best] > 0 and unquoted[-1].count(",") > 2 * (
        unquoted[-1].count(best) + 1
    ):
        best = ","
    if scores[best] == len(unquoted) or (scores[best] and best != ","):
        return best
    # Commas may be decimal marks if whitespace separates the values in every line.
    whitespace_score = count_consistent_lines(len(line.split()) - 1 for line in unquoted)
    return (
        None
        if whitespace_score == len(unquoted) or (whitespace_score and not scores[best])
        else best
    )


def _strip_quotes(lines: Iterator[str], separator: str | None) -> Iterator[str]:
    """Yield rows without quotes. Whitespace-separated rows become tab-separated."""
    for line in lines:
        if '"' not in line:
            yield line if separator else "\t".join(line.split())
        elif separator is None:
            yield _join_cells(_parse_quoted_row(" ".join(line.split()), lines, " "), "\t")
        else:
            # Thousands of bands after the last quote need no parsing.
            end = -1 if line.count('"') % 2 else line.find(separator, line.rfind('"'))
            quoted, rest = (line, "") if end < 0 else (line[:end], line[end:])
            yield _join_cells(_parse_quoted_row(quoted, lines, separator), separator) + rest


def _parse_quoted_row(first_line: str, lines: Iterator[str], separator: str) -> list[str]:
    """Parse one row's cells, consuming further `lines` while a quoted cell is open."""

    def iter_lines() -> Iterator[str]:
        yield from (f"{line}\n" for line in chain([first_line], islice(lines, HEAD_ROWS)))
        raise csv.Error

    try:
        return next(csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        detail = f"A quote is never closed in the row {first_line[:40]!r}."
        raise InputError("unclosed_quote", detail) from error


def _join_cells(cells: Iterable[str], separator: str) -> str:
    return separator.join(cell.replace(separator, SEPARATOR_PLACEHOLDER) for cell in cells)


def _has_row_names(sheet: Sheet, lines: list[str]) -> bool:
    """Detect R's write.table row names, which make all rows one cell wider than the header.

    A missing last header has the same effect; R's quotes or the first two columns decide.
    """
    header, *rows = (sheet.split_cells(row.rstrip(sheet.separator)) for row in sheet.head[:10])
    if not rows or not all(header) or any(len(row) != len(header) + 1 for row in rows):
        return False
    if lines[0].count('"') >= 2 * len(header) and all(line[0] == '"' for line in lines[:10]):
        return True
    names, second_cells = ([row[index] for row in rows] for index in (0, 1))
    is_sequence = names == [str(number + 1) for number in range(len(rows))]
    is_numbered = all(map(str.isdecimal, names)) and not any(map(NUMBER.fullmatch, second_cells))
    starts_with_data = NUMBER.fullmatch(header[0]) or (
        is_measured_property(header[0]) and not find_id_header(header, None)
    )
    return sheet.separator != "," and bool(is_sequence or is_numbered or starts_with_data)
