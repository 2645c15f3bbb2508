"""Job execution without a broker: runners in the server process claim tasks from the database."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event

from models_store.jobs import task_queue
from models_store.store import Store
from worker.runtime.periodic_thread import PeriodicThread
from worker.runtime.task_runner import OverflowRunner, TaskRunner

# Runners are woken for this process's jobs, and poll for jobs that other processes submit.
POLL_SECONDS = 0.5


@contextmanager
def run_embedded_workers(store: Store, workers: int) -> Iterator[Callable[[], None]]:
    """Run jobs within the block, and yield the callback that signals a submitted job."""

    def wake_runners() -> None:
        for thread in threads:
            thread.wake()

    stop_event = Event()
    runners: list[TaskRunner | OverflowRunner] = [
        TaskRunner(store, wake_runners, stop_event) for _ in range(workers)
    ]
    if workers:
        runners.append(OverflowRunner(store, stop_event))
    threads = [PeriodicThread(runner.run_next_task, POLL_SECONDS) for runner in runners]
    lease_reaper = PeriodicThread(partial(task_queue.release_expired_claims, store), POLL_SECONDS)
    with ExitStack() as stack:
        for runner in runners:
            stack.callback(runner.close)
        for thread in (*threads, lease_reaper):
            thread.start()
            stack.callback(thread.stop)
        stack.callback(stop_event.set)
        yield wake_runners
