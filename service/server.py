"""Server start-up: on a network address, or embedded for one command."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import uvicorn
from fastapi import FastAPI

from models_store.access.keys import LOCAL_IDENTITY, generate_secret
from models_store.maintenance.migration import migrate_database
from models_store.settings import Settings
from models_store.store import Store
from service.api.app import create_app, create_lazy_app
from service.client import Client

SHUTDOWN_TIMEOUT_SECONDS = 5
# Longer than the idle timeouts of clients and proxies, so no connection closes during reuse.
KEEP_ALIVE_SECONDS = 75


def get_default_worker_count() -> int:
    return min(os.cpu_count() or 1, 4)


def create_http_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="on",
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)


def create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def run_embedded_service(
    settings: Settings | None = None, workers: int | None = None, *, lazy: bool = False
) -> Iterator[Client]:
    """Run the service on a free loopback port, and yield a client with a temporary admin key.

    With `lazy`, routes are imported on demand and files are read in this process.
    """
    store = Store(settings or Settings())
    migrate_database(store)
    secret = generate_secret()
    workers = get_default_worker_count() if workers is None else workers
    server = create_http_server(
        (create_lazy_app if lazy else create_app)(store, workers, {secret: LOCAL_IDENTITY})
    )
    with create_listener("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.005)
                if not thread.is_alive():
                    raise RuntimeError("the embedded service did not start; see the log")
            with closing(Client(url, secret, trust_env=False)) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
            store.engine.dispose()
