"""Endpoints that compare recipes, and register the chosen one as a version."""

from fastapi import Response

from service.api.comparisons import service
from service.api.comparisons.schemas import (
    ComparisonRequest,
    ComparisonResource,
    ComparisonSummary,
    RegisterRowRequest,
)
from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, CALIBRATE, CallerDep, create_router
from service.api.core.idempotency import IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery
from service.api.jobs.schemas import JobResource, set_job_location
from service.api.jobs.service import submit_job
from worker.jobs.comparison import ComparisonHandler

router = create_router("/v1/comparisons", "Compare")


@router.post("", status_code=202, openapi_extra=CALIBRATE)
async def submit_comparison(
    body: ComparisonRequest, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Validate many recipes on the same splits. The job's result is `{comparison}`."""
    return set_job_location(response, await submit_job(idempotency, ComparisonHandler, body))


@router.get("", openapi_extra=CALIBRATE)
def list_comparisons(paginator: PaginatorDep) -> Page[ComparisonSummary]:
    """List finished comparisons, newest first."""
    return service.list_comparisons(paginator)


@router.get("/{comparison_id}", openapi_extra=CALIBRATE)
def get_comparison(comparison_id: str, state: AppStateDep) -> ComparisonResource:
    """Get a comparison with its leaderboard."""
    return service.get_comparison(state.store, comparison_id)


@router.post("/{comparison_id}/rows/{row}/register", status_code=202, openapi_extra=CALIBRATE)
async def register_row(
    comparison_id: str,
    row: int,
    body: RegisterRowRequest,
    response: Response,
    idempotency: IdempotencyDep,
) -> JobResource:
    """Calibrate with a leaderboard row's recipe, as a new version of `model`."""
    job = await service.register_row(idempotency, comparison_id, row, body)
    return set_job_location(response, job)


@router.delete("/{comparison_id}", status_code=204, openapi_extra=ADMIN)
def delete_comparison(
    comparison_id: str, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    service.delete_comparison(state.store, caller, comparison_id, reason)
