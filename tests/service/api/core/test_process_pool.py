"""Pool subprocesses stop at their timeout, and when the client disconnects."""

import asyncio
import os
import time
from contextlib import closing
from functools import partial

import pytest
from starlette.requests import ClientDisconnect

from service.api.core.concurrency_limits import ClientLimiter, current_limiter, current_receive
from service.api.core.process_pool import ProcessPool
from soilcal.core.errors import LimitError

ENDLESS_TASK = partial(time.sleep, 3600)


async def run_task(pool, task, disconnect_after_seconds=3600):
    async def receive():
        await asyncio.sleep(disconnect_after_seconds)
        return {"type": "http.disconnect"}

    current_limiter.set(ClientLimiter())
    current_receive.set(receive)
    return await pool.run(task)


def test_a_task_is_killed_at_its_timeout():
    with (
        closing(ProcessPool(0, timeout_seconds=0.5)) as pool,
        pytest.raises(LimitError, match=r"timeout of 0\.5 seconds"),
    ):
        asyncio.run(run_task(pool, ENDLESS_TASK))


def test_a_task_is_killed_when_its_client_disconnects():
    async def disconnect_during_task(pool):
        first_pid = await run_task(pool, os.getpid)
        with pytest.raises(ClientDisconnect):
            await run_task(pool, ENDLESS_TASK, disconnect_after_seconds=1)
        return first_pid, await run_task(pool, os.getpid)

    with closing(ProcessPool(0)) as pool:
        first_pid, next_pid = asyncio.run(disconnect_during_task(pool))

    assert next_pid != first_pid
