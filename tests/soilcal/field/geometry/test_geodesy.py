import numpy as np
from pyproj import Geod

from soilcal.field.geometry.geodesy import PointIndex

WGS84 = Geod(ellps="WGS84")


def test_nearest_neighbours_agree_with_geodesic_distances():
    rng = np.random.default_rng(0)
    longitude = (rng.uniform(179.999, 180.001, 300) + 180) % 360 - 180
    latitude = rng.uniform(65, 65.001, 300)
    longitude[7] = latitude[7] = np.nan
    east, north = longitude[:50] + 2e-5, latitude[:50]
    nearest_rows = PointIndex(np.c_[longitude, latitude]).find_nearest(np.c_[east, north], 10)
    for row, nearest in enumerate(nearest_rows):
        query = (np.full(300, degrees[row]) for degrees in (east, north))
        distances = np.nan_to_num(WGS84.inv(*query, longitude, latitude)[2], nan=np.inf)
        assert nearest == (distances.argmin() if distances.min() <= 10 else -1)
