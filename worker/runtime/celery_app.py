"""Job execution on Celery: each message runs one task.

A message has no payload; the worker claims the next task from the database. So a lost, late or
repeated message is harmless, and one job's messages never block another's.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event

from celery import Celery, signals
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from models_store.jobs import task_queue
from models_store.store import Store
from worker.runtime.periodic_thread import PeriodicThread
from worker.runtime.task_runner import OverflowRunner, TaskRunner

log = logging.getLogger(__name__)

# Not "soilcal": workers of release 0.1 would consume the messages, but cannot claim these tasks.
QUEUE_NAME = "soilcal-units"
TASK_NAME = "soilcal.run_unit"
DISPATCH_INTERVAL_SECONDS = 1
OVERFLOW_POLL_SECONDS = 0.25
REDIS_TIMEOUTS = {"socket_timeout": 2, "socket_connect_timeout": 2}


def _create_celery_app(store: Store, **options: object) -> Celery:
    app = Celery("soilcal", broker=store.settings.broker_url, set_as_current=False)
    app.conf.update(task_default_queue=QUEUE_NAME, task_ignore_result=True, **options)
    return app


class TaskDispatcher(PeriodicThread):
    """A thread that keeps one message in Redis while tasks are queued, and releases expired leases.

    Publishing from this thread means that no request or task blocks on Redis.
    """

    def __init__(self, store: Store) -> None:
        super().__init__(self._dispatch_tasks, DISPATCH_INTERVAL_SECONDS)
        self._store = store
        self._redis = Redis.from_url(str(store.settings.broker_url), **REDIS_TIMEOUTS)
        self._app = _create_celery_app(
            store,
            task_publish_retry=False,
            broker_transport_options=REDIS_TIMEOUTS | {"max_retries": 0},
        )

    def _dispatch_tasks(self) -> None:
        task_queue.release_expired_claims(self._store)
        try:
            if task_queue.has_queued_tasks(self._store) and not self._redis.llen(QUEUE_NAME):
                self._app.send_task(TASK_NAME)
        except (RedisError, OperationalError) as error:
            log.warning("cannot dispatch tasks, Redis is unavailable: %s", error)


@contextmanager
def dispatch_to_celery(store: Store) -> Iterator[Callable[[], None]]:
    """Run a `TaskDispatcher`, and yield the callback that notifies it of a submitted job."""
    with TaskDispatcher(store) as dispatcher:
        yield dispatcher.wake


def run_worker(store: Store, concurrency: int) -> int:
    """Run a Celery worker until SIGTERM, and return its exit code."""
    app = _create_celery_app(
        store,
        task_acks_late=True,
        # No message needs redelivery. Also, an acknowledgement that fails while Redis restarts
        # would occupy the prefetch slot forever, and the worker would receive no further message.
        broker_transport_options={"ack_emulation": False},
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_proc_alive_timeout=60,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    runner: TaskRunner
    dispatcher: TaskDispatcher

    @signals.setup_logging.connect(weak=False)
    def disable_celery_logging_setup(**_: object) -> None:
        """Do nothing: Celery skips its logging setup when this signal has a receiver."""

    @signals.worker_process_init.connect(weak=False)
    def start_task_runner(**_: object) -> None:
        nonlocal runner, dispatcher
        dispatcher = TaskDispatcher(store)
        dispatcher.start()
        runner = TaskRunner(store, dispatcher.wake, Event())
        # A busy process receives no messages, so the overflow runner polls the database.
        PeriodicThread(OverflowRunner(store, Event()).run_next_task, OVERFLOW_POLL_SECONDS).start()

    @app.task(name=TASK_NAME)
    def run_next_task() -> None:
        if runner.run_next_task():
            dispatcher.wake()

    # The pool forks, and must inherit no connection.
    store.engine.dispose()
    app.set_current()
    worker = app.Worker(
        concurrency=concurrency,
        pool_start_method="fork",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    return worker.exitcode or 0
