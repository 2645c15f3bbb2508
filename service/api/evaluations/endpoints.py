"""Endpoints that test a version on an independent dataset."""

from fastapi import Response

from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, CallerDep, create_router
from service.api.core.idempotency import IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import ModelName, VersionRef
from service.api.evaluations import service
from service.api.evaluations.schemas import VersionTestRequest, VersionTestResource, VoidTestRequest
from service.api.jobs.schemas import JobResource, set_job_location

router = create_router("/v1", "Tests")


@router.post("/models/{name}/versions/{ref}/tests", status_code=202, openapi_extra=CALIBRATE)
async def submit_test(
    name: ModelName,
    ref: VersionRef,
    body: VersionTestRequest,
    response: Response,
    idempotency: IdempotencyDep,
) -> JobResource:
    """Check the version's bias, SEP and slope on a dataset. The job's result is `{test}`."""
    return set_job_location(response, await service.submit_test(idempotency, name, ref, body))


@router.get("/models/{name}/versions/{ref}/tests", openapi_extra=CALIBRATE)
def list_version_tests(
    name: ModelName, ref: VersionRef, paginator: PaginatorDep
) -> Page[VersionTestResource]:
    """List the version's tests, newest first."""
    return service.list_version_tests(paginator, name, ref)


@router.get("/tests", openapi_extra=CALIBRATE)
def list_tests(paginator: PaginatorDep, model: str | None = None) -> Page[VersionTestResource]:
    """List tests, newest first."""
    return service.list_tests(paginator, model)


@router.get("/tests/{test_id}", openapi_extra=CALIBRATE)
def get_test(test_id: str, state: AppStateDep) -> VersionTestResource:
    return service.get_test(state.store, test_id)


@router.post("/tests/{test_id}/void", openapi_extra=CALIBRATE)
def void_test(
    test_id: str, body: VoidTestRequest, state: AppStateDep, caller: CallerDep
) -> VersionTestResource:
    """Exclude a test, such as one on a wrong file, from verdicts and policies. It stays listed."""
    return service.void_test(state, caller, test_id, body.reason)
