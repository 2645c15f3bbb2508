"""Query and response schemas for sample selection."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from models_store.results.filters import ResultFilter
from soilcal.core.results import Status
from soilcal.methods.sampling.lab_selection import SamplingMethod


class SelectionQuery(BaseModel):
    count: int = Field(ge=1, le=10_000)
    target: str | None = Field(None, max_length=255, description="The property to be analysed.")
    format: Literal["json", "csv"] = "json"


class DatasetSelectionQuery(SelectionQuery):
    method: SamplingMethod = "kmeans"
    seed: int = Field(0, ge=0, lt=2**31)


class ResultSelectionQuery(SelectionQuery, ResultFilter, extra="forbid"):
    pass


class DatasetSelection(BaseModel):
    ids: list[str]
    rows: list[int]
    analysed: int = Field(description="The number of samples that already have a value.")


class SelectedSample(BaseModel):
    id: str
    batch: str
    batch_name: str | None
    client: str
    instrument: str | None
    time: datetime
    status: Status
    details: dict[str, str] = Field(description="Its depth, layer, date and position, if given.")


class ResultSelection(BaseModel):
    target: str
    considered: int = Field(description="The number of candidates: the newest 20,000 or so.")
    analysed: int = Field(description="The number of candidates that already have a value.")
    samples: list[SelectedSample] = Field(description="The selection, most informative first.")
