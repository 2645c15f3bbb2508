"""Request schemas for laboratory values. Subprocesses import this, so it avoids FastAPI."""

from pydantic import BaseModel, Field

from models_store.access.audit import MAX_REASON_LENGTH
from models_store.lab_values.matching import MatchScope
from models_store.registry.model_registry import MODEL_PATTERN
from models_store.results.filters import BatchId
from service.api.core.value_rows import MAX_VALUE_ROWS, ValueRow
from soilcal.formats.tables.metadata.details import Depth


class LabImportOptions(MatchScope, extra="forbid"):
    units: dict[str, str] = Field({}, description="By property. Converted to the model's units.")
    methods: dict[str, str] = Field({}, description="By property. Must match the model's methods.")
    replace: bool = Field(False, description="Overwrite stored values that differ.")
    reason: str | None = Field(None, max_length=MAX_REASON_LENGTH, description="For the audit log.")


class SampleValues(ValueRow):
    """One sample's values. Depth, layer, date and position distinguish samples with one id."""

    batch: str | None = Field(None, max_length=64, description="Needed if several have the id.")
    depth_top_cm: Depth = None
    depth_bottom_cm: Depth = None
    layer: str | None = Field(default=None, max_length=255, description="Such as A, or 0-30 cm.")
    sampling_date: str | None = Field(default=None, max_length=64, examples=["2027-04-01"])
    longitude: float | None = Field(default=None, ge=-180, le=180)
    latitude: float | None = Field(default=None, ge=-90, le=90)


class LabValuesRequest(LabImportOptions):
    samples: list[SampleValues] = Field(min_length=1, max_length=MAX_VALUE_ROWS, fail_fast=True)


class DatasetExtensionRequest(BaseModel, extra="forbid"):
    model: str = Field(pattern=MODEL_PATTERN, description="Add samples that this model predicted.")
    batches: list[BatchId] = Field([], max_length=1000, description="Use only these batches.")
    name: str | None = Field(default=None, max_length=255)
    mix_methods: bool = Field(default=False, description="Accept another laboratory method.")
    include_implausible: bool = Field(
        default=False, description="Also add values that are far outside the calibrated range."
    )
    reason: str | None = Field(None, max_length=MAX_REASON_LENGTH, description="For the audit log.")
