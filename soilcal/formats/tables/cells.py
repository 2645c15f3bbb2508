"""Parsing of cells (numbers, missing values, detection limits), and formula escaping."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.formats.scans import Columns

MISSING_MARKERS = {"", "na", "n/a", "#n/a", "nan", "nd", "null", "none", "-", "--", "–", "—", "?"}
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
PLAIN_NUMBER = re.compile(r"-?\d{1,20}(?:\.\d*)?", re.ASCII)
GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
AMBIGUOUS_NUMBER = re.compile(r"(?:[<>≤≥]=? ?)?[-+]?[1-9]\d{0,2}([.,])\d{3}")
DECIMAL_NUMBER = re.compile(r"(?:[<>≤≥]=? ?)?[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class ParsedNumbers:
    """A parsed column. Missing or unreadable cells are NaN; `<0.1` is 0.05 and `>2` is 2."""

    values: Floats
    below_limit: Mask
    above_limit: Mask
    unreadable: Mask


def is_missing(cell: str) -> bool:
    return cell.lower().replace(".", "").strip() in MISSING_MARKERS


def parse_number(cell: str) -> float:
    """Parse a number with either decimal mark; NaN if `cell` is not a number."""
    if PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").removesuffix("%").strip()
    if not NUMBER.fullmatch(cell):
        if not (grouped := GROUPED_NUMBER.fullmatch(cell)):
            return math.nan
        cell = cell.replace(grouped[1], "")
    number = float(cell.replace(",", "."))
    return number if abs(number) < 1e100 else math.nan


def parse_numbers(cells: Sequence[str], name: str) -> ParsedNumbers:
    """Parse the column `name`. Raise `InputError` if a comma in a number is ambiguous."""
    ambiguous_cell = next(
        (cell for cell in cells if "," in cell and AMBIGUOUS_NUMBER.fullmatch(cell)), None
    )
    if ambiguous_cell and detect_decimal_marks(cells) != {","}:
        raise InputError(
            "ambiguous_number",
            f"The comma in {ambiguous_cell!r}, column {name!r}, may mark decimals or thousands. "
            "Write the column with decimal points and no thousands separators.",
        )
    values = np.array([parse_number(cell.lstrip("<≤>≥=")) for cell in cells], dtype=np.float64)
    is_nan = np.isnan(values)
    signs = np.array([cell[:1] for cell in cells], dtype="U1")
    below, above = (np.isin(signs, list(symbols)) & ~is_nan for symbols in ("<≤", ">≥"))
    values[below] /= 2
    unreadable = is_nan.copy()
    unreadable[is_nan] = [not is_missing(cells[row]) for row in np.flatnonzero(is_nan).tolist()]
    return ParsedNumbers(values, below, above, unreadable)


def detect_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks of the unambiguous numbers among `cells`."""
    numbers = (DECIMAL_NUMBER.fullmatch(cell) for cell in cells)
    return {number[1] for number in numbers if number and not AMBIGUOUS_NUMBER.fullmatch(number[0])}


def resolve_decimal_marks(columns: Columns, marks: set[str]) -> Columns:
    """Rewrite cells such as `1,234` by the decimal mark of their column, or else of the table."""
    column_marks = {name: detect_decimal_marks(cells) for name, cells in columns.items()}
    marks = marks.union(*column_marks.values())
    return {
        name: _resolve_column_marks(cells, column_marks[name], marks)
        for name, cells in columns.items()
    }


def _resolve_column_marks(
    cells: list[str], column_marks: set[str], table_marks: set[str]
) -> list[str]:
    def replace_marks(replacements: dict[str, str | None]) -> list[str]:
        translation = str.maketrans(replacements)
        return [
            cell.translate(translation) if AMBIGUOUS_NUMBER.fullmatch(cell) else cell
            for cell in cells
        ]

    if (column_marks or table_marks) == {"."}:
        return replace_marks({",": None})
    if (column_marks or table_marks) == {","}:
        points_only = all(
            AMBIGUOUS_NUMBER.fullmatch(cell) for cell in cells if not is_missing(cell)
        )
        return replace_marks({",": "."} if points_only else {",": ".", ".": None})
    return cells


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a cell that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    """Reverse `escape_formula`, and the `="007"` notation that preserves leading zeros."""
    if cell.startswith('="') and cell.count('"') == 2 and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
