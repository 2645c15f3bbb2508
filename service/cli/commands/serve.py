"""`soilcal serve`: run the HTTP service."""

from typing import Annotated

import typer

from soilcal.core.errors import InputError


def run_server(
    host: Annotated[str, typer.Option(help="0.0.0.0 opens it to the network.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Job processes, unless Celery runs the jobs. Default: one per core, up to 4.",
        ),
    ] = None,
) -> None:
    """Run the service."""
    from models_store.access import keys
    from service.api.app import create_app
    from service.cli.installation import open_store
    from service.server import create_http_server, create_listener, get_default_worker_count
    from worker.runtime.json_logging import configure_logging
    from worker.runtime.precompilation import precompile_in_background

    store = open_store()
    settings = store.settings
    configure_logging(settings.log_level)
    if settings.broker_url and not settings.admin_key:
        raise InputError("bad_setting", "A cluster needs SOILCAL_ADMIN_KEY: 32 characters or more.")
    try:
        listener = create_listener(host, port)
    except OSError as error:
        raise InputError("cannot_listen", f"{error.strerror}. Try another --port.") from error
    with store.write() as session:
        if settings.admin_key:
            keys.sync_admin_key(session, settings.admin_key.get_secret_value())
        elif secret := keys.create_first_admin_key(session):
            typer.echo(f"Your admin key, shown only this once: {secret}")
    typer.echo(f"Serving at http://{host}:{listener.getsockname()[1]} (API reference at /docs)")
    server = create_http_server(
        create_app(store, get_default_worker_count() if workers is None else workers)
    )
    with precompile_in_background(settings):
        server.run([listener])
    raise typer.Exit(not server.started)
