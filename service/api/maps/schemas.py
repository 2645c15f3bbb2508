"""Request and response schemas of maps."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, field_validator

from service.api.core.uploads import File, Form
from soilcal.field.mapping.schemas import MapOptions, MapSummary

MAX_MAP_BATCHES = 1000


class MapParams(MapOptions):
    prediction: str | None = Field(
        default=None, description="The id of the run's prediction to map; by default, the newest."
    )


class BatchesMapParams(MapOptions):
    batches: list[Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]] = Field(
        min_length=1, max_length=MAX_MAP_BATCHES, description="The ids of batches of one model."
    )


class JsonBoundary(BaseModel):
    boundary: dict[str, Any] | None = Field(default=None, description="GeoJSON polygons.")


class FormBoundary(Form):
    boundary: list[File] | None = Field(default=None, description="GeoJSON, or a shapefile.")


class MapRequest(JsonBoundary, MapParams):
    pass


class MapForm(FormBoundary, MapParams):
    pass


class BatchesMapRequest(JsonBoundary, BatchesMapParams):
    pass


class BatchesMapForm(FormBoundary, BatchesMapParams):
    @field_validator("batches", mode="before")
    @classmethod
    def _split_batch_ids(cls, value: Any) -> Any:
        """Accept one field with a JSON array or comma-separated ids, as well as repeated fields."""
        return re.findall(r'[^\s,"\[\]]+', value) if isinstance(value, str) else value


MapBody = MapRequest | MapForm | BatchesMapRequest | BatchesMapForm


class MapResource(MapSummary):
    id: str
    name: str
    run: str | None
    prediction: str | None
    batch: str | None = Field(description="The batch, if the map has exactly one.")
    batches: list[str] = Field(description="Oldest first. Empty for the map of a run.")
    model: str
    version: int
    options: MapOptions
    client: str
    job: str
    created_at: datetime
