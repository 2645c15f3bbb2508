"""Request and response schemas of the adaptation endpoints."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from soilcal.adaptation.pairs import MIN_PAIRS
from worker.jobs.adaptation import AdaptationJobSpec


class AdaptationRequest(AdaptationJobSpec):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"parent": {"model": "carbon"}, "dataset": "5f0c2e9a71d4b8360c1e", "model": "farm"}
            ]
        }
    )


class PairsQuery(BaseModel):
    count: int = Field(10, ge=MIN_PAIRS, le=1000)
    dataset: str | None = Field(None, max_length=64, description="Defaults to the version's own.")
    seed: int = Field(0, ge=0, lt=2**31)
    format: Literal["json", "csv"] = "json"


class ProposedPairs(BaseModel):
    dataset: str = Field(description="Pass this as `pairs` after rescanning the samples.")
    ids: list[str]
