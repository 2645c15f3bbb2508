"""Plain tables without spectra, such as a laboratory's results."""

import math
from dataclasses import dataclass
from statistics import median_high

from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.core.units import format_header, parse_unit
from soilcal.formats.limits import Limits, UploadCounter
from soilcal.formats.scans import Columns, format_names
from soilcal.formats.tables.cells import (
    NUMBER,
    ParsedNumbers,
    is_missing,
    parse_number,
    parse_numbers,
    resolve_decimal_marks,
)
from soilcal.formats.tables.headers import (
    LIMIT_HEADER,
    METHOD_HEADER,
    UNIT_HEADER,
    find_header,
    find_id_header,
    get_method_header,
    make_column_names,
    match_headers,
)
from soilcal.formats.tables.id_columns import find_matching_id_column, infer_id_column
from soilcal.formats.tables.lab_layouts import expand_long_results, rename_unit_headers
from soilcal.formats.tables.sources.sheet import Sheet, open_sheet
from soilcal.formats.unpack import Upload, unpack_single_file

# A cell held as text costs as much memory as about ten numbers.
TEXT_WEIGHT = 10
PREAMBLE_ROWS = 6
LENGTH_UNITS = ("nm", "mm", "cm", "m", "in")


@dataclass(frozen=True)
class Table:
    columns: Columns
    warnings: list[Reason]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def find_id_column(self, id_column: str | None = None) -> str | None:
        """Return the column `id_column`, or else one with a header such as `sample_id`."""
        return find_id_header(list(self.columns), id_column)

    def resolve_id_column(
        self, ids: list[str], id_column: str | None, original_header: str | None = None
    ) -> str:
        """Return `id_column`, or else the column that holds `ids`, preferring `original_header`."""
        header = None if id_column else find_matching_id_column(self.columns, ids, original_header)
        header = header or self.find_id_column(id_column) or infer_id_column(self.columns)
        if header is None:
            names = format_names(self.columns)
            detail = f"No column holds sample ids (row numbers do not count): {names}."
            raise InputError("no_id_column", detail)
        return header

    def parse_column(self, name: str) -> ParsedNumbers:
        if (header := find_header(name, self.columns)) is None:
            raise InputError(
                "unknown_column",
                f"There is no column {name!r}. There are: {format_names(self.columns)}.",
            )
        return parse_numbers(self.columns[header], header)


def read_table(
    upload: Upload, limits: Limits | None = None, sheet_name: str | None = None
) -> Table:
    """Read a table without spectra as text columns, with units and methods in standard columns.

    Raises:
        InputError: If the table is unreadable, has no header or rows, or exceeds `limits`.
    """
    counter = UploadCounter(limits or Limits())
    with (
        unpack_single_file(upload, counter.limits) as file,
        open_sheet(file, counter.limits, sheet_name) as sheet,
    ):
        header = sheet.head[header_index := _find_header_row(sheet)]
        headers, start = merge_unit_row(
            sheet, header_index, dict(enumerate(sheet.split_cells(header)))
        )
        rows = []
        for row in sheet.iter_rows(start):
            counter.add_spectra(1, len(headers))
            counter.limits.check(values=counter.values * TEXT_WEIGHT)
            if row != header and not sheet.is_comment(row):
                rows.append(pad_cells(sheet.split_cells(row), len(headers)))
        if not rows:
            raise InputError("no_rows", "The table has no rows below its header.")
        names = make_column_names(rename_unit_headers(headers, rows))
        columns = {
            names[column]: list(cells)
            for column, cells in enumerate(zip(*rows, strict=True))
            if headers[column] or any(cells)
        }
        for cells in map(sheet.split_cells, sheet.head[header_index + 1 : start]):
            if match_headers(METHOD_HEADER, cells[:1]):
                methods = {
                    index: cell for index, cell in enumerate(cells[: len(names)]) if index and cell
                }
                columns |= {
                    get_method_header(names[index]): [method] * len(rows)
                    for index, method in methods.items()
                }
        columns = expand_long_results(columns, counter.limits)
        has_decimal_commas = sheet.separator == ";" and "." not in "".join(sheet.head[start:])
        resolved = resolve_decimal_marks(columns, {","} if has_decimal_commas else set())
        ids = {name: columns[name] for name in [find_id_header(list(columns), None)] if name}
        return Table(resolved | ids, sheet.warnings)


def merge_unit_row(sheet: Sheet, start: int, headers: dict[int, str]) -> tuple[dict[int, str], int]:
    """Add to `headers` the units in a row below row `start`, and find the first data row.

    Rows of methods and of detection limits are skipped.
    """
    for row in range(start + 1, start + PREAMBLE_ROWS):
        cells, next_cells = (
            sheet.split_cells(text) for text in [*sheet.head[row : row + 2], "", ""][:2]
        )
        if _is_unit_row(cells, next_cells):
            unit_cells = dict(enumerate(cells))
            headers = {
                index: format_header(text, _parse_unit_cell(unit_cells.get(index, "")))
                if text
                else find_id_header([unit_cells.get(index, "")], None) or ""
                for index, text in headers.items()
            }
        elif not match_headers(METHOD_HEADER, cells[:1]) and not match_headers(
            LIMIT_HEADER, cells[:1]
        ):
            break
    return headers, row


def _is_unit_row(cells: list[str], next_cells: list[str]) -> bool:
    """Detect a unit row. A unit column has a unit in the next row too; a ratio's may be `1`."""
    units = [index for index, cell in enumerate(cells) if _parse_unit_cell(cell)]
    labelled_as_units = is_missing(cells[0]) or match_headers(UNIT_HEADER, cells[:1])
    numbers = [
        text for text in cells if NUMBER.fullmatch(text) and not (text == "1" and labelled_as_units)
    ]
    return (
        bool(units)
        and not numbers
        and not any(_parse_unit_cell(text) for text in next_cells[units[0] :][:1])
    )


def _parse_unit_cell(cell: str) -> str | None:
    text = cell[1:-1].strip() if cell.startswith(("(", "[")) else cell
    return text if text in LENGTH_UNITS else parse_unit(text)


def _find_header_row(sheet: Sheet) -> int:
    """Return the index of the fullest text row above the data. Titles and notes are sparser."""
    cell_counts = [sheet.count_filled_cells(row) for row in sheet.head]
    median_count = median_high(cell_counts)
    ranks: dict[int, tuple[bool, int]] = {}
    for start, count in enumerate(cell_counts):
        cells = sheet.split_cells(sheet.head[start])
        count += not cells[0] and all(cells[1:])  # Row names have no header.
        if count < min(median_count, max(2, median_count - 1)) or _is_note(cells, sheet, start):
            continue
        numbers = [not math.isnan(parse_number(cell)) for cell in cells if cell]
        if all(numbers) or (ranks and (any(numbers) or any(map(_parse_unit_cell, cells)))):
            break
        ranks[start] = (
            bool(find_id_header(cells, None)) and not match_headers(METHOD_HEADER, cells[:1]),
            count,
        )
    if not ranks:
        raise InputError("no_header", "The table needs a first row that names its columns.")
    first_row = min(ranks)
    # A later row is the header only if it is fuller, and names the ids.
    best_row = max(ranks, key=lambda row: (ranks[row][0], ranks[row][1] if ranks[row][0] else 0))
    return best_row if ranks[best_row][1] > ranks[first_row][1] else first_row


def _is_note(cells: list[str], sheet: Sheet, row: int) -> bool:
    """Detect a line such as `Client:,Acme`, or one without an id header above one that has it."""
    following_widths = [line.count(sheet.separator) + 1 for line in sheet.head[row + 1 : row + 3]]
    if len(following_widths) < 2:
        return False
    following = sheet.split_cells(sheet.head[row + 1])
    next_is_header = bool(find_id_header(following, None)) and not any(
        map(_parse_unit_cell, following)
    )
    return cells[0].endswith(":") or (next_is_header and not find_id_header(cells, None))


def pad_cells(cells: list[str], width: int) -> list[str]:
    if any(cells[width:]):
        raise InputError(
            "ragged_row",
            f"The row that starts {cells[0][:40]!r} has {len(cells)} cells under {width} headers. "
            "Put quotes around cells that hold the separator.",
        )
    return cells[:width] + [""] * (width - len(cells))
