"""Tables with the axis in a column, and a scan in each of the others."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, takewhile

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.spectra import Signal
from soilcal.formats.limits import UploadCounter
from soilcal.formats.scans import make_warnings, stack_blocks
from soilcal.formats.tables.cells import NUMBER, is_missing, parse_number
from soilcal.formats.tables.headers import (
    AXIS_HEADER,
    INDEX_HEADER,
    TRANSMITTANCE_HEADER,
    find_id_header,
    make_column_names,
    match_headers,
)
from soilcal.formats.tables.sources.sheet import SEPARATOR_PLACEHOLDER, Sheet
from soilcal.formats.tables.spectra.bands import (
    Bands,
    check_unparsed_headers,
    find_bands,
    has_micrometre_unit,
    is_regular_axis,
)
from soilcal.formats.tables.spectra.block import (
    BLOCK_VALUES,
    Block,
    apply_axis_unit,
    detect_row_decimal_marks,
    find_value_column,
)

# Without an axis header, a column needs this many rows to be taken as the axis.
LONG_AXIS_ROWS, SHORT_AXIS_ROWS = 50, 10
MAX_TITLE_ROWS = 10
POSITION = re.compile(r"\d{3}|\d[.,]\d")
UNNAMED = re.compile(r"unnamed \d+")
DIGIT = re.compile(r"\d")
BASELINE = re.compile(r"baseline \d+ [tr]")


def find_column_bands(labels: tuple[str, ...]) -> Bands | None:
    """Find the bands among the cells of a first column."""
    return find_bands(
        labels, any(map(has_micrometre_unit, match_headers(AXIS_HEADER, labels[:LONG_AXIS_ROWS])))
    )


def skip_preamble(sheet: Sheet) -> Sheet:
    """Skip the settings, many of them bare numbers, above `#DATA` in PerkinElmer's text files."""
    start = sheet.head.index("#DATA") + 1 if "#DATA" in sheet.head[:-1] else 0
    return replace(sheet, head=sheet.head[start:])


def move_axis_first(sheet: Sheet) -> Sheet:
    """Move the axis column to the front, and drop R's and pandas' row numbers."""
    separator = sheet.separator
    start = next(
        (
            index
            for index, row in enumerate(sheet.head[:MAX_TITLE_ROWS])
            if _find_axis_columns(sheet, row)
        ),
        0,
    )
    headers, axes = (
        sheet.split_headers(sheet.head[start]),
        _find_axis_columns(sheet, sheet.head[start]),
    )
    has_row_numbers = not headers[0] or bool(match_headers(INDEX_HEADER, headers[:1]))
    has_row_numbers &= all(sheet.get_first_cell(row).isdecimal() for row in sheet.head[start + 1 :])
    axis = axes[0] if axes else int(has_row_numbers and _has_row_numbers(sheet))
    # A second axis, such as wavenumbers beside wavelengths, is not a scan.
    dropped = {axis, *(axes if len(axes) == 2 and axes[1] == axis + 1 else ())}
    dropped |= {0} if has_row_numbers else set()

    def reorder_row(row: str) -> str:
        cells = row.split(separator, max(dropped) + 1)
        other_cells = [cell for index, cell in enumerate(cells) if index not in dropped]
        return separator.join((cells[axis : axis + 1] or [""]) + other_cells)

    if dropped == {0}:
        return sheet
    result = replace(
        sheet, head=list(map(reorder_row, sheet.head)), rest=map(reorder_row, sheet.rest)
    )
    column_bands = find_column_bands(tuple(map(sheet.get_first_cell, result.head)))
    return result if column_bands and (axes or is_axis_in_column(result, column_bands)) else sheet


def _find_axis_columns(sheet: Sheet, row: str) -> list[int]:
    """Return the columns with an axis header. `wavelength 400` is a band header, not an axis."""
    if not sheet.count_filled_cells(row) > 1:
        return []
    headers = enumerate(sheet.split_headers(row))
    return [
        index
        for index, text in headers
        if not POSITION.search(text) and match_headers(AXIS_HEADER, [text])
    ]


def _has_row_numbers(sheet: Sheet) -> bool:
    numbers = [int(sheet.get_first_cell(row)[:9]) for row in sheet.head[1:]]
    return any(numbers == [*range(start, start + len(numbers))] for start in (0, 1))


def find_band_row(sheet: Sheet) -> tuple[int, Bands | None]:
    """Return the index and bands of the first full row that has band positions."""
    max_width = max(row.count(sheet.separator) for row in sheet.head)
    for start, row in enumerate(sheet.head):
        if 2 * sheet.count_filled_cells(row) > max_width and (
            bands := find_bands(sheet.split_headers(row))
        ):
            return start, bands
    return 0, None


def is_axis_in_column(sheet: Sheet, column_bands: Bands) -> bool:
    """Return whether the first column is the axis, rather than ids that resemble one."""
    (start, row_bands), first_row, count = (
        find_band_row(sheet),
        column_bands.columns[0],
        len(column_bands.columns),
    )
    corner = list(map(sheet.get_first_cell, sheet.head[:first_row]))
    has_axis_header, regular = (
        bool(match_headers(AXIS_HEADER, corner)),
        is_regular_axis(column_bands.positions),
    )
    if row_bands and start < first_row:
        if (
            regular
            and count >= SHORT_AXIS_ROWS
            and not _is_sample_numbering(column_bands, row_bands, corner)
        ):
            # A spectrum changes less from band to band than from soil to soil.
            column_step, row_step = _compute_median_steps(sheet, column_bands, row_bands)
            if max(column_step, row_step) > 2 * min(column_step, row_step) > 0:
                return column_step < row_step
        return has_axis_header and count >= min(len(row_bands.columns), LONG_AXIS_ROWS)
    is_likelier = not row_bands or (regular and not is_regular_axis(row_bands.positions))
    is_long_enough = count >= (SHORT_AXIS_ROWS if is_likelier else LONG_AXIS_ROWS)
    transposed = regular and sheet.count_filled_cells(sheet.head[first_row]) > 2
    return has_axis_header or (is_long_enough and (transposed or not find_id_header(corner, None)))


def _is_sample_numbering(column_bands: Bands, row_bands: Bands, corner: list[str]) -> bool:
    """Return whether the first column numbers the samples, as in 1001, 1002, 1003."""
    has_unit_steps = [
        set(np.abs(np.diff(bands.positions))) == {1} for bands in (column_bands, row_bands)
    ]
    has_row_layout = is_regular_axis(sorted(row_bands.positions)) or bool(
        find_id_header(corner, None)
    )
    return has_unit_steps == [True, False] and has_row_layout


def _compute_median_steps(
    sheet: Sheet, column_bands: Bands, row_bands: Bands
) -> tuple[float, float]:
    """Compute the median difference of adjacent values, down columns and along rows."""
    rows = [sheet.head[row].split(sheet.separator) for row in column_bands.columns[:LONG_AXIS_ROWS]]
    columns = row_bands.columns[:LONG_AXIS_ROWS]
    texts = [[row[index] if index < len(row) else "" for index in columns] for row in rows]
    values = np.nan_to_num(sheet.parse_floats([sheet.separator.join(row) for row in texts]))
    column_step, row_step = (
        float(np.median(np.abs(np.diff(values, axis=axis)))) for axis in (0, 1)
    )
    return column_step, row_step


def merge_axis_pairs(sheet: Sheet) -> tuple[Sheet, str]:
    """Convert (axis, values) column pairs, as a Cary exports them, to one axis and the values.

    Returns:
        The sheet, unchanged if it has no pairs, and the header of the values if it has titles.
    """
    separator = sheet.separator
    start = next(
        (n for n, row in enumerate(sheet.head[:10]) if _is_paired_header(sheet, row)), None
    )
    if start is None:
        return sheet, ""
    headers = sheet.split_headers(sheet.head[start])
    titles = sheet.split_cells(sheet.head[start - 1]) if start else []
    titles = ["" if match_headers(UNNAMED, [name]) else name for name in titles]
    titles += [""] * len(headers)
    if len(headers) == 2 and (titles[1] or not sheet.head[start].rstrip().endswith(separator)):
        return sheet, ""
    names = {index: titles[index] or titles[index + 1] for index in range(0, len(headers), 2)}
    if not (has_titles := all(names.values())):
        names = {index: headers[index + 1] for index in names}
    pairs = [index for index, name in names.items() if not match_headers(BASELINE, [name])]
    if not pairs or (has_titles and len({headers[index + 1] for index in pairs}) != 1):
        raise InputError(
            "signal_conflict", "The scans differ in signal. Export each signal separately."
        )

    def convert_row(line: str) -> str:
        cells = line.split(separator) + [""] * len(headers)
        axis = [parse_number(sheet.decode_cell(cells[index])) for index in pairs]
        if not all(abs(position - axis[0]) <= 1e-4 * axis[0] for position in axis):
            raise InputError(
                "grids_differ",
                f"The scans' axes differ from {cells[pairs[0]][:20]} on. Export scans of one range "
                "together.",
            )
        return separator.join([cells[pairs[0]], *(cells[index + 1] for index in pairs)])

    def is_data(line: str) -> bool:
        return any(map(NUMBER.fullmatch, sheet.split_cells(line)[1::2]))

    header = separator.join(
        n.replace(separator, SEPARATOR_PLACEHOLDER)
        for n in [headers[0], *map(names.__getitem__, pairs)]
    )
    rows = list(map(convert_row, takewhile(is_data, sheet.head[start + 1 :])))
    has_ended = len(rows) < len(sheet.head) - start - 1
    rest = iter(()) if has_ended else map(convert_row, takewhile(is_data, sheet.rest))
    return replace(sheet, head=[header, *rows], rest=rest), headers[pairs[0] + 1] * has_titles


def _is_paired_header(sheet: Sheet, row: str) -> bool:
    count = (
        len(sheet.split_headers(row))
        if match_headers(AXIS_HEADER, [sheet.get_first_cell(row)])
        else 1
    )
    return count % 2 == 0 and _find_axis_columns(sheet, row) == [*range(0, count, 2)]


def read_column_layout(
    sheet: Sheet, first_band: int, signal: Signal | None, counter: UploadCounter
) -> Block:
    """Read a table with a scan per column. Rows that are not bands hold the other values."""
    start, (axis, *headers), quantity = _find_header(sheet, first_band)
    if not headers:
        raise InputError("no_rows", "The table has an axis, but no spectra beside it.")
    # pandas counts columns from 0. R counts from 1, and leaves the corner blank.
    if headers in ([*map(str, range(n, n + len(headers)))] for n in (0, int(not axis))):
        headers = [""] * len(headers)
    labels, texts = [axis], [""]
    for label, text in _iter_rows(sheet, start, len(headers)):
        labels.append(label)
        texts.append(text)
        counter.limits.check(bands=len(labels) - LONG_AXIS_ROWS, values=len(labels) * len(headers))
    if (bands := find_column_bands(tuple(labels))) is None:
        raise InputError("no_bands", "The first column does not hold band positions.")
    check_unparsed_headers({row: label for row, label in enumerate(labels) if row}, bands)
    spectra = [texts[row] for row in bands.columns]
    block_rows = max(1, BLOCK_VALUES // len(headers))
    parts = (
        sheet.parse_floats(spectra[offset : offset + block_rows])
        for offset in range(0, len(spectra), block_rows)
    )
    values = stack_blocks(parts, len(headers)).T
    block = Block(
        apply_axis_unit(bands, axis),
        values,
        {},
        detect_row_decimal_marks(sheet, spectra[0]),
        ids=headers,
    )
    if (value_index := find_value_column(tuple(headers), signal)) is not None:
        message = f"Column {headers[value_index]!r} was read as the spectrum, and not"
        warnings = make_warnings(
            "columns_ignored", message, headers[:value_index] + headers[value_index + 1 :]
        )
        block.values, block.ids = values[[value_index]], [""]
        block.quantity, block.warnings = headers[value_index], warnings
    else:
        used_rows = bands.ignored.union(bands.columns, [0])
        names = make_column_names(
            {row: text for row, text in enumerate(labels) if row not in used_rows}
        )
        block.columns = {name: sheet.split_cells(texts[row]) for row, name in names.items()}
        transmittance_headers = [
            text for text in match_headers(TRANSMITTANCE_HEADER, headers) if len(text) > 1
        ]
        block.values, block.quantity = values.copy(), next(iter(transmittance_headers), quantity)
    counter.add_spectra(len(block.values), len(bands.columns))
    return block


def _find_header(sheet: Sheet, first_band: int) -> tuple[int, tuple[str, ...], str]:
    """Return the first data row's index, the headers (blank if none), and the quantity label."""
    separator = sheet.separator
    width = max(
        row.rstrip(f"{separator} ").count(separator) for row in sheet.head[first_band:][:10]
    )
    candidates = [
        row for row in sheet.head[:first_band] if sheet.count_filled_cells(row) >= max(width, 2)
    ]
    axis_rows = [
        row for row in candidates if match_headers(AXIS_HEADER, [sheet.get_first_cell(row)])
    ]
    if width == 1:  # A note such as `Operator,Ann` is as wide as the header of a single scan.
        candidates = [row for row in candidates if find_id_header(sheet.split_cells(row)[:1], None)]
        candidates += sheet.head[first_band - 1 : first_band] if first_band == 1 else []
    if (
        header := next(chain(axis_rows[-1:] if width == 1 else axis_rows, candidates), None)
    ) is None:
        return first_band, ("",) * (width + 1), ""
    start, headers = sheet.head.index(header) + 1, sheet.split_headers(header)
    if len(headers) == width:  # A title, or R's headers over row names.
        headers = ("", *headers) if width > 1 else ("", "")
    elif width > 1 and len(set(headers[1:])) == 1 and header != candidates[0]:
        names = sheet.split_headers(candidates[candidates.index(header) - 1])[1:]
        if len(names) == width:
            return start, (headers[0], *names), headers[1]
    return start, headers, ""


def _iter_rows(sheet: Sheet, start: int, width: int) -> Iterator[tuple[str, str]]:
    """Yield the label and `width` cells of each row, skipping footers and a row of units."""
    separator = sheet.separator
    for row in sheet.iter_rows(start):
        label, *cells = row.split(separator)
        is_units = (is_missing(label) or match_headers(AXIS_HEADER, [label])) and not DIGIT.search(
            "".join(cells)
        )
        if is_units or sheet.is_comment(row) or not (any(cells) or label[:1].isdigit()):
            continue
        if any(map(str.strip, cells[width:])):
            raise InputError(
                "ragged_row", f"The row of {label[:40]!r} has more cells than there are samples."
            )
        yield sheet.decode_cell(label), separator.join((cells + [""] * width)[:width])
