"""Continuum removal (Clark and Roush 1984)."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from soilcal.core.grid import Grid
from soilcal.core.numerics.arrays import Floats, Mask, kernel
from soilcal.core.spectra import Signal, convert_signal
from soilcal.methods.preprocessing.conversion import SignalConversion, require_signal
from soilcal.methods.preprocessing.step import Layout, Operation, Step

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor


class ContinuumRemoval(Step):
    """Divide reflectance by its upper convex hull, per segment, to isolate absorption features.

    Absorbance is converted to reflectance first, and back afterwards.
    """

    method: Literal["continuum_removal"] = "continuum_removal"

    def fit(self, layout: Layout, values: Floats) -> tuple[Operation, Layout]:
        absorbance = require_signal(layout, self.method) == "absorbance"
        signal: Signal = "absorbance" if absorbance else "reflectance"
        return HullDivision(grid=layout.grid, signal=signal), Layout(layout.grid, signal)


class HullDivision(Operation, record="HullDivision"):
    grid: Grid
    signal: Signal

    def apply(self, values: Floats) -> Floats:
        if values.shape[1] != len(self.grid):
            raise ValueError(f"expected {len(self.grid)} bands, got {values.shape[1]}")
        reflectance = convert_signal(values, self.signal, "reflectance").copy()
        for segment in self.grid.segments:
            _divide_by_hull(reflectance, self.grid.positions, segment.start, segment.stop)
        return convert_signal(reflectance, "reflectance", self.signal)

    def to_onnx(self, values: Tensor) -> Tensor:
        reflectance = SignalConversion(signal=self.signal, to="reflectance").to_onnx(values)
        segments = self.grid.segment_indices
        membership = values.graph.add_constant(np.eye(segments[-1] + 1)[segments], stored_as=bool)
        missing_counts = (~np.isfinite(reflectance)).astype(np.float64) @ membership
        positive_counts = (reflectance > 0).astype(np.float64) @ membership
        is_valid = ((missing_counts == 0) & (positive_counts > 0))[:, segments]
        reflectance = np.where(is_valid, reflectance, 1.0)
        hull = _add_hull_loop(reflectance, self.grid)
        ratios = np.where(is_valid, np.where(hull > 0, reflectance / hull, 1.0), np.nan)
        return SignalConversion(signal="reflectance", to=self.signal).to_onnx(ratios)

    def get_required_bands(self, output_mask: Mask) -> Mask:
        return np.isin(self.grid.segment_indices, self.grid.segment_indices[output_mask])


def _add_hull_loop(values: Tensor, grid: Grid) -> Tensor:
    """Add a Loop that returns the upper convex hull of each segment of finite `values`.

    This is quickhull on all edges at once: an iteration makes the highest band above each edge a
    vertex, so the iteration count is about logarithmic in the band count.
    """
    from soilcal.core.numerics.onnx_graph import Graph

    graph, bands = values.graph, np.arange(len(grid))
    end_bands = [(segment.start, segment.stop - 1) for segment in grid.segments]
    shape = graph.add_node("Shape", values)
    is_segment_end = graph.add_node("Expand", np.isin(bands, end_bands), shape)
    zeros = graph.add_node("Expand", 0.0, shape)

    body = Graph(graph)
    body.add_input(np.int64, ())  # the iteration number
    body.add_input(bool, ())  # the previous condition
    is_vertex = body.add_input(bool, (None, len(grid)))
    body.add_input(np.float64, (None, len(grid)))  # the previous hull
    edges = np.cumsum(is_vertex.astype(np.int64), axis=1) - 1  # per band, the edge that covers it

    def reduce_by_edge(updates: Tensor, reduction: str) -> Tensor:
        return body.add_node("ScatterElements", zeros, edges, updates, axis=1, reduction=reduction)

    def gather_edge_ends(coordinates: Tensor | Floats) -> list[Tensor]:
        vertices = reduce_by_edge(np.where(is_vertex, coordinates, 0.0), "add")
        next_edges = np.minimum(edges + 1, len(grid) - 1)
        return [np.take_along_axis(vertices, indices, axis=1) for indices in (edges, next_edges)]

    (left_x, right_x), (left_y, right_y) = map(gather_edge_ends, (grid.positions, values))
    slopes = (right_y - left_y) / (right_x - left_x)
    hull = left_y + slopes * (grid.positions - left_x)
    heights = values - hull
    max_heights = np.take_along_axis(reduce_by_edge(heights, "max"), edges, axis=1)
    is_new = (heights > 0) & (heights == max_heights)
    loop = body.to_proto([is_new.any(axis=1).any(axis=0), is_vertex | is_new, hull])
    _, final_hull = graph.add_node(
        "Loop", len(grid), True, is_segment_end, values, body=loop, output_count=2
    )
    return final_hull.reshape(-1, len(grid))


@kernel
def _divide_by_hull(values: Floats, positions: Floats, start: int, stop: int) -> None:
    """Divide each row by its upper convex hull in place (Andrew's monotone chain)."""
    vertices, hull = np.empty(stop - start, dtype=np.int64), np.empty(len(positions))
    for row in values:
        if not np.isfinite(row[start:stop].sum()) or row[start:stop].max() <= 0:
            row[start:stop] = np.nan
            continue
        count = 0
        for band in range(start, stop):
            while count > 1:
                left, middle = vertices[count - 2], vertices[count - 1]
                to_middle = (row[middle] - row[left]) * (positions[band] - positions[left])
                if to_middle > (row[band] - row[left]) * (positions[middle] - positions[left]):
                    break
                count -= 1
            vertices[count] = band
            count += 1
        for vertex in range(count - 1):
            left, right = vertices[vertex], vertices[vertex + 1]
            slope = (row[right] - row[left]) / (positions[right] - positions[left])
            for band in range(left, right):
                hull[band] = row[left] + slope * (positions[band] - positions[left])
        hull[stop - 1] = row[stop - 1]
        for band in range(start, stop):
            # A zero-reflectance band at either end lies on the hull, so it has no absorption.
            row[band] = row[band] / hull[band] if hull[band] > 0 else 1.0
