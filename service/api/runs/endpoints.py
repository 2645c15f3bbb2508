"""Endpoints that upload, predict and export field runs."""

from typing import Annotated

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from models_store.fields.runs import RunPoints
from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, PREDICT, CallerDep, create_router
from service.api.core.downloads import describe_downloads, stream_download
from service.api.core.geojson import ResultFeatures
from service.api.core.idempotency import IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery
from service.api.core.uploads import parse_form
from service.api.jobs.schemas import JobResource, set_job_location
from service.api.runs import service
from service.api.runs.schemas import RunForm, RunResource
from service.api.stored_predictions.schemas import ModelChoice
from soilcal.field.mapping.schemas import LegendClass
from soilcal.formats.writers.tables import TableFormat

router = create_router("/v1/veris/runs", "Veris")


def _load_points(
    run_id: str,
    state: AppStateDep,
    caller: CallerDep,
    model: str | None = None,
    version: int | None = None,
    prediction: str | None = None,
) -> RunPoints:
    return service.load_points(state.store, caller, run_id, prediction, model, version)


PointsDep = Annotated[RunPoints, Depends(_load_points)]


@router.post("", status_code=202, openapi_extra=PREDICT | openapi.describe_body(form=RunForm))
async def upload_run(
    request: Request, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Store a Veris export, or any spectra with coordinates. The job's result is `{run}`."""
    async with parse_form(request, RunForm) as form:
        return set_job_location(response, await service.upload_run(idempotency, form))


@router.post("/{run_id}/predictions", status_code=202, openapi_extra=PREDICT)
async def predict_run(
    run_id: str, body: ModelChoice, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Predict every reading of a stored run. Earlier predictions remain available."""
    return set_job_location(response, await service.predict_run(idempotency, run_id, body))


@router.get("", openapi_extra=PREDICT)
def list_runs(paginator: PaginatorDep, caller: CallerDep) -> Page[RunResource]:
    """List runs, newest first. A `predict` key sees only its own client's runs."""
    return service.list_runs(paginator, caller)


@router.get("/{run_id}", openapi_extra=PREDICT)
def get_run(run_id: str, state: AppStateDep, caller: CallerDep) -> RunResource:
    return service.get_run(state.store, caller, run_id)


@router.get(
    "/{run_id}/points",
    response_class=StreamingResponse,
    responses=describe_downloads("csv"),
    openapi_extra=PREDICT | openapi.describe_json_downloads(geojson=ResultFeatures),
)
def get_points(
    run_id: str,
    points: PointsDep,
    state: AppStateDep,
    output_format: Annotated[TableFormat, Query(alias="format")] = "geojson",
) -> StreamingResponse:
    """Download every reading, with the newest prediction that matches the filters.

    `prediction` is an id, or `none` for the readings alone.
    """
    blocks = service.export_points(state.store, points, output_format)
    return stream_download(blocks, f"run-{run_id}", output_format)


@router.get("/{run_id}/legend", openapi_extra=PREDICT)
async def get_run_legend(points: PointsDep, state: AppStateDep, column: str) -> list[LegendClass]:
    """Get the classes and colours of a predicted property or a numeric column of `/points`."""
    return await service.build_legend(state, points, column)


@router.delete("/{run_id}", status_code=204, openapi_extra=ADMIN)
def delete_run(
    run_id: str, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    """Delete a run with its predictions, sites and maps, unless a job uses it. Datasets remain."""
    service.delete_run(state.store, caller, run_id, reason)
