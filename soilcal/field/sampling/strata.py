"""The stratified random design of a site proposal, and the area that each core represents."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.serialization import SerializableRecord
from soilcal.field.geometry.geodesy import PointIndex
from soilcal.field.sampling.site_names import SitePosition

# A core this near to a proposed site was taken for that site. It allows for GPS error.
SITE_TOLERANCE_METRES = 10
MIN_CORED_FRACTION = 0.5


class Strata(SerializableRecord, record="Strata"):
    """The clustered readings of a run, and which of them were drawn as sites."""

    coordinates: Floats  # (readings, 2): in degrees as stored, and in metres in a survey
    labels: Ints  # each reading's stratum
    site_rows: Ints


def find_cored_proposal[Key](
    sites_by_proposal: Mapping[Key, Sequence[SitePosition]], core_coordinates: Floats
) -> Key | None:
    """Return the proposal that best matches the cores; None unless half its sites have a core."""
    cores, scores = PointIndex(core_coordinates), {}
    for key, sites in sites_by_proposal.items():
        coordinates = np.array([site[:2] for site in sites])
        is_cored = cores.find_nearest(coordinates, SITE_TOLERANCE_METRES) >= 0
        if is_cored.mean() >= MIN_CORED_FRACTION:
            scores[key] = is_cored.sum() * is_cored.mean()
    return max(scores, key=scores.__getitem__, default=None)


def assign_cells_to_cores(cells: Floats, cores: Floats, strata: Strata | None) -> Ints:
    """Return the index of the core that represents each cell. All coordinates are in metres.

    It is the nearest core of the cell's stratum. Without `strata`, or in a stratum that has no
    core, it is the nearest core.
    """
    assigned = KDTree(cores).query(cells)[1]
    if strata is None:
        return assigned
    readings = KDTree(strata.coordinates)
    cell_labels = strata.labels[readings.query(cells)[1]]
    distances, sites = KDTree(strata.coordinates[strata.site_rows]).query(cores)
    is_at_site = distances <= SITE_TOLERANCE_METRES
    core_rows = np.where(is_at_site, strata.site_rows[sites], readings.query(cores)[1])
    core_labels = strata.labels[core_rows]
    for label in np.unique(core_labels):
        members, in_stratum = np.flatnonzero(core_labels == label), cell_labels == label
        assigned[in_stratum] = members[KDTree(cores[members]).query(cells[in_stratum])[1]]
    return assigned
