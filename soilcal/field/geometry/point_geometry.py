"""Geometry of a set of readings: pass spacing, position outliers and the area covered.

Coordinates are (n, 2) arrays, in metres. `gap` is the typical distance between passes.
"""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask, find_finite_rows

MIN_POSITION_COUNT = 10
# Closer readings count as one position: a stationary tractor logs the same one many times.
POSITION_TOLERANCE_METRES = 1.0
# The area between readings counts as covered if they are at most this many gaps apart.
MAX_EDGE_GAPS = 3
PLOT_SEPARATION_METRES = 100
MAIN_PLOTS_FRACTION = 0.9
ISOLATION_STEPS = 15
GPS_ERROR_METRES = 1.5
MIN_ASPECT_RATIO = 0.03
PROBE_COUNT = 25
# The gap of a long run is estimated from patches, which triangulate much faster than all of it.
PATCH_COUNT, PATCH_SIZE = 12, 1000


def bin_points(coordinates: Floats, bin_size: float) -> tuple[Ints, Ints]:
    """Bin points on a square grid. Return each occupied bin's first row, and each row's bin."""
    column, row = np.floor((coordinates - coordinates.min(axis=0)) / bin_size).astype(np.int64).T
    return np.unique(column * (row.max() + 1) + row, return_index=True, return_inverse=True)[1:]


def estimate_gap(coordinates: Floats) -> float:
    """Estimate the typical distance between passes, or between neighbouring samples."""
    coordinates = coordinates[bin_points(coordinates, POSITION_TOLERANCE_METRES)[0]]
    patches = coordinates[None]
    if len(coordinates) > PATCH_COUNT * PATCH_SIZE:
        centres = np.random.default_rng(0).choice(coordinates, PATCH_COUNT, replace=False)
        patches = coordinates[KDTree(coordinates).query(centres, PATCH_SIZE)[1]]
    return float(np.quantile(np.concatenate([_triangulate(patch)[1] for patch in patches]), 0.7))


def find_position_outliers(coordinates: Floats) -> Mask:
    """Flag GPS fixes that are over a field's width from the main plots, or outside and isolated."""
    is_outlier = ~find_finite_rows(coordinates)
    coordinates = coordinates[~is_outlier]
    if len(coordinates) < MIN_POSITION_COUNT:
        return is_outlier
    first_rows, bins = bin_points(coordinates, PLOT_SEPARATION_METRES / 4)
    tree = KDTree(coordinates[first_rows])
    step = np.median(tree.query(coordinates[first_rows], [min(2, len(first_rows))])[0])
    plots = _label_plots(tree, max(PLOT_SEPARATION_METRES, MAX_EDGE_GAPS * step))[bins]
    sizes = np.bincount(plots)
    descending = np.sort(sizes)[::-1]
    min_plot_size = descending[
        np.searchsorted(descending.cumsum(), MAIN_PLOTS_FRACTION * len(coordinates))
    ]
    in_main_plots = sizes[plots] >= min_plot_size
    if not in_main_plots.all():
        width = np.hypot(*np.ptp(coordinates[in_main_plots], axis=0))
        main_distances = KDTree(coordinates[in_main_plots]).query(coordinates[~in_main_plots])[0]
        neighbour_distances = KDTree(coordinates).query(coordinates[~in_main_plots], [3])[0][:, 0]
        is_isolated = neighbour_distances > min(width / 4, ISOLATION_STEPS * step)
        is_outlier[np.flatnonzero(~is_outlier)[~in_main_plots]] = (
            main_distances > width
        ) | is_isolated
    return is_outlier


def check_spread(coordinates: Floats, subject: str = "usable readings") -> None:
    """Raise `InputError` if the positions are too few or collinear to represent an area."""
    distinct = (
        coordinates[bin_points(coordinates, POSITION_TOLERANCE_METRES)[0]]
        if len(coordinates)
        else coordinates
    )
    if len(distinct) < MIN_POSITION_COUNT:
        raise InputError(
            "too_few_readings",
            f"A map needs {subject} at {MIN_POSITION_COUNT} positions or more, and there are "
            f"{len(distinct)}. Download the points instead, or scan more of the field.",
        )
    # Measure half of the track at a time, so that a bend does not count as width.
    axis_lengths = []
    for probe in distinct[:: 1 + len(distinct) // PROBE_COUNT]:
        nearest_rows = np.argsort(np.hypot(*(distinct - probe).T))[
            : max(MIN_POSITION_COUNT, len(distinct) // 2)
        ]
        axis_lengths.append(np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(distinct[nearest_rows].T)))))
    across, along = np.median(axis_lengths, axis=0)
    if across < max(MIN_ASPECT_RATIO * along, min(GPS_ERROR_METRES, along / 5)):
        raise InputError(
            "readings_on_a_line",
            f"The {subject} are on one line, so they cannot be interpolated over an area. "
            "Drive more passes, or download the points instead.",
        )


def compute_covered_area(coordinates: Floats, gap: float) -> shapely.Geometry:
    """Return the area between neighbouring readings, buffered by half of `gap`."""
    coordinates = coordinates[bin_points(coordinates, gap / 2)[0]]
    vertices, longest_edges = _triangulate(coordinates)
    vertices = vertices[longest_edges <= MAX_EDGE_GAPS * gap]
    triangulated_area = shapely.coverage_union_all(shapely.polygons(coordinates[vertices]))
    isolated_points = shapely.multipoints(np.delete(coordinates, vertices.ravel(), axis=0))
    return shapely.union_all(
        shapely.buffer([triangulated_area, isolated_points], gap / 2, quad_segs=4)
    )


def _triangulate(coordinates: Floats) -> tuple[Ints, Floats]:
    """Return the Delaunay triangles' vertex indices (triangles, 3) and longest edge lengths."""
    vertices = Delaunay(coordinates - coordinates.mean(axis=0)).simplices
    edges = coordinates[vertices] - coordinates[np.roll(vertices, 1, axis=1)]
    return vertices, np.linalg.norm(edges, axis=2).max(axis=1)


def _label_plots(tree: KDTree, max_distance: float) -> Ints:
    """Label the connected components of points that are within `max_distance` of each other."""
    rows, columns = tree.query_pairs(max_distance, output_type="ndarray").T
    adjacency = coo_array((np.ones(len(rows), bool), (rows, columns)), (tree.n, tree.n))
    return connected_components(adjacency, directed=False)[1]
