"""Fault injectors. Each fault lasts for a `with` block, and affects only its own deployment."""

import errno
import os
import signal
from contextlib import contextmanager, suppress
from datetime import timedelta

import psutil
import psycopg
import pytest
import redis
from celery import Celery
from sqlalchemy import select

from benchmarks.harness.servers import ROOT, SMALL_DISK_BYTES
from models_store.jobs import task_queue
from models_store.maintenance.garbage_collection import collect_garbage
from models_store.tables.base import get_utc_now
from models_store.tables.jobs import Job, Task
from worker.runtime.celery_app import QUEUE_NAME, TASK_NAME


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def list_job_processes(deployment):
    parents = deployment.workers or [deployment.api]
    return [
        child
        for parent in parents
        for child in parent.list_descendants("worker.runtime.task_runner")
    ]


def sample_one(processes, random):
    return random.sample(processes, min(len(processes), 1))


@contextmanager
def suspend_processes(processes):
    def send_signal(signal_number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)

    send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        send_signal(signal.SIGCONT)


@contextmanager
def kill_job_process(deployment, random):
    kill_all(sample_one(list_job_processes(deployment), random))
    yield


def suspend_job_process(deployment, random):
    return suspend_processes(sample_one(list_job_processes(deployment), random))


@contextmanager
def expire_leases(deployment, random):
    """Expire the leases of live workers, which then return their results late."""
    with deployment.store.write() as session:
        running = select(Task).where(task_queue.IS_RUNNING).with_for_update(skip_locked=True)
        for task in session.scalars(running):
            task.held_until = get_utc_now() - timedelta(hours=1)
    task_queue.release_expired_claims(deployment.store)
    yield


@contextmanager
def block_job_rows(deployment, random):
    with deployment.store.write() as session:
        running = select(Job).where(Job.status == "running")
        session.scalars(running.with_for_update(key_share=True, skip_locked=True)).all()
        yield


@contextmanager
def collect_garbage_now(deployment, random):
    collect_garbage(deployment.store, immediate=True)
    yield


@contextmanager
def upgrade_workers(deployment, random):
    """Restart the workers one by one as a new release, which changes every job's layout."""
    release = deployment.api.log.with_name(f"release-{(number := random.getrandbits(32))}")
    (metadata_directory := release / f"soilcal-{number}.dist-info").mkdir(parents=True)
    (metadata_directory / "METADATA").write_text(f"Name: soilcal\nVersion: {number}\n")

    def restart_as_new_release(process):
        process.kill()
        process.options["env"] = deployment.env | {"PYTHONPATH": f"{release}{os.pathsep}{ROOT}"}
        process.start()

    first, *others = deployment.workers or [deployment.api]
    restart_as_new_release(first)
    yield
    for process in others:
        restart_as_new_release(process)


@contextmanager
def kill_readers(deployment, random):
    kill_all(deployment.api.list_descendants("service.api.predictions.tasks"))
    yield


@contextmanager
def kill_api(deployment, random):
    deployment.api.kill()
    yield
    deployment.api.start()


@contextmanager
def fill_disk(deployment, random):
    home = deployment.settings["home"]
    assert home.is_mount(), "only a disk of our own may be filled"
    filler = home / "filler"
    try:
        with filler.open("wb", buffering=0) as file, pytest.raises(OSError) as refusal:
            for _ in range(SMALL_DISK_BYTES // 2**20 + 1):
                file.write(bytes(2**20))
        assert refusal.value.errno == errno.ENOSPC
        yield
    finally:
        filler.unlink()


@contextmanager
def kill_celery_child(deployment, random):
    kill_all(random.choice(deployment.workers).list_descendants("service.cli"))
    yield


def suspend_worker(deployment, random):
    return suspend_processes(random.choice(deployment.workers).list_descendants())


@contextmanager
def drop_connections(deployment, random):
    with psycopg.connect(deployment.settings["database_url"], autocommit=True) as connection:
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
    yield


@contextmanager
def kill_worker(deployment, random):
    worker = random.choice(deployment.workers)
    worker.kill()
    yield
    worker.start()


@contextmanager
def restart_postgres(deployment, random):
    # With SIGQUIT it ends without a checkpoint, and recovers as from a crash.
    deployment.postgres.stop(random.choice([signal.SIGINT, signal.SIGQUIT]))
    try:
        yield
    finally:
        deployment.postgres.start()


@contextmanager
def restart_redis(deployment, random):
    deployment.redis.kill()
    yield
    deployment.redis.start()


@contextmanager
def flush_redis(deployment, random):
    with redis.Redis.from_url(deployment.redis.url) as connection:
        connection.flushall()
    yield


def suspend_redis(deployment, random):
    return suspend_processes([deployment.redis.process])


@contextmanager
def deliver_twice(deployment, random):
    with Celery(broker=deployment.redis.url, set_as_current=False) as app:
        task_id = random.randbytes(16).hex()
        for _ in range(2):
            app.send_task(TASK_NAME, task_id=task_id, queue=QUEUE_NAME)
    yield


REDIS_OUTAGES = [restart_redis, suspend_redis]
# Each fault's relative frequency in a long run. It is lowest for those that restart Python.
EMBEDDED = {
    **dict.fromkeys([kill_api, upgrade_workers, kill_readers], 1),
    kill_job_process: 2,
    **dict.fromkeys([fill_disk, suspend_job_process, expire_leases], 8),
    **dict.fromkeys([block_job_rows, collect_garbage_now], 8),
}
CLUSTER = {
    **{kind: min(weight, 5) for kind, weight in EMBEDDED.items()},
    **dict.fromkeys([kill_celery_child, kill_worker, restart_postgres], 1),
    **dict.fromkeys([*REDIS_OUTAGES, flush_redis], 3),
    **dict.fromkeys([deliver_twice, suspend_worker, drop_connections], 5),
}
