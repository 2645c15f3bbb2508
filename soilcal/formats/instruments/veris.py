"""Veris conductivity logs, as the manuals describe them."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.formats.limits import Limits
from soilcal.formats.tables.cells import parse_number
from soilcal.formats.tables.headers import normalize_header
from soilcal.formats.tables.metadata.coordinates import has_fix
from soilcal.formats.tables.sources.sheet import open_sheet
from soilcal.formats.unpack import Upload, unpack_single_file

EC_COLUMNS = 5
SOIL_PH_RANGE = (2.5, 11)


@dataclass(frozen=True)
class Conductivity:
    """A VSEC log: EC of 0-30 cm and of 0-90 cm."""

    coordinates: Floats  # (points, 2), in degrees
    shallow: Floats
    deep: Floats


def read_vsec(upload: Upload, limits: Limits) -> Conductivity:
    with unpack_single_file(upload, limits) as file, open_sheet(file, limits) as sheet:
        rows = []
        for row in sheet.iter_rows(0):
            cells = sheet.split_cells(row.rstrip(sheet.separator))
            cells = cells if len(cells) in (EC_COLUMNS - 1, EC_COLUMNS) else []
            rows.append([*map(parse_number, cells), *[np.nan] * (EC_COLUMNS - len(cells))])
            limits.check(spectra=len(rows))
        table = np.array(rows)
        conductivity = table[:, 2:4]
        conductivity[conductivity < 0] = np.nan
        if "ph" in normalize_header(sheet.head[0]).split() or _is_ph_log(file.name, table):
            raise InputError(
                "not_vsec", "This is a log of pH, not of conductivity. Send the VSEC file."
            )
        is_valid = has_fix(table[:, 0], table[:, 1]) & ~np.isnan(conductivity).all(axis=1)
        if not is_valid.any():
            raise InputError(
                "not_vsec",
                "No line holds longitude, latitude, shallow EC, deep EC and altitude, "
                "as a VSEC file's do.",
            )
        return Conductivity(table[is_valid, :2], *conductivity[is_valid].T)


def _is_ph_log(name: str, table: Floats) -> bool:
    """Detect a pH Detector log, which also has five columns: pH is third, a counter last."""
    steps, third_column = np.diff(table[:, -1]), table[:, 2]
    is_counter = len(steps) > 0 and np.mean(steps == 1) > 0.5
    is_ph = np.mean((third_column >= SOIL_PH_RANGE[0]) & (third_column <= SOIL_PH_RANGE[1])) > 0.5
    return bool(is_counter and is_ph) or PurePosixPath(name).name.upper().startswith("VPH")
