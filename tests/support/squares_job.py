"""A job kind with scripted faults, for tests of the task queue and the runners."""

import ctypes
import errno
import os
import signal
from pathlib import Path

from pydantic import BaseModel

from models_store.access.keys import Identity
from models_store.jobs import lifecycle
from models_store.tables.jobs import Job
from soilcal.core.errors import InputError
from worker.jobs.base import JobHandler

OWNER = Identity("key", "laboratory", "calibrate")


class SquaresJobSpec(BaseModel):
    count: int
    log: Path
    faults: list[str | int]


class SquaresJobResult(BaseModel):
    sum: int


class SquaresHandler(JobHandler):
    """A job that sums squares. Task 0 logs its process id, and injects the spec's next fault."""

    kind = "squares"
    spec_type = SquaresJobSpec

    def configure_tasks(self):
        self.stages = {"square": self.spec.count, "sum": 1}

    def run_task(self, stage, task_index, read_output):
        if stage == "sum":
            return b"%d" % sum(
                int(read_output("square", index)) for index in range(self.spec.count)
            )
        if task_index == 0:
            log = self.spec.log
            attempt_count = len(log.read_text().split())
            with log.open("a") as file:
                print(os.getpid(), file=file)
            for fault in self.spec.faults[attempt_count:][:1]:
                inject_fault(fault)
        return b"%d" % task_index**2

    def finalize_job(self, session, job, output):
        return SquaresJobResult(sum=int(output.data))


def inject_fault(fault):
    match fault:
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "input_error":
            raise InputError("scripted_error", "The spec requested this error.")
        case "disk_full":
            raise OSError(errno.ENOSPC, "No space left on device")
        case seconds:
            ctypes.PyDLL(None).sleep(seconds)  # PyDLL keeps the GIL, as cubist does.


def submit_squares_job(store, log_path, count=3, faults=(), client=OWNER.client):
    log_path.touch()
    handler = SquaresHandler(store, SquaresJobSpec(count=count, log=log_path, faults=faults))
    owner = Identity("key", client, "calibrate")
    with store.write() as session:
        return lifecycle.create_job(
            session,
            handler.kind,
            handler.spec_json,
            handler.stages,
            owner,
            layout=handler.layout_hash,
        ).id


def get_job(store, job_id):
    with store.read() as session:
        return session.get(Job, job_id)
