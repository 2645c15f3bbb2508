"""Job state transitions: creation, stage progress, success, failure and cancellation."""

from collections.abc import Iterable
from typing import Literal

from sqlalchemy import delete, insert, update
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise, insert_row
from models_store.errors import ConflictError
from models_store.jobs import webhooks
from models_store.tables import Base
from models_store.tables.base import JsonObject, get_utc_now
from models_store.tables.datasets import DatasetRow
from models_store.tables.jobs import Job, JobInput, JobVersion, Task
from models_store.tables.mixins import JobOutputMixin
from models_store.tables.registry import Version

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
JOB_EVENT_FIELDS = ("id", "kind", "client", "status", "result", "error")
_OUTPUT_TABLES = {
    mapper.local_table
    for mapper in Base.registry.mappers
    if issubclass(mapper.class_, JobOutputMixin)
}
# Dependent tables first, so that rows can be deleted in this order.
DRAFT_TABLES = [table for table in Base.metadata.sorted_tables[::-1] if table in _OUTPUT_TABLES]


def create_job(
    session: Session,
    kind: str,
    spec: JsonObject,
    stages: dict[str, int],
    owner: Identity,
    datasets: Iterable[str] = (),
    versions: Iterable[str] = (),
    layout: str = "",
) -> Job:
    """Insert a queued job and the tasks of its first stage.

    Args:
        stages: The task count of each stage, in execution order.
        datasets: Ids of datasets that cannot be deleted until the job ends.
        versions: Ids of model versions that cannot be deleted until the job ends.
        layout: Identifies how the job is partitioned into tasks.
    """
    first_stage = next(iter(stages))
    job = Job(kind=kind, spec=spec, stages=stages, stage=first_stage, layout=layout)
    job.client, job.key_id = owner.client, owner.key_id
    insert_row(session, job)
    for dataset in sorted(set(datasets)):
        get_or_raise(session, DatasetRow, dataset, lock=True)
        session.add(JobInput(job=job.id, dataset=dataset))
    for version in sorted(set(versions)):
        get_or_raise(session, Version, version, lock=True)
        session.add(JobVersion(job=job.id, version=version))
    _enqueue_stage(session, job, first_stage)
    return job


def advance_job(session: Session, job: Job) -> bool:
    """Count one finished task and enqueue the next stage if due. Return True if all are done."""
    job.units_done += 1
    preceding_task_count = 0
    for stage, task_count in job.stages.items():
        if preceding_task_count == job.units_done:
            _enqueue_stage(session, job, stage)
        preceding_task_count += task_count
    return job.units_done == job.units


def restart_job(session: Session, job: Job, stages: dict[str, int], layout: str) -> None:
    """Delete all tasks of `job`, finished or not, and repartition it. `job` must be locked."""
    session.execute(delete(Task).where(Task.job == job.id))
    job.stages, job.units_done, job.layout = stages, 0, layout
    _enqueue_stage(session, job, next(iter(stages)))


def complete_job(session: Session, job: Job, result: JsonObject) -> None:
    job.result = result
    _finalize_job(session, job, "succeeded")


def fail_job(session: Session, job: Job, code: str, detail: str) -> None:
    job.error = {"code": code, "detail": detail}
    _finalize_job(session, job, "failed")


def cancel_job(session: Session, job: Job) -> None:
    """Cancel `job`, which must be locked. Workers kill the subprocess of a deleted task."""
    if job.finished_at is None:
        _finalize_job(session, job, "cancelled")
    elif job.status != "cancelled":
        raise ConflictError("job_ended", f"The job has already {job.status}.")


def _enqueue_stage(session: Session, job: Job, stage: str) -> None:
    job.stage = stage
    tasks = [{"job": job.id, "stage": stage, "number": index} for index in range(job.stages[stage])]
    session.execute(insert(Task), tasks)


def _finalize_job(session: Session, job: Job, status: JobStatus) -> None:
    """Set the final status, publish or delete the drafts, and enqueue webhooks, exactly once."""
    job.status, job.finished_at, job.compiling = status, get_utc_now(), False
    for child_table in (Task, JobInput, JobVersion):
        session.execute(delete(child_table).where(child_table.job == job.id))
    for table in DRAFT_TABLES:
        statement = update(table).values(ready=True) if status == "succeeded" else delete(table)
        session.execute(statement.where(table.c.job == job.id))
    payload = {name: getattr(job, name) for name in JOB_EVENT_FIELDS}
    webhooks.enqueue_event(session, job, f"job.{status}", payload, topic=job.kind)
