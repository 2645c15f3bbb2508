"""Request and response schemas of the comparison endpoints."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from models_store.registry.model_registry import MODEL_PATTERN
from service.api.core.pagination import Resource
from soilcal.model.description import Leaderboard
from worker.jobs.comparison import ComparisonJobSpec


class ComparisonRequest(ComparisonJobSpec):
    pass


class ComparisonSummary(Resource):
    id: str
    dataset: str
    job: str
    spec: dict[str, Any]
    created_at: datetime


class ComparisonResource(Leaderboard, ComparisonSummary):
    pass


class RegisterRowRequest(BaseModel, extra="forbid"):
    model: str = Field(pattern=MODEL_PATTERN, examples=["carbon"])
