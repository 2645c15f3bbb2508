"""Subprocesses for request work that could block or crash the API process."""

import asyncio
import math
from collections.abc import Callable
from functools import partial

from anyio import CapacityLimiter, to_thread
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from models_store.blobs.blob_store import run_with_write_limit
from service.api.core.concurrency_limits import (
    MAX_CONCURRENT_COMPUTATIONS,
    current_available_bytes,
    current_limiter,
    current_receive,
)
from soilcal.core.errors import LimitError
from worker.runtime.child_process import ChildDiedError, ChildProcess, ChildTimeoutError

MAX_PROCESSES = 4


class ProcessPool:
    def __init__(self, niceness: int | None, timeout_seconds: float = math.inf) -> None:
        """Create the pool. With `niceness=None`, tasks run in this process."""
        self._niceness = niceness
        self._timeout_seconds = timeout_seconds
        self._idle_processes: list[ChildProcess] = []
        self._process_count = 0
        self._limiter = CapacityLimiter(1 if niceness is None else MAX_PROCESSES)
        self._is_open = True

    async def run[Result](self, task: Callable[[], Result]) -> Result:
        """Run a picklable task, such as a `partial` of a function in a `tasks` module.

        The request body must have been read. The task is killed if the client disconnects.
        """
        task = partial(run_with_write_limit, current_available_bytes.get(), task)
        disconnect = asyncio.create_task(_wait_for_disconnect(current_receive.get()))
        if self._niceness is not None:
            task = partial(self._run_in_subprocess, task, disconnect.done)
        try:
            async with current_limiter.get().compute_slots:
                return await to_thread.run_sync(task, limiter=self._limiter)
        finally:
            disconnect.cancel()

    async def parse_body[Result](
        self, parse: Callable[[bytes], Result], chunks: list[bytes]
    ) -> Result:
        """Run `parse` on a body. `chunks` are joined in the subprocess, off the event loop."""
        return await self.run(partial(_join_and_parse, parse, chunks))

    def close(self) -> None:
        self._is_open = False
        while self._idle_processes:
            self._idle_processes.pop().close()

    def _run_in_subprocess[Result](
        self, task: Callable[[], Result], is_disconnected: Callable[[], bool]
    ) -> Result:
        if is_disconnected():
            raise ClientDisconnect
        try:
            process = self._idle_processes.pop()
        except IndexError:
            process = self._start_process()
        # Start a spare when one client is at its limit, so the next client need not wait for it.
        if not self._idle_processes and self._process_count == MAX_CONCURRENT_COMPUTATIONS:
            self._idle_processes.append(self._start_process())
        try:
            return process.run_task(
                task, lambda: self._is_open and not is_disconnected(), self._timeout_seconds
            )
        except ChildTimeoutError as error:
            detail = f"{error} Send less data per request (SOILCAL_READER_TIMEOUT_SECONDS)."
            raise LimitError("reader_timeout", detail) from error
        except ChildDiedError as error:
            if is_disconnected():
                raise ClientDisconnect from error
            raise
        finally:
            self._idle_processes.append(process)

    def _start_process(self) -> ChildProcess:
        self._process_count += 1
        return ChildProcess("service.api.predictions.tasks", self._niceness or 0)


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _join_and_parse[Result](parse: Callable[[bytes], Result], chunks: list[bytes]) -> Result:
    body = b"".join(chunks)
    chunks.clear()
    return parse(body)
