"""Sampling dates, parsed from a table's columns."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from soilcal.formats.tables.headers import match_headers
from soilcal.formats.tables.metadata.layers import CellColumns, format_cell

SAMPLING_DATE_HEADER = re.compile(
    r"((date|day|year|time) ?(of )?)?(soil |sample )?(collected|collection|sampled|sampling)"
    r"( ?(date|day|year|time|date ?time|on|at))?( (utc|iso|yyyy|dd|mm).*)?|"
    r"(sample|survey|observation) ?(date|day|year)( .*)?|year"
)
# It may also be the date of the scan or of the analysis.
GENERIC_DATE_HEADER = re.compile(r"(date|datum|fecha)( (utc|iso|yyyy|dd|mm).*)?")
TIME_SUFFIX = re.compile(r"(^|[ T,]+)\d\d?:\d\d.*")
YEAR = re.compile(r"(?<!\d)(1[89]|2\d)\d\d(?!\d)")
DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)


class SamplingDate(NamedTuple):
    """A sampling date. `day` is ISO, or the cell's text if that is ambiguous, as 04/01/2027 is.

    `is_assumed` marks a value from a column whose header is only `date`.
    """

    year: int | None = None
    day: str | None = None
    is_assumed: bool = False

    def __str__(self) -> str:
        return self.day or str(self.year or "")


def find_date_columns(headers: Collection[str]) -> list[str]:
    return match_headers(SAMPLING_DATE_HEADER, headers) + match_headers(
        GENERIC_DATE_HEADER, headers
    )


def read_sampling_dates(columns: CellColumns, row_count: int) -> list[SamplingDate]:
    """Read each row's date, without its time. A plain `date` column is the fallback."""
    dates = [SamplingDate()] * row_count
    explicit_headers = match_headers(SAMPLING_DATE_HEADER, columns)
    for header in find_date_columns(columns):
        is_assumed = header not in explicit_headers
        for row, cell in enumerate(map(format_cell, columns[header])):
            if not cell or dates[row].day:
                continue
            year, day = _parse_date(TIME_SUFFIX.sub("", cell[:100]).removesuffix(".0"))
            if dates[row].year in (None, year):
                dates[row] = SamplingDate(year, day, is_assumed and dates[row].year is None)
    return dates


@lru_cache(maxsize=16384)
def _parse_date(text: str) -> tuple[int | None, str | None]:
    if YEAR.fullmatch(text):
        return int(text), None
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    days = set()
    for date_format in DATE_FORMATS:
        with suppress(ValueError):
            days.add(datetime.strptime(text, date_format).date())
    if len(days) == 1:
        day = days.pop()
        return day.year, day.isoformat()
    year = YEAR.search(text)
    return int(year[0]) if year else None, re.sub(r"\b0(?=\d\b)", "", text.casefold()) or None
