"""Coordinate conversions and nearest-neighbour search on the WGS84 ellipsoid.

Coordinates are (n, 2) arrays: longitude and latitude in degrees, or east and north in metres.
"""

from functools import lru_cache

import numpy as np
from pyproj import Transformer

from soilcal.core.numerics.arrays import Floats, Ints

WGS84 = 4326
# Parameters of the WGS84 ellipsoid.
RADIUS_METRES = 6_378_137.0
ECCENTRICITY_SQUARED = 6.694_379_990_14e-3


def to_geocentric(degrees: Floats) -> Floats:
    """Convert degrees to geocentric metres, (n, 3). In a field, chords are ground distances."""
    east, north = np.radians(degrees).T
    normal = RADIUS_METRES / np.sqrt(1 - ECCENTRICITY_SQUARED * np.sin(north) ** 2)
    x, y = normal * np.cos(north) * (np.cos(east), np.sin(east))
    return np.column_stack([x, y, normal * (1 - ECCENTRICITY_SQUARED) * np.sin(north)])


class PointIndex:
    """A nearest-neighbour index of coordinates in degrees. NaN coordinates match nothing."""

    def __init__(self, degrees: Floats) -> None:
        from scipy.spatial import KDTree  # Slow to import, and serving never needs it.

        self._rows = np.flatnonzero(~np.isnan(degrees[:, 0]))
        self._tree = KDTree(to_geocentric(degrees[self._rows]))

    def find_nearest(self, degrees: Floats, max_distance: float) -> Ints:
        """Return each query's nearest row, or -1 if none is within `max_distance` metres."""
        # NaN coordinates map to the Earth's centre, which is far from every indexed point.
        _, rows = self._tree.query(
            np.nan_to_num(to_geocentric(degrees)), distance_upper_bound=max_distance
        )
        return np.append(self._rows, -1)[rows]


def find_utm_zone(degrees: Floats) -> int:
    """Return the EPSG code of the UTM zone that contains the median coordinate."""
    east, north = np.quantile(degrees, 0.5, axis=0, method="lower")
    return (32601 if north >= 0 else 32701) + int((east + 180) // 6) % 60


def to_metres(epsg: int, degrees: Floats) -> Floats:
    """Project degrees to the system `epsg`. Points on the far side of the Earth may be infinite."""
    return np.column_stack(_get_transformer(WGS84, epsg).transform(*degrees.T))


def to_degrees(epsg: int, metres: Floats) -> Floats:
    return np.column_stack(_get_transformer(epsg, WGS84).transform(*metres.T))


@lru_cache(maxsize=16)
def _get_transformer(source: int, target: int) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)
