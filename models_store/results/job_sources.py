"""Runs and batches that unfinished jobs read. Submission and deletion lock the same row."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.db.queries import get_or_raise, make_not_found_error
from models_store.errors import ConflictError
from models_store.results.filters import ResultFilter
from models_store.tables.batches import Batch, BatchChunk
from models_store.tables.jobs import Job
from models_store.tables.runs import Run
from soilcal.formats.scans import format_names

SPEC_FIELDS: dict[type[Run | Batch], str] = {Run: "run", Batch: "batch"}


def lock_job_sources(session: Session, job: Job) -> None:
    """Raise 404 if a run or batch in `job.spec` was deleted since the request was validated."""
    for table in SPEC_FIELDS:
        for source_id in sorted(_get_source_ids(job, table)):
            source: Run | Batch = get_or_raise(session, table, source_id, lock=True)  # type: ignore[assignment]
            if not source.ready and source.job != job.id:
                raise make_not_found_error(table, source_id)


def check_no_dependent_jobs(session: Session, source: Run | Batch) -> None:
    """Raise `in_use` if a queued or running job reads `source`, which stays locked."""
    get_or_raise(session, type(source), source.id, lock=True)
    unfinished_jobs = session.scalars(select(Job).where(Job.status.in_(("queued", "running"))))
    names = [
        f"{job.kind} {job.id}"
        for job in unfinished_jobs.all()
        if _is_job_input(session, job, source)
    ]
    if names:
        raise ConflictError(
            "in_use",
            f"This {SPEC_FIELDS[type(source)]} is in use by unfinished jobs: "
            f"{format_names(names)}. Wait for them to finish, or cancel them.",
        )


def _get_source_ids(job: Job, table: type[Run | Batch]) -> list[str]:
    """Return the ids of `table` rows in `job.spec`: a list for a replay, else at most one."""
    source_ids = job.spec.get(SPEC_FIELDS[table]) or []
    return [source_ids] if isinstance(source_ids, str) else source_ids


def _is_job_input(session: Session, job: Job, source: Run | Batch) -> bool:
    if job.kind == "replay" and isinstance(source, Batch):
        chunks = ResultFilter(**job.spec).select_chunks(job.spec["model"])
        return session.scalar(chunks.where(BatchChunk.batch == source.id).limit(1)) is not None
    return source.id in _get_source_ids(job, type(source))
