"""A sequence of fitted preprocessing steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from soilcal.core.band_map import BandMap
from soilcal.core.grid import Grid
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Signal, Spectra
from soilcal.methods.preprocessing.step import Layout, Linear, Operation, Step

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

# Large inputs are processed in chunks, because intermediate arrays can exceed the output's size.
VALUE_CHUNK_SIZE = 2**20


class Chain(SerializableRecord, record="Chain"):
    """Fitted operations, with the grid and signal of their output."""

    operations: list[Operation]
    grid: Grid
    signal: Signal | None

    def apply(self, values: Floats) -> Floats:
        chunk_size = max(1, VALUE_CHUNK_SIZE // values.shape[1])
        if len(values) <= chunk_size or not self.operations:
            for operation in self.operations:
                values = operation.apply(values)
            return values
        output = np.empty((len(values), len(self.grid)))
        for start in range(0, len(values), chunk_size):
            output[start : start + chunk_size] = self.apply(values[start : start + chunk_size])
        return output

    def to_onnx(self, values: Tensor) -> Tensor:
        for operation in self.operations:
            values = operation.to_onnx(values)
        return values

    def get_required_bands(self) -> Mask:
        """Return the mask of input bands that the chain reads."""
        required = np.ones(len(self.grid), dtype=bool)
        for operation in reversed(self.operations):
            required = operation.get_required_bands(required)
        return required

    def with_operation(self, operation: Operation, layout: Layout) -> Chain:
        """Return this chain extended by `operation`. Consecutive linear operations are merged."""
        operations = self.operations
        if isinstance(operation, Linear) and operations and isinstance(operations[-1], Linear):
            operation = Linear(band_map=operations[-1].band_map.chain_with(operation.band_map))
            operations = operations[:-1]
        return Chain(operations=[*operations, operation], grid=layout.grid, signal=layout.signal)

    def select_bands(self, bands: Ints) -> Chain:
        if len(bands) == len(self.grid):
            return self
        band_mask = np.isin(np.arange(len(self.grid)), bands)
        selection = Linear(band_map=BandMap.from_selection(bands, len(self.grid)))
        layout = Layout(self.grid.select_bands(band_mask), self.signal)
        return self.with_operation(selection, layout)


@dataclass(frozen=True)
class Preprocessed:
    """Preprocessed spectra and the chain that produced them."""

    chain: Chain
    values: Floats

    @classmethod
    def from_spectra(cls, spectra: Spectra) -> Preprocessed:
        return cls(Chain(operations=[], grid=spectra.grid, signal=spectra.signal), spectra.values)

    def apply_steps(self, steps: Sequence[Step], rows: Ints | None = None) -> Preprocessed:
        """Fit `steps` on `rows` (default: all rows) and apply them to all rows."""
        chain, values = self.chain, self.values
        pending = Chain(operations=[], grid=chain.grid, signal=chain.signal)
        for step in steps:
            training_values = np.empty((0, len(chain.grid)))
            if step.needs_data:
                values = pending.apply(values)
                pending = pending.model_copy(update={"operations": []})
                training_rows = np.arange(len(values)) if rows is None else rows
                training_values = step.select_training_values(values, training_rows)
            fitted = step.fit(Layout(chain.grid, chain.signal), training_values)
            chain, pending = chain.with_operation(*fitted), pending.with_operation(*fitted)
        return Preprocessed(chain, pending.apply(values))


def fit_chain(steps: Sequence[Step], spectra: Spectra) -> Chain:
    needs_data = any(step.needs_data for step in steps)
    training_spectra = spectra if needs_data else spectra.select_rows(slice(0))
    return Preprocessed.from_spectra(training_spectra).apply_steps(steps).chain
