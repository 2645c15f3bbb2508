"""Linear maps from one set of bands to another: crops, filters, derivatives and interpolation."""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from soilcal.core.grid import Grid, convert_positions
from soilcal.core.numerics.arrays import Floats, Ints, Mask, kernel
from soilcal.core.serialization import SerializableRecord

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

# Positions are often printed with few digits. Two within this fraction of a step are one band.
BAND_TOLERANCE = 0.01
# Shorter runs of bands with equal weights are faster to compute one band at a time.
MIN_VECTORIZED_RUN = 8


class BandMap(SerializableRecord, record="BandMap"):
    """A sparse CSR matrix with one row per output band.

    An input band with no weight may hold any value, including NaN.
    """

    inputs: int
    starts: Ints
    columns: Ints
    weights: Floats

    def check(self) -> None:
        starts, columns = self.starts, self.columns
        if starts.ndim != 1 or columns.ndim != 1 or columns.shape != self.weights.shape:
            raise ValueError("starts, columns and weights must be 1D, with one weight per column")
        if not len(starts) or starts[0] or starts[-1] != len(columns):
            raise ValueError("starts must run from 0 to the number of weights")
        if (starts[1:] < starts[:-1]).any():
            raise ValueError("starts must be ascending")
        if self.inputs < 0 or ((columns < 0) | (columns >= self.inputs)).any():
            raise ValueError(f"columns must be from 0 to below inputs ({self.inputs})")

    @classmethod
    def from_matrix(cls, matrix: sparse.sparray) -> Self:
        """Build a band map from a matrix of shape (output bands, input bands)."""
        rows = sparse.csr_array(matrix, dtype=np.float64)
        rows.eliminate_zeros()
        rows.sort_indices()
        return cls(
            inputs=rows.shape[1],
            starts=rows.indptr.astype(np.int64),
            columns=rows.indices.astype(np.int64),
            weights=rows.data,
        )

    @classmethod
    def from_selection(cls, bands: Ints, input_count: int) -> Self:
        return cls.from_rows(bands[:, None], np.ones((len(bands), 1)), input_count)

    @classmethod
    def from_rows(cls, columns: Ints, weights: Floats, input_count: int) -> Self:
        """Build a band map from ascending `columns` and `weights`, both (outputs, entries)."""
        has_weight = weights != 0
        starts = np.concatenate([[0], has_weight.cumsum()])[:: weights.shape[1]].copy()
        return cls(
            inputs=input_count,
            starts=starts,
            columns=columns[has_weight],
            weights=weights[has_weight],
        )

    def to_matrix(self) -> sparse.csr_array:
        shape = (len(self.starts) - 1, self.inputs)
        return sparse.csr_array((self.weights, self.columns, self.starts), shape=shape)

    def chain_with(self, next_map: BandMap) -> BandMap:
        return BandMap.from_matrix(next_map.to_matrix() @ self.to_matrix())

    def apply(self, values: Floats) -> Floats:
        if values.shape[1] != self.inputs:
            raise ValueError(f"expected {self.inputs} bands, got {values.shape[1]}")
        # NumPy allocates large arrays in huge pages, and numba does not.
        output = np.empty((len(values), len(self.starts) - 1))
        values = np.ascontiguousarray(values)
        _apply_csr(values, self.starts, self.columns, self.weights, self._runs, output)
        return output

    @cached_property
    def _runs(self) -> Ints:
        return _find_runs(self.starts, self.columns, self.weights)

    def to_onnx(self, values: Tensor) -> Tensor:
        """Add the ONNX form of `apply`: gather each output band's inputs, and sum them by weight.

        Rows are stored as offsets from their first column, so the rows of a filter are stored once.
        """
        graph, counts = values.graph, np.diff(self.starts)
        if (counts == 1).all():
            selected = values[:, graph.add_constant(self.columns, stored_as=np.int32)]
            return selected if (self.weights == 1).all() else selected * self.weights
        # Short rows are padded with an appended band of zeros, whose index is `inputs`.
        has_entry = np.arange(counts.max(initial=1)) < counts[:, None]
        columns_by_row, weights = np.full(has_entry.shape, self.inputs), np.zeros(has_entry.shape)
        columns_by_row[has_entry], weights[has_entry] = self.columns, self.weights
        first = graph.add_constant(columns_by_row[:, :1], stored_as=np.int32)
        offsets = np.where(has_entry, columns_by_row - columns_by_row[:, :1], self.inputs)
        offset_tensor = _add_unique_rows(values, offsets.astype(np.int32))
        indices = np.minimum(first + offset_tensor, self.inputs)
        padded = graph.add_node("Pad", values, [0, 0, 0, 1])
        return (padded[:, indices] * _add_unique_rows(values, weights)).sum(axis=2)

    def get_required_bands(self, output_mask: Mask) -> Mask:
        """Return the mask of input bands that the output bands in `output_mask` depend on."""
        required_mask = np.zeros(self.inputs, dtype=bool)
        required_mask[self.columns[np.repeat(output_mask, np.diff(self.starts))]] = True
        return required_mask


def _add_unique_rows(values: Tensor, matrix: np.ndarray) -> Tensor:
    """Add `matrix` to the graph of `values`, storing equal rows once."""
    rows, indices = np.unique(matrix, axis=0, return_inverse=True)
    return values.graph.add_constant(rows)[values.graph.add_constant(indices, stored_as=np.int32)]


@kernel
def _find_runs(starts: Ints, columns: Ints, weights: Floats) -> Ints:
    """Return the edges of the runs of output bands that slide one filter along the input."""
    edges, count = np.empty(len(starts), dtype=np.int64), 0
    for band in range(len(starts) - 1):
        width = starts[band + 1] - starts[band]
        is_shifted = band > 0 and width == starts[band] - starts[band - 1]
        for entry in range(starts[band], starts[band + 1]):
            is_shifted = (
                is_shifted
                and columns[entry] == columns[entry - width] + 1
                and weights[entry] == weights[entry - width]
            )
        if not is_shifted:
            edges[count] = band
            count += 1
    edges[count] = len(starts) - 1
    return edges[: count + 1]


@kernel
def _apply_csr(
    values: Floats, starts: Ints, columns: Ints, weights: Floats, runs: Ints, output: Floats
) -> None:
    # Unsigned indices avoid numba's check for negative indices.
    ends = starts[1:]
    for row in range(len(values)):
        for run in range(len(runs) - 1):
            first, stop = np.uint64(runs[run]), np.uint64(runs[run + 1])
            if stop - first < MIN_VECTORIZED_RUN:
                for band in range(first, stop):
                    total = 0.0
                    for entry in range(np.uint64(starts[band]), np.uint64(ends[band])):
                        total += weights[entry] * values[row, np.uint64(columns[entry])]
                    output[row, band] = total
                continue
            for band in range(first, stop):
                output[row, band] = 0.0
            for entry in range(np.uint64(starts[first]), np.uint64(ends[first])):
                weight, column = weights[entry], np.uint64(columns[entry])
                for offset in range(stop - first):
                    output[row, first + offset] += weight * values[row, column + offset]


def build_interpolation(source: Grid, positions: Floats) -> tuple[BandMap, Mask]:
    """Build the linear interpolation from `source` to `positions`, in the source's unit.

    Returns:
        The band map, and the mask of covered positions. A position outside the grid or inside a
        gap is not covered, and its row is empty.
    """
    source_positions = source.positions
    upper = np.searchsorted(source_positions, positions).clip(max=len(source_positions) - 1)
    lower = (upper - 1).clip(min=0)
    width = source_positions[upper] - source_positions[lower]
    fraction = np.divide(
        positions - source_positions[lower], width, out=np.ones(len(upper)), where=width > 0
    )
    nearest = np.where(fraction < 0.5, lower, upper)
    on_band = (
        np.abs(positions - source_positions[nearest]) <= BAND_TOLERANCE * source.spacing + 1e-9
    )
    inside = (positions > source_positions[0]) & (positions < source_positions[-1])
    between = inside & (source.segment_indices[lower] == source.segment_indices[upper])
    fraction = np.where(between, fraction, fraction >= 0.5).round(12)
    covered = between | on_band
    weights = np.column_stack([1 - fraction, fraction]) * covered[:, None]
    return BandMap.from_rows(np.column_stack([lower, upper]), weights, len(source)), covered


@lru_cache(maxsize=64)
def build_regridding(source: Grid, target: Grid) -> tuple[BandMap, Mask]:
    """Call `build_interpolation` for a target grid in either axis unit."""
    return build_interpolation(
        source, convert_positions(target.positions, target.unit, source.unit)
    )
