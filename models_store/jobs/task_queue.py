"""The task queue: claims, leases and retries.

Every change to a task's status locks the job's row first. Each claim has a unique holder token,
so a worker whose lease has expired can no longer modify the task.
"""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, Self

from sqlalchemy import ColumnElement, Select, and_, func, select, true, update
from sqlalchemy.orm import Session, aliased

from models_store.db.queries import get_or_raise
from models_store.jobs import lifecycle
from models_store.store import Store
from models_store.tables.base import generate_id, get_utc_now
from models_store.tables.jobs import Job, Task

IS_QUEUED, IS_RUNNING = Task.status == "queued", Task.status == "running"
HAS_QUEUED_TASK = Job.id.in_(select(Task.job).where(IS_QUEUED))
# A job row is locked briefly to claim or finish a task, or indefinitely by a hung worker.
CLAIM_RETRY_SECONDS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0)
# Lease periods without progress before a worker with another layout may restart a job.
RESTART_TIMEOUT_LEASES = 3

_job, _task = aliased(Job), aliased(Task)
_active_clients = (
    select(_job.client).join(_task, _task.job == _job.id).where(_task.status == "running")
)
ANY_JOB = true()
# Jobs without a layout, such as batches, whose client has no running task while another has.
IS_STARVED = and_(Job.layout == "", _active_clients.exists(), Job.client.not_in(_active_clients))

TaskOutcome = Literal["done", "lost", "restarted", "skipped"]


@dataclass(frozen=True)
class Claim:
    """A worker's lease on one attempt of a task."""

    job: str
    stage: str
    number: int
    attempt: int
    holder: str | None

    @classmethod
    def from_task(cls, task: Task) -> Self:
        return cls(task.job, task.stage, task.number, task.attempt, task.holder)

    @property
    def active_condition(self) -> ColumnElement[bool]:
        return and_(
            IS_RUNNING, *(getattr(Task, name) == value for name, value in vars(self).items())
        )


def has_queued_tasks(store: Store, job_filter: ColumnElement[bool] = ANY_JOB) -> bool:
    with store.read() as session:
        return bool(session.scalar(select(Job.id).where(HAS_QUEUED_TASK, job_filter).limit(1)))


def count_by_status(store: Store) -> list[dict[str, int]]:
    """Return the number of jobs by status, and the number of tasks by status."""
    queries = (select(table.status, func.count()).group_by("status") for table in (Job, Task))
    with store.read() as session:
        return [dict(session.execute(query).all()) for query in queries]


def claim_next_task(
    store: Store, job_filter: ColumnElement[bool] = ANY_JOB
) -> tuple[str, Claim] | None:
    """Lease the next task in fair-share order. Return its job's kind and the claim, or None."""
    for delay in CLAIM_RETRY_SECONDS:
        if not has_queued_tasks(store, job_filter):
            break
        with store.write() as session:
            next_job = _lock_or_skip(_select_jobs_by_priority().where(job_filter)).limit(1)
            if job := session.scalar(next_job):
                queued_tasks = select(Task).where(IS_QUEUED, Task.job == job.id)
                if task := session.scalar(queued_tasks.order_by(Task.number).limit(1)):
                    job.status, job.started_at = "running", job.started_at or get_utc_now()
                    job.claimed_at = get_database_time(session)
                    task.status, task.holder = "running", generate_id()
                    task.attempt += 1
                    task.held_until = _compute_lease_expiry(store, session)
                    return job.kind, Claim.from_task(task)
        time.sleep(delay)
    return None


def _select_jobs_by_priority() -> Select[Job]:
    """Order by the client's running tasks, its last claim, and the job's elapsed compute time."""
    client_job = aliased(Job)
    same_client = client_job.client == Job.client
    running_tasks = (
        select(client_job.client).join(Task, Task.job == client_job.id).where(IS_RUNNING).subquery()
    )
    worker_count = (
        select(func.count()).where(running_tasks.c.client == Job.client).scalar_subquery()
    )
    last_claimed_at = select(func.max(client_job.claimed_at)).where(same_client).scalar_subquery()
    queued_jobs = select(Job).where(HAS_QUEUED_TASK)
    return queued_jobs.order_by(
        worker_count, last_claimed_at.nulls_first(), Job.seconds, Job.created_at
    )


def _lock_or_skip(query: Select[Job]) -> Select[Job]:
    return query.with_for_update(of=Job, key_share=True, skip_locked=True)


def is_claim_active(store: Store, claim: Claim) -> bool:
    with store.read() as session:
        return session.scalar(select(Task.job).where(claim.active_condition)) is not None


def renew_lease(store: Store, claim: Claim) -> None:
    with store.write() as session:
        lease_end = _compute_lease_expiry(store, session)
        session.execute(update(Task).where(claim.active_condition).values(held_until=lease_end))


def lock_claim(session: Session, claim: Claim) -> tuple[Job, Task] | None:
    """Lock and return the claim's job and task, or None if the claim is lost or the job ended."""
    job = get_or_raise(session, Job, claim.job, lock=True)
    task = session.scalar(select(Task).where(claim.active_condition))
    return (job, task) if task else None


def release_claim(store: Store, claim: Claim, failure: str | None = None) -> None:
    """Requeue the task. With a `failure` message, the attempt counts towards `max_attempts`."""
    with store.write() as session:
        if locked_rows := lock_claim(session, claim):
            _requeue_task(store, session, *locked_rows, failure)


def release_expired_claims(store: Store) -> None:
    with store.read() as session:
        expired_tasks = select(Task).where(IS_RUNNING, Task.held_until < get_database_time(session))
        claims = [Claim.from_task(task) for task in session.scalars(expired_tasks)]
    for claim in claims:
        with store.write() as session:
            job = session.scalar(_lock_or_skip(select(Job).where(Job.id == claim.job)))
            query = select(Task).where(claim.active_condition).with_for_update(skip_locked=True)
            if job and (task := session.scalar(query)):
                _requeue_task(store, session, job, task, "Its worker stopped responding.")


def restart_with_layout(
    store: Store, claim: Claim, stages: dict[str, int], layout: str
) -> TaskOutcome:
    """Release the claim and restart its job with `stages` and `layout`.

    A job with recent progress or running tasks is not restarted: workers of two releases would
    otherwise discard each other's results indefinitely.
    """
    with store.write() as session:
        if not (locked_rows := lock_claim(session, claim)):
            return "lost"
        job, task = locked_rows
        task.status = "queued"
        timeout = timedelta(seconds=RESTART_TIMEOUT_LEASES * store.settings.lease_seconds)
        if job.advanced_at and get_database_time(session) < job.advanced_at + timeout:
            return "skipped"
        if session.scalar(select(Task.job).where(IS_RUNNING, Task.job == job.id).limit(1)):
            return "skipped"
        session.expunge(task)
        lifecycle.restart_job(session, job, stages, layout)
        job.advanced_at = get_database_time(session)
        return "restarted"


def read_task_output(store: Store, claim: Claim, stage: str, number: int) -> bytes:
    """Return an earlier task's output. Requires an active `claim`: the layout may change."""
    with store.read() as session:
        blob = session.get_one(Task, (claim.job, stage, number)).output
    if blob is None or not is_claim_active(store, claim):
        raise LookupError(f"task {number} of stage {stage!r} has not finished")
    return store.blobs.read_bytes(blob)


def _requeue_task(
    store: Store, session: Session, job: Job, task: Task, failure: str | None
) -> None:
    task.status = "queued"
    task.failures += failure is not None
    if failure and task.failures >= store.settings.max_attempts:
        detail = (
            f"Task {task.number} of stage {task.stage!r} failed {task.failures} times. "
            f"Last failure: {failure} See the worker's log."
        )
        lifecycle.fail_job(session, job, "unit_crashed", detail)


def get_database_time(session: Session) -> datetime:
    """Return the database server's time. Leases use it because host clocks may differ."""
    if session.get_bind().dialect.name == "sqlite":
        return get_utc_now()
    return session.execute(select(func.clock_timestamp())).scalar_one()


def _compute_lease_expiry(store: Store, session: Session) -> datetime:
    return get_database_time(session) + timedelta(seconds=store.settings.lease_seconds)
