"""Normalization of laboratory table layouts to one column per property."""

import re
from bisect import bisect_left

from soilcal.core.units import parse_unit
from soilcal.formats.limits import Limits
from soilcal.formats.scans import Columns
from soilcal.formats.tables.cells import NUMBER, is_missing
from soilcal.formats.tables.headers import (
    LIMIT_HEADER,
    METHOD_HEADER,
    UNIT_HEADER,
    find_id_header,
    get_method_header,
    match_headers,
)

ANALYTE_HEADER = re.compile(
    r"(analyte|analysis|parameter|property|determinand|test|element)( name)?|variable|name|key"
)
RESULT_HEADER = re.compile(r"(test |reported )?(result|value)|concentration")
SAMPLED_ROW_COUNT = 200
# Each result becomes three cells of text.
RESULT_WEIGHT = 30


def rename_unit_headers(headers: dict[int, str], rows: list[list[str]]) -> dict[int, str]:
    """Rename `Unit` and `Method` columns after the numeric column that precedes them."""
    sampled_columns = list(zip(*rows[:SAMPLED_ROW_COUNT], strict=True))
    id_header = find_id_header(list(headers.values()), None) or headers[0]
    numeric_columns = [
        index
        for index, text in headers.items()
        if text != id_header and any(map(NUMBER.fullmatch, sampled_columns[index]))
    ]
    if _is_long_layout(list(headers.values())) or not numeric_columns:
        return headers
    qualified = dict(headers)
    several_methods = len(match_headers(METHOD_HEADER, headers.values())) > 1
    for index, header in headers.items():
        owner = numeric_columns[max(bisect_left(numeric_columns, index) - 1, 0)]
        units = {cell for cell in sampled_columns[index] if not is_missing(cell)}
        if match_headers(UNIT_HEADER, [header]) and any(map(parse_unit, units)):
            qualified[index] = f"{headers[owner]}_unit"
        elif match_headers(METHOD_HEADER, [header]) and (
            len(numeric_columns) == 1 or several_methods
        ):
            qualified[index] = get_method_header(headers[owner])
    return qualified


def _is_long_layout(headers: list[str]) -> bool:
    return len(match_headers(RESULT_HEADER, headers)) == 1 and bool(_find_analyte_headers(headers))


def _find_analyte_headers(headers: list[str]) -> list[str]:
    """Return the analyte headers. A leading `name` column may hold the ids instead."""
    id_header = (
        find_id_header(headers, None)
        if headers[:1] == match_headers(ANALYTE_HEADER, headers[:1])
        else None
    )
    return [header for header in match_headers(ANALYTE_HEADER, headers) if header != id_header]


def expand_long_results(columns: Columns, limits: Limits) -> Columns:
    """Spread a table with a row per result, as a LIMS exports it, into a column per property."""
    if not _is_long_layout(list(columns)):
        return columns
    analyte, [result] = (
        _find_analyte_headers(list(columns))[0],
        match_headers(RESULT_HEADER, columns),
    )
    names = list(filter(None, dict.fromkeys(columns[analyte])))
    if not names or any(map(NUMBER.fullmatch, names)):
        return columns
    limits.check(values=RESULT_WEIGHT * len(names) * len(columns[analyte]))
    units, methods = (
        match_headers(pattern, columns)[:1] for pattern in (UNIT_HEADER, METHOD_HEADER)
    )
    dropped = {analyte, result, *units, *methods, *match_headers(LIMIT_HEADER, columns)}
    wide = {name: cells for name, cells in columns.items() if name not in dropped}
    for name in names:
        parts = {name: [result], f"{name}_unit": units, get_method_header(name): methods}
        for header, source in parts.items():
            for cells in map(columns.__getitem__, source):
                pairs = zip(cells, columns[analyte], strict=True)
                wide[header] = [cell if row_analyte == name else "" for cell, row_analyte in pairs]
    return wide
