"""Storage of calibration spectra in an ONNX graph, with each distinct row stored once.

Ensemble members and targets keep the same preprocessed spectra, or overlapping subsets of them if
laboratory values are missing. These spectra are most of an exported file.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from soilcal.core.numerics.arrays import Floats
from soilcal.core.numerics.onnx_graph import Graph, Tensor

# Rows that differ by at most this fraction of their largest value are equal up to rounding.
MATCH_TOLERANCE = 1e-13
# Precision of the lookup key. It is coarse enough that rounding errors rarely change the key.
KEY_BITS = 32
# Wider rows are stored in 40-bit fixed point, with an error below 1e-12 of each column's range.
# Narrower rows stay exact: they take little space, and their distances often tie.
MAX_EXACT_WIDTH = 16
MAX_FIXED_POINT_VALUE = 2**39 - 256


class _RowTable:
    """The stored rows of one width, in blocks that are each one constant of the graph."""

    def __init__(self) -> None:
        self.blocks: list[Floats] = []
        self.locations: dict[bytes, tuple[int, int]] = {}

    def add_rows(self, rows: Floats) -> list[tuple[int, int]]:
        """Return the (block, index) of each row. Rows without a match form a new block."""
        new_block, locations = len(self.blocks), []
        new_rows: list[Floats] = []
        for row in rows:
            largest = np.abs(row).max(initial=0)
            exponent = np.frexp(largest)[1]
            digits = np.rint(np.ldexp(row, KEY_BITS - exponent)).astype(np.int64)
            key = exponent.tobytes() + digits.tobytes()
            if location := self.locations.get(key):
                block, index = location
                match = (new_rows if block == new_block else self.blocks[block])[index]
                if np.abs(match - row).max(initial=0) <= MATCH_TOLERANCE * largest:
                    locations.append(location)
                    continue
            self.locations[key] = new_block, len(new_rows)
            locations.append(self.locations[key])
            new_rows.append(row)
        if new_rows:
            self.blocks.append(np.array(new_rows))
        return locations


_tables: WeakKeyDictionary[Graph, dict[int, _RowTable]] = WeakKeyDictionary()


def add_shared_rows(graph: Graph, rows: Floats) -> Tensor:
    """Return `rows` as a constant tensor, storing only the rows that `graph` does not have yet.

    `rows` is finite and not empty. The runtime assembles the tensor once, when it loads the file.
    Rows wider than `MAX_EXACT_WIDTH` are rounded.
    """
    table = _tables.setdefault(graph.root, {}).setdefault(rows.shape[1], _RowTable())
    block_indices, row_indices = np.array(table.add_rows(rows)).T
    used_indices, ranks = np.unique(block_indices, return_inverse=True)
    blocks = [table.blocks[index] for index in used_indices]
    offsets = np.cumsum([0, *map(len, blocks)])
    tensors: list[Any] = [_add_block(graph, block) for block in blocks]
    stacked: Any = np.concatenate(tensors)
    return stacked[graph.add_constant(offsets[ranks] + row_indices, stored_as=np.int32)]


def _add_block(graph: Graph, block: Floats) -> Tensor:
    if block.shape[1] <= MAX_EXACT_WIDTH:
        return graph.add_constant(block)
    centre = (block.max(axis=0) + block.min(axis=0)) / 2
    step = np.abs(block - centre).max(axis=0) / MAX_FIXED_POINT_VALUE
    high, low = np.divmod(np.rint((block - centre) / np.where(step, step, 1)), 256)
    digits = graph.add_constant(high, np.int32) * 256 + graph.add_constant(low, np.uint8)
    return digits * step + centre
