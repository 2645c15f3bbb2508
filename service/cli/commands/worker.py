"""`soilcal worker`: run a Celery worker."""

from typing import Annotated

import typer

from soilcal.core.errors import InputError


def start_worker(
    concurrency: Annotated[int, typer.Option(min=1, help="Concurrent tasks; one per core.")] = 1,
) -> None:
    """Run a cluster's jobs, with Celery."""
    from service.cli.installation import open_store
    from worker.runtime.celery_app import run_worker
    from worker.runtime.json_logging import configure_logging

    store = open_store()
    if not store.settings.broker_url:
        detail = "A worker needs SOILCAL_BROKER_URL. Without it, `soilcal serve` runs the jobs."
        raise InputError("bad_setting", detail)
    configure_logging(store.settings.log_level)
    raise typer.Exit(run_worker(store, concurrency))
