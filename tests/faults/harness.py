"""Seeded fault injection under a workload, and the invariants that must hold afterwards."""

import hashlib
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from sqlalchemy import func, select

from benchmarks.harness.servers import wait_until
from benchmarks.harness.simulated import make_json_samples
from models_store.maintenance.blob_ownership import get_referenced_blobs
from models_store.maintenance.snapshot import open_snapshot
from models_store.tables import Base
from models_store.tables.jobs import Job, Task
from tests.faults import faults
from tests.faults.workload import NEW_SOILS, SERVING_MODEL, Workload

CLIENT_COUNT = 2
MAX_FAULT_SECONDS = 0.6
# The rows that one round of the workload adds.
ROWS_PER_ROUND = Counter(datasets=2, versions=2, batches=1, tests=1, runs=1, maps=1, jobs=6)
COUNTED_TABLES = (*ROWS_PER_ROUND, "units", "job_inputs", "job_versions")


def inject_faults(deployment, expected, weights, count, seed):
    """Inject `count` faults, one of each kind first and then by `weights`. Return statistics."""
    random, workload, store = Random(seed), Workload(deployment.client), deployment.store
    weighted_faults = list(Counter(weights).elements())
    schedule = random.sample(list(weights), len(weights))
    while len(schedule) < count:
        schedule += random.sample(weighted_faults, len(weighted_faults))
    del schedule[count:]
    workload.calibrate_model(SERVING_MODEL, 0)
    initial_rows, extra_jobs, progress, affected_jobs = count_rows(store), [], None, Counter()

    with ThreadPoolExecutor(CLIENT_COUNT + 1) as pool:
        clients = [workload.as_client(f"client-{n}") for n in range(CLIENT_COUNT)]
        work_futures = [
            pool.submit(workload_client.run_until_stopped, n, expected)
            for n, workload_client in enumerate(clients)
        ]
        predict_future = pool.submit(workload.predict_until_stopped, expected[0]["predictions"])

        def get_progressing_job_kinds(fault):
            for client in (*work_futures, predict_future):
                if client.done():
                    client.result()
            running = list_running_jobs(store)
            if fault is faults.upgrade_workers:
                running = [job for job in running if len(job.stages) > 1 and job.units_done]
            return get_last_progress_time(store) != progress and {job.kind for job in running}

        try:
            for number, fault in enumerate(schedule, 1):
                affected_jobs.update(
                    wait_until(partial(get_progressing_job_kinds, fault), timeout_seconds=600)
                )
                print(f"{time.strftime('%X')} fault {number}: {fault.__name__}", flush=True)
                with fault(deployment, random):
                    if fault in faults.REDIS_OUTAGES:
                        extra_jobs.append(submit_without_resending(deployment.client))
                    time.sleep(random.uniform(0, MAX_FAULT_SECONDS))
                progress = get_last_progress_time(store)
        finally:
            workload.stopping.set()
    rounds = sum(client.result() for client in work_futures)
    for job in extra_jobs:
        workload.wait_for_result(job)

    expected_rows = Counter(
        {table: rounds * row_count for table, row_count in ROWS_PER_ROUND.items()}
    )
    expected_rows += Counter(batches=len(extra_jobs), jobs=len(extra_jobs))
    assert count_rows(store) - initial_rows == expected_rows
    assert_blobs_intact(store)
    logs = "".join(process.log.read_text() for process in deployment.processes)
    return {
        "faults": dict(Counter(fault.__name__ for fault in schedule)),
        "jobs affected": dict(affected_jobs),
        "rounds": rounds,
        "jobs": expected_rows["jobs"],
        "predictions": predict_future.result(),
        "tasks repeated": len(re.findall(r'"task done".*"attempt":(?!1,)', logs)),
        "jobs restarted": logs.count("job restarted"),
        "requests resent": dict(workload.resent),
    }


def submit_without_resending(client):
    samples = make_json_samples(NEW_SOILS)
    assert client.post(f"/v1/models/{SERVING_MODEL}/predict", samples)["results"]
    return client.post("/v1/batches", samples | {"model": SERVING_MODEL})


def list_running_jobs(store):
    with store.read() as session:
        return session.scalars(select(Job).join(Task).where(Task.status == "running")).all()


def get_last_progress_time(store):
    with store.read() as session:
        return session.scalar(select(func.max(Job.advanced_at)).where(Job.units_done > 0))


def count_rows(store):
    with store.read() as session:
        assert not session.scalar(select(Job.id).where(Job.finished_at.is_(None)))
        counts = (select(func.count()).select_from(Base.metadata.tables[t]) for t in COUNTED_TABLES)
        return Counter(dict(zip(COUNTED_TABLES, map(session.scalar, counts), strict=True)))


def assert_blobs_intact(store):
    """Assert that each blob matches its SHA-256, and that each referenced blob exists."""
    with open_snapshot(store) as connection:
        referenced, files = get_referenced_blobs(connection), list(store.blobs.iter_paths())
        assert all(hashlib.sha256(file.read_bytes()).hexdigest() == file.name for file in files)
    assert referenced and referenced <= {file.name for file in files}
