"""Contiguous zones: adjacent patches of similar cells, merged by Ward's criterion."""

import heapq

import numpy as np
import shapely
from rasterio import features
from scipy import ndimage
from scipy.cluster.vq import kmeans, vq
from shapely.geometry import shape

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.field.geometry.raster import RasterGrid

CLUSTER_COUNT = 16
MAX_CLUSTERED_CELLS = 5000
MAX_PATCH_COUNT = 5000
SMOOTHING_CELLS = 1.5


def find_zones(
    cells: RasterGrid, area: shapely.Geometry, values: Floats, zone_count: int, min_area: float
) -> tuple[Ints, list[shapely.Polygon]]:
    """Divide a field into contiguous zones, ordered by the first property's mean.

    Separate plots cannot share a zone, so there may be more than `zone_count`. There are fewer
    if no more have `min_area` square metres.

    Returns:
        Each cell's zone index, and each zone's polygon, for `values` of shape (cells, properties).
    """
    scaled = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
    patch_raster = _label_patches(cells, scaled)
    patches, pairs = patch_raster.flat[cells.inside] - 1, _find_adjacent_pairs(patch_raster)
    sizes = np.bincount(patches).astype(float)
    sums = np.column_stack([np.bincount(patches, column) for column in scaled.T])
    min_cell_count = min_area / cells.size**2
    while True:
        merged_patches = _merge_patches(
            sizes.copy(), sums.astype(float), pairs, zone_count, min_cell_count
        )
        zones = np.unique(merged_patches, return_inverse=True)[1][patches]
        means = np.bincount(zones, values[:, 0]) / np.bincount(zones)
        zones = np.argsort(np.argsort(means, kind="stable"))[zones]
        polygons = _polygonize_zones(cells, zones, area)
        # The field's edge may have cut a zone to less than its cells' area.
        is_too_small = (shapely.area(polygons) < min_area) & (np.bincount(zones) >= min_cell_count)
        if not is_too_small.any():
            return zones, polygons
        min_cell_count = np.bincount(zones)[is_too_small].max() + 1


def _polygonize_zones(
    cells: RasterGrid, zones: Ints, area: shapely.Geometry
) -> list[shapely.Polygon]:
    """Return zone polygons that fill `area`, with smoothed borders."""
    raster = cells.to_raster(zones.astype(np.int32) + 1, 0)
    for _ in range(2):
        raster = np.where(raster, raster, ndimage.maximum_filter(raster, 3))
    polygons, fragments = [shapely.Polygon()] * (zones.max() + 1), []
    raster_shapes, labels = zip(*features.shapes(raster, raster > 0), strict=True)
    # Adjacent polygons need identical vertices along their border to be simplified as a coverage.
    segmented = shapely.segmentize([shape(geometry) for geometry in raster_shapes], 1)
    segmented = shapely.transform(segmented, np.round)
    simplified = shapely.coverage_simplify(segmented, SMOOTHING_CELLS, simplify_boundary=False)
    outlines = shapely.transform(simplified, lambda xy: np.column_stack(cells.transform * xy.T))
    for outline, label in zip(outlines, labels, strict=True):
        zone = int(label) - 1
        for part in shapely.get_parts(outline.intersection(area)):
            fragment, polygons[zone] = sorted([part, polygons[zone]], key=shapely.area)
            fragments += [(fragment, zone)] if fragment.area else []
    # A fragment that the field's edge cuts off joins the zone with the longest common border. One
    # beyond a track narrower than a cell borders no zone, and stays in its own.
    for fragment, zone in fragments:
        borders = shapely.length(shapely.intersection(fragment, polygons))
        polygons[borders.argmax() if borders.any() else zone] |= fragment
    return polygons


def _label_patches(cells: RasterGrid, scaled: Floats) -> Ints:
    """Return a raster that labels the connected cells of each k-means cluster, from 1."""
    sample = scaled[:: 1 + len(scaled) // MAX_CLUSTERED_CELLS]
    centres = kmeans(sample, min(CLUSTER_COUNT, len(sample)), iter=3, rng=np.random.default_rng(0))[
        0
    ]
    classes = cells.to_raster(vq(scaled, centres)[0].astype(np.uint8) + 1, 0)
    if (min_patch_size := len(scaled) // MAX_PATCH_COUNT) > 1:
        classes = features.sieve(classes, min_patch_size, mask=classes > 0)
    raster, patch_count = np.zeros(cells.shape, np.int64), 0
    for class_label in range(1, len(centres) + 1):
        in_class = classes == class_label
        labels, component_count = ndimage.label(in_class)
        raster[in_class] = labels[in_class] + patch_count
        patch_count += component_count
    return raster


def _find_adjacent_pairs(raster: Ints) -> Ints:
    """Return the zero-based indices (n, 2) of the pairs of patches that share an edge."""
    pairs = []
    for labels, shifted_labels in ((raster[1:], raster[:-1]), (raster[:, 1:], raster[:, :-1])):
        is_border = (labels != shifted_labels) & (labels > 0) & (shifted_labels > 0)
        pairs.append(np.column_stack([labels[is_border], shifted_labels[is_border]]))
    return np.unique(np.sort(np.vstack(pairs)), axis=0) - 1


def _merge_patches(
    sizes: Floats, sums: Floats, pairs: Ints, zone_count: int, min_size: float
) -> Ints:
    """Merge adjacent patches in order of cost, and return the index that each was merged into.

    Two patches of at least `min_size` merge only while there are more than `zone_count` of those.
    """
    neighbours: dict[int, set[int]] = {patch: set() for patch in range(len(sizes))}
    for left, right in pairs.tolist():
        neighbours[left].add(right)
        neighbours[right].add(left)
    roots, large_patches = np.arange(len(sizes)), set(np.flatnonzero(sizes >= min_size).tolist())

    def make_candidate(left: int, right: int) -> tuple[float, int, int, float]:
        merged_size = sizes[left] + sizes[right]
        difference = sums[left] / sizes[left] - sums[right] / sizes[right]
        return (
            float(sizes[left] * sizes[right] / merged_size * (difference @ difference)),
            left,
            right,
            merged_size,
        )

    heap, deferred = sorted(make_candidate(*pair) for pair in pairs.tolist()), []
    while heap:
        _, left, right, merged_size = candidate = heapq.heappop(heap)
        if right not in neighbours.get(left, ()) or merged_size != sizes[left] + sizes[right]:
            continue
        if len(large_patches) <= zone_count and {left, right} <= large_patches:
            deferred.append(candidate)
            continue
        sizes[left], sums[left], roots[roots == right] = merged_size, sums[left] + sums[right], left
        large_patches = (
            large_patches - {right} | {left} if merged_size >= min_size else large_patches
        )
        neighbours[left] = (neighbours[left] | neighbours.pop(right)) - {left, right}
        for neighbour in neighbours[left]:
            neighbours[neighbour].discard(right)
            neighbours[neighbour].add(left)
            heapq.heappush(heap, make_candidate(left, neighbour))
        while deferred and len(large_patches) > zone_count:
            heapq.heappush(heap, deferred.pop())
    return roots
