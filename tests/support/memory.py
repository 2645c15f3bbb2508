"""Peak memory of a function, measured where no other test's threads can allocate."""

import gc
import tracemalloc
from contextlib import closing
from functools import partial

from worker.runtime.child_process import ChildProcess


def measure_peak_bytes(*functions):
    """Return each picklable function's peak of traced allocations, from one fresh process."""
    with closing(ChildProcess(__name__, niceness=0)) as child:
        return [child.run_task(partial(_trace_allocations, function)) for function in functions]


def _trace_allocations(function):
    function()  # Imports and caches are filled by the first call.
    gc.collect()
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes
