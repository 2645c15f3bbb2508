"""A sample's location, depth, instrument and free-form metadata."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.formats.scans import Columns, Scans, make_warnings
from soilcal.formats.tables.cells import is_missing
from soilcal.formats.tables.headers import DEPTH_HEADER, match_headers
from soilcal.formats.tables.metadata.coordinates import (
    GEOGRAPHIC,
    find_coordinate_columns,
    read_coordinates,
)
from soilcal.formats.tables.metadata.layers import find_layer_columns, read_layers
from soilcal.formats.tables.metadata.locations import DEPTH_FIELDS, MAX_DEPTH_CM, POSITION_FIELDS
from soilcal.formats.tables.metadata.sample_keys import SampleKey, read_sample_keys

LOCATION_FIELDS = POSITION_FIELDS + DEPTH_FIELDS
KEYS_FIELD = "idempotency_keys"
INSTRUMENT_HEADER = re.compile(r"(instrument|spectrometer|scanner|device)( (id|name|no|serial))?")

MAX_INSTRUMENT_LENGTH = 64

Depth = Annotated[float | None, Field(ge=0, le=MAX_DEPTH_CM)]
# The fields of `SampleDetails` that are set, as a plain dict.
SampleMetadata = dict[str, Any]
FreeFormMetadata = dict[str, str | bool | int | float | None]


class SampleDetails(BaseModel):
    """What is stored with a sample beside its spectrum and result."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    longitude: float | None = None
    latitude: float | None = None
    depth_top_cm: float | None = None
    depth_bottom_cm: float | None = None
    metadata: FreeFormMetadata = Field(default_factory=dict)
    idempotency_keys: list[str] = Field(default_factory=list, description="The keys of its scans.")


def merge_scan_metadata(scans: Sequence[SampleMetadata]) -> SampleMetadata:
    """Merge a sample's scans: all their idempotency keys, and each other field's first value."""
    if len(scans) == 1:
        return scans[0]
    merged = _merge_first_values(scans)
    if "metadata" in merged:
        merged["metadata"] = _merge_first_values([scan.get("metadata", {}) for scan in scans])
    if KEYS_FIELD in merged:
        merged[KEYS_FIELD] = list({key: None for scan in scans for key in scan.get(KEYS_FIELD, ())})
    return merged


def to_metadata_columns(
    samples: Sequence[SampleMetadata],
) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """Return the samples' location columns, and their other metadata as text columns."""
    location = {name: [sample.get(name) for sample in samples] for name in LOCATION_FIELDS}
    metadata: dict[str, list[Any]] = defaultdict(lambda: [None] * len(samples))
    for row, sample in enumerate(samples):
        for name, value in sample.get("metadata", {}).items():
            if value is not None:
                metadata[name][row] = str(value)
    return location, metadata


def read_detail_keys(details: Sequence[SampleMetadata]) -> list[SampleKey]:
    """Return the key of each scan or sample, from its position, depths and metadata."""
    location, metadata = to_metadata_columns(details)
    # The suffix keeps a metadata column from replacing the field of the same name.
    columns = location | {
        f"{name}_" if name in location else name: cells for name, cells in metadata.items()
    }
    return read_sample_keys(columns, len(details))


def _merge_first_values(scans: Sequence[dict[str, Any]]) -> dict[str, Any]:
    merged = dict(scans[0])
    for scan in scans[1:]:
        for name, value in scan.items():
            if merged.get(name) is None:
                merged[name] = value
    return merged


def read_instrument_column(columns: Columns, row_count: int) -> list[str | None]:
    """Return each row's instrument, or None where no column names one."""
    headers = match_headers(INSTRUMENT_HEADER, columns)
    cells = columns[headers[0]] if headers else [""] * row_count
    names = {cell: None if is_missing(cell) else cell.strip() for cell in set(cells)}
    return [names[cell] for cell in cells]


def read_instruments(scans: Scans, default: str | None) -> list[str | None]:
    """Return each row's instrument: from a column, else `default`, else its file's serial."""
    names = read_instrument_column(scans.columns, len(scans.ids))
    devices = scans.devices or [""] * len(names)
    return [
        name or default or device[:MAX_INSTRUMENT_LENGTH] or None
        for name, device in zip(names, devices, strict=True)
    ]


def read_details(scans: Scans, crs: str | None) -> tuple[list[SampleMetadata], list[Reason]]:
    """Read each row's details. Positions or depths in unknown units stay free-form metadata.

    An invalid position is returned as its text, for `remove_invalid_locations`.
    """
    columns, warnings = dict(scans.columns), []
    location: dict[str, list[Any]] = {}
    columns.pop("instrument", None)
    try:
        longitude, latitude = read_coordinates(columns, crs)
    except InputError as error:
        if crs is not None:
            raise
        if error.code == "crs_required":
            warnings.append(Reason(code=error.code, message=error.detail))
    else:
        headers = find_coordinate_columns(columns, crs)
        location = {"longitude": longitude.tolist(), "latitude": latitude.tolist()}
        is_invalid = np.isnan(longitude)
        # Columns named x and y in which no row is a position may mean something else.
        if match_headers(GEOGRAPHIC, headers) or not is_invalid.all():
            for name, header in zip(POSITION_FIELDS, headers, strict=True):
                for index in np.flatnonzero(is_invalid).tolist():
                    cell = columns[header][index]
                    location[name][index] = None if is_missing(cell) else cell
        for name in find_coordinate_columns(columns):
            if name in LOCATION_FIELDS:
                del columns[name]
    layers = read_layers(columns, len(scans.ids))
    location["depth_top_cm"] = [layer.top_cm for layer in layers]
    location["depth_bottom_cm"] = [layer.bottom_cm for layer in layers]
    depth_headers = match_headers(DEPTH_HEADER, find_layer_columns(columns))
    unparsed_headers = [
        name for name in depth_headers if not _is_in_centimetres(name, columns[name])
    ]
    columns = {
        header: cells
        for header, cells in columns.items()
        if header not in DEPTH_FIELDS or header in unparsed_headers
    }
    message = "Depths that are not a layer in stated units, such as 0-30 cm, are only metadata"
    rows: list[SampleMetadata] = [{} for _ in scans.ids]
    for name, values in location.items():
        for row, value in zip(rows, values, strict=True):
            if isinstance(value, str) or not (value is None or math.isnan(value)):
                row[name] = value
    for name, cells in columns.items():
        for row, cell in zip(rows, cells, strict=True):
            if cell:
                row.setdefault("metadata", {})[name] = cell
    return rows, warnings + make_warnings("depth_not_read", message, unparsed_headers)


def _is_in_centimetres(header: str, cells: list[str]) -> bool:
    """Return whether every non-empty cell gives a top or a bottom in a known unit."""
    layers = set(read_layers({header: cells}, len(cells)))
    return all(
        (layer.top_cm, layer.bottom_cm) != (None, None) for layer in layers if layer.is_stated
    )
