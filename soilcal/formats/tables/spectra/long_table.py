"""Tables with a row for each band of each sample, as R's and pandas' melt write them."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise
from operator import itemgetter

import numpy as np

from soilcal.core.errors import InputError
from soilcal.formats.limits import UploadCounter
from soilcal.formats.scans import ReadOptions, format_names
from soilcal.formats.tables.cells import NUMBER, is_missing
from soilcal.formats.tables.headers import (
    AUXILIARY_HEADER,
    AXIS_HEADER,
    INDEX_HEADER,
    find_id_header,
    make_column_names,
    match_headers,
    parse_signal,
)
from soilcal.formats.tables.sources.sheet import Sheet
from soilcal.formats.tables.spectra.bands import find_bands, has_micrometre_unit
from soilcal.formats.tables.spectra.block import (
    BLOCK_VALUES,
    Block,
    apply_axis_unit,
    detect_row_decimal_marks,
    find_value_column,
)
from soilcal.formats.tables.spectra.by_column import LONG_AXIS_ROWS, MAX_TITLE_ROWS
from soilcal.formats.tables.table import TEXT_WEIGHT, merge_unit_row, pad_cells

# What R and pandas call the columns that they make in melting or stacking a table.
MELTED_HEADER = re.compile(r"variable|name|key|ind|level \d|var\d")
VALUE_HEADER = re.compile(r"values?|0|freq")


@dataclass(frozen=True)
class LongLayout:
    """The column indices of a long table. `labels` are the columns that identify a scan."""

    start: int
    headers: tuple[str, ...]
    axis: int
    value: int
    labels: list[int]


def detect_long_layout(sheet: Sheet, options: ReadOptions) -> LongLayout | None:
    for start, header in enumerate(sheet.head[:MAX_TITLE_ROWS]):
        headers = sheet.split_headers(header)
        if not 3 <= len(headers) <= 100 or len(sheet.head) < start + 3 or find_bands(headers):
            continue
        axes = [index for index, text in enumerate(headers) if match_headers(AXIS_HEADER, [text])]
        if not axes and match_headers(VALUE_HEADER, headers):
            axes = [
                index
                for index, text in enumerate(headers)
                if match_headers(MELTED_HEADER, [text]) or not text
            ]
        if not axes or len({headers[index] for index in axes if headers[index]}) < len(axes) - 1:
            continue
        rows = [sheet.split_cells(row) + [""] * len(headers) for row in sheet.head[start + 1 :]]
        cells, axis = list(zip(*rows, strict=False)), axes[-1]
        candidates = [
            index
            for index, text in enumerate(headers)
            if index != axis
            and not match_headers(AXIS_HEADER, [text])
            and _is_candidate_column(text, cells[index])
        ]
        # If the head is not ordered by scan, it cannot show which columns vary within a scan.
        label_columns = [index for index in candidates if _is_mostly_constant(cells[index])]
        repeat_count = len(rows) - len(set(cells[axis]))
        is_melted = 2 * repeat_count >= len(rows) and cells[axis][0] == cells[axis][1]
        if is_melted or (repeat_count and not label_columns and find_id_header(headers, None)):
            label_columns = [index for index in candidates if _is_label_header(headers[index])]
        has_scan_ids = any(
            not parse_signal(headers[index])
            and _is_scan_label(headers[index], cells[index], index < axis)
            for index in label_columns
        )
        if label_columns and (has_scan_ids or 2 * repeat_count >= len(rows)):
            value = _select_value_column(headers, candidates, options)
            if labels := [index for index in label_columns if index != value]:
                return LongLayout(start, headers, axis, value, labels)
    return None


def _is_candidate_column(header: str, cells: tuple[str, ...]) -> bool:
    """Return False for a column of row numbers."""
    if header and not match_headers(INDEX_HEADER, [header]):
        return True
    return any(cells) and _is_mostly_constant(cells)


def _is_scan_label(header: str, cells: tuple[str, ...], precedes_axis: bool) -> bool:
    """Return whether a column labels scans: ids, text, or a number that is constant per scan."""
    if find_id_header([header], None) or (precedes_axis and _is_text(cells[-1])):
        return True
    is_constant = len(set(cells)) == 1 and len(cells) > LONG_AXIS_ROWS and _is_label_header(header)
    return is_constant and (_is_text(cells[0]) or (cells[0].isdecimal() and int(cells[0][:9]) > 1))


def _is_label_header(header: str) -> bool:
    return not parse_signal(header) and not match_headers(AUXILIARY_HEADER, [header])


def _is_mostly_constant(cells: tuple[str, ...]) -> bool:
    return 2 * sum(previous != current for previous, current in pairwise(cells)) < len(cells)


def _is_text(cell: str) -> bool:
    return not is_missing(cell) and not NUMBER.fullmatch(cell)


def _select_value_column(
    headers: tuple[str, ...], candidates: list[int], options: ReadOptions
) -> int:
    texts = tuple(headers[index] for index in candidates)
    if (match := find_value_column(texts, options.signal)) is not None:
        return candidates[match]
    values = [index for index in candidates if match_headers(VALUE_HEADER, [headers[index]])]
    if values or len(candidates) == 2:
        return (values or candidates)[-1]
    raise InputError(
        "no_value_column",
        f"The table has a row per band, but which of {format_names(texts)} holds the spectra "
        "is not clear. Name that column reflectance, absorbance or value.",
    )


def read_long_layout(sheet: Sheet, layout: LongLayout, counter: UploadCounter) -> Block:
    """Read a long table. A band that repeats under the same labels starts another scan."""
    header, width = sheet.head[layout.start], len(layout.headers)
    start = merge_unit_row(sheet, layout.start, {})[1]
    rows = (
        line for line in sheet.iter_rows(start) if line != header and not sheet.is_comment(line)
    )
    get_labels = itemgetter(*layout.labels, *layout.labels[:1])
    scans: dict[tuple[tuple[str, ...], int], int] = {}
    axis: dict[str, int] = {}
    band_counts: dict[tuple[str, ...], Counter[int]] = {}
    parts = []
    labels = ("",) * (len(layout.labels) + 1)
    while part := list(islice(rows, BLOCK_VALUES // TEXT_WEIGHT)):
        indices, texts = [], []
        for row in part:
            cells = pad_cells(row.split(sheet.separator), width)
            band = axis.setdefault(cells[layout.axis], len(axis))
            if any(
                row_labels := get_labels(cells)
            ):  # A workbook's merged cells are blank below the first.
                labels = row_labels
            counts = band_counts.get(labels) or band_counts.setdefault(labels, Counter())
            counts[band] += 1
            indices.append((scans.setdefault((labels, counts[band]), len(scans)), band))
            texts.append(cells[layout.value])
        counter.limits.check(bands=len(axis), values=len(scans) * len(axis) * TEXT_WEIGHT)
        parts.append((tuple(np.array(indices).T), sheet.parse_floats(texts)[:, 0]))
    axis_header, positions = layout.headers[layout.axis], tuple(map(sheet.decode_cell, axis))
    bands = find_bands(positions, has_micrometre_unit(axis_header))
    if bands is None or len(bands.columns) < len(positions):
        invalid_cells = [
            text for index, text in enumerate(positions) if not bands or index not in bands.columns
        ]
        detail = f"Invalid band positions in {axis_header!r}: {format_names(invalid_cells, 3)}."
        raise InputError("unreadable_band", detail)
    counter.add_spectra(len(scans), len(axis))
    values = np.full((len(scans), len(axis)), np.nan)
    for cell_indices, numbers in parts:
        values[cell_indices] = numbers
    names = make_column_names({index: layout.headers[index] for index in layout.labels}).values()
    columns = {
        name: [sheet.decode_cell(key[0][label_index]) for key in scans]
        for label_index, name in enumerate(names)
    }
    marks = detect_row_decimal_marks(sheet, sheet.separator.join(texts[:20]))
    quantity = layout.headers[layout.value]
    return Block(apply_axis_unit(bands, axis_header), values, columns, marks, quantity=quantity)
