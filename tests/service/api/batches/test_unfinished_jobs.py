"""Batches and runs whose jobs are unfinished. The tests execute each task themselves."""

import polars as pl
import pytest
from sqlalchemy import func, select

from benchmarks.harness import simulated
from models_store.errors import NotFoundError
from models_store.jobs import task_queue
from models_store.results.job_sources import lock_job_sources
from models_store.tables.batches import Batch, BatchChunk, SampleResult
from models_store.tables.jobs import Job
from soilcal.prediction.batch import MAX_CHUNK_SAMPLES
from tests.support.batch_requests import submit_batch, wait_for_batch
from tests.support.manual_workers import run_idle_service
from worker.jobs.handlers import JOB_HANDLERS
from worker.runtime.task_execution import execute_task


@pytest.fixture(scope="module")
def idle_service(tmp_path_factory, postgres):
    """A service with a model and no workers, and its store."""
    with run_idle_service(tmp_path_factory.mktemp("idle"), postgres.create_database()) as service:
        yield service


def run_next_task(store, repeat_count=1):
    if claimed := task_queue.claim_next_task(store):
        for _ in range(repeat_count):
            execute_task(store.settings, JOB_HANDLERS[claimed[0]], claimed[1])
    return claimed


def count_rows(store, table, batch_id):
    with store.read() as session:
        return session.scalar(select(func.count()).where(table.batch == batch_id))


def submit_two_chunks(admin):
    body = simulated.make_json_samples(simulated.make_soil_table(MAX_CHUNK_SAMPLES + 1))
    return submit_batch(admin, "m", body)


@pytest.fixture
def partial_job(idle_service):
    """A batch job with one of its two chunks predicted."""
    admin, store = idle_service
    job = submit_two_chunks(admin).json()
    run_next_task(store)
    assert count_rows(store, SampleResult, job["spec"]["batch"]) == MAX_CHUNK_SAMPLES
    yield job
    admin.http.post(f"/v1/jobs/{job['id']}/cancel")


def test_unfinished_batch_is_hidden(idle_service, partial_job):
    admin, batch_id = idle_service[0], partial_job["spec"]["batch"]
    assert admin.get("/v1/results", batch=batch_id)["total"] == 0
    assert batch_id not in [batch["id"] for batch in admin.get("/v1/batches")["items"]]
    assert admin.http.get(f"/v1/batches/{batch_id}/results").status_code == 404


def test_cancelled_batch_leaves_no_rows(idle_service, partial_job):
    (admin, store), batch_id = idle_service, partial_job["spec"]["batch"]
    admin.post(f"/v1/jobs/{partial_job['id']}/cancel")
    assert count_rows(store, SampleResult, batch_id) == count_rows(store, BatchChunk, batch_id) == 0


def test_repeated_task_writes_its_results_once(idle_service):
    admin, store = idle_service
    response = submit_two_chunks(admin)
    while run_next_task(store, repeat_count=2):
        pass
    batch = admin.get(wait_for_batch(admin, response))
    assert count_rows(store, SampleResult, batch["id"]) == MAX_CHUNK_SAMPLES + 1
    assert sum(batch["statuses"].values()) == MAX_CHUNK_SAMPLES + 1


def submit_run(admin, **fields):
    table = simulated.make_soil_table().with_columns(longitude=9.5, latitude=48.0)
    form = simulated.make_csv_form(table, **fields)
    return admin.request("POST", "/v1/veris/runs", **form).json()


def test_cancelled_run_is_not_listed(idle_service):
    admin, store = idle_service
    job = submit_run(admin, model="m")
    admin.post(f"/v1/jobs/{job['id']}/cancel")
    assert not run_next_task(store)
    assert job["spec"]["run"] not in [run["id"] for run in admin.get("/v1/veris/runs")["items"]]


def test_run_is_in_use_until_its_prediction_is_cancelled(idle_service):
    admin, store = idle_service
    run = f"/v1/veris/runs/{submit_run(admin)['spec']['run']}"
    run_next_task(store)

    job = admin.post(f"{run}/predictions", {"model": "m"})

    assert admin.http.delete(run).json()["code"] == "in_use"
    admin.post(f"/v1/jobs/{job['id']}/cancel")
    assert admin.get(run)["predictions"] == []
    assert admin.http.delete(run).status_code == 204


def create_georeferenced_source(admin, store, collection):
    """Create a finished run or batch whose samples lie on a grid, and return its URL path."""
    index = pl.int_range(40)
    table = simulated.make_soil_table().with_columns(
        longitude=9.5 + index % 8 / 5000, latitude=48 + index // 8 / 5000
    )
    job = admin.request("POST", collection, **simulated.make_csv_form(table, model="m")).json()
    while run_next_task(store):
        pass
    return f"{collection}/{job['spec'][job['kind']]}"


def assert_in_use_until_cancelled(admin, path, job):
    response = admin.http.delete(path)
    assert (response.status_code, response.json()["code"]) == (409, "in_use")
    assert job["id"] in response.json()["detail"]
    admin.post(f"/v1/jobs/{job['id']}/cancel")
    assert admin.http.delete(path).status_code == 204


@pytest.mark.parametrize("collection", ["/v1/veris/runs", "/v1/batches"])
def test_the_source_of_a_queued_map_is_not_deleted(idle_service, collection):
    admin, store = idle_service
    path = create_georeferenced_source(admin, store, collection)
    assert_in_use_until_cancelled(admin, path, admin.post(f"{path}/maps", {}))


def test_run_with_a_queued_calibration_cannot_be_deleted(idle_service):
    admin, store = idle_service
    path = create_georeferenced_source(admin, store, "/v1/veris/runs")
    cores = simulated.make_soil_table().select("sample_id", "SOC").with_row_index()
    sites = [
        {"id": name, "longitude": 9.5 + n % 8 / 5000, "latitude": 48 + n // 8 / 5000}
        | {"values": {"SOC": value}}
        for n, name, value in cores.rows()
    ]
    job = admin.post(f"{path}/calibrations", {"model": "field", "sites": sites})
    assert_in_use_until_cancelled(admin, path, job)


def test_batch_with_a_queued_replay_cannot_be_deleted(idle_service):
    admin, store = idle_service
    admin.post(
        "/v1/calibrations",
        simulated.make_calibration_request(
            simulated.upload_dataset(admin, simulated.make_soil_table()), "m"
        ),
    )
    path = create_georeferenced_source(admin, store, "/v1/batches")
    assert_in_use_until_cancelled(admin, path, admin.post("/v1/models/m/versions/2/replays", {}))


def test_a_job_is_refused_if_its_batch_is_deleted_during_submission(idle_service):
    admin, store = idle_service
    path = create_georeferenced_source(admin, store, "/v1/batches")
    batch_id = path.rpartition("/")[2]
    with pytest.raises(NotFoundError), store.write() as session:
        session.get_one(Batch, batch_id).ready = False
        lock_job_sources(session, Job(id="new", spec={"batch": batch_id}))
