"""ASD FieldSpec, LabSpec and TerraSpec binary files."""

import re
import struct
from pathlib import Path

import numpy as np

from soilcal.core.numerics.arrays import Floats
from soilcal.formats.instruments.instrument import (
    Scan,
    damaged,
    decode_nmea_degrees,
    make_counts_only_error,
)

HEADER_BYTES = 484
REFLECTANCE = 1
NUMBER_FORMATS = {0: "<f4", 1: "<i4", 2: "<f8"}


def recognises(start: bytes) -> bool:
    # A table's first header may begin with the same letters, but is not padded with zeros.
    return bool(re.match(rb"ASD|as[2-8]", start)) and b"\0" in start[:HEADER_BYTES]


def read(path: Path) -> Scan:
    data = path.read_bytes()
    try:
        with np.errstate(all="ignore"):
            return _parse_scan(data)
    except (struct.error, ValueError, KeyError) as error:
        raise damaged("it ends early, or its header is not an ASD header") from error


def _parse_scan(data: bytes) -> Scan:
    data_type, first_wavelength, step, number_format, band_count = struct.unpack_from(
        "<B4xffB4xH", data, 186
    )
    latitude, longitude = struct.unpack_from("<dd", data, 350)
    dtype = np.dtype(NUMBER_FORMATS[number_format])

    def read_spectrum(offset: int) -> Floats:
        return np.frombuffer(data, dtype, band_count, offset).astype(np.float64)

    values = read_spectrum(HEADER_BYTES)
    if not (100 <= first_wavelength <= 3000 and 0.01 <= step <= 100):
        raise damaged("its wavelengths are not an ASD instrument's")
    if data.startswith(b"ASD"):
        if data_type != REFLECTANCE:
            raise make_counts_only_error("it has no white reference")
    else:
        # Later versions store counts whatever their type says, and then the white reference.
        end = HEADER_BYTES + band_count * dtype.itemsize
        has_reference, description_bytes = struct.unpack_from("<H16xH", data, end)
        if not has_reference:
            raise make_counts_only_error("it has no white reference")
        values /= read_spectrum(end + 20 + description_bytes)
    return Scan(
        positions=first_wavelength + step * np.arange(band_count),
        values=values,
        signal="reflectance",
        device="ASD {}".format(*struct.unpack_from("<H", data, 400)),
        joins=struct.unpack_from("<ff", data, 444),
        longitude=-decode_nmea_degrees(longitude),  # ASD counts east as negative.
        latitude=decode_nmea_degrees(latitude),
    )
