"""GeoJSON points (RFC 7946), with flat properties, as a GIS shows them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import polars as pl

from soilcal.formats.writers.result_table import (
    Analyte,
    Cell,
    ResultTable,
    encode_in_chunks,
    make_unique_names,
)

DOCUMENT_END = "\n]}\n"
POINT = pl.format('{{"type":"Point","coordinates":[{},{}]}}', "longitude", "latitude")


def write_geojson(
    tables: Iterable[ResultTable], analytes: Sequence[Analyte], metadata: Sequence[str] = ()
) -> Iterator[bytes]:
    """Write a feature per result."""
    return write_collection(format_features(table, analytes, metadata) for table in tables)


def write_collection(blocks: Iterable[str], **members: object) -> Iterator[bytes]:
    """Write the `blocks` of `format_features` as one collection, with any foreign `members`."""
    yield _format_document_start(members).encode()
    for number, block in enumerate(blocks):
        yield f"{',' * bool(number)}{block}".encode()
    yield DOCUMENT_END.encode()


def format_features(
    table: ResultTable, analytes: Sequence[Analyte], metadata: Sequence[str]
) -> str:
    """Return a feature per result, separated by commas. Without a position, its geometry is null.

    Values stay numeric, as a GIS requires; `NAME_reported` holds the reported text.
    """
    flat = table.to_flat_frame(analytes, metadata)
    names = make_unique_names(
        [*flat.columns, *(f"{analyte.name}_reported" for analyte in analytes)]
    )
    reported = (table.predictions[analyte.name]["reported"] for analyte in analytes)
    properties = pl.DataFrame(dict(zip(names, [*flat, *reported], strict=True)))
    features = pl.format(
        '\n{{"type":"Feature","geometry":{},"properties":{}}}',
        POINT.fill_null("null"),
        properties.to_struct().struct.json_encode(),
    )
    return table.samples.select(features.str.join(",")).item()


def _format_document_start(members: Mapping[str, object]) -> str:
    document = {"type": "FeatureCollection", **members, "features": []}
    return json.dumps(document, separators=(",", ":")).removesuffix("]}")


def write_points(
    points: Iterable[tuple[Sequence[float | None] | None, Mapping[str, Cell]]],
) -> Iterator[bytes]:
    """Write a feature per point, given as ((longitude, latitude), properties)."""

    def format_feature(
        coordinates: Sequence[float | None] | None, properties: Mapping[str, Cell]
    ) -> str:
        geometry = coordinates and {"type": "Point", "coordinates": coordinates}
        return json.dumps(
            {"type": "Feature", "geometry": geometry, "properties": properties},
            separators=(",", ":"),
        )

    features = (
        f"{',' * bool(index)}\n{format_feature(*point)}" for index, point in enumerate(points)
    )
    return encode_in_chunks(chain([_format_document_start({})], features, [DOCUMENT_END]))
