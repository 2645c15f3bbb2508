"""The layer, sampling date and position that each row of a table states."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from soilcal.formats.tables.cells import parse_number
from soilcal.formats.tables.headers import EAST_HEADER, NORTH_HEADER, match_headers
from soilcal.formats.tables.metadata.coordinates import GEOGRAPHIC, has_fix, has_position
from soilcal.formats.tables.metadata.dates import (
    SamplingDate,
    find_date_columns,
    read_sampling_dates,
)
from soilcal.formats.tables.metadata.layers import (
    CellColumns,
    Layer,
    find_layer_columns,
    format_cell,
    read_layers,
)

EARTH_RADIUS_METRES = 6_371_000

Point = tuple[float, float, float]


class Position(NamedTuple):
    """Longitude and latitude, or projected coordinates of an unknown system, taken as metres."""

    east: float
    north: float
    in_degrees: bool = True

    def to_cartesian(self) -> Point:
        if not self.in_degrees:
            return self.east, self.north, 0.0
        longitude, latitude = math.radians(self.east), math.radians(self.north)
        radius = EARTH_RADIUS_METRES * math.cos(latitude)
        height = EARTH_RADIUS_METRES * math.sin(latitude)
        return radius * math.cos(longitude), radius * math.sin(longitude), height

    def __str__(self) -> str:
        decimals = 5 if self.in_degrees else 0
        return f"{self.east:.{decimals}f} {self.north:.{decimals}f}"


class SampleKey(NamedTuple):
    """The fields that distinguish samples with the same id and instrument."""

    layer: Layer = Layer()
    date: SamplingDate = SamplingDate()
    position: Position | None = None


def find_key_columns(headers: Collection[str]) -> list[str]:
    """Return the headers of the columns that `read_sample_keys` reads."""
    east, north = match_headers(EAST_HEADER, headers), match_headers(NORTH_HEADER, headers)
    coordinates = east + north if east and north else []
    return [*find_layer_columns(headers), *find_date_columns(headers), *coordinates]


def read_sample_keys(columns: CellColumns, row_count: int) -> list[SampleKey]:
    """Read each row's key from the layer, date and position columns among `columns`."""
    layers, dates = read_layers(columns, row_count), read_sampling_dates(columns, row_count)
    return list(map(SampleKey, layers, dates, _read_positions(columns, row_count), strict=True))


def format_key_cells(key: SampleKey) -> dict[str, str]:
    """Format the non-empty parts of `key` as cells by header, for `read_sample_keys`."""
    cells = {
        "depth": str(key.layer._replace(label=None)),
        "layer": key.layer.label or "",
        "sampling_date": str(key.date),
    }
    if position := key.position:
        headers = ("longitude", "latitude") if position.in_degrees else ("x", "y")
        cells |= zip(headers, map(format_cell, position[:2]), strict=True)
    return {header: cell for header, cell in cells.items() if cell}


def _read_positions(columns: CellColumns, row_count: int) -> list[Position | None]:
    """Read each row's first pair of coordinates. Longitude and latitude take precedence."""
    positions: list[Position | None] = [None] * row_count
    headers = sorted(columns, key=lambda header: not match_headers(GEOGRAPHIC, [header]))
    for pair in zip(
        match_headers(EAST_HEADER, headers), match_headers(NORTH_HEADER, headers), strict=False
    ):
        east, north = (
            np.array([parse_number(format_cell(cell)) for cell in columns[header]])
            for header in pair
        )
        # R exports its row numbers under the header `X`.
        if pair[0] == "X" and np.array_equal(east, np.arange(1, row_count + 1)):
            continue
        in_degrees = has_fix(east, north)
        is_valid = in_degrees if match_headers(GEOGRAPHIC, pair) else has_position(east, north)
        for row in np.flatnonzero(is_valid).tolist():
            position = Position(float(east[row]), float(north[row]), bool(in_degrees[row]))
            positions[row] = positions[row] or position
    return positions
