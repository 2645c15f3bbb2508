"""Background services of an API process: job dispatch, webhook delivery and disk monitoring."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from models_store.store import Store
from worker.runtime.disk_monitor import DiskMonitor
from worker.webhooks.sender import WebhookSender


@contextmanager
def run_background_services(store: Store, workers: int) -> Iterator[Callable[[], None]]:
    """Run the services, and yield the function that wakes workers after a job submission."""
    if store.settings.broker_url:
        from worker.runtime.celery_app import dispatch_to_celery

        job_runner = dispatch_to_celery(store)
    else:
        from worker.runtime.embedded import run_embedded_workers

        job_runner = run_embedded_workers(store, workers)
    with job_runner as wake_workers, WebhookSender(store), DiskMonitor(store):
        yield wake_workers
