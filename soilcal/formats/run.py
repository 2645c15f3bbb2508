"""Reader of field runs: a Veris export, or any table of spectra with coordinates."""

from collections.abc import Iterator, Sequence

import numpy as np

from soilcal.core.numerics.arrays import Floats
from soilcal.core.results import Reason
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Spectra
from soilcal.formats.limits import Limits, UploadCounter
from soilcal.formats.scans import Columns, ReadOptions
from soilcal.formats.tables.cells import parse_number
from soilcal.formats.tables.headers import find_id_header
from soilcal.formats.tables.metadata.coordinates import find_coordinate_columns, read_coordinates
from soilcal.formats.tables.metadata.layers import Layer, read_layers
from soilcal.formats.tables.metadata.sample_keys import SampleKey, read_sample_keys
from soilcal.formats.tables.sources.sheet import open_sheet
from soilcal.formats.tables.spectra import veris_export as veris
from soilcal.formats.tables.spectra.block import Block
from soilcal.formats.tables.spectra.reader import read_blocks
from soilcal.formats.unpack import Upload, unpack_single_file

# A Veris probe's force and depth columns, which are not coordinates.
PROBE_COLUMNS = ("X", "Y", "Z")
NO_FIX = Reason(code="no_fix", message="The reading has no GPS position.")
NO_DATA = Reason(code="no_data", message="The spectrum is blank or holds no-data markers.")
RAGGED_ROW = Reason(code="ragged_row", message="The row has too many or too few cells.")


class Readings(SerializableRecord, record="Readings"):
    """Consecutive readings. Without an id column, their ids count from 1 through the run."""

    ids: list[str]
    longitude: Floats
    latitude: Floats
    spectra: Spectra
    auxiliary: Columns
    problems: list[Reason | None]

    @property
    def coordinates(self) -> Floats:
        """Longitude and latitude in degrees, shape (readings, 2)."""
        return np.column_stack([self.longitude, self.latitude])

    @property
    def layers(self) -> list[Layer]:
        return read_layers(self.auxiliary, len(self.ids))

    def read_keys(self, rows: Sequence[int]) -> list[SampleKey]:
        columns = self.auxiliary | {"longitude": self.longitude, "latitude": self.latitude}
        selected = {name: [cells[row] for row in rows] for name, cells in columns.items()}
        return read_sample_keys(selected, len(rows))


def read_run(
    upload: Upload, options: ReadOptions, limits: Limits, crs: str | None = None
) -> Iterator[Readings]:
    """Yield the readings of `upload` in file order, in chunks of a few megabytes."""
    with (
        unpack_single_file(upload, limits) as file,
        open_sheet(file, limits, options.sheet) as sheet,
    ):
        count = 0
        for block in read_blocks(sheet, UploadCounter(limits), options):
            yield _build_readings(block, count, options, crs)
            count += len(block.values)


def _build_readings(
    block: Block, row_offset: int, options: ReadOptions, crs: str | None
) -> Readings:
    columns, values = block.columns, block.values
    no_data = np.all(np.isnan(values) | np.isin(values, veris.NO_DATA), axis=1)
    values[no_data] = np.nan
    position_columns = columns
    if veris.is_field_spectra(columns):
        no_data |= veris.mask_no_data(values).any(axis=1)
        columns = {
            name: [
                "" if cell.startswith("-1") and parse_number(cell) in veris.NO_DATA else cell
                for cell in cells
            ]
            for name, cells in columns.items()
        }
        position_columns = {
            name: cells for name, cells in columns.items() if name not in PROBE_COLUMNS
        }
    longitude, latitude = read_coordinates(position_columns, crs)
    problems = [
        NO_FIX if has_no_fix else NO_DATA if is_blank else None
        for has_no_fix, is_blank in zip(np.isnan(longitude), no_data, strict=True)
    ]
    for row in block.ragged:
        problems[row] = RAGGED_ROW
    id_header = find_id_header(list(columns), options.id_column)
    ids = columns[id_header] if id_header else [""] * len(values)
    used_headers = (id_header, *find_coordinate_columns(position_columns, crs))
    return Readings(
        ids=[sample or str(number) for number, sample in enumerate(ids, row_offset + 1)],
        longitude=longitude,
        latitude=latitude,
        spectra=block.to_spectra(options),
        auxiliary={name: cells for name, cells in columns.items() if name not in used_headers},
        problems=problems,
    )
