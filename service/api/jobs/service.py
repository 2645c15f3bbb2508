"""Submission, lookup and cancellation of jobs."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise, make_not_found_error
from models_store.jobs import lifecycle
from models_store.jobs.lifecycle import JobStatus
from models_store.jobs.quotas import check_quota
from models_store.results.job_sources import lock_job_sources
from models_store.store import Store
from models_store.tables import Base
from models_store.tables.jobs import Job
from models_store.tables.mixins import JobOutputMixin
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.jobs.schemas import JobResource
from worker.jobs.base import JobHandler


@dataclass(frozen=True)
class Submission:
    """A job's handler, the draft rows that the job completes, and their input chunk rows."""

    handler: JobHandler[Any, Any]
    drafts: Sequence[JobOutputMixin] = ()
    chunks: Sequence[Base] = ()
    insert_rows: Callable[[Session], None] = lambda session: None
    """Runs in the job's transaction, and may raise to roll it back."""

    @property
    def blob_names(self) -> set[str]:
        rows: list[Any] = [*self.drafts, *self.chunks]
        cells = ((row, column) for row in rows for column in row.__table__.c)
        return {getattr(row, column.key) for row, column in cells if column.info.get("blob")}


async def submit_job(
    idempotency: Idempotency,
    handler_class: type[JobHandler[Any, Any]],
    content: BaseModel,
    build_spec: Callable[[], Awaitable[BaseModel]] | None = None,
) -> JobResource:
    """Queue a job whose spec is `content`, or the result of `build_spec`.

    Raises:
        InputError: If `handler_class` rejects the spec.
        QuotaError: If the job exceeds a quota of the caller's client.
    """

    async def prepare_submission() -> Submission:
        spec = await build_spec() if build_spec else content
        return Submission(await run_in_threadpool(handler_class, idempotency.state.store, spec))

    return await submit_job_with_rows(idempotency, content, prepare_submission)


async def submit_job_with_rows(
    idempotency: Idempotency,
    content: BaseModel,
    prepare: Callable[[], Awaitable[Submission]],
    has_same_content: Callable[[str], bool] = lambda job_id: True,
) -> JobResource:
    """Queue a job in one transaction with its rows, which protect its inputs from deletion.

    The arguments are those of `Idempotency.create_once`.
    """
    store, caller = idempotency.state.store, idempotency.caller

    def insert_job(session: Session, submission: Submission) -> str:
        handler = submission.handler
        job = lifecycle.create_job(
            session,
            handler.kind,
            handler.spec_json,
            handler.stages,
            caller,
            handler.dataset_ids,
            handler.version_ids,
            handler.layout_hash,
        )
        for draft in submission.drafts:
            draft.job, draft.client, draft.key_id = job.id, job.client, job.key_id
            session.add(draft)
            session.flush()
        lock_job_sources(session, job)
        session.add_all(submission.chunks)
        submission.insert_rows(session)
        blob_sizes = map(store.blobs.get_size, filter(None, submission.blob_names))
        job.size = handler.expected_bytes + sum(blob_sizes)
        check_quota(store, session, caller.client)
        return job.id

    job_id = await idempotency.create_once(content, prepare, insert_job, has_same_content)
    idempotency.state.wake_workers()
    return await run_in_threadpool(get_job, store, caller, job_id)


def list_jobs(
    paginator: Paginator, caller: Identity, status: JobStatus | None
) -> Page[JobResource]:
    query = select(Job).order_by(Job.created_at.desc(), Job.id)
    if not caller.has_role("calibrate"):
        query = query.where(Job.client == caller.client)
    if status:
        query = query.where(Job.status == status)
    return paginator.fetch_page(query, JobResource.model_validate)


def get_job(store: Store, caller: Identity, job_id: str) -> JobResource:
    with store.read() as session:
        return JobResource.model_validate(get_visible_job(session, job_id, caller))


def cancel_job(store: Store, caller: Identity, job_id: str) -> JobResource:
    with store.write() as session:
        job = get_visible_job(session, job_id, caller, lock=True)
        lifecycle.cancel_job(session, job)
        return JobResource.model_validate(job)


def get_visible_job(session: Session, job_id: str, caller: Identity, *, lock: bool = False) -> Job:
    """Return the job, or raise `NotFoundError` if it is missing or `caller` cannot access it."""
    job = get_or_raise(session, Job, job_id, lock=lock)
    if not caller.can_access(job.client):
        raise make_not_found_error(Job, job_id)
    return job
