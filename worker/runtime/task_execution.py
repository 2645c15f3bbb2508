"""Execution of one task inside a runner's subprocess."""

import time
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from models_store.blobs.blob_store import count_written_bytes
from models_store.db.queries import get_or_raise
from models_store.jobs import lifecycle, task_queue
from models_store.jobs.task_queue import Claim, TaskOutcome
from models_store.settings import Settings
from models_store.store import Store, get_cached_store
from models_store.tables.jobs import Job
from soilcal.core.errors import InputError
from soilcal.core.numerics.compile_notice import notify_on_compile
from worker.jobs.base import JobHandler, TaskOutput


@lru_cache(maxsize=2)
def _get_handler(
    store: Store, handler_type: type[JobHandler[Any, Any]], job_id: str
) -> JobHandler[Any, Any]:
    """Return the job's handler, which is cached because it holds preprocessed spectra."""
    with store.read() as session:
        spec = get_or_raise(session, Job, job_id).spec
    return handler_type(store, spec)


def execute_task(
    settings: Settings, handler_type: type[JobHandler[Any, Any]], claim: Claim
) -> TaskOutcome:
    """Run the claimed task and commit its output. An `InputError` fails the job at once."""
    store = get_cached_store(settings)
    try:
        with store.blobs.open_scratch_directory():
            handler = _get_handler(store, handler_type, claim.job)
            with store.read() as session:
                layout = get_or_raise(session, Job, claim.job).layout
            if layout != handler.layout_hash:
                return task_queue.restart_with_layout(
                    store, claim, handler.stages, handler.layout_hash
                )
            _run_and_record(store, handler, claim)
    except InputError as error:
        with store.write() as session:
            if locked_rows := task_queue.lock_claim(session, claim):
                lifecycle.fail_job(session, locked_rows[0], error.code, error.detail)
    return "done"


def _run_and_record(store: Store, handler: JobHandler[Any, Any], claim: Claim) -> None:
    started_at = time.monotonic()
    with (
        count_written_bytes() as write_counter,
        notify_on_compile(partial(_mark_job_compiling, store, claim)),
    ):
        data = handler.run_task(
            claim.stage, claim.number, partial(task_queue.read_task_output, store, claim)
        )
    output = TaskOutput(data, store.blobs.put_bytes(data))
    with store.write() as session:
        if not (locked_rows := task_queue.lock_claim(session, claim)):
            return
        job, task = locked_rows
        task.status, task.output = "done", output.blob
        job.seconds += time.monotonic() - started_at
        job.advanced_at, job.compiling = task_queue.get_database_time(session), False
        handler.record_task(session, job, claim.stage, claim.number, output)
        is_finished = lifecycle.advance_job(session, job)
        if not handler.expected_bytes:
            # Intermediate outputs are deleted when the job ends, so they are not counted.
            job.size += write_counter.written_bytes + len(data) * (
                is_finished or len(job.stages) == 1
            )
        if is_finished:
            result = handler.finalize_job(session, job, output)
            lifecycle.complete_job(session, job, result.model_dump(exclude_none=True))


def _mark_job_compiling(store: Store, claim: Claim) -> None:
    with suppress(SQLAlchemyError), store.write() as session:
        if locked_rows := task_queue.lock_claim(session, claim):
            locked_rows[0].compiling = True
