"""Tables with a sample in each row."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, pairwise

from soilcal.core.errors import InputError
from soilcal.formats.limits import UploadCounter
from soilcal.formats.tables.cells import NUMBER, parse_number
from soilcal.formats.tables.headers import find_id_header, make_column_names
from soilcal.formats.tables.sources.sheet import Sheet
from soilcal.formats.tables.spectra import veris_export
from soilcal.formats.tables.spectra.bands import (
    Bands,
    check_band_order,
    check_unparsed_headers,
    find_bands,
)
from soilcal.formats.tables.spectra.block import BLOCK_VALUES, Block, detect_row_decimal_marks
from soilcal.formats.tables.table import TEXT_WEIGHT, merge_unit_row


def merge_index_header(sheet: Sheet) -> Sheet:
    """Merge into the header the separate id row that pandas writes under two-level headers."""
    for index, (previous_row, row) in enumerate(pairwise(sheet.head[:4])):
        name, bands = sheet.get_first_cell(row), previous_row.partition(sheet.separator)[2]
        if (
            sheet.count_filled_cells(row) == 1
            and find_id_header([name], None)
            and find_bands(sheet.split_headers(previous_row))
        ):
            return replace(sheet, head=[name + sheet.separator + bands, *sheet.head[index + 2 :]])
    return sheet


def read_row_layout(
    sheet: Sheet, start: int, bands: Bands, counter: UploadCounter
) -> Iterator[Block]:
    """Yield the rows below the header at `start` in blocks, so that memory use is constant."""
    header, separator = sheet.head[start], sheet.separator
    headers = sheet.split_headers(header)
    counter.limits.check(bands=max(len(bands.columns), len(headers) - len(bands.columns)))
    headers = _align_headers(headers, bands, sheet.head[start + 1 : start + 11], separator)
    bands = find_bands(headers) or bands
    band_columns = bands.ignored.union(bands.columns)
    other_headers, start = merge_unit_row(
        sheet,
        start,
        {index: label for index, label in enumerate(headers) if index not in band_columns},
    )
    first_cells = sheet.split_cells(sheet.head[start]) if start < len(sheet.head) else []
    numeric_columns = {column for column, cell in enumerate(first_cells) if NUMBER.fullmatch(cell)}
    names = make_column_names(other_headers)
    if veris_export.is_field_spectra(names.values()):
        bands = replace(bands, signal="absorbance", unit="nm")
        # The last auxiliary channel may be unlabelled. Unlike a band, it differs from the next.
        last_channel, band = map(parse_number, [*first_cells[bands.columns[0] - 1 :], "", ""][:2])
        numeric_columns = (
            {bands.columns[0] - 1}
            if band > 0 and math.isclose(last_channel, band, rel_tol=0.1)
            else set()
        )
    check_unparsed_headers(
        {index: text for index, text in other_headers.items() if text or index in numeric_columns},
        bands,
    )
    check_band_order(bands)
    rows = (row for row in sheet.iter_rows(start) if row != header and not sheet.is_comment(row))
    block_rows, count = max(1, BLOCK_VALUES // len(headers)), 0
    parts = iter(lambda: list(islice(rows, block_rows)), [])
    for block in _parse_in_threads(
        lambda part: _parse_block(sheet, part, bands, names, len(headers)), parts
    ):
        count += len(block.values)
        counter.add_spectra(len(block.values), len(bands.columns))
        counter.limits.check(values=count * len(names) * TEXT_WEIGHT)
        yield block
    if not count:
        raise InputError("no_rows", "The table has no spectra below its header.")


def _parse_in_threads(
    parse: Callable[[list[str]], Block], parts: Iterator[list[str]]
) -> Iterator[Block]:
    """Parse each part, mostly without the GIL, while the next is read."""
    with ThreadPoolExecutor(2) as pool:
        pending: deque[Future[Block]] = deque()
        for part in parts:
            pending.append(pool.submit(parse, part))
            if len(pending) > 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _align_headers(
    headers: tuple[str, ...], bands: Bands, rows: list[str], separator: str
) -> tuple[str, ...]:
    """Align the headers with the cells, if all rows are one cell wider or narrower."""
    width_differences = {row.rstrip(separator).count(separator) + 1 - len(headers) for row in rows}
    first_band = bands.columns[0]
    if width_differences in ({1}, {-1}) and veris_export.is_field_spectra(headers[:first_band]):
        # The manual names 18 auxiliary channels, but counts 17.
        labels = (
            (*headers[:first_band], "") if width_differences == {1} else headers[: first_band - 1]
        )
        return labels + headers[first_band:]
    if width_differences == {1} and separator != "," and not find_id_header(headers[:1], None):
        return ("", *headers)  # R writes no header for its row names.
    if width_differences and min(width_differences) > 0:
        raise InputError(
            "ragged_row",
            "The rows have more cells than the header. Name every column, and put quotes around "
            "cells that hold the separator.",
        )
    return headers


def _parse_block(
    sheet: Sheet, rows: list[str], bands: Bands, names: dict[int, str], width: int
) -> Block:
    separator, first_band, band_count = sheet.separator, bands.columns[0], len(bands.columns)
    is_contiguous = bands.columns[-1] - first_band == band_count - 1 and not bands.ignored
    trailing_count = width - first_band - band_count
    texts: list[str] = []
    other_cells, ragged = [], []
    for row in rows:
        extra_count = row.count(separator) + 1 - width
        if extra_count > 0 and not row[-extra_count:].strip(separator):
            row, extra_count = row[:-extra_count], 0
        if extra_count:
            ragged.append(len(texts))
            # Its cells may be shifted, so only the first, usually the id, is kept.
            row = (row.partition(separator)[0] if first_band else "") + separator * (width - 1)
        if is_contiguous:
            *leading, rest = row.split(separator, first_band)
            text, *trailing = rest.rsplit(separator, trailing_count)
            other_cells.append(leading + trailing)
        else:
            cells = row.split(separator)
            text = separator.join(cells[column] for column in bands.columns)
            other_cells.append([cells[column] for column in names])
        texts.append(text)
    columns = {
        name: sheet.split_cells(separator.join([cells[index] for cells in other_cells]))
        for index, name in enumerate(names.values())
    }
    return Block(
        bands, sheet.parse_floats(texts), columns, detect_row_decimal_marks(sheet, texts[0]), ragged
    )
