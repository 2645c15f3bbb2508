"""Filtering, searching and listing a dataset's samples."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field, StrictFloat

from soilcal.core.dataset import Dataset
from soilcal.core.numerics.arrays import Ints, Mask
from soilcal.core.units import find_property
from soilcal.formats.tables.cells import parse_number
from soilcal.formats.tables.headers import (
    DEPTH_HEADER,
    ID_HEADER,
    find_header,
    match_headers,
    normalize_header,
)
from soilcal.formats.tables.metadata.layers import DEPTH_CELL

Cell = StrictFloat | str


class Range(BaseModel, extra="forbid", allow_inf_nan=False):
    """An inclusive range. A layer such as `0-30` must lie entirely inside it."""

    min: float | None = None
    max: float | None = None

    def __str__(self) -> str:
        ends = (("at least", self.min), ("at most", self.max))
        return " and ".join(f"{word} {end:g}" for word, end in ends if end is not None) or "known"


class Exclusion(BaseModel, extra="forbid"):
    other_than: list[Cell]

    def __str__(self) -> str:
        return f"not {format_condition(self.other_than)}"


Condition = Cell | list[Cell] | Range | Exclusion


class SampleRow(BaseModel):
    id: str
    values: dict[str, float | None] = Field(description="Property values; `<0.1` is given as 0.05.")
    columns: dict[str, str] = Field(description="Every column, as written.")


def format_condition(condition: Condition) -> str:
    if isinstance(condition, list):
        return " or ".join(map(format_condition, condition))
    return f"{condition:g}" if isinstance(condition, float) else str(condition)


def match_conditions(dataset: Dataset, where: Mapping[str, Condition]) -> Mask:
    """Mark the samples that meet every condition. The name `depth` covers all depth columns."""
    mask = np.ones(len(dataset.ids), dtype=bool)
    for name, condition in where.items():
        rows = list(zip(*_get_filter_columns(dataset, name), strict=True))
        # Merged datasets may each have their own columns of depths.
        cells_by_row = {row: list(filter(None, row)) or [""] for row in set(rows)}
        matches = {
            row: all(_is_condition_met(cell, condition) for cell in cells)
            for row, cells in cells_by_row.items()
        }
        mask &= [matches[row] for row in rows]
    return mask


def find_column(dataset: Dataset, name: str) -> str | None:
    return find_header(name, dataset.texts) or find_property(name, dataset.numbers)


def _get_filter_columns(dataset: Dataset, name: str) -> list[Sequence[str]]:
    if column_name := find_column(dataset, name):
        if column_name in dataset.numbers:
            dataset = dataset.copy_with(numbers={column_name: dataset.get_target(name)})
        return [dataset.get_labels(column_name)]
    if match_headers(ID_HEADER, [name]):
        return [dataset.ids]
    depths = (
        match_headers(DEPTH_HEADER, [*dataset.numbers, *dataset.texts])
        if normalize_header(name) == "depth"
        else []
    )
    return [dataset.get_labels(header) for header in depths or [name]]


def _is_condition_met(cell: str, condition: Condition) -> bool:
    match condition:
        case Range(min=minimum, max=maximum):
            layer = DEPTH_CELL.fullmatch(cell)
            ends = [parse_number(end) for end in (layer.groups() if layer else [cell]) if end]
            low, high = (
                -math.inf if minimum is None else minimum,
                math.inf if maximum is None else maximum,
            )
            return bool(ends) and all(low <= end <= high for end in ends)
        case Exclusion():
            return not _is_condition_met(cell, condition.other_than)
        case list():
            # `007` is a label, and `7.0` a number.
            numbers = [
                parse_number(value) if isinstance(value, str) and "." in value else value
                for value in condition
            ]
            return cell in condition or parse_number(cell) in numbers
    return _is_condition_met(cell, [condition])


def search_samples(dataset: Dataset, text: str) -> Ints:
    """Return the rows whose id or labels contain `text`, ignoring case; an exact id comes first."""
    query = text.strip().casefold()
    id_columns = [name for name, column in dataset.numbers.items() if column.role == "id"]
    rows = zip(
        dataset.ids, *dataset.texts.values(), *map(dataset.get_labels, id_columns), strict=True
    )
    matches = [row for row, cells in enumerate(rows) if query in "\n".join(cells).casefold()]
    return np.array(sorted(matches, key=lambda row: dataset.ids[row].casefold() != query), np.int64)


def get_sample_rows(dataset: Dataset, rows: Ints) -> list[SampleRow]:
    """List the samples at `rows`. An impossible value appears in `columns` but not in `values`."""
    values = {name: column.values[rows].tolist() for name, column in dataset.properties.items()}
    subset = dataset.select_rows(rows)
    columns = {
        name: column.format_cells() for name, column in subset.numbers.items()
    } | subset.texts
    return [
        SampleRow(
            id=sample,
            values={
                name: None if math.isnan(column_values[index]) else column_values[index]
                for name, column_values in values.items()
            },
            columns={name: cells[index] for name, cells in columns.items()},
        )
        for index, sample in enumerate(subset.ids)
    ]
