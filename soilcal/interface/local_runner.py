"""Execution of a plan's tasks in a local thread pool."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from soilcal.core.numerics.compile_notice import COMPILE_NOTICE, notify_on_compile
from soilcal.plans.base import Plan


def run_plan(plan: Plan, workers: int | None, progress: bool) -> bytes:
    """Run `plan` and return its serialised result.

    Threads are sufficient, because the kernels and the linear algebra release the GIL.
    """
    progress_bar = tqdm(
        total=sum(plan.stages.values()), disable=not progress, leave=False, delay=0.5
    )
    with (
        progress_bar,
        notify_on_compile(lambda: tqdm.write(COMPILE_NOTICE, sys.stderr) if progress else None),
        ThreadPoolExecutor(workers or os.cpu_count()) as pool,
        threadpool_limits(1),
    ):

        def map_tasks(run_task: Callable[[int], bytes], task_indices: range) -> Iterator[bytes]:
            for output in pool.map(run_task, task_indices):
                progress_bar.update()
                yield output

        return plan.run_locally(map_tasks)
