"""Background compilation of Numba kernels, which otherwise compile on first use."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numba

import soilcal
from models_store.settings import Settings
from worker.jobs.base import RELEASE
from worker.runtime.child_process import ChildDiedError, ChildProcess

log = logging.getLogger(__name__)

LOWEST_PRIORITY = 19


@contextmanager
def precompile_in_background(settings: Settings) -> Iterator[None]:
    """Compile the kernels at the lowest CPU priority, until done or until the block exits."""
    stop_event = threading.Event()
    if settings.precompile and not _get_marker_path().exists():
        threading.Thread(target=_compile_in_subprocess, args=(stop_event,), daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


def _get_marker_path() -> Path:
    """Return the completion marker's path, in the cache directory so that it is cleared too."""
    cache_directory = os.environ.get("NUMBA_CACHE_DIR") or Path(soilcal.__file__).with_name(
        "__pycache__"
    )
    return Path(cache_directory, f"compiled-{RELEASE}-numba-{numba.__version__}")


def _compile_in_subprocess(stop_event: threading.Event) -> None:
    log.info("compiling kernels in the background")
    with closing(ChildProcess(__name__, LOWEST_PRIORITY)) as child, suppress(ChildDiedError):
        child.run_task(_compile_kernels, lambda: not stop_event.is_set())
        log.info("kernels are compiled")


def _compile_kernels() -> None:
    from soilcal.precompile import precompile_kernels

    precompile_kernels()
    with suppress(OSError):  # Without the marker, the next start checks the cache again.
        _get_marker_path().touch()
