"""The raster grid that covers a field."""

from typing import Self

import numpy as np
import shapely
from rasterio import features
from rasterio.transform import Affine

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.serialization import SerializableRecord

MAX_CELL_COUNT = 2_000_000
# Includes cells outside the field. Separate plots leave most of those empty, which costs little.
MAX_RASTER_SIZE = 20_000_000
MIN_CELL_COUNT = 10
DEFAULT_CELL_COUNT_RANGE = (10_000, 150_000)
ROUND_CELL_SIZES = np.outer(10.0 ** np.arange(-1, 4), (1, 2, 5)).ravel().round(1)


def choose_cell_size(area: shapely.Geometry, gap: float) -> float:
    """Choose a round cell size in metres, near a third of the `gap` between passes."""
    coarse_size, fine_size = (np.sqrt(area.area / count) for count in DEFAULT_CELL_COUNT_RANGE)
    min_size = max(fine_size, np.sqrt(5 * area.envelope.area / MAX_RASTER_SIZE))
    return _round_up_cell_size(max(min_size, min(gap / 3, coarse_size) / 2))


def check_cell_size(area: shapely.Geometry, size: float) -> None:
    min_size = np.sqrt(max(area.area / MAX_CELL_COUNT, area.envelope.area / MAX_RASTER_SIZE))
    if size < min_size:
        raise InputError(
            "raster_too_large",
            f"Cells of {size:g} m would make too large a raster of this field. Set cell_size to "
            f"{_round_up_cell_size(min_size):g} m or more, or give a smaller boundary.",
        )


def _round_up_cell_size(size: float) -> float:
    return float(ROUND_CELL_SIZES[size <= ROUND_CELL_SIZES][0])


class RasterGrid(SerializableRecord, record="Cells"):
    """A grid in a metric projection. `inside` has the row-major indices of the field's cells."""

    epsg: int
    west: float
    north: float
    size: float
    shape: tuple[int, int]
    inside: Ints

    @classmethod
    def from_area(cls, area: shapely.Geometry, epsg: int, size: float) -> Self:
        """Build the grid of cells with centres in `area`. Grids of equal `size` are aligned."""
        check_cell_size(area, size)
        west, south = np.floor(np.array(area.bounds[:2]) / size)
        east, north = np.ceil(np.array(area.bounds[2:]) / size)
        shape, west, north = (int(north - south), int(east - west)), west * size, north * size
        transform = Affine(size, 0, west, 0, -size, north)
        inside = np.flatnonzero(features.geometry_mask([area], shape, transform, invert=True))
        if len(inside) < MIN_CELL_COUNT:
            raise InputError(
                "cells_too_large",
                f"Only {len(inside)} cells of {size:g} m fit in the field. Lower cell_size.",
            )
        return cls(epsg=epsg, west=west, north=north, size=size, shape=shape, inside=inside)

    @property
    def transform(self) -> Affine:
        return Affine(self.size, 0, self.west, 0, -self.size, self.north)

    @property
    def centres(self) -> Floats:
        """The centres of the field's cells, (cells, 2), in metres."""
        rows, columns = np.divmod(self.inside, self.shape[1])
        return np.column_stack(self.transform * (columns + 0.5, rows + 0.5))

    def to_raster(self, values: np.ndarray, fill_value: float) -> np.ndarray:
        """Arrange one value per field cell as a 2-D array, with the north-west corner first."""
        raster = np.full(self.shape, fill_value, values.dtype)
        raster.flat[self.inside] = values
        return raster
