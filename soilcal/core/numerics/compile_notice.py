"""Notification that kernels are being compiled, which happens on first use."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

COMPILE_NOTICE = "Compiling numerical kernels. This takes up to a minute, and only the first time."


def notify_on_compile(callback: Callable[[], None]) -> AbstractContextManager[object]:
    """Call `callback` once if any thread compiles a kernel while the context is active."""
    from numba.core import event  # Slow to import, and every command imports this module.

    call_once = cache(callback)

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            call_once()

        def on_end(self, _: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", Listener())
