"""Runs Cubist's C code in a child process, which is restarted to release leaked memory.

Each fit leaks its workspace, megabytes on wide data, and a search makes hundreds of fits. This
file is also the child's main program, so it imports nothing from soilcal.
"""

import atexit
import marshal
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any

MAX_LEAKED_BYTES = 2**27


def run_cubist(arguments: dict[str, Any], samples: int, bands: int) -> tuple[bytes, bytes]:
    """Call Cubist's C entry point with `arguments` and return its model file and report."""
    leaked_bytes = 50_000 + 4 * samples * bands + 20 * bands**2
    return _get_runner(os.getpid()).run(arguments, leaked_bytes)


@cache
def _get_runner(process_id: int) -> _Runner:
    """Return this process's runner. A forked process must not share its parent's pipes."""
    runner = _Runner()
    atexit.register(runner.stop)
    return runner


class _Runner:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.child: Any = None
        self.leaked_bytes = 0

    def run(self, arguments: dict[str, Any], leaked_bytes: int) -> tuple[bytes, bytes]:
        with self.lock:
            if self.child is None or self.child.poll() is not None:
                self.stop()
                command = [sys.executable, "-P", __file__]
                self.child = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
                )
            try:
                marshal.dump(arguments, self.child.stdin)
                self.child.stdin.flush()
                result = marshal.load(self.child.stdout)
            except (EOFError, BrokenPipeError) as error:
                raise RuntimeError("The Cubist process exited; it may be out of memory.") from error
            except BaseException:
                # Stop the child, so that the next call does not read the interrupted fit's result.
                self.stop()
                raise
            self.leaked_bytes += leaked_bytes
            if self.leaked_bytes > MAX_LEAKED_BYTES:
                self.stop()
            return result

    def stop(self) -> None:
        child, self.child, self.leaked_bytes = self.child, None, 0
        if child:
            with suppress(BrokenPipeError), child:
                child.kill()


def _serve_requests() -> None:
    from _cubist import _cubist

    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            marshal.dump(_cubist(**marshal.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve_requests()
