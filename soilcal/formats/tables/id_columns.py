"""Inference of the sample id column where no header names it. Row numbers are never ids."""

import re
from collections import Counter

from soilcal.core.errors import InputError
from soilcal.core.valid_ranges import is_measured_property
from soilcal.formats.ids import match_id_spelling
from soilcal.formats.scans import Columns
from soilcal.formats.tables.cells import NUMBER, is_missing
from soilcal.formats.tables.headers import (
    ALTITUDE_HEADER,
    DEPTH_HEADER,
    EAST_HEADER,
    FLAG_HEADER,
    ID_HEADER,
    INDEX_HEADER,
    NORTH_HEADER,
    SECONDARY_ID_HEADER,
    find_header,
    find_id_header,
    match_headers,
    normalize_header,
)

DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])(\d\d?|[A-Za-z]{3})\3(\d\d){1,2})([ T].*)?"
)
ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")


def find_label_columns(columns: Columns) -> list[str]:
    """Return the columns that could hold ids: not row numbers, dates, flags or measurements."""
    return [
        name
        for name, cells in columns.items()
        if _is_label_column(name, [cell for cell in cells if cell])
    ]


def find_leading_integer_column(columns: Columns) -> list[str]:
    """Return the first named column, as a list, if it has integers and is not a property."""
    first_named = [name for name in columns if not match_headers(INDEX_HEADER, [name])][:1]
    return [
        header
        for header in first_named
        if all(map(str.isdecimal, columns[header])) and not is_measured_property(header)
    ]


def find_named_id_column(columns: Columns, id_column: str | None) -> str | None:
    """Find the id column by header. A constant `Name` or `Sample` yields to one like `Lab No`."""
    header = find_id_header(list(columns), id_column)
    if id_column or not header or normalize_header(header) not in ("name", "sample"):
        return header
    alternatives = [
        candidate
        for candidate in match_headers(ID_HEADER, columns)
        if candidate != header and len(normalize_header(candidate).split()) > 1
    ]
    alternatives = [name for name in alternatives if not normalize_header(name).startswith("file")]
    return alternatives[0] if alternatives and len(set(columns[header])) == 1 else header


def clear_placeholder_ids(ids: list[str]) -> list[str]:
    """Clear repeated ids that are `NA`, or long numbers that a spreadsheet has rounded."""
    repeated = [sample for sample, count in Counter(ids).items() if count > 1]
    placeholders = {
        sample for sample in repeated if is_missing(sample) or ROUNDED_NUMBER.fullmatch(sample)
    }
    return ["" if sample in placeholders else sample for sample in ids] if placeholders else ids


def infer_id_column(columns: Columns) -> str | None:
    """Infer the id column. It must be unique, because rows with one id are averaged."""
    labels = find_label_columns({name: columns[name] for name in _find_leading_columns(columns)})
    return next(
        (header for header in labels if len({*columns[header]} - {""}) == len(columns[header])),
        None,
    )


def find_matching_id_column(
    columns: Columns, ids: list[str], original_header: str | None
) -> str | None:
    """Find the label column that holds most of `ids`, preferring `original_header`."""
    id_set = set(ids)
    labels, leading = find_label_columns(columns), _find_leading_columns(columns)
    matches = {name: id_set.intersection(match_id_spelling(columns[name], ids)) for name in labels}
    same_header = (
        find_header(original_header, [*labels, *find_leading_integer_column(columns)])
        if original_header
        else None
    )
    if same_header and id_set.intersection(match_id_spelling(columns[same_header], ids)):
        return same_header
    id_headers = match_headers(ID_HEADER, labels)
    # Small whole numbers match by chance, so they count only where ids are expected.
    expected = (
        id_headers + match_headers(SECONDARY_ID_HEADER, labels) + ([] if id_headers else leading)
    )
    counts = {
        name: sum(name in expected or not sample.isdigit() for sample in matches[name])
        for name in labels
    }
    best = max(labels, key=lambda name: (counts[name], name in id_headers), default=None)
    if best is None or not counts[best]:
        return None
    for name in labels:
        is_tied = counts[name] == counts[best] and (name in id_headers) == (best in id_headers)
        if is_tied and match_id_spelling(columns[name], ids) != match_id_spelling(
            columns[best], ids
        ):
            raise InputError(
                "ambiguous_id_column",
                f"Both {best!r} and {name!r} could hold the sample ids. Set the id column.",
            )
    return best


def _find_leading_columns(columns: Columns) -> list[str]:
    """Return the id candidates by position: row names, and the first named non-date column."""
    index_columns = match_headers(INDEX_HEADER, list(columns)[:2])
    named_columns = [
        name
        for name, cells in columns.items()
        if name not in index_columns
        and not match_headers(FLAG_HEADER, [name])
        and not DATE.fullmatch(cells[0])
    ]
    text_columns = [name for name in index_columns if not columns[name][0].isdigit()]
    return text_columns + named_columns[:1] + index_columns


def _is_label_column(name: str, cells: list[str]) -> bool:
    if not cells or match_headers(ID_HEADER, [name]):
        return bool(cells)
    is_integer = all(map(str.isdecimal, cells))
    if match_headers(INDEX_HEADER, [name]) and is_integer:
        return all(cells != [*map(str, range(start, start + len(cells)))] for start in (0, 1))
    if any(
        match_headers(pattern, [name]) for pattern in (FLAG_HEADER, DEPTH_HEADER, ALTITUDE_HEADER)
    ) or DATE.fullmatch(cells[0]):
        return False
    if match_headers(SECONDARY_ID_HEADER, [name]) or not any(map(NUMBER.fullmatch, cells[:20])):
        return True
    # Whole numbers are labels, unless the header is a property's, as `K` and `clay` are.
    is_measured = (
        (len(name) <= 2 and name.isascii())
        or is_measured_property(name)
        or match_headers(EAST_HEADER, [name]) + match_headers(NORTH_HEADER, [name])
    )
    return not is_measured and (
        is_integer or 2 * sum(map(bool, map(NUMBER.fullmatch, cells))) <= len(cells)
    )
