"""Endpoints that list, stream and cancel jobs."""

from collections.abc import AsyncIterable
from typing import Annotated

from fastapi import Depends
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse

from models_store.jobs.lifecycle import JobStatus
from service.api.core.app_state import AppStateDep
from service.api.core.auth import PREDICT, CallerDep, create_router
from service.api.core.concurrency_limits import current_limiter
from service.api.core.pagination import Page, PaginatorDep
from service.api.jobs import service
from service.api.jobs.schemas import JobResource

router = create_router("/v1/jobs", "Jobs")


@router.get("", openapi_extra=PREDICT)
def list_jobs(
    paginator: PaginatorDep, caller: CallerDep, status: JobStatus | None = None
) -> Page[JobResource]:
    """List jobs, newest first. A `predict` key sees only its own client's jobs."""
    return service.list_jobs(paginator, caller, status)


@router.get("/{job_id}", openapi_extra=PREDICT)
def get_job(job_id: str, state: AppStateDep, caller: CallerDep) -> JobResource:
    return service.get_job(state.store, caller, job_id)


async def _load_streamed_job(job_id: str, state: AppStateDep, caller: CallerDep) -> JobResource:
    """Load the job in a dependency, so that a 404 can be sent before the stream starts."""
    async with current_limiter.get().request_slots:
        return await run_in_threadpool(service.get_job, state.store, caller, job_id)


@router.get("/{job_id}/events", response_class=EventSourceResponse, openapi_extra=PREDICT)
async def stream_job_events(
    job: Annotated[JobResource, Depends(_load_streamed_job)], state: AppStateDep
) -> AsyncIterable[JobResource]:
    """Stream the job as a server-sent event after each change, until it ends."""
    yield job
    while not job.finished_at:
        job = JobResource.model_validate(await state.job_poller.wait_for_change(job.id, job))
        yield job


@router.post("/{job_id}/cancel", openapi_extra=PREDICT)
def cancel_job(job_id: str, state: AppStateDep, caller: CallerDep) -> JobResource:
    """Cancel the job. Its subprocesses are killed within a second."""
    return service.cancel_job(state.store, caller, job_id)
