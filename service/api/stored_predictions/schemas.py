"""Request and response fields shared by batches and runs."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from models_store.registry.model_registry import CHAMPION, MODEL_PATTERN, REF_PATTERN
from models_store.tables.mixins import PredictionMixin
from service.api.core.samples import Instrument
from soilcal.core.results import STATUSES


class ModelChoice(BaseModel, extra="forbid"):
    model: str = Field(pattern=MODEL_PATTERN)
    version: Annotated[str, Field(pattern=REF_PATTERN)] | Annotated[int, Field(ge=1, lt=10**9)] = (
        Field(default=CHAMPION, description="A number, or an alias that is resolved at submission.")
    )
    coverage: float = Field(default=0.9, gt=0, lt=1)
    extrapolate: bool = Field(default=False, description="Give rejected spectra a value in JSON.")
    instrument: Instrument = None


class PredictionSummary(BaseModel):
    id: str
    job: str
    model: str
    version: int
    coverage: float
    statuses: dict[str, int]
    reasons: dict[str, int] = Field(description="The number of results with each reason code.")
    created_at: datetime


def get_summary_fields(row: PredictionMixin) -> dict[str, Any]:
    """Return all columns of `row` by name, plus its model name and version number."""
    statuses = dict.fromkeys(STATUSES, 0) | row.statuses
    version = row.model_version
    return vars(row) | {"model": version.model, "version": version.number, "statuses": statuses}
