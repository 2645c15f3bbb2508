"""A subprocess for tasks that may crash, hold the GIL or have to be killed.

Tasks and results cross a private pipe as pickles; none is ever stored or taken from a user.
"""

import gc
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace
from typing import Any

POLL_SECONDS = 0.25
THREAD_LIMIT_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


class ChildDiedError(Exception):
    """The process exited without returning a result."""


class ChildTimeoutError(ChildDiedError):
    """The process was killed because the task exceeded its timeout."""


class ChildProcess:
    """A subprocess that runs one task at a time. It is reused, so modules are imported once."""

    def __init__(self, preload_module: str, niceness: int) -> None:
        self._arguments = [preload_module, str(niceness), str(os.getpid())]
        self._io_executor = ThreadPoolExecutor(1, thread_name_prefix="child")
        self._process = self._start_process()

    def run_task[Answer](
        self,
        task: Callable[[], Answer],
        should_continue: Callable[[], bool] = lambda: True,
        timeout_seconds: float = math.inf,
    ) -> Answer:
        """Run a picklable task in the process, and return its result.

        The process is killed when `should_continue` returns false or `timeout_seconds` elapse.
        """
        deadline = time.monotonic() + timeout_seconds
        if self._process.poll() is not None:
            self._restart_process()
        future = self._io_executor.submit(self._send_and_receive, _pickle_in_chunks(task))
        while not wait([future], POLL_SECONDS).done:
            should_stop = time.monotonic() > deadline or not should_continue()
            # `should_continue` is also false once the task has finished: wait for its result.
            if should_stop and not wait([future], POLL_SECONDS).done:
                self._kill_process_group()
        try:
            result, error = future.result()
        except (EOFError, OSError, pickle.UnpicklingError) as pipe_error:
            exit_code = self._restart_process()
            if time.monotonic() > deadline:
                raise ChildTimeoutError(
                    f"Processing exceeded the timeout of {timeout_seconds:g} seconds."
                ) from pipe_error
            raise ChildDiedError(
                f"The process ended with code {exit_code}; it may have run out of memory."
            ) from pipe_error
        if error:
            raise error
        return result

    def close(self) -> None:
        self._stop_process()
        self._io_executor.shutdown()

    def _send_and_receive(self, request: list[bytes]) -> tuple[Any, Exception | None]:
        request_pipe, response_pipe = self._process.stdin, self._process.stdout
        assert request_pipe and response_pipe
        request_pipe.writelines(request)
        request_pipe.flush()
        return pickle.load(response_pipe)

    def _start_process(self) -> subprocess.Popen[bytes]:
        # A separate process group, so that Ctrl-C reaches only the parent, which requeues the task.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | dict.fromkeys(THREAD_LIMIT_VARIABLES, "1")
            | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            process_group=0,
        )

    def _kill_process_group(self) -> None:
        """Kill the process and every subprocess that its task started."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _stop_process(self) -> int:
        with suppress(BrokenPipeError), self._process:
            self._kill_process_group()
        return self._process.wait()

    def _restart_process(self) -> int:
        exit_code = self._stop_process()
        self._process = self._start_process()
        return exit_code


def _pickle_in_chunks(task: Callable[[], Any]) -> list[bytes]:
    """Pickle `task` in chunks, so that a large body is not copied while holding the GIL."""
    chunks: list[bytes] = []
    pickle.dump(task, SimpleNamespace(write=chunks.append))
    return chunks


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(POLL_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def _run_and_pickle(task: Callable[[], Any]) -> bytes:
    try:
        return pickle.dumps((task(), None))
    except Exception as error:
        error.add_note(traceback.format_exc())
        with suppress(Exception):
            pickle.loads(payload := pickle.dumps((None, error)))
            return payload
        return pickle.dumps((None, RuntimeError(traceback.format_exc())))


def _serve_tasks(preload_module: str, niceness: str, parent_pid: str) -> None:
    os.nice(int(niceness))
    threading.Thread(target=_exit_with_parent, args=(int(parent_pid),), daemon=True).start()
    # Redirect stdout to stderr, so that a library's output cannot corrupt the response pipe.
    response_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Imports create almost no garbage, and collecting during them is slow.
    gc.disable()
    import_module(preload_module)
    gc.freeze()
    gc.enable()
    with suppress(EOFError, BrokenPipeError):
        while True:
            response_pipe.write(_run_and_pickle(pickle.load(sys.stdin.buffer)))
            response_pipe.flush()


if __name__ == "__main__":
    _serve_tasks(*sys.argv[1:])
