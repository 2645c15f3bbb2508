from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update
from sqlalchemy.exc import DBAPIError, OperationalError

from benchmarks.harness.servers import wait_until
from models_store.db.queries import get_or_raise
from models_store.errors import is_database_unavailable
from models_store.jobs import task_queue
from models_store.maintenance.migration import migrate_database
from models_store.settings import Settings
from models_store.store import Store
from models_store.tables.base import get_utc_now
from models_store.tables.jobs import Job, Task
from tests.support.squares_job import SquaresHandler, get_job, submit_squares_job
from worker.runtime.task_execution import execute_task


def expire_leases(store):
    with store.write() as session:
        session.execute(update(Task).values(held_until=get_utc_now() - timedelta(minutes=1)))
    task_queue.release_expired_claims(store)


def test_each_task_is_claimed_once(store, tmp_path):
    submit_squares_job(store, tmp_path / "log", count=40)
    with ThreadPoolExecutor(4) as pool:
        claimed = list(pool.map(task_queue.claim_next_task, [store] * 50))
    assert sorted(claim.number for _, claim in filter(None, claimed)) == list(range(40))


def test_job_with_less_compute_time_runs_first(store, tmp_path):
    large = submit_squares_job(store, tmp_path / "log", count=100)
    with store.write() as session:
        session.get(Job, large).seconds = 60
    small = submit_squares_job(store, tmp_path / "log")
    assert [task_queue.claim_next_task(store)[1].job for _ in range(4)] == [small] * 3 + [large]


def test_expired_claim_cannot_complete_a_task(store, tmp_path):
    job = submit_squares_job(store, tmp_path / "log", count=1)
    _, expired_claim = task_queue.claim_next_task(store)
    expire_leases(store)
    _, new_claim = task_queue.claim_next_task(store)

    for claim, expected_count in ((expired_claim, 0), (new_claim, 1), (new_claim, 1)):
        execute_task(store.settings, SquaresHandler, claim)
        assert get_job(store, job).units_done == expected_count


def test_job_fails_after_max_expired_leases(store, tmp_path):
    job = submit_squares_job(store, tmp_path / "log", count=1)
    for _ in range(store.settings.max_attempts):
        task_queue.claim_next_task(store)
        expire_leases(store)
    assert "stopped responding" in get_job(store, job).error["detail"]
    assert task_queue.claim_next_task(store) is None


def run_next_task(store, handler_class=SquaresHandler):
    return execute_task(store.settings, handler_class, task_queue.claim_next_task(store)[1])


def test_clients_are_scheduled_round_robin(store, tmp_path):
    def submit_job(client):
        return submit_squares_job(store, tmp_path / "log", count=1, client=client)

    for _ in range(20):
        submit_job("bulk")
    run_next_task(store)
    later_jobs = [submit_job("laboratory"), submit_job("app")]
    client_order = []
    for _ in range(6):
        _, claim = task_queue.claim_next_task(store)
        execute_task(store.settings, SquaresHandler, claim)
        client_order.append(get_job(store, claim.job).client)

    assert client_order == ["laboratory", "app", "bulk"] * 2
    assert [get_job(store, job).status for job in later_jobs] == ["succeeded"] * 2


def test_client_with_fewest_running_tasks_runs_first(store, tmp_path):
    slow, quick = (submit_squares_job(store, tmp_path / "log", 9, client=name) for name in "ab")
    assert task_queue.claim_next_task(store)[1].job == slow
    for _ in range(3):
        run_next_task(store)
    assert get_job(store, quick).units_done == 3


def test_starved_filter_matches_short_jobs_of_idle_clients(store, tmp_path):
    def claim_starved_job():
        claimed = task_queue.claim_next_task(store, task_queue.IS_STARVED)
        return claimed and claimed[1].job

    running_job, long_job, short_job = (
        submit_squares_job(store, tmp_path / "log", client=name) for name in "abc"
    )
    with store.write() as session:
        session.execute(update(Job).where(Job.id != long_job).values(layout=""))
    assert claim_starved_job() is None
    assert task_queue.claim_next_task(store)[1].job == running_job
    assert [claim_starved_job(), claim_starved_job()] == [short_job, None]


class ReversedSquares(SquaresHandler):
    """Another release's layout of the job: the same number of tasks, in reverse order."""

    layout = "backwards"

    def run_task(self, stage, task_index, read_output):
        return super().run_task(stage, self.spec.count - 1 - task_index, read_output)


def backdate_job_progress(store):
    with store.write() as session:
        session.execute(update(Job).values(advanced_at=get_utc_now() - timedelta(hours=1)))


def test_job_restarts_when_the_layout_changes(store, tmp_path):
    job = submit_squares_job(store, tmp_path / "log", count=4)
    run_next_task(store)
    _, stale_claim = task_queue.claim_next_task(store)
    expire_leases(store)
    backdate_job_progress(store)

    assert run_next_task(store, ReversedSquares) == "restarted"
    assert get_job(store, job).units_done == 0
    new_claims = [task_queue.claim_next_task(store)[1] for _ in range(2)]
    execute_task(store.settings, SquaresHandler, stale_claim)
    for claim in new_claims:
        execute_task(store.settings, ReversedSquares, claim)
    for _ in range(3):
        run_next_task(store, ReversedSquares)

    assert get_job(store, job).result == {"sum": 0 + 1 + 4 + 9}


def test_job_with_recent_progress_is_not_restarted(store, tmp_path):
    job = submit_squares_job(store, tmp_path / "log", count=4)
    for _ in range(4):
        run_next_task(store)
        assert run_next_task(store, ReversedSquares) == "skipped"
    run_next_task(store)
    assert get_job(store, job).result == {"sum": 14}


def test_hung_worker_blocks_only_its_job_until_timeout(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr("models_store.store.MIN_IDLE_TIMEOUT_SECONDS", 1)
    store = Store(Settings(home=tmp_path, database_url=postgres.create_database(), lease_seconds=1))
    migrate_database(store)
    blocked_job = submit_squares_job(store, tmp_path / "log", count=2)
    _, claim = task_queue.claim_next_task(store)
    other_job = submit_squares_job(store, tmp_path / "log", client="another")

    with pytest.raises(DBAPIError) as error_info, store.write() as hung_session:
        task_queue.lock_claim(hung_session, claim)[0].units_done = 99
        hung_session.flush()
        assert [task_queue.claim_next_task(store)[1].job for _ in range(2)] == [other_job] * 2

        def is_reclaimed():
            task_queue.release_expired_claims(store)
            claimed = task_queue.claim_next_task(store, Job.id != other_job)
            return claimed and claimed[1].job == blocked_job

        wait_until(is_reclaimed, 20)

    assert is_database_unavailable(error_info.value) and get_job(store, blocked_job).units_done == 0
    store.engine.dispose()


def test_postgres_lock_wait_times_out(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr("models_store.db.database.LOCK_TIMEOUT_SECONDS", 0.1)
    migrate_database(
        store := Store(Settings(home=tmp_path, database_url=postgres.create_database()))
    )
    job = submit_squares_job(store, tmp_path / "log")
    with store.write() as lock_holder:
        get_or_raise(lock_holder, Job, job, lock=True)
        with pytest.raises(OperationalError, match="lock timeout"), store.write() as lock_waiter:
            get_or_raise(lock_waiter, Job, job, lock=True)
    store.engine.dispose()
