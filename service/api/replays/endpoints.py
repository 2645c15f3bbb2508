"""Endpoints that compare a challenger version with another on stored spectra."""

from fastapi import Response
from fastapi.responses import StreamingResponse

from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, CALIBRATE, CallerDep, create_router
from service.api.core.downloads import describe_downloads, stream_download
from service.api.core.idempotency import IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery, ModelName, VersionRef
from service.api.jobs.schemas import JobResource, set_job_location
from service.api.replays import service
from service.api.replays.schemas import ReplayRequest, ReplayResource

router = create_router("/v1", "Tests")


@router.post("/models/{name}/versions/{ref}/replays", status_code=202, openapi_extra=CALIBRATE)
async def submit_replay(
    name: ModelName,
    ref: VersionRef,
    response: Response,
    idempotency: IdempotencyDep,
    body: ReplayRequest | None = None,
) -> JobResource:
    """Predict stored spectra with two versions, without changing any stored result.

    The job's result is `{replay}`.
    """
    body = body or ReplayRequest.model_validate({})
    return set_job_location(response, await service.submit_replay(idempotency, name, ref, body))


@router.get("/replays", openapi_extra=CALIBRATE)
def list_replays(paginator: PaginatorDep, model: str | None = None) -> Page[ReplayResource]:
    """List replays, newest first."""
    return service.list_replays(paginator, model)


@router.get("/replays/{replay_id}", openapi_extra=CALIBRATE)
def get_replay(replay_id: str, state: AppStateDep) -> ReplayResource:
    return service.get_replay(state.store, replay_id)


@router.get(
    "/replays/{replay_id}/results",
    response_class=StreamingResponse,
    responses=describe_downloads("csv"),
    openapi_extra=CALIBRATE,
)
def download_replay(replay_id: str, state: AppStateDep) -> StreamingResponse:
    """Download both versions' unrounded predictions, one row per sample and property."""
    content = service.export_replay(state.store, replay_id)
    return stream_download(content, f"replay-{replay_id}", "csv")


@router.delete("/replays/{replay_id}", status_code=204, openapi_extra=ADMIN)
def delete_replay(
    replay_id: str, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    service.delete_replay(state.store, caller, replay_id, reason)
