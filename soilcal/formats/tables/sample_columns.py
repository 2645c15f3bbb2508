"""Conversion of text columns, with a row per scan or result, to typed columns by sample."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from soilcal.core.dataset import Column
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Mask
from soilcal.core.results import Reason
from soilcal.core.units import (
    PropertyIndex,
    format_header,
    make_property_key,
    normalize_unit,
    split_header,
)
from soilcal.core.valid_ranges import (
    find_impossible_values,
    find_suspected_codes,
    is_measured_property,
    is_too_high_for_unit,
)
from soilcal.formats.scans import Columns, make_warnings
from soilcal.formats.tables import headers
from soilcal.formats.tables.cells import ParsedNumbers, is_missing, parse_numbers
from soilcal.formats.tables.metadata.dates import SAMPLING_DATE_HEADER
from soilcal.formats.tables.metadata.layers import LAYER_HEADER

Role = Literal["property", "id", "coordinate", "flag"]

ROLES: tuple[tuple[re.Pattern[str], Role], ...] = (
    (headers.ALTITUDE_HEADER, "coordinate"),
    (headers.DEPTH_HEADER, "coordinate"),
    (headers.FLAG_HEADER, "flag"),
    (LAYER_HEADER, "flag"),
    (SAMPLING_DATE_HEADER, "flag"),
    (headers.ID_HEADER, "id"),
    (headers.SECONDARY_ID_HEADER, "id"),
)
FILL_VALUES = (-999, -9999, -99999)
BELOW_LIMIT_TEXT = re.compile(
    r"< ?[a-z.]+|b\.?d\.?l?\.?|lo[dqr]|tr(aces?|\.)?|not detected|n\.n\.?", re.IGNORECASE
)
NOT_DETECTED = re.compile(r"n[./ ]*d\.?", re.IGNORECASE)
NUMERIC_PLACEHOLDER = re.compile(
    rf"[<>≤≥].*|#.*[!?]|\([\d.,]+\)|[\d.,]+-|{BELOW_LIMIT_TEXT.pattern}", re.IGNORECASE
)
UNIT_COLUMN = re.compile(r"(.+)[ _.]units?", re.IGNORECASE)
METHOD_COLUMN = re.compile(r".+[ _]method", re.IGNORECASE)


@dataclass
class SampleColumns:
    numbers: dict[str, Column] = field(default_factory=dict)
    texts: Columns = field(default_factory=dict)
    warnings: list[Reason] = field(default_factory=list)


def infer_column_roles(names: Collection[str]) -> dict[str, Role]:
    roles: dict[str, Role] = dict.fromkeys(names, "property")
    for pattern, role in ROLES:
        roles.update(dict.fromkeys(headers.match_headers(pattern, names), role))
    # A `y` without an `x` is more likely the property to predict.
    east, north = (
        headers.match_headers(axis, names) for axis in (headers.EAST_HEADER, headers.NORTH_HEADER)
    )
    if east and north:
        roles.update(dict.fromkeys(east + north, "coordinate"))
    return roles


def parse_sample_columns(
    columns: Columns, rows: dict[str, list[int]], units: Mapping[str, str] | None = None
) -> SampleColumns:
    """Parse `columns` into one value per sample.

    Properties are named without their unit, and impossible values become missing.

    Args:
        columns: Text cells by header.
        rows: Each sample's row indices, possibly none.
        units: Declared units. They override a header's, unless several headers share a property.

    Raises:
        InputError: If a sample's rows disagree on a property or a depth.
    """
    reader, roles = _ColumnReader(rows), infer_column_roles(columns)
    result = reader.result
    parsed = {name: parse_numbers(cells, name) for name, cells in columns.items()}
    numeric = {
        name: numbers
        for name, numbers in parsed.items()
        if _is_numeric(name, columns[name], numbers, roles[name])
    }
    units = units or {}
    numeric_index, unit_index = PropertyIndex(numeric), PropertyIndex(units)
    unit_columns = {
        owner: name
        for name in columns
        if (match := UNIT_COLUMN.fullmatch(name))
        and (owner := numeric_index.find(match[1]))
        and np.isnan(parsed[name].values).all()
    }
    names_by_property: dict[str, list[str]] = {}
    unit_column_names = set(unit_columns.values())
    for name, role in roles.items():
        if name in unit_column_names:
            continue
        if name not in numeric or METHOD_COLUMN.fullmatch(name):
            result.texts[name] = reader.reduce_texts(name, columns[name])
        else:
            names_by_property.setdefault(
                make_property_key(name) if role == "property" else name, []
            ).append(name)
    for names in names_by_property.values():
        parts = {}
        for name in names:
            row_units = (
                columns[unit_columns[name]]
                if name in unit_columns
                else _read_percent_units(columns[name])
            )
            unit = _resolve_unit(
                name, units.get(unit_index.find(name) or ""), is_only_column=len(names) == 1
            )
            if (header_unit := split_header(name)[1]) and header_unit != normalize_unit(unit or ""):
                message = f"The values of {name!r} were taken to be in {unit}, as stated."
                result.warnings.append(Reason(code="unit_overridden", message=message))
            for header, column in _split_by_unit(name, numeric[name], roles[name], unit, row_units):
                parts[header] = reader.clean_column(header, column, columns[name], numeric[name])
        for name, column in _merge_property_columns(parts, columns).items():
            result.numbers[name] = reader.reduce_numbers(name, column)
    result.warnings = list({warning.message: warning for warning in result.warnings}.values())
    return result


def _is_numeric(name: str, cells: list[str], numbers: ParsedNumbers, role: Role) -> bool:
    """Return whether a column is numeric. Labels that parsing would alter, like `007`, are not."""
    has_value = ~np.isnan(numbers.values)
    if role in ("id", "flag"):
        round_trips = (
            cells[row] == f"{numbers.values[row]:.15g}" for row in np.flatnonzero(has_value)
        )
        return not numbers.unreadable.any() and all(round_trips)
    text_count = sum(
        not NUMERIC_PLACEHOLDER.fullmatch(cells[row]) for row in np.flatnonzero(numbers.unreadable)
    )
    is_mostly_numeric = text_count < has_value.sum() or (
        has_value.any() and is_measured_property(name)
    )
    return text_count == 0 or (role == "property" and bool(is_mostly_numeric))


def _read_percent_units(cells: list[str]) -> list[str] | None:
    """Return each row's unit if cells are written as `1.2%`; otherwise None."""
    return ["%" * cell.endswith("%") for cell in cells] if "%" in "".join(cells) else None


def _resolve_unit(header: str, declared_unit: str | None, is_only_column: bool) -> str | None:
    header_unit = split_header(header)[1]
    return declared_unit if declared_unit and (is_only_column or not header_unit) else header_unit


def _split_by_unit(
    name: str, numbers: ParsedNumbers, role: Role, unit: str | None, row_units: list[str] | None
) -> Iterator[tuple[str, Column]]:
    """Yield the column, or one part of it per distinct unit in `row_units`."""
    column = Column(values=numbers.values, below_limit=numbers.below_limit, role=role, unit=unit)
    unit_by_cell = {
        cell: unit if is_missing(cell) else normalize_unit(cell) for cell in row_units or [""]
    }
    distinct_units = list(dict.fromkeys(unit_by_cell.values()))
    for part_unit in distinct_units:
        rows = np.isin(
            row_units or "",
            [cell for cell, cell_unit in unit_by_cell.items() if cell_unit == part_unit],
        )
        part = column.replace_values(
            np.where(rows, numbers.values, np.nan), column.below_limit, numbers.above_limit
        )
        yield (
            format_header(name, part_unit) if len(distinct_units) > 1 else name,
            part.model_copy(update={"unit": part_unit}),
        )


def _merge_property_columns(
    parts: dict[str, Column], used_names: Collection[str]
) -> dict[str, Column]:
    """Merge one property's columns, as from several files, unless they overlap in any row."""
    (header, merged), *other_parts = parts.items()
    name = split_header(header)[0] if merged.role == "property" else header
    value_counts = sum(~np.isnan(column.values) for column in parts.values())
    if np.max(value_counts) > 1 or (name in used_names and name not in parts and not other_parts):
        return parts
    for _, column in other_parts:
        merged = merged.fill_from(column.match_unit(name, merged), np.isnan(merged.values))
    return {name: merged}


@dataclass
class _ColumnReader:
    rows: dict[str, list[int]]
    result: SampleColumns = field(default_factory=SampleColumns)

    def clean_column(
        self, name: str, column: Column, cells: list[str], numbers: ParsedNumbers
    ) -> Column:
        """Remove impossible values, and convert words such as `trace` to below-limit values."""
        values, below, unreadable = column.values.copy(), column.below_limit, numbers.unreadable
        is_invalid = np.isin(values, FILL_VALUES)
        if column.role == "property":
            if is_too_high_for_unit(values, name, column.unit):
                raise InputError(
                    "unit_doubtful",
                    f"Many values of {name!r} are too high to be in {column.unit}. Check its unit.",
                )
            is_invalid = find_impossible_values(values, name, column.unit)
        values[is_invalid] = np.nan
        self._add_warning(
            "impossible_value", f"Impossible values of {name!r} are missing", is_invalid, cells
        )
        if column.role == "property":
            message = f"Values of {name!r} that may be missing-value codes were kept"
            self._add_warning("suspected_code", message, find_suspected_codes(values), cells)
        limits = np.where(below, 2 * values, values)[values > 0]
        if column.role == "property" and len(limits):
            is_below_text = _match_cells(BELOW_LIMIT_TEXT, cells, unreadable)
            values[is_below_text], below, unreadable = (
                limits.min() / 2,
                below | is_below_text,
                unreadable & ~is_below_text,
            )
            summary = f"Cells of {name!r} read as below its lowest value, {limits.min():g}"
            self._add_warning("limit_assumed", summary, is_below_text, cells)
        self._add_warning(
            "unreadable_value", f"Cells of {name!r} read as missing", unreadable, cells
        )
        summary = (
            f"Cells of {name!r} read as not determined. If they mean not detected, write the "
            "limit, as in <0.1"
        )
        self._add_warning(
            "not_detected", summary, _match_cells(NOT_DETECTED, cells, np.isnan(values)), cells
        )
        summary = f"Values of {name!r} above the laboratory's range are kept as its limit"
        self._add_warning("above_limit", summary, column.above_limit_mask, cells)
        return column.replace_values(values, below, column.above_limit_mask)

    def reduce_numbers(self, name: str, column: Column) -> Column:
        strict = column.role == "property" or bool(
            headers.match_headers(headers.DEPTH_HEADER, [name])
        )
        return column.select_rows(
            np.array(self._select_rows(name, column.format_cells, strict)[0], dtype=np.int64)
        )

    def reduce_texts(self, name: str, cells: list[str]) -> list[str]:
        strict = bool(headers.match_headers(headers.DEPTH_HEADER, [name]))
        selected_rows, differing = self._select_rows(
            name, lambda: ["" if is_missing(cell) else cell for cell in cells], strict
        )
        if not headers.match_headers(headers.PER_SCAN_HEADER, [name]):
            summary = f"The first value was kept for samples whose rows differ in {name!r}"
            self.result.warnings += make_warnings("labels_differ", summary, differing)
        return [cells[row] if row >= 0 else "" for row in selected_rows]

    def _select_rows(
        self, name: str, get_cells: Callable[[], Sequence[str]], strict: bool
    ) -> tuple[list[int], list[str]]:
        """Return each sample's first row with a value (-1 if none), and the conflicting samples."""
        if self._single_rows is not None:
            return self._single_rows, []
        cells, selected_rows, differing = get_cells(), [], []
        for sample, sample_rows in self.rows.items():
            first_row, *other_rows = (
                [row for row in sample_rows if cells[row]] or sample_rows or [-1]
            )
            conflicting_row = next(
                (row for row in other_rows if cells[row] != cells[first_row]), None
            )
            if conflicting_row is not None and strict:
                raise InputError(
                    "conflicting_references",
                    f"Sample {sample!r} has both {cells[first_row]!r} and "
                    f"{cells[conflicting_row]!r} for {name!r}. Rows with one id are scans of one "
                    "soil: correct the value, or give each soil its own id.",
                )
            if conflicting_row is not None:
                differing.append(sample)
            selected_rows.append(first_row)
        return selected_rows, differing

    @cached_property
    def _single_rows(self) -> list[int] | None:
        if any(len(sample_rows) > 1 for sample_rows in self.rows.values()):
            return None
        return [sample_rows[0] if sample_rows else -1 for sample_rows in self.rows.values()]

    def _add_warning(self, code: str, summary: str, mask: Mask, cells: list[str]) -> None:
        samples = self.rows.items() if mask.any() else ()
        examples = (
            f"{name} ({cells[row][:20]})"
            for name, sample_rows in samples
            for row in sample_rows
            if mask[row]
        )
        self.result.warnings += make_warnings(code, summary, list(dict.fromkeys(examples)))


def _match_cells(pattern: re.Pattern[str], cells: list[str], candidates: Mask) -> Mask:
    matches = np.zeros(len(cells), dtype=bool)
    matches[
        [row for row in np.flatnonzero(candidates).tolist() if pattern.fullmatch(cells[row])]
    ] = True
    return matches
