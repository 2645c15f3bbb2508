"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from soilcal.core.errors import InputError
from soilcal.formats.limits import Limits
from soilcal.formats.scans import format_names
from soilcal.formats.tables.headers import find_header
from soilcal.formats.unpack import ARCHIVE_ERRORS, ZIP_MAGIC

MAGICS = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d{1,18})"[^>/]*>')
# A workbook is held whole, and a cell costs as much memory as about ten numbers.
CELL_WEIGHT = 10


def read_workbook(
    path: Path, limits: Limits, name: str | None
) -> tuple[Iterator[tuple[str, ...]], str, list[str]]:
    """Return the rows and name of sheet `name` (default: largest visible), and the other names."""
    try:
        limits.check(values=CELL_WEIGHT * _count_spanned_cells(path))
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [
            book.load_sheet(sheet_name, header_row=None, dtypes="string")
            for sheet_name in book.sheet_names
        ]
        if name and not (name := find_header(requested_name := name, book.sheet_names)):
            detail = (
                f"There is no sheet {requested_name!r}. "
                f"Set `sheet` to one of: {format_names(book.sheet_names)}."
            )
            raise InputError("unknown_sheet", detail)
        sheet = max(
            sheets,
            key=lambda candidate: (
                candidate.name == name,
                candidate.visible == "visible",
                candidate.height * candidate.width,
            ),
        )
        numbers = book.load_sheet(sheet.name, header_row=None, dtypes="float").to_polars()
        cells = pl.DataFrame(
            [_restore_precision(texts, numbers[texts.name]) for texts in sheet.to_polars()]
        )
    except (fastexcel.FastExcelError, *ARCHIVE_ERRORS) as error:
        raise InputError(
            "damaged_workbook", "The workbook cannot be read. Save it again as xlsx or CSV."
        ) from error
    other_names = [
        other_sheet.name
        for other_sheet in sheets
        if other_sheet.height and other_sheet is not sheet
    ]
    return cells.fill_null("").iter_rows(), sheet.name, other_names


def _restore_precision(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel drops when it rounds numbers to nine decimals as text."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, texts) if rounded.any() else texts


def _count_spanned_cells(path: Path) -> int:
    """Count the cells up to each xlsx sheet's last. One distant cell can make them billions."""
    if not zipfile.is_zipfile(path):
        return 0
    total = 0
    with zipfile.ZipFile(path) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            columns: set[bytes] = set()
            height = 0
            with archive.open(name) as sheet:
                while block := sheet.read(1 << 22) + sheet.readline(1 << 8):
                    cells = FILLED_CELL.findall(block)
                    columns.update(letters for letters, _ in cells)
                    height = max([height, *map(int, {row for _, row in cells})])
            total += height * max(map(_parse_column_letters, columns), default=0)
    return total


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters[:-8:-1]))
