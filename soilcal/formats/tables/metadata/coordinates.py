"""A table's coordinates, as WGS84 longitude and latitude."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.results import Reason
from soilcal.formats.scans import Columns, format_names
from soilcal.formats.tables.cells import parse_number
from soilcal.formats.tables.headers import EAST_HEADER, NORTH_HEADER, match_headers

if TYPE_CHECKING:  # It is slow to import, and few tables are projected.
    from pyproj import CRS, Transformer

GEOGRAPHIC = re.compile(r"(gps )?(lon|lng|lat).*")
SEXAGESIMAL = re.compile(r"[NSEW] ?\d.*|-?\d[\d., ]*([°º:].*|[NSEW])")
MAX_EXTENT_DEGREES = 0.5
# A country may use one zone well past that zone's edges.
MARGIN_DEGREES = 10


def find_coordinate_columns(columns: Columns, crs: str | None = None) -> tuple[str, str]:
    """Return the east and north headers. Of two pairs, choose the one that suits `crs`."""
    in_degrees = crs is None or parse_crs(crs).is_geographic
    east, north = (
        sorted(
            match_headers(axis, columns),
            key=lambda name: bool(match_headers(GEOGRAPHIC, [name])) != in_degrees,
        )
        for axis in (EAST_HEADER, NORTH_HEADER)
    )
    if not east or not north:
        raise InputError(
            "coordinates_required",
            "The table needs columns named longitude and latitude, or x and y. "
            f"It has: {format_names(columns) or 'only bands'}.",
        )
    return east[0], north[0]


def read_coordinates(columns: Columns, crs: str | None = None) -> tuple[Floats, Floats]:
    """Return each row's WGS84 longitude and latitude; both NaN where it has no fix.

    Raises:
        InputError: If there are no coordinate columns, or their values do not suit `crs`.
    """
    names = find_coordinate_columns(columns, crs)
    east, north = (_parse_coordinates(name, columns[name]) for name in names)
    is_present = has_position(east, north)
    if not is_present.any():
        return np.full(len(is_present), np.nan), np.full(len(is_present), np.nan)
    has_degree_headers = len(match_headers(GEOGRAPHIC, names)) == 2
    is_in_degree_range = 2 * has_fix(east, north).sum() > is_present.sum()
    if crs is None:
        if not has_degree_headers and not _is_in_degrees(east[is_present], north[is_present]):
            raise _make_crs_required_error(
                columns, names, is_present, "may be in metres, or in degrees"
            )
    elif not (is_in_degree_range and parse_crs(crs).is_projected):
        east, north = _get_wgs84_transformer(crs).transform(east, north)
        east[~_is_near_area_of_use(parse_crs(crs), east, north)] = np.nan
    elif not has_degree_headers:
        raise _make_crs_required_error(columns, names, is_present, f"is too small to be in {crs}")
    # A few invalid positions are bad fixes; a majority indicates another CRS.
    is_valid = is_present & has_fix(east, north)
    if 2 * is_valid.sum() < is_present.sum():
        problem = f"is not a valid position in {crs or 'WGS84 degrees'}"
        raise _make_crs_required_error(columns, names, is_present & ~is_valid, problem)
    return np.where(is_valid, east, np.nan), np.where(is_valid, north, np.nan)


def has_coordinates(columns: Columns) -> bool:
    return bool(match_headers(EAST_HEADER, columns) and match_headers(NORTH_HEADER, columns))


def add_wgs84_columns(columns: Columns, crs: str | None) -> Columns:
    """Convert coordinates in `crs` to the columns `longitude` and `latitude`.

    These replace any other columns of degrees. Projected columns are kept.
    """
    if crs is None or not has_coordinates(columns):
        return columns
    converted = {
        header: ["" if np.isnan(value) else f"{value:.8f}" for value in values]
        for header, values in zip(
            ("longitude", "latitude"), read_coordinates(columns, crs), strict=True
        )
    }
    replaced = match_headers(
        GEOGRAPHIC, match_headers(EAST_HEADER, columns) + match_headers(NORTH_HEADER, columns)
    )
    return converted | {name: cells for name, cells in columns.items() if name not in replaced}


def make_crs_warnings(columns: Columns) -> list[Reason]:
    """Return a `crs_required` warning if the coordinates cannot be read without `crs`."""
    try:
        read_coordinates(columns)
    except InputError as error:
        if error.code == "crs_required":
            return [Reason(code=error.code, message=error.detail)]
    return []


def _parse_coordinates(name: str, cells: list[str]) -> Floats:
    numbers = np.array([parse_number(cell) for cell in cells])
    if np.isnan(numbers).all() and (
        sexagesimal_cell := next(filter(SEXAGESIMAL.fullmatch, cells), None)
    ):
        raise InputError(
            "bad_coordinates",
            f"{name} holds {sexagesimal_cell[:30]!r}. "
            "Write decimal degrees, negative for west and south.",
        )
    return numbers


def _is_in_degrees(east: Floats, north: Floats) -> bool:
    """Return whether x and y values are too close together and too precise to be metres."""
    points = np.array([east, north])
    low, high = np.quantile(points, [0.1, 0.9], axis=1, method="nearest")
    has_many_decimals = (points.round(3) != points).any()
    return bool(has_many_decimals and (high - low).max() < MAX_EXTENT_DEGREES and has_fix(*low))


def _is_near_area_of_use(crs: CRS, longitude: Floats, latitude: Floats) -> Mask:
    """Mark points near the CRS's area of use. Swapped columns or a wrong CRS fall outside it."""
    area = crs.area_of_use
    west, south, east, north = area.bounds if area else (-180, -90, 180, 90)
    width = east - west + 360 * (east < west)
    with np.errstate(invalid="ignore"):
        eastward = (longitude - west + MARGIN_DEGREES) % 360
    within = (latitude >= south - MARGIN_DEGREES) & (latitude <= north + MARGIN_DEGREES)
    return within & (eastward <= width + 2 * MARGIN_DEGREES)


def _make_crs_required_error(
    columns: Columns, names: tuple[str, str], rows: Mask, problem: str
) -> InputError:
    example = ", ".join(f"{name} {columns[name][rows.argmax()]}" for name in names)
    return InputError(
        "crs_required",
        f"The position {example} {problem}. Check the columns, or set crs to the table's system: "
        "EPSG:4326 for degrees, or a projection such as EPSG:32654. Metres from a local origin "
        "cannot be converted.",
    )


def has_fix(longitude: Floats, latitude: Floats) -> Mask:
    return has_position(longitude, latitude) & (np.abs(longitude) <= 180) & (np.abs(latitude) <= 90)


def has_position(east: Floats, north: Floats) -> Mask:
    """Mark rows with a position. Without a fix, a receiver logs blanks or one fill value twice."""
    return ~np.isnan(east + north) & ~(np.isin(east, (0, -1, -1.5, -9999)) & (east == north))


@lru_cache(maxsize=16)
def parse_crs(crs: str) -> CRS:
    from pyproj import CRS
    from pyproj.exceptions import ProjError

    # Only codes: PROJ's other notations can name files.
    code = re.fullmatch(
        r"(?:(EPSG|ESRI|OGC)[: ]*)?(\w{1,10})", crs.strip().upper().replace("WGS84", "4326")
    )
    try:
        parsed_crs = CRS.from_authority(code[1] or "EPSG", code[2]) if code else None
    except ProjError:
        parsed_crs = None
    if parsed_crs is None or not (parsed_crs.is_geographic or parsed_crs.is_projected):
        raise _make_unknown_crs_error(crs)
    return parsed_crs


@lru_cache(maxsize=16)
def _get_wgs84_transformer(crs: str) -> Transformer:
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(parse_crs(crs), "EPSG:4326", always_xy=True)
    except ProjError as error:
        raise _make_unknown_crs_error(crs) from error


def _make_unknown_crs_error(crs: str) -> InputError:
    return InputError(
        "unknown_crs", f"{crs[:40]!r} is not a known crs. Give a code such as EPSG:32654."
    )
