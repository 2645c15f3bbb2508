"""The base class of adaptation methods, and their input and output types."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from soilcal.adaptation.new_scans import NewScans
from soilcal.adaptation.parent import Parent
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.serialization import SerializableRecord
from soilcal.fitting.fit import Member
from soilcal.methods.method import Method
from soilcal.methods.preprocessing.step import Operation
from soilcal.model.adjusted_ensemble import AdjustedEnsemble
from soilcal.model.calibration import apply_corrections
from soilcal.model.pipeline import WeightedEnsemble


@dataclass(frozen=True)
class AdaptationData:
    """The training data for one target. Arrays have one entry per scan; NaN is missing."""

    parent: Parent
    scans: NewScans
    target: str
    # The laboratory value or, without one, the parent's prediction for the paired scan.
    values: Floats
    groups: Ints
    # Added to the parent's prediction to give its held-out prediction, for its own training
    # samples.
    leakage_offsets: Floats
    parent_probability: float  # prior probability that the parent's predictions are informative
    seed: int
    # Methods must not train on these rows, nor on the same soils in the parent's dataset.
    validation_rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))


class AdaptedModel(SerializableRecord, record="Adapted"):
    """One target's model, as it is passed from one adaptation step to the next."""

    corrections: list[Operation]
    blend: WeightedEnsemble
    members: list[Member]  # one per pipeline of `get_described_ensemble(blend)`
    parent_weight: float | None  # None after a refit has replaced the parent's pipelines

    def predict(self, data: AdaptationData, rows: Ints) -> tuple[Floats, Floats]:
        """Return the predictions for `rows`, corrected for leakage, and the ensemble spread."""
        with np.errstate(all="ignore"):
            values = apply_corrections(data.scans.dataset.spectra.values[rows], self.corrections)
            predicted, spread = self.blend.predict(values, {})
        return predicted + (self.parent_weight or 0) * data.leakage_offsets[rows], spread

    def with_ensemble(self, ensemble: AdjustedEnsemble, members: list[Member]) -> AdaptedModel:
        weight = None if self.parent_weight is None else self.parent_weight * ensemble.slope
        return AdaptedModel(
            corrections=self.corrections, blend=ensemble, members=members, parent_weight=weight
        )


class Adapter(Method):
    """The base class of adaptation methods."""

    method: str
    needs_pairs: ClassVar[bool] = False

    @abstractmethod
    def adapt(self, model: AdaptedModel, data: AdaptationData, rows: Mask) -> AdaptedModel:
        """Return `model` adapted on the scans that the mask `rows` selects."""
