"""Schemas for stored results."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from models_store.lab_values.queries import StoredLabValue
from models_store.results.cursors import CURSOR_PATTERN
from service.api.core.geojson import ResultFeatures
from soilcal.core.grid import AxisUnit
from soilcal.core.results import Result, Status
from soilcal.core.spectra import Signal
from soilcal.formats.tables.metadata.details import SampleDetails


@dataclass
class ResultQuery:
    sample_id: str | None = None
    search: Annotated[str | None, Query(max_length=255, description="Part of an id.")] = None
    batch: str | None = None
    status: Status | None = None
    instrument: str | None = None
    cursor: Annotated[
        str | None,
        Query(
            pattern=CURSOR_PATTERN,
            description="Only results after this `next_cursor`, oldest first. Start with `0`.",
        ),
    ] = None


class ResultResource(SampleDetails, Result):
    batch: str
    batch_name: str | None
    coverage: float
    position: int = Field(description="The sample's zero-based index in the batch.")
    scans: int
    client: str
    key_id: str
    created_at: datetime
    lab_values: dict[str, StoredLabValue]
    check_soil: bool = Field(description="Whether it was a check soil when its batch finished.")


class ResultPage(BaseModel):
    items: list[ResultResource]
    total: int | None = Field(description="Null if the request has a `cursor`.")
    limit: int
    offset: int
    has_more: bool = Field(description="Whether more results follow this page now.")
    next_cursor: str | None = Field(description="Null if the request has no `cursor`.")


class ResultFeaturePage(ResultFeatures):
    """A `ResultPage` as GeoJSON. Features also have `batch`, `position` and `idempotency_keys`."""

    has_more: bool
    next_cursor: str | None


class SpectrumResource(BaseModel):
    id: str
    wavelengths: list[float]
    axis_unit: AxisUnit
    signal: Signal
    spectrum: list[float | None]
