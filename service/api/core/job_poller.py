"""Polling for job changes, with one query per interval for all open event streams."""

import asyncio
from contextlib import suppress

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from models_store.store import Store
from models_store.tables.jobs import Job

POLL_INTERVAL_SECONDS = 0.1
STATE_COLUMNS = (Job.status, Job.stage, Job.units_done, Job.compiling)
JobState = tuple[object, ...]


class JobPoller:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiters: dict[asyncio.Future[Job], tuple[str, JobState]] = {}
        self._poll_task: asyncio.Task[None] | None = None

    async def wait_for_change(self, job_id: str, last_seen: object) -> Job:
        """Return the job once one of its `STATE_COLUMNS` differs from that of `last_seen`."""
        future: asyncio.Future[Job] = asyncio.Future()
        self._waiters[future] = (
            job_id,
            tuple(getattr(last_seen, column.key) for column in STATE_COLUMNS),
        )
        if self._poll_task is None or self._poll_task.done():
            self._poll_task = asyncio.create_task(self._poll_jobs())
        try:
            return await future
        finally:
            del self._waiters[future]

    async def _poll_jobs(self) -> None:
        while self._waiters:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            waiters = dict(self._waiters)
            with suppress(SQLAlchemyError):  # Jobs survive a database outage, so streams must too.
                jobs = await run_in_threadpool(self._load_changed_jobs, set(waiters.values()))
                for future, key in waiters.items():
                    if key in jobs and not future.done():
                        future.set_result(jobs[key])

    def _load_changed_jobs(
        self, last_states: set[tuple[str, JobState]]
    ) -> dict[tuple[str, JobState], Job]:
        job_ids = {job_id for job_id, _ in last_states}
        query = select(Job.id, *STATE_COLUMNS).where(Job.id.in_(job_ids))
        with self._store.read() as session:
            states = {row[0]: tuple(row[1:]) for row in session.execute(query)}
            return {
                key: session.get_one(Job, key[0]) for key in last_states if states[key[0]] != key[1]
            }
