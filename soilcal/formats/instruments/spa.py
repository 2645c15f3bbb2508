"""Thermo OMNIC files: a spectrum (SPA) or a group of spectra (SPG)."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from soilcal.core.errors import InputError
from soilcal.formats.instruments.instrument import Scan, damaged, make_labelled_scan

# By block type: the block's offset and size in bytes.
Blocks = dict[int, tuple[int, int]]

ENTRY_COUNT_OFFSET, DIRECTORY_OFFSET = 294, 304
# A directory entry: block type, offset, size, and the index of the block's spectrum.
ENTRY = struct.Struct("<BxIIH4x")
# A spectrum's header: point count, axis code, quantity code, first and last position.
HEADER = struct.Struct("<4xIB3xB3xff")
HEADER_BLOCK, VALUES_BLOCK, TITLE_BLOCK = 2, 3, 107
TITLE_BYTES = 256
AXES = {1: "cm-1", 2: "data points", 3: "nm", 4: "µm", 32: "Raman shift"}
QUANTITIES = {
    11: "reflectance", 12: "log(1/R)", 15: "single beam", 16: "transmittance", 17: "absorbance",
    20: "Kubelka-Munk", 21: "reflectance", 22: "detector signal", 26: "photoacoustic",
    31: "Raman intensity",
}  # fmt: skip
# OMNIC appends the acquisition time to a title, or uses it as the whole title.
TIMESTAMP = re.compile(r"[, ]*\b\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}( \(GMT[^)]*\))?$")


def recognises(start: bytes) -> bool:
    return start.startswith(b"Spectral Data File")


def read(path: Path) -> Iterator[Scan | InputError]:
    data = path.read_bytes()
    for blocks in _read_directory(data):
        try:
            yield _read_spectrum(data, blocks)
        except InputError as error:
            yield error


def _read_directory(data: bytes) -> list[Blocks]:
    """Return the blocks of each spectrum, in file order."""
    entry_count = int.from_bytes(data[ENTRY_COUNT_OFFSET : ENTRY_COUNT_OFFSET + 2], "little")
    directory = _get_bytes(data, DIRECTORY_OFFSET, entry_count * ENTRY.size)
    spectra: dict[int, Blocks] = defaultdict(dict)
    for block_type, offset, size, spectrum_index in ENTRY.iter_unpack(directory):
        if block_type in (HEADER_BLOCK, VALUES_BLOCK, TITLE_BLOCK):
            if block_type in spectra[spectrum_index]:
                raise damaged(f"spectrum {spectrum_index + 1} has two blocks of type {block_type}")
            spectra[spectrum_index][block_type] = offset, size
    return list(spectra.values())


def _read_spectrum(data: bytes, blocks: Blocks) -> Scan:
    if HEADER_BLOCK not in blocks or VALUES_BLOCK not in blocks:
        raise damaged("a spectrum lacks its header or its values")
    header = _get_bytes(data, blocks[HEADER_BLOCK][0], HEADER.size)
    point_count, axis_code, quantity_code, first_x, last_x = HEADER.unpack(header)
    offset, size = blocks[VALUES_BLOCK]
    if size != 4 * point_count:
        raise damaged(f"its header states {point_count} values, but their block has {size} bytes")
    with np.errstate(all="ignore"):
        values = np.frombuffer(_get_bytes(data, offset, size), "<f4").astype(np.float64)
        positions = np.linspace(first_x, last_x, point_count)
    title = ""
    if TITLE_BLOCK in blocks:
        encoded_title = _get_bytes(data, blocks[TITLE_BLOCK][0], TITLE_BYTES).partition(b"\0")[0]
        title = TIMESTAMP.sub("", encoded_title.decode("cp1252", errors="replace"))
    axis = AXES.get(axis_code, f"axis type {axis_code}")
    return make_labelled_scan(positions, values, axis, QUANTITIES.get(quantity_code, ""), title)


def _get_bytes(data: bytes, offset: int, size: int) -> bytes:
    if offset + size > len(data):
        raise damaged("it ends early")
    return data[offset : offset + size]
