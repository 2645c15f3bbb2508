"""Request and response schemas of field runs."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from models_store.fields.runs import RunOverview
from models_store.registry.model_registry import MODEL_PATTERN
from service.api.core.pagination import Resource
from service.api.core.uploads import File, Form
from service.api.stored_predictions.schemas import ModelChoice, PredictionSummary
from soilcal.field.sampling.core_diagnostics import CoreDiagnostics
from soilcal.formats.scans import ReadOptions


class RunForm(Form, ReadOptions, ModelChoice):
    file: list[File] = Field(
        max_length=2, description="The spectra, and optionally a file with VSEC in its name."
    )
    vsec: File | None = Field(default=None, description="A Veris log of soil conductivity.")
    name: str | None = Field(default=None, max_length=255)
    crs: str | None = Field(default=None, max_length=64, description="Such as EPSG:32654.")
    model: str | None = Field(default=None, pattern=MODEL_PATTERN)  # type: ignore[assignment]

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if len(self.file) == 2:
            logs = [file for file in self.file if "vsec" in file.name.lower()]
            if len(logs) != 1 or self.vsec:
                raise ValueError("send one file of spectra, and at most one VSEC file")
            self.vsec = logs[0]
            self.file.remove(logs[0])
        if self.id_pattern:
            raise ValueError("a run takes no id_pattern: its readings are never replicates")
        return self


class RunPredictionResource(PredictionSummary):
    units: dict[str, str | None] = Field(description="The unit of each property.")
    cores: dict[str, CoreDiagnostics] | None = Field(
        description="Diagnostics by property, if the run was calibrated on its own cores."
    )


class ProposalResource(Resource):
    count: int
    seed: int
    layer: str = Field(description="The requested layer, or an empty string.")
    created_at: datetime


class RunResource(RunOverview):
    id: str
    name: str
    client: str
    job: str
    created_at: datetime
    predictions: list[RunPredictionResource] = Field(description="Newest first.")
    proposals: list[ProposalResource] = Field(description="Site proposals, newest first.")
