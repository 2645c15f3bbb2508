"""Limits on the complexity of a boundary: smoothing of GPS noise, and crossing counts.

Repairing or overlaying polygons takes time and memory in proportion to the pairs of segments that
cross or lie close, which can be quadratic in the vertices. A ring is a closed (n, 2) array of
longitude and latitude.
"""

from collections.abc import Sequence

import numpy as np
import shapely

from soilcal.core.errors import LimitError
from soilcal.core.numerics.arrays import Floats

METRES_PER_DEGREE = 111_320
# A ring is smoothed with each radius in turn, until it is within the two limits for one ring.
SMOOTHING_RADII_METRES = (1, 2, 4, 8, 16)
MAX_RING_CROSSINGS = 100
MAX_RING_OVERLAPS_PER_SEGMENT = 10
MAX_CROSSINGS = 5000
MAX_OVERLAPS = 5_000_000
# One query returns at most this many times the number of segments.
SEGMENT_CHUNK_SIZE = 16


def smooth_ring(ring: Floats) -> Floats:
    """Return `ring` unchanged, unless noise makes it cross or crowd itself."""
    smoothed = ring
    for radius in SMOOTHING_RADII_METRES:
        max_overlaps = MAX_RING_OVERLAPS_PER_SEGMENT * len(smoothed)
        if not _is_too_complex([smoothed], MAX_RING_CROSSINGS, max_overlaps):
            break
        averaged = _average_vertices(ring, radius)
        if len(averaged) < 4:
            break
        smoothed = averaged
    return smoothed


def check_crossings(rings: Sequence[Floats]) -> None:
    if _is_too_complex(rings, MAX_CROSSINGS, MAX_OVERLAPS):
        raise LimitError(
            "boundary_too_complex",
            f"The boundary's edges cross more than {MAX_CROSSINGS:,} times, or overlap each "
            "other, even after smoothing GPS noise. Check that its vertices are in order and its "
            "polygons are not duplicated, or simplify it in a GIS.",
        )


def _average_vertices(ring: Floats, radius_metres: float) -> Floats:
    """Replace each run of vertices that stays within `radius_metres` of its mean by that mean."""
    scale = METRES_PER_DEGREE * np.array([np.cos(np.radians(ring[0, 1])), 1])
    vertices = ((ring[:-1] - ring[0]) @ (scale * (1, 1j))).tolist()
    means, count = [0j], 0
    for vertex in vertices:
        offset = vertex - means[-1]
        if abs(offset) > radius_metres:
            means.append(vertex)
            count = 1
        else:
            count += 1
            means[-1] += offset / count
    closed = np.array([*means, means[0]])
    return np.column_stack([closed.real, closed.imag]) / scale + ring[0]


def _is_too_complex(rings: Sequence[Floats], max_crossings: int, max_overlaps: int) -> bool:
    """Count pairs of segments that cross, and whose bounding boxes overlap; stop at a limit."""
    starts: np.ndarray
    ends: np.ndarray
    starts, ends = np.vstack([ring[:-1] for ring in rings]), np.vstack([ring[1:] for ring in rings])
    if len(starts) * (len(starts) - 1) // 2 <= min(max_crossings, max_overlaps):
        return False
    segments = shapely.linestrings(np.stack([starts, ends], axis=1))
    tree = shapely.STRtree(segments)
    starts, ends = starts @ (1, 1j), ends @ (1, 1j)

    def is_across_line(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Mark each `second` segment that has an end on either side of its `first` one's line."""
        direction = (ends[first] - starts[first]).conj()
        start_side, end_side = (
            (direction * (points[second] - starts[first])).imag for points in (starts, ends)
        )
        is_joined = (starts[second] == ends[first]) | (ends[second] == ends[first])
        return np.asarray((start_side * end_side < 0) & ~is_joined)

    crossing_count = overlap_count = 0
    for offset in range(0, len(segments), SEGMENT_CHUNK_SIZE):
        first, second = tree.query(segments[offset : offset + SEGMENT_CHUNK_SIZE])
        is_new = first + offset < second
        first, second = first[is_new] + offset, second[is_new]
        overlap_count += len(first)
        crossing_count += int((is_across_line(first, second) & is_across_line(second, first)).sum())
        if crossing_count > max_crossings or overlap_count > max_overlaps:
            return True
    return False
