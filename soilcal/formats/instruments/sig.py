"""Spectra Vista (SVC) .sig files."""

import math
import re
from pathlib import Path

import numpy as np

from soilcal.core.results import Reason
from soilcal.formats.instruments.instrument import (
    Scan,
    damaged,
    decode_nmea_degrees,
    parse_number_columns,
)
from soilcal.formats.text import open_text

DETECTOR_COUNT = 3


def recognises(start: bytes) -> bool:
    """Detect the format by its first line or, as the header may be cut, by its data section."""
    signature = rb"(?im)/\*\*\*\W*spectra\W+vista|^data= *\r?\n *\d"
    return bool(re.search(signature, start.replace(b"\0", b"")))


def read(path: Path) -> Scan:
    with open_text(path) as file:
        header, *data = re.split(r"(?m)^ *data *=", file.read().lower(), maxsplit=1)
    if not data:
        raise damaged("it has no data section")
    positions, values = parse_number_columns(data[0].splitlines(), width=4, value_index=3)
    restarts = np.flatnonzero(np.diff(positions) <= 0) + 1
    if len(restarts) >= DETECTOR_COUNT:
        raise damaged("its wavelengths are out of order")
    # Where two detectors overlap, each keeps the half nearer its own range.
    midpoints = (positions[restarts - 1] + positions[restarts]) / 2
    band_mask = np.searchsorted(midpoints, positions) == np.searchsorted(
        restarts, np.arange(len(positions)), side="right"
    )
    joins, warnings = tuple(midpoints.tolist()), []
    if len(restarts):
        message = "Where an SVC file's detectors overlap, each keeps half of the overlap."
        warnings.append(Reason(code="overlap_removed", message=message))
    elif removed := re.search(r"overlap: remove @ (\d{1,5}),(\d{1,5})", header):
        joins = tuple(map(float, removed.groups()))
    return Scan(
        positions=positions[band_mask],
        values=values[band_mask],
        signal="reflectance_percent",
        device="".join(re.findall(r"(?m)^instrument= *(.*\S)", header)[:1]).upper(),
        joins=joins,
        longitude=_parse_coordinate(header, "longitude"),
        latitude=_parse_coordinate(header, "latitude"),
        warnings=warnings,
    )


def _parse_coordinate(header: str, key: str) -> float:
    """Parse the target's coordinate, which follows the white reference's on the line `key`."""
    match = re.search(rf"(?m)^{key}=.{{0,40}}?(\d{{3,5}})[.,](\d+)([nsew])\s*$", header)
    if not match:
        return math.nan
    return decode_nmea_degrees(float(f"{match[1]}.{match[2]}")) * (-1 if match[3] in "sw" else 1)
