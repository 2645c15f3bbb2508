"""A field's boundary, from GeoJSON or a shapefile, as polygons in WGS84."""

import json
import struct
from collections.abc import Sequence
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import shapefile
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from shapely.geometry import shape

from soilcal.core.errors import InputError, LimitError
from soilcal.core.numerics.arrays import Floats
from soilcal.formats.boundary_rings import check_crossings, smooth_ring
from soilcal.formats.limits import Limits
from soilcal.formats.tables.metadata.coordinates import has_fix, parse_crs
from soilcal.formats.unpack import Upload, unpack_uploads

LIMITS = Limits(upload_bytes=20 * 2**20, files=100)
MAX_VERTEX_COUNT = 200_000
MAX_RING_COUNT = 10_000
SHAPEFILE_MAGIC = b"\0\0\x27\x0a"
PARSE_ERRORS = (
    ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError,
    struct.error, ProjError, shapefile.ShapefileException, shapefile.GeoJSON_Error,
    shapely.errors.ShapelyError,
)  # fmt: skip


def read_boundary(source: dict[str, Any] | Sequence[Upload]) -> list[shapely.Polygon]:
    """Read WGS84 polygons from a GeoJSON document, or from files, which may be zipped.

    Raises:
        InputError: If the boundary is unreadable, too complex, or encloses no area.
    """
    try:
        shapes, crs = (
            _parse_geojson(source) if isinstance(source, dict) else _read_boundary_files(source)
        )
        parts = _flatten_collections(shapes)
        is_outline = shapely.get_dimensions(parts) > 0
        ring_count = is_outline.sum() + shapely.get_num_interior_rings(parts).sum()
        _check_size(shapely.count_coordinates(parts), ring_count)
        if crs:
            convert = Transformer.from_crs(crs, 4326, always_xy=True).transform
            parts = shapely.transform(parts, lambda vertices: np.column_stack(convert(*vertices.T)))
        vertices = shapely.get_coordinates(parts)
        if not (has_fix(*vertices.T) | ~vertices.any(axis=1)).all():
            raise _make_boundary_error(
                "is not in longitude and latitude. Send a shapefile with its .prj file, or save "
                "it in WGS84 (EPSG:4326)"
            )
        polygons = _build_polygons(parts)
    except PARSE_ERRORS as error:
        raise _make_boundary_error(
            "cannot be read. Send GeoJSON, or a shapefile's parts in a zip"
        ) from error
    if not polygons:
        raise _make_boundary_error("encloses no area. Send a polygon, not points or an open line")
    return polygons


def _make_boundary_error(problem: str) -> InputError:
    return InputError("bad_boundary", f"The boundary {problem}.")


def _check_size(vertex_count: int, ring_count: int) -> None:
    if vertex_count > MAX_VERTEX_COUNT or ring_count > MAX_RING_COUNT:
        raise LimitError(
            "too_many_corners",
            f"A boundary has up to {MAX_VERTEX_COUNT:,} corners in {MAX_RING_COUNT:,} rings, "
            f"and this one has {vertex_count:,} in {ring_count:,}. Simplify it in a GIS.",
        )


def _flatten_collections(shapes: Sequence[shapely.Geometry]) -> np.ndarray:
    """Flatten nested collections into single 2D points, lines and polygons."""
    parts = shapely.force_2d(np.array(shapes, object))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    return parts[~shapely.is_empty(parts)]


def _get_rings(part: shapely.Geometry) -> list[Floats]:
    """Return the shell, then the holes. A closed line, as a GPS track gives, is a shell."""
    if part.geom_type == "LineString" and part.is_closed:
        part = shapely.Polygon(part)
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(part)]


def _build_polygons(parts: np.ndarray) -> list[shapely.Polygon]:
    """Build valid polygons from outlines that may be noisy and self-intersecting."""
    outlines = [[*map(smooth_ring, rings)] for rings in map(_get_rings, parts) if rings]
    if not outlines:
        return []
    check_crossings([ring for rings in outlines for ring in rings])
    polygons = [shapely.Polygon(shell, holes) for shell, *holes in outlines]
    repaired = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    return [polygon for polygon in _flatten_collections(repaired) if polygon.area]


def _parse_geojson(document: Any) -> tuple[list[shapely.Geometry], CRS | None]:
    """Return the shapes and CRS. RFC 7946 dropped `crs`, but GDAL and QGIS still write it."""
    features = document.get("features", document.get("geometries", [document]))
    geometries = (feature.get("geometry", feature) for feature in features)
    crs = None
    if document.get("crs"):
        name = document["crs"]["properties"]["name"].removeprefix("urn:ogc:def:crs:").split(":")
        crs = parse_crs(f"{name[0]}:{name[-1]}")
    return [shape(geometry) for geometry in geometries if geometry], crs


def _read_boundary_files(uploads: Sequence[Upload]) -> tuple[list[shapely.Geometry], CRS | None]:
    files = {
        PurePosixPath(file.name.lower()): file.path.read_bytes()
        for file in unpack_uploads(uploads, LIMITS)
    }
    if len(files) == 1 and not (content := next(iter(files.values()))).startswith(SHAPEFILE_MAGIC):
        return _parse_geojson(json.loads(content))
    layers = [name for name in files if name.suffix == ".shp"]
    if len(layers) != 1:
        raise _make_boundary_error(
            f"must be one GeoJSON file or one shapefile, and has {len(layers)} .shp files"
        )
    reader = shapefile.Reader(shp=BytesIO(files[layers[0]]))
    shapes = [record for record in reader.iterShapes() if record and record.points]
    # Checked before conversion, in which each hole is compared with each shell.
    _check_size(
        sum(len(record.points) for record in shapes), sum(len(record.parts) for record in shapes)
    )
    projection = files.get(layers[0].with_suffix(".prj"))
    crs = CRS.from_wkt(projection.decode("utf-8-sig")) if projection else None
    return [shape(record) for record in shapes], crs
