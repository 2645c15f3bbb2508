"""Per-client concurrency limits in one API process.

A request waits with its body unread. That is cheaper than rejecting it, which requires reading and
discarding the body.
"""

import math
from asyncio import Semaphore
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field

from starlette.types import Receive

from models_store.errors import QuotaError
from models_store.settings import Settings

# A larger body, or one with files, counts as an upload.
MAX_INLINE_BODY_BYTES = 2**18
MAX_CONCURRENT_UPLOADS = 4
MAX_CONCURRENT_REQUESTS = 8
MAX_CONCURRENT_COMPUTATIONS = 2


@dataclass(eq=False)
class ClientLimiter:
    """One client's counts of open requests and streams, and its semaphores."""

    open_counts: Counter[str] = field(default_factory=Counter)
    upload_slots: Semaphore = field(default_factory=lambda: Semaphore(MAX_CONCURRENT_UPLOADS))
    request_slots: Semaphore = field(default_factory=lambda: Semaphore(MAX_CONCURRENT_REQUESTS))
    compute_slots: Semaphore = field(default_factory=lambda: Semaphore(MAX_CONCURRENT_COMPUTATIONS))

    def decrement_count(self, kind: str) -> None:
        self.open_counts[kind] -= 1


# The current request's ASGI receive channel, client limiter and available storage in bytes.
current_receive: ContextVar[Receive] = ContextVar("receive")
current_limiter: ContextVar[ClientLimiter] = ContextVar("limiter")
current_available_bytes: ContextVar[float] = ContextVar("available_bytes", default=math.inf)


class AdmissionController:
    """The limiters of all clients, and the limits on their open requests and streams."""

    def __init__(self, settings: Settings) -> None:
        self._limiters: defaultdict[str, ClientLimiter] = defaultdict(ClientLimiter)
        self.max_open = {"requests": settings.client_requests, "streams": settings.client_streams}

    def admit_request(self, client: str, kind: str, exit_stack: AsyncExitStack) -> ClientLimiter:
        """Count one open request or stream until `exit_stack` closes, or raise `QuotaError`."""
        limiter, limit = self._limiters[client], self.max_open[kind]
        if limiter.open_counts[kind] >= limit:
            detail = f"Client {client!r} is at its limit of {limit} open {kind}. Retry later."
            raise QuotaError(f"too_many_{kind}", detail)
        limiter.open_counts[kind] += 1
        exit_stack.callback(limiter.decrement_count, kind)
        current_limiter.set(limiter)
        return limiter
