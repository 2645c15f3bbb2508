"""A thread that calls a function periodically, and survives database and Redis outages."""

import logging
import threading
from collections.abc import Callable
from typing import Self

log = logging.getLogger(__name__)

RETRY_SECONDS = 1


class PeriodicThread:
    """A thread that calls `callback` every `interval_seconds`.

    The next call is immediate after `wake()`, or if `callback` returns True.
    """

    def __init__(self, callback: Callable[[], bool | None], interval_seconds: float) -> None:
        self._callback, self._interval_seconds = callback, interval_seconds
        self._wake_event, self._stop_event = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake_event.set()

    def stop(self) -> None:
        self._stop_event.set()
        self.wake()
        self._thread.join()

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            try:
                if not self._callback():
                    self._wake_event.wait(self._interval_seconds)
                    self._wake_event.clear()
            except Exception as error:
                log.warning("will try again after %s: %s", type(error).__name__, error)
                self._stop_event.wait(RETRY_SECONDS)
