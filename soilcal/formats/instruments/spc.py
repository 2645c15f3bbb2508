"""Galactic (GRAMS) SPC files."""

import struct
from pathlib import Path

import numpy as np
from spcfile import SPCFile

from soilcal.core.errors import InputError
from soilcal.formats.instruments.instrument import Scan, damaged, make_labelled_scan
from soilcal.formats.unpack import ZIP_MAGIC

LITTLE_ENDIAN, BIG_ENDIAN, OLD_FORMAT = 0x4B, 0x4C, 0x4D


def recognises(start: bytes) -> bool:
    """Detect the version byte in a binary file. Text, even UTF-16, has no consecutive NULs."""
    is_binary = b"\0\0\0" in start[:64] and not start.startswith(ZIP_MAGIC)
    return is_binary and start[1] in (LITTLE_ENDIAN, BIG_ENDIAN, OLD_FORMAT)


def read(path: Path) -> list[Scan]:
    data = path.read_bytes()
    if data[1] == OLD_FORMAT:
        raise InputError(
            "unknown_format",
            "The old SPC format is not supported. Save the file in the new format.",
        )
    try:
        # The library would make an axis of whatever length the header states.
        if struct.unpack_from("<I" if data[1] == LITTLE_ENDIAN else ">I", data, 4)[0] > len(data):
            raise ValueError("more points than bytes")
        with np.errstate(all="ignore"):
            file = SPCFile(path)
            # Subfiles share the file's axis, unless each has its own.
            parts = file.subfiles if file.per_subfile_xy else [file]
            arrays = [(np.asarray(p.x, np.float64), np.asarray(p.y, np.float64)) for p in parts]
    except Exception as error:  # The library has no error of its own.
        raise damaged("its blocks cannot be read") from error
    return [make_labelled_scan(x, y.T, file.x_unit, file.y_unit) for x, y in arrays]
