"""Request and response schemas of the replay endpoints."""

from datetime import datetime

from pydantic import BaseModel, Field

from models_store.registry.model_registry import CHAMPION, REF_PATTERN
from models_store.results.filters import ResultFilter
from soilcal.quality.replay import PairedComparison


class ReplayRequest(ResultFilter, extra="forbid"):
    """The batches to replay: by default, all of the model's. `batch` may name another model's."""

    against: str = Field(
        CHAMPION,
        pattern=REF_PATTERN,
        coerce_numbers_to_str=True,
        description="The version to compare with.",
    )


class ReplayResource(BaseModel):
    id: str
    model: str
    version: int = Field(description="The challenger.")
    against: int
    client: str
    created_at: datetime
    samples: int
    targets: dict[str, PairedComparison]
    lacking: list[str] = Field(description="Properties that only the `against` version predicts.")
