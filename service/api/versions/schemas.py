"""Request and response schemas of the version endpoints."""

from datetime import datetime

from pydantic import BaseModel, Field

from service.api.core.uploads import File, Form
from soilcal.model.description import Description
from soilcal.model.model_file import Origin


class ModelFileForm(Form):
    file: list[File] = Field(max_length=1)


class VersionName(BaseModel):
    model: str
    version: int


class VersionResource(Description):
    model: str
    version: int
    aliases: list[str]
    instruments: list[str] = Field(description="The instruments that it is assigned to.")
    client: str | None = Field(description="The client that created or imported it.")
    approved_by: list[str]
    released: bool = Field(description="Whether the model's policy lets it serve.")
    dataset: str | None = Field(description="Null for an imported version: see `origin`.")
    parent: VersionName | None = Field(description="The version that it was adapted from.")
    job: str | None
    origin: Origin | None
    created_at: datetime
