"""Query and response schemas of the monitoring endpoint."""

from typing import Literal

from pydantic import BaseModel, Field

from models_store.results.filters import ResultFilter
from soilcal.quality.monitoring import TargetMonitoring


class MonitoringQuery(ResultFilter, extra="forbid"):
    run: str | None = Field(None, max_length=64)
    limit: int = Field(500, ge=0, le=1000, description="The number of points per property.")
    offset: int = Field(0, ge=0, le=10**9)
    start: Literal["oldest", "newest"] = Field("oldest", description="Where `offset` counts from.")


class MonitoringResource(BaseModel):
    model: str
    version: int
    limit: int
    offset: int
    targets: dict[str, TargetMonitoring]
