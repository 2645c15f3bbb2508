import psutil
import pytest

from benchmarks.harness.servers import wait_until
from models_store.db.queries import get_or_raise
from models_store.jobs import lifecycle
from models_store.maintenance.migration import migrate_database
from models_store.settings import Settings
from models_store.store import Store
from models_store.tables.jobs import Job
from tests.support.squares_job import SquaresHandler, get_job, submit_squares_job
from worker.jobs.handlers import JOB_HANDLERS
from worker.runtime.embedded import run_embedded_workers


@pytest.fixture(scope="module")
def worker_store(tmp_path_factory):
    store = Store(Settings(home=tmp_path_factory.mktemp("home"), lease_seconds=1.5, max_attempts=2))
    migrate_database(store)
    with pytest.MonkeyPatch.context() as patch, run_embedded_workers(store, workers=1):
        patch.setitem(JOB_HANDLERS, SquaresHandler.kind, SquaresHandler)
        yield store


def wait_for_job(store, job_id):
    wait_until(lambda: get_job(store, job_id).finished_at)
    return get_job(store, job_id)


@pytest.mark.parametrize(
    ("faults", "expected_attempts", "expected_result", "expected_code"),
    [
        pytest.param([3], 1, {"sum": 5}, None, id="the GIL is held for two leases"),
        pytest.param(["disk_full"] * 2, 3, {"sum": 5}, None, id="a full disk costs no attempt"),
        pytest.param(["crash"], 2, {"sum": 5}, None, id="a crash repeats the task"),
        pytest.param(["crash"] * 9, 2, None, "unit_crashed", id="endless crashes fail the job"),
        pytest.param(
            ["input_error"], 1, None, "scripted_error", id="an InputError fails it at once"
        ),
    ],
)
def test_task_fault_handling(
    worker_store, tmp_path, faults, expected_attempts, expected_result, expected_code
):
    job = wait_for_job(
        worker_store, submit_squares_job(worker_store, tmp_path / "log", faults=faults)
    )

    assert (job.result, job.error and job.error["code"]) == (expected_result, expected_code)
    assert len((tmp_path / "log").read_text().split()) == expected_attempts


def test_runner_recovers_after_cancellation(worker_store, tmp_path):
    job_id = submit_squares_job(worker_store, tmp_path / "log", faults=[3600])
    pid = int(wait_until((tmp_path / "log").read_text))

    with worker_store.write() as session:
        lifecycle.cancel_job(session, get_or_raise(session, Job, job_id, lock=True))

    wait_until(lambda: not psutil.pid_exists(pid))
    next_job_id = submit_squares_job(worker_store, tmp_path / "next")
    assert wait_for_job(worker_store, next_job_id).result == {"sum": 5}
    assert get_job(worker_store, job_id).status == "cancelled"
