"""Endpoints that create maps, and export their rasters, zones and report."""

import math
import re
from typing import Annotated, Literal

from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, PREDICT, CallerDep, create_router
from service.api.core.downloads import describe_downloads, stream_download
from service.api.core.geojson import ResultFeatures, ZoneFeatures
from service.api.core.idempotency import IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery
from service.api.core.uploads import parse_json_or_form
from service.api.jobs.schemas import JobResource, set_job_location
from service.api.maps import service
from service.api.maps.schemas import (
    BatchesMapForm,
    BatchesMapRequest,
    MapForm,
    MapRequest,
    MapResource,
)
from service.api.maps.tasks import MapExporter
from soilcal.core.errors import InputError
from soilcal.field.mapping.schemas import RasterPreview
from soilcal.report.templating import PAGE_HEADERS

router = create_router("/v1", "Maps")

MAX_RATE = 1e9
CREATE_MAP_OPENAPI = PREDICT | openapi.describe_body(json=MapRequest, form=MapForm)
CREATE_MAP_OPENAPI["requestBody"]["required"] = False


def _parse_rates(
    rates: Annotated[list[str], Query(description="One per zone, such as 120,90,0.")] = [],  # noqa: B006
) -> list[float]:
    try:
        numbers = [float(part) for text in rates for part in text.strip("[]").split(",")]
    except ValueError:
        numbers = [math.nan]
    if not all(0 <= number < MAX_RATE for number in numbers):
        detail = "rates must be non-negative numbers with decimal points, such as 120,92.5,0."
        raise InputError("bad_rates", detail)
    return numbers


RatesDep = Annotated[list[float], Depends(_parse_rates)]
RateUnitQuery = Annotated[str | None, Query(max_length=32, description="Such as kg/ha.")]
TargetQuery = Annotated[str | None, Query(description="Required if there are several properties.")]


@router.post("/veris/runs/{run_id}/maps", status_code=202, openapi_extra=CREATE_MAP_OPENAPI)
async def create_run_map(
    run_id: str, request: Request, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Krige a run's predictions, and divide the field into zones. The job's result is `{map}`."""
    async with parse_json_or_form(request, MapRequest, MapForm) as body:
        job = await service.create_run_map(idempotency, run_id, body)
    return set_job_location(response, job)


@router.post("/batches/{batch_id}/maps", status_code=202, openapi_extra=CREATE_MAP_OPENAPI)
async def create_batch_map(
    batch_id: str, request: Request, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Map a batch whose samples have coordinates. The job's result is `{map}`."""
    async with parse_json_or_form(request, MapRequest, MapForm) as body:
        job = await service.create_batch_map(idempotency, [batch_id], body)
    return set_job_location(response, job)


@router.post(
    "/maps",
    status_code=202,
    openapi_extra=PREDICT | openapi.describe_body(json=BatchesMapRequest, form=BatchesMapForm),
)
async def create_map(
    request: Request, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Map several batches of one model as one field. The job's result is `{map}`.

    A sample that is in several batches is mapped once, with its newest usable result.
    """
    async with parse_json_or_form(request, BatchesMapRequest, BatchesMapForm) as body:
        job = await service.create_batch_map(idempotency, body.batches, body)
    return set_job_location(response, job)


@router.get("/maps", openapi_extra=PREDICT)
def list_maps(
    paginator: PaginatorDep, caller: CallerDep, run: str | None = None, batch: str | None = None
) -> Page[MapResource]:
    """List maps, newest first. A `predict` key sees only its own client's maps."""
    return service.list_maps(paginator, caller, run, batch)


@router.get("/maps/{map_id}", openapi_extra=PREDICT)
def get_map(map_id: str, state: AppStateDep, caller: CallerDep) -> MapResource:
    return service.get_map(state.store, caller, map_id)


@router.get(
    "/maps/{map_id}/readings",
    response_class=StreamingResponse,
    openapi_extra=PREDICT | openapi.describe_json_downloads(geojson=ResultFeatures),
)
def get_map_readings(map_id: str, state: AppStateDep, caller: CallerDep) -> StreamingResponse:
    """Download every result of the map's run or batches, including those that it does not use."""
    blocks = service.export_readings(state.store, caller, map_id)
    return stream_download(blocks, f"readings-{map_id}", "geojson")


@router.get(
    "/maps/{map_id}/raster",
    response_class=StreamingResponse,
    responses=describe_downloads("geotiff"),
    openapi_extra=PREDICT,
)
async def get_raster(
    map_id: str, state: AppStateDep, caller: CallerDep, target: TargetQuery = None
) -> StreamingResponse:
    """Download a GeoTIFF. Band 1 is the value, and band 2 its standard error."""
    content = await service.export_map(state, caller, map_id, MapExporter.export_geotiff, target)
    name = re.sub(r"[^A-Za-z0-9]+", "-", target or "map").strip("-")
    return stream_download(iter([content]), f"{name}-{map_id}", "geotiff")


@router.get("/maps/{map_id}/picture", response_model=RasterPreview, openapi_extra=PREDICT)
async def get_raster_preview(
    map_id: str, state: AppStateDep, caller: CallerDep, target: TargetQuery = None
) -> Response:
    """Get the raster, downsampled for display, with its legends."""
    content = await service.export_map(state, caller, map_id, MapExporter.export_preview, target)
    return Response(content, media_type="application/json")


@router.get(
    "/maps/{map_id}/zones",
    response_class=StreamingResponse,
    responses=describe_downloads("shapefile"),
    openapi_extra=PREDICT | openapi.describe_json_downloads(geojson=ZoneFeatures),
)
async def get_zones(
    map_id: str,
    state: AppStateDep,
    caller: CallerDep,
    rates: RatesDep,
    rate_unit: RateUnitQuery = None,
    output_format: Annotated[Literal["geojson", "shapefile"], Query(alias="format")] = "geojson",
) -> StreamingResponse:
    """Download the zones in WGS84, with their areas, means and `rates`. A shapefile is zipped."""
    content = await service.export_map(
        state, caller, map_id, MapExporter.export_zones, output_format, rates, rate_unit
    )
    return stream_download(iter([content]), f"zones-{map_id}", output_format)


@router.get("/maps/{map_id}/report", response_class=HTMLResponse, openapi_extra=PREDICT)
async def get_field_report(
    map_id: str,
    state: AppStateDep,
    caller: CallerDep,
    rates: RatesDep,
    rate_unit: RateUnitQuery = None,
) -> HTMLResponse:
    """Get the field report, as one self-contained, printable HTML page."""
    page = await service.export_map(
        state, caller, map_id, MapExporter.export_report, rates, rate_unit
    )
    return HTMLResponse(page, headers=PAGE_HEADERS)


@router.delete("/maps/{map_id}", status_code=204, openapi_extra=ADMIN)
def delete_map(
    map_id: str, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    service.delete_map(state.store, caller, map_id, reason)
