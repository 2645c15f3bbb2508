"""Export of a map: rasters as GeoTIFF, and zones as GeoJSON or a shapefile."""

import io
import json
import re
import unicodedata
import zipfile
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import shapefile
import shapely
from pydantic_core import to_json
from pyproj import CRS
from rasterio.io import MemoryFile

from soilcal.core.errors import InputError
from soilcal.field.geometry.geodesy import WGS84, to_degrees
from soilcal.field.mapping.field_map import FieldMap
from soilcal.field.mapping.legend import build_legend

MAX_DBF_NAME_LENGTH = 10
MAX_DBF_TEXT_LENGTH = 254
Feature = tuple[shapely.Polygon, dict[str, Any]]


def write_geotiff(field_map: FieldMap, target: str, provenance: Mapping[str, object]) -> bytes:
    """Write the value as band 1 and its standard error as band 2, with `provenance` as tags."""
    cells, layer, unit = (
        field_map.cells,
        field_map.layers[target],
        field_map.summary.targets[target].unit or "",
    )
    height, width = cells.shape
    with MemoryFile() as file:
        with file.open(
            driver="GTiff", height=height, width=width, count=2, dtype="float32", nodata=np.nan,
            crs=field_map.summary.crs, transform=cells.transform, compress="deflate", tiled=True,
        ) as raster:  # fmt: skip
            for band, values in enumerate((layer.values, layer.errors), 1):
                raster.write(cells.to_raster(values.astype(np.float32), np.nan), band)
            raster.descriptions, raster.units = (target, f"{target} standard error"), (unit, unit)
            counts = {
                f"readings_{name}": count for name, count in field_map.summary.readings.items()
            }
            legend = to_json(build_legend(layer.values)).decode()
            raster.update_tags(target=target, unit=unit, legend=legend, **provenance, **counts)
        return file.read()


def check_rates(field_map: FieldMap, rates: Sequence[float]) -> None:
    if rates and len(rates) != len(field_map.zones):
        raise InputError(
            "bad_rates",
            f"The map has {len(field_map.zones)} zones, and rates has {len(rates)} values. Give "
            "one rate per zone, in zone order; use 0 for no application.",
        )


def build_zone_features(
    field_map: FieldMap,
    provenance: Mapping[str, object],
    rates: Sequence[float],
    rate_unit: str | None,
) -> list[Feature]:
    """Return each zone's WGS84 polygon and flat attributes. `rates` is empty or one per zone."""
    check_rates(field_map, rates)
    features = []
    for outline, zone in zip(field_map.zones, field_map.summary.zones, strict=True):
        attributes: dict[str, Any] = {"zone": zone.zone}
        if rates:
            attributes |= {"rate": float(rates[zone.zone - 1]), "rate_unit": rate_unit}
        attributes |= {"area_ha": round(zone.area_ha, 4), **provenance}
        for name, mean in zone.targets.items():
            while name.lower() in map(str.lower, attributes):
                name += "_"
            attributes[name] = mean.reported if mean.reported[0] in "<>" else float(mean.reported)
            attributes[f"{name}_lower"] = float(mean.reported_lower)
            attributes[f"{name}_upper"] = float(mean.reported_upper)
            attributes[f"{name}_unit"] = mean.unit
            attributes |= {f"{name}_t_ha": round(mean.stock.mean, 1)} if mean.stock else {}
        polygon = shapely.transform(
            shapely.from_wkb(outline), partial(to_degrees, field_map.cells.epsg)
        )
        features.append((shapely.orient_polygons(polygon), attributes))
    return features


def write_zones_geojson(features: Sequence[Feature]) -> bytes:
    geojson_features = [
        {"type": "Feature", "geometry": polygon.__geo_interface__, "properties": attributes}
        for polygon, attributes in features
    ]
    return json.dumps({"type": "FeatureCollection", "features": geojson_features}).encode()


def write_shapefile(features: Sequence[Feature]) -> bytes:
    """Write a zipped shapefile. Machine terminals need its files in the root directory."""
    parts = {part: io.BytesIO() for part in ("shp", "shx", "dbf")}
    names = list(features[0][1])
    with shapefile.Writer(shapeType=shapefile.POLYGON, **parts) as writer:
        for name, field_name in zip(names, _make_dbf_names(names), strict=True):
            writer.field(
                field_name, *_infer_dbf_type([attributes[name] for _, attributes in features])
            )
        for polygon, attributes in features:
            writer.shape(polygon.__geo_interface__)
            writer.record(*("" if value is None else value for value in attributes.values()))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for part, content in parts.items():
            archive.writestr(f"zones.{part}", content.getvalue())
        archive.writestr("zones.prj", CRS(WGS84).to_wkt("WKT1_ESRI"))
        archive.writestr("zones.cpg", "UTF-8")
    return buffer.getvalue()


def _make_dbf_names(names: Sequence[str]) -> list[str]:
    """Shorten `names` to unique ASCII names of ten characters, abbreviating their suffixes."""
    used_names: dict[str, str] = {}
    for name in names:
        ascii_name = re.sub(r"\W+", "_", unicodedata.normalize("NFKD", name), flags=re.ASCII)
        stem, suffix = re.split(r"(?=_(?:lower|upper|unit|t_ha)$)|$", ascii_name, maxsplit=1)
        suffix, count = suffix[:3] if len(ascii_name) > MAX_DBF_NAME_LENGTH else suffix, 1
        short_name = stem[: MAX_DBF_NAME_LENGTH - len(suffix)] + suffix
        while short_name.lower() in used_names:
            count += 1
            short_name = (
                f"{stem[: MAX_DBF_NAME_LENGTH - len(suffix) - len(str(count))]}{count}{suffix}"
            )
        used_names[short_name.lower()] = short_name
    return list(used_names.values())


def _infer_dbf_type(values: Sequence[object]) -> tuple[str, int, int]:
    if all(isinstance(value, int) for value in values):
        return "N", 9, 0
    if all(isinstance(value, float) for value in values):
        return "N", 19, 6
    return "C", min(MAX_DBF_TEXT_LENGTH, max(len(str(value).encode()) for value in values)), 0


ZONE_WRITERS = {"geojson": write_zones_geojson, "shapefile": write_shapefile}
