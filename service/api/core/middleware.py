"""Middleware that logs and measures each request, and converts exceptions to error responses."""

import logging
import time
from http import HTTPMethod

from prometheus_client import Histogram
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.core.errors import handle_error

log = logging.getLogger("soilcal.request")

REQUEST_SECONDS = Histogram(
    "soilcal_request_seconds",
    "The time taken to answer requests.",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30),
)


class RequestMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def send_and_capture_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, send_and_capture_status)
        except Exception as error:
            if status:
                raise
            response = await handle_error(Request(scope), error)
            return await response(scope, receive, send_and_capture_status)
        finally:
            _record_request(scope, status, time.perf_counter() - started)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    # Labels come from fixed sets, so that callers cannot increase metric cardinality.
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
    route = getattr(scope.get("route"), "path", "unmatched")
    REQUEST_SECONDS.labels(method, route, status).observe(seconds)
    caller = scope.get("caller")
    fields = {
        "method": method,
        "path": scope["path"],
        "status": status,
        "ms": round(seconds * 1000, 2),
        "client": caller and caller.client,
        "key_id": caller and caller.key_id,
    }
    log.info("request", extra={"fields": fields})
