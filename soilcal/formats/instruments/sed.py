"""Spectral Evolution .sed files."""

import re
from pathlib import Path

from soilcal.core.spectra import Signal
from soilcal.formats.instruments.instrument import (
    Scan,
    damaged,
    make_counts_only_error,
    parse_number_columns,
)
from soilcal.formats.tables.cells import parse_number
from soilcal.formats.text import open_text

SIGNALS: dict[str, Signal] = {
    "reflect. %": "reflectance_percent",
    "reflect. [1.0]": "reflectance",
    "tgt./ref. %": "reflectance_percent",
}
COLUMN_HEADER = re.compile(r"(chan#\s+)?wvl\s")


def recognises(start: bytes) -> bool:
    """Detect the format by its header keys or, as the header may be cut, by its data section."""
    text = start.replace(b"\0", b"").lower()
    keys = re.findall(rb"[\r\n](version|instrument|detectors|foreoptic|channels):", text)
    data = (
        rb"data:\s+(chan#\s+)?wvl\s|\bwvl\s+(rad\.|irrad\.|norm\. dn|raw counts|reflect\.|tgt\./)"
    )
    return len(set(keys)) >= 4 or bool(re.search(data, text))


def read(path: Path) -> Scan:
    with open_text(path) as file:
        lines = [line for line in map(str.strip, file.read().lower().splitlines()) if line]
    if (
        start := next((n for n, line in enumerate(lines) if COLUMN_HEADER.match(line)), None)
    ) is None:
        raise damaged("it has no Data section")
    header = {key: value.strip() for key, _, value in (n.partition(":") for n in lines[:start])}
    column_headers = re.split(r"\s*\t\s*|\s{2,}", lines[start])
    if (column := next((name for name in SIGNALS if name in column_headers), None)) is None:
        raise make_counts_only_error("it has no reflectance column")
    positions, values = parse_number_columns(
        lines[start + 1 :],
        len(column_headers),
        column_headers.index(column),
        axis_index=int(column_headers[0] == "chan#"),
    )
    if (channels := header.get("channels", "")) and parse_number(channels) != len(values):
        raise damaged(f"it has {len(values)} of its {channels[:10]} channels")
    return Scan(
        positions=positions,
        values=values,
        signal=SIGNALS[column],
        device=header.get("instrument", "").partition(" [")[0].upper(),
        longitude=parse_number(header.get("longitude", "")),
        latitude=parse_number(header.get("latitude", "")),
    )
