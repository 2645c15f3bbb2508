"""API clients for commands: of the server at --url, or of a temporary embedded service."""

import atexit
import gc
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import Annotated

import httpx
import typer

from service.cli.errors import CommandError, ExitCode
from service.cli.options import make_option
from service.client import Client, ServiceError

GC_THRESHOLD = 1_000_000
# Validation errors start with "body.", "query." or "path.", which mean nothing in a command.
ERROR_LOCATION_PREFIX = re.compile(r"(^|(?<=; ))(body|query|path)(\.|: )")


@dataclass
class ServerOptions:
    """The server that a command calls."""

    url: Annotated[
        str | None,
        make_option("Server", "The server's URL. Default: use SOILCAL_HOME.", envvar="SOILCAL_URL"),
    ] = None
    key: Annotated[
        str | None, make_option("Server", "The server's API key.", envvar="SOILCAL_KEY")
    ] = None


@contextmanager
def connect_client(server: ServerOptions, *, runs_jobs: bool = False) -> Iterator[Client]:
    """Yield a client of `server`, or of an embedded service if `server` has no URL.

    Args:
        runs_jobs: Whether the command submits a job, so that an embedded service needs workers.

    Raises:
        CommandError: If a request fails, with the exit code for that failure.
    """
    url, key = server.url, server.key
    try:
        with _connect_remote(url, key) if url else _connect_embedded(runs_jobs) as client:
            yield client
    except ServiceError as error:
        detail = ERROR_LOCATION_PREFIX.sub("", error.detail)
        raise CommandError(_get_exit_code(error.status), error.code, detail) from error
    except httpx.InvalidURL as error:
        raise typer.BadParameter(str(error), param_hint="--url") from error
    except httpx.TransportError as error:
        detail = f"The server cannot be reached ({error}). Check --url or SOILCAL_URL."
        raise CommandError(ExitCode.SERVER_UNAVAILABLE, "unreachable", detail) from error


def _connect_remote(url: str, key: str | None) -> AbstractContextManager[Client]:
    if not url.startswith(("http://", "https://")):
        raise typer.BadParameter("it must begin with http:// or https://", param_hint="--url")
    key = (key or "").strip()
    if not (key and key.isascii() and key.isprintable()):
        detail = "A server needs a key, in ASCII. Set SOILCAL_KEY, or give --key."
        raise CommandError(ExitCode.UNAUTHORIZED, "missing_key", detail)
    return closing(Client(url, key))


@contextmanager
def _connect_embedded(runs_jobs: bool) -> Iterator[Client]:
    # Start-up creates little garbage, yet garbage collection would take a quarter of its time.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    from service.cli.installation import open_store
    from service.server import run_embedded_service

    with run_embedded_service(open_store().settings, None if runs_jobs else 0, lazy=True) as client:
        yield client


def _get_exit_code(status: int | None) -> ExitCode:
    """Map an HTTP status, or None for a failed job, to an exit code."""
    if status is None:
        return ExitCode.JOB_FAILED
    if status in (401, 403):
        return ExitCode.UNAUTHORIZED
    return ExitCode.SERVER_UNAVAILABLE if status >= 500 else ExitCode.INVALID_INPUT
