"""Task runners, used by both the Celery and the embedded mode.

A task runs in a subprocess. The runner stays outside it, so it can renew the lease while
cubist holds the subprocess's GIL, and kill the subprocess when the job is cancelled.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import ColumnElement
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from models_store.errors import is_database_unavailable, is_disk_full
from models_store.jobs import task_queue
from models_store.jobs.task_queue import Claim, TaskOutcome
from models_store.store import Store
from models_store.tables.jobs import Job
from soilcal.model.calibration import warm_up_kernels
from worker.jobs.handlers import JOB_HANDLERS
from worker.runtime.child_process import ChildProcess
from worker.runtime.task_execution import execute_task

log = logging.getLogger(__name__)

OUTAGE_PAUSE_SECONDS = 0.5
OUTCOME_LOG_MESSAGES = {
    "done": "task done",
    "lost": "task lost",
    "restarted": "job restarted with this release's task layout",
    "skipped": "job skipped for a worker of another release",
}


class TaskRunner:
    """A runner that claims one task at a time, among the jobs that match `job_filter`."""

    def __init__(
        self,
        store: Store,
        wake_other_runners: Callable[[], None],
        stop_event: threading.Event,
        job_filter: ColumnElement[bool] = task_queue.ANY_JOB,
    ) -> None:
        self.store, self.stop_event, self.job_filter = store, stop_event, job_filter
        self._wake_other_runners = wake_other_runners
        self._child = ChildProcess(__name__, store.settings.niceness)
        self._renewed_at = 0.0
        self._skipped_until: dict[str, float] = {}

    def run_next_task(self) -> bool:
        """Claim and run the next task. Return False if there is none."""
        now = time.monotonic()
        self._skipped_until = {job: end for job, end in self._skipped_until.items() if end > now}
        job_filter = self.job_filter & Job.id.not_in(self._skipped_until)
        if not (claimed := task_queue.claim_next_task(self.store, job_filter)):
            return False
        kind, claim = claimed
        self._renewed_at = started_at = time.monotonic()
        self._wake_other_runners()
        try:
            outcome = self._run_in_subprocess(kind, claim)
        except Exception as error:
            self._release_failed_task(claim, error)
        else:
            now = time.monotonic()
            if outcome == "skipped":
                self._skipped_until[claim.job] = now + self.store.settings.lease_seconds
            log_fields = vars(claim) | {"seconds": round(now - started_at, 3)}
            log.info(OUTCOME_LOG_MESSAGES[outcome], extra={"fields": log_fields})
        return True

    def warm_up(self) -> None:
        self._child.run_task(warm_up_kernels, lambda: not self.stop_event.is_set())

    def close(self) -> None:
        self._child.close()

    def _run_in_subprocess(self, kind: str, claim: Claim) -> TaskOutcome:
        if kind not in JOB_HANDLERS:
            task_queue.release_claim(self.store, claim)
            return "skipped"
        task = partial(execute_task, self.store.settings, JOB_HANDLERS[kind], claim)
        timeout_seconds = self.store.settings.task_timeout_seconds
        return self._child.run_task(task, partial(self._maintain_lease, claim), timeout_seconds)

    def _maintain_lease(self, claim: Claim) -> bool:
        """Renew the lease if it is due, and return whether the task should continue."""
        try:
            if time.monotonic() - self._renewed_at > self.store.settings.lease_seconds / 4:
                task_queue.renew_lease(self.store, claim)
                self._renewed_at = time.monotonic()
            return not self.stop_event.is_set() and task_queue.is_claim_active(self.store, claim)
        except SQLAlchemyError:
            return not self.stop_event.is_set()

    def _release_failed_task(self, claim: Claim, error: Exception) -> None:
        if self.stop_event.is_set():
            task_queue.release_claim(self.store, claim)
        elif is_disk_full(error) or is_database_unavailable(error):
            log.warning("task is waiting for storage: %s", error, extra={"fields": vars(claim)})
            self._release_after_outage(claim)
        elif task_queue.is_claim_active(self.store, claim):
            log.error("task failed", exc_info=error, extra={"fields": vars(claim)})
            message = f"{type(error).__name__}: {str(error)[:300]}"
            task_queue.release_claim(self.store, claim, message)

    def _release_after_outage(self, claim: Claim) -> None:
        """Retry the release until the database is back. An expired lease would cost an attempt."""
        while True:
            is_stopping = self.stop_event.wait(OUTAGE_PAUSE_SECONDS)
            with suppress(OperationalError):
                return task_queue.release_claim(self.store, claim)
            if is_stopping:
                return None


class OverflowRunner:
    """An extra runner for clients whose jobs wait behind another client's long tasks.

    Its subprocess starts on first need, and claims no task until it is warmed up.
    """

    def __init__(self, store: Store, stop_event: threading.Event) -> None:
        self._store, self._stop_event = store, stop_event
        self._runner: TaskRunner | None = None

    def run_next_task(self) -> bool:
        if not self._runner and task_queue.has_queued_tasks(self._store, task_queue.IS_STARVED):
            self._runner = TaskRunner(
                self._store, lambda: None, self._stop_event, task_queue.IS_STARVED
            )
            self._runner.warm_up()
        return bool(self._runner and self._runner.run_next_task())

    def close(self) -> None:
        if self._runner:
            self._runner.close()
