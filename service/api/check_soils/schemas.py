"""Request and response schemas for check soils and control charts."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from models_store.quality.control_charts import ChartSubject
from service.api.core.pagination import Resource
from service.api.core.params import AuditReason
from soilcal.quality.control_charts import ChartLimits

MAX_CLIENTS = 1000

ClientName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class CheckSoilResource(Resource):
    id: str
    clients: list[str] = Field(description="The clients whose samples with this id are charted.")
    created_at: datetime


class CheckSoilRequest(BaseModel, extra="forbid"):
    clients: list[ClientName] | None = Field(
        None,
        min_length=1,
        max_length=MAX_CLIENTS,
        description="All clients that scan it. If omitted, the caller's client is added.",
    )
    reason: AuditReason = None


class RestartRequest(BaseModel, extra="forbid"):
    reason: AuditReason = None
    check_soil: str = Field(max_length=255)
    instrument: str | None = Field(None, max_length=255, description="Null for scans without one.")


class ChartResource(ChartSubject):
    id: str
    limits: ChartLimits | None = Field(description="Null until there are five scans.")
    created_at: datetime
    closed_at: datetime | None
