"""Request schemas for the laboratory values of a run's cores."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, field_validator
from pydantic_core import from_json

from models_store.registry.model_registry import MODEL_PATTERN
from service.api.core.uploads import File, Form
from service.api.core.value_rows import MAX_VALUE_ROWS, ValueRow
from worker.jobs.adaptation import ParentRef


class SiteOptions(BaseModel, extra="forbid"):
    name: str | None = Field(default=None, max_length=255)
    radius: float = Field(
        default=10, gt=0, le=1000, description="A core's readings are within this many metres."
    )
    layer: str | None = Field(
        default=None,
        min_length=1,
        max_length=255,
        description="The only layer to use, such as 0-30 or A; the default for cores without one.",
    )
    units: dict[str, str] = Field(default={}, description='By property, such as {"SOC": "%"}.')
    methods: dict[str, str] = Field(default={}, description="Laboratory methods, by property.")


class SiteValues(ValueRow):
    """The laboratory values of one core. If `id` names a proposed site, it needs no position."""

    longitude: float | None = Field(default=None, ge=-180, le=180)
    latitude: float | None = Field(default=None, ge=-90, le=90)
    layer: str | None = Field(default=None, max_length=255, description="Such as 0-30 cm, or A.")


class SitesRequest(SiteOptions):
    sites: list[SiteValues] = Field(min_length=1, max_length=MAX_VALUE_ROWS, fail_fast=True)


class SitesForm(Form, SiteOptions):
    file: list[File] = Field(
        max_length=1, description="A table of laboratory values, with site names or coordinates."
    )
    id_column: str | None = None
    crs: str | None = Field(default=None, max_length=64)


class FitOptions(BaseModel):
    model: str = Field(pattern=MODEL_PATTERN, description="Created if it does not exist.")
    parent: ParentRef | None = Field(default=None, description="An existing model to adapt.")
    targets: list[str] | None = Field(
        default=None,
        min_length=1,
        max_length=100,
        description="By default, all properties of the table, or of the parent if there is one.",
    )
    coverage: float = Field(default=0.9, gt=0, lt=1)
    seed: Annotated[int, Field(ge=0, le=2**53)] = 0


class RunCalibrationRequest(SitesRequest, FitOptions):
    pass


class RunCalibrationForm(SitesForm, FitOptions):
    @field_validator("parent", mode="before")
    @classmethod
    def _parse_parent(cls, value: Any) -> Any:
        """Parse a JSON object, or a model name."""
        if not isinstance(value, str):
            return value
        return from_json(value) if value.startswith("{") else {"model": value}

    @field_validator("targets", mode="before")
    @classmethod
    def _parse_targets(cls, value: Any) -> Any:
        """Parse a JSON array, or comma-separated names."""
        if not isinstance(value, str):
            return value
        return from_json(value) if value.startswith("[") else [*map(str.strip, value.split(","))]
