"""Samples' idempotency keys and result cursors."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import Engine, delete, event, func, select, text, update

from benchmarks.harness.servers import wait_until
from benchmarks.harness.simulated import make_json_samples, make_soil_table
from models_store.jobs import lifecycle, task_queue
from models_store.results.sample_receipts import KeyInUseError, NewReceipt, insert_receipts
from models_store.tables.batches import Batch, BatchCounter, SampleReceipt
from models_store.tables.jobs import Job
from service.api.batches import service
from tests.support.batch_requests import parse_csv_rows, submit_batch
from tests.support.manual_workers import run_idle_service, run_job
from worker.jobs.handlers import JOB_HANDLERS
from worker.runtime.task_execution import execute_task

BODY = make_json_samples(make_soil_table(8))
SCANS = [scan | {"idempotency_key": f"k{index}"} for index, scan in enumerate(BODY["samples"])]


class FieldApp:
    """A client with a `predict` key of its own."""

    def __init__(self, admin, store, name):
        self.admin, self.store = admin, store
        key = admin.post("/v1/keys", {"client": name, "role": "predict"})["key"]
        self.headers = {"Authorization": f"Bearer {key}"}
        self.cursor = "0"

    def send_scans(self, scans, headers=None, **fields):
        body = BODY | {"samples": scans} | fields
        return submit_batch(self.admin, "m", body, headers=self.headers | (headers or {}))

    def queue_scans(self, scans, headers=None):
        response = self.send_scans(scans, headers)
        assert response.status_code == 202, response.text
        return response.json()

    def store_scans(self, scans, headers=None):
        job = self.queue_scans(scans, headers)
        run_job(self.store, job["id"])
        return job

    def get_results(self, **query):
        return self.admin.http.get("/v1/results", params=query, headers=self.headers).json()

    def poll_keys(self, **query):
        page = self.get_results(cursor=self.cursor, **query)
        self.cursor = page["next_cursor"]
        return [key for result in page["items"] for key in result["idempotency_keys"]]


@pytest.fixture(scope="module")
def sqlite_service(tmp_path_factory):
    with run_idle_service(tmp_path_factory.mktemp("sync"), None) as admin_and_store:
        yield admin_and_store


@pytest.fixture(scope="module")
def postgres_service(tmp_path_factory, postgres):
    url = postgres.create_database()
    with run_idle_service(tmp_path_factory.mktemp("sync"), url) as admin_and_store:
        yield admin_and_store


@pytest.fixture
def app(request, unique_name):
    database = getattr(request, "param", "sqlite")
    return FieldApp(*request.getfixturevalue(f"{database}_service"), unique_name)


on_postgres = pytest.mark.parametrize("app", ["postgres"], indirect=True)
on_both_databases = pytest.mark.parametrize("app", ["sqlite", "postgres"], indirect=True)


def get_indices(skipped_samples):
    return [sample["index"] for sample in skipped_samples]


@on_both_databases
def test_growing_queue_stores_each_scan_once(app):
    for count in (2, 2, 5, 3, 6):
        app.store_scans(SCANS[:count])
    assert app.poll_keys() == ["k0", "k1", "k2", "k3", "k4", "k5"]


def test_duplicate_names_its_result(app):
    first = app.store_scans(SCANS[:2])
    assert app.queue_scans([SCANS[2], SCANS[3], SCANS[1]])["duplicates"] == [
        {
            "index": 2,
            "idempotency_key": "k1",
            "batch": first["spec"]["batch"],
            "position": 1,
            "job": first["id"],
            "stored": True,
        }
    ]


def test_request_of_duplicates_returns_the_unfinished_job(app):
    unfinished = app.queue_scans(SCANS[:1])
    app.store_scans(SCANS[1:2])
    resend = app.queue_scans(SCANS[:2])
    assert resend["id"] == unfinished["id"]
    assert [sample["stored"] for sample in resend["duplicates"]] == [False, True]


def test_copy_within_a_request_is_a_duplicate(app):
    job = app.store_scans([SCANS[0], SCANS[1], SCANS[1]])
    (duplicate,) = job["duplicates"]
    assert (duplicate["index"], duplicate["job"], duplicate["position"]) == (2, job["id"], 1)
    assert [result["scans"] for result in app.get_results()["items"]] == [1, 1]


def test_key_of_another_sample_within_a_request_is_a_conflict(app):
    job = app.store_scans([SCANS[0], SCANS[1] | {"idempotency_key": "k0"}])
    assert get_indices(job["conflicts"]) == [1]
    assert [result["id"] for result in app.get_results()["items"]] == [SCANS[0]["id"]]


@pytest.mark.parametrize(
    "change",
    [{"id": "other"}, {"spectrum": SCANS[5]["spectrum"]}, {"depth_top_cm": 5}, {"instrument": "b"}],
    ids=lambda change: next(iter(change)),
)
def test_key_with_other_content_costs_that_sample_only(app, change):
    app.store_scans(SCANS[:1])
    job = app.store_scans([SCANS[0] | change, SCANS[1]])
    assert (get_indices(job["conflicts"]), job["duplicates"]) == ([0], [])
    assert app.poll_keys() == ["k0", "k1"]


def test_conflict_is_a_warning_of_the_batch(app):
    app.store_scans(SCANS[:1])
    job = app.store_scans([SCANS[0] | {"id": "other"}, SCANS[1]])
    (warning,) = app.admin.get(f"/v1/batches/{job['spec']['batch']}")["warnings"]
    assert warning["code"] == "idempotency_key_reused" and "k0" in warning["message"]


def test_request_of_conflicts_is_refused(app):
    app.store_scans(SCANS[:1])
    response = app.send_scans(SCANS[:1], model="other")
    assert (response.status_code, response.json()["code"]) == (409, "idempotency_key_reused")


@pytest.mark.parametrize("keys", [["k0", "k1"], ["k0"]], ids=["own keys", "shared key"])
def test_repeat_scans_are_averaged_once(app, keys):
    repeats = [SCANS[0], SCANS[1] | {"id": SCANS[0]["id"], "idempotency_key": keys[-1]}]
    app.store_scans(repeats)
    assert get_indices(app.store_scans(repeats)["duplicates"]) == [0, 1]
    (result,) = app.get_results()["items"]
    assert (result["scans"], result["idempotency_keys"]) == (2, keys)


def test_sample_without_a_key_is_always_stored(app):
    for _ in range(2):
        app.store_scans([SCANS[0], BODY["samples"][1]])
    assert app.get_results()["total"] == 3


def test_keys_are_scoped_to_the_client(app, unique_name):
    FieldApp(app.admin, app.store, f"{unique_name}-other").store_scans(SCANS[:1])
    app.store_scans(SCANS[:1])
    assert app.poll_keys() == ["k0"]


def cancel_job(app, job):
    app.admin.post(f"/v1/jobs/{job['id']}/cancel")


def fail_job(app, job):
    with app.store.write() as session:
        lifecycle.fail_job(session, session.get_one(Job, job["id"]), "unit_crashed", "It crashed.")


def delete_batch(app, job):
    run_job(app.store, job["id"])
    app.admin.request("DELETE", f"/v1/batches/{job['spec']['batch']}")


def mark_batch_deleted(app, job):
    run_job(app.store, job["id"])
    with app.store.write() as session:
        session.execute(update(Batch).where(Batch.job == job["id"]).values(ready=False))


@pytest.mark.parametrize("remove_batch", [cancel_job, fail_job, delete_batch, mark_batch_deleted])
def test_removed_batch_frees_its_keys(app, remove_batch):
    remove_batch(app, app.queue_scans(SCANS[:2]))
    assert app.store_scans(SCANS[:2])["duplicates"] == []
    assert app.poll_keys() == ["k0", "k1"]


def test_repeated_header_returns_the_first_job(app):
    app.store_scans(SCANS[:1])
    jobs = [app.store_scans(SCANS[:2], {"Idempotency-Key": "a"}) for _ in range(2)]
    assert jobs[0]["id"] == jobs[1]["id"]
    assert [get_indices(job["duplicates"]) for job in jobs] == [[0], [0, 1]]


@pytest.mark.parametrize("scan_count", [1, 3])
def test_header_with_other_samples_is_refused(app, scan_count):
    app.store_scans(SCANS[:2], {"Idempotency-Key": "a"})
    assert app.send_scans(SCANS[:scan_count], {"Idempotency-Key": "a"}).status_code == 409


@on_both_databases
def test_concurrent_resends_store_each_scan_once(app, monkeypatch):
    queues, build_submission = [SCANS[:4], SCANS[:4], SCANS[2:6], SCANS], service._build_submission
    barrier, calls = asyncio.Barrier(len(queues)), []

    async def build_after_all_lookups(*arguments):
        calls.append(arguments)
        if len(calls) <= len(queues):
            await barrier.wait()
        return await build_submission(*arguments)

    monkeypatch.setattr(service, "_build_submission", build_after_all_lookups)
    with ThreadPoolExecutor(len(queues)) as pool:
        jobs = list(pool.map(app.queue_scans, queues))
    for job in jobs:
        run_job(app.store, job["id"])
    assert sorted(app.poll_keys()) == [scan["idempotency_key"] for scan in SCANS]
    assert sum(len(job["duplicates"]) for job in jobs) == sum(map(len, queues)) - len(SCANS)


def has_blocked_transaction(store):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND "
    with store.read() as session:
        return session.scalar(text(query + "wait_event_type = 'Lock'"))


@on_postgres
def test_uncommitted_key_blocks_another_transaction(app):
    first, second = (app.queue_scans([scan])["spec"]["batch"] for scan in SCANS[:2])

    def insert_key(session, batch_id):
        insert_receipts(session.get_one(Batch, batch_id), [NewReceipt("new", 0, "f")], session)

    def commit_second_key():
        with app.store.write() as session:
            insert_key(session, second)

    with ThreadPoolExecutor(1) as pool, app.store.write() as session:
        insert_key(session, first)
        future = pool.submit(commit_second_key)
        wait_until(lambda: future.done() or has_blocked_transaction(app.store))
    assert isinstance(future.exception(), KeyInUseError)


@on_both_databases
def test_deleted_batch_leaves_no_receipts(app):
    delete_batch(app, job := app.queue_scans(SCANS))
    with app.store.read() as session:
        assert not session.scalar(
            select(func.count()).where(SampleReceipt.batch == job["spec"]["batch"])
        )


def test_exports_carry_the_keys(app):
    job = app.store_scans([SCANS[0] | {"metadata": {"idempotency_keys": "own"}}])
    path = f"/v1/batches/{job['spec']['batch']}/results"
    (row,) = parse_csv_rows(app.admin.request("GET", path, params={"format": "csv"}).text)
    assert (row["idempotency_keys"], row["idempotency_keys_"]) == ("k0", "own")
    assert app.admin.get(path)["results"][0]["idempotency_keys"] == ["k0"]


@on_both_databases
def test_cursor_pages_through_batches(app):
    for scans in (SCANS[:3], SCANS[3:4], SCANS[4:5]):
        app.store_scans(scans)
    assert [app.poll_keys(limit=2) for _ in range(4)] == [["k0", "k1"], ["k2", "k3"], ["k4"], []]


@pytest.mark.parametrize("query", [{"cursor": "0"}, {}])
def test_page_says_whether_more_results_follow(app, query):
    app.store_scans(SCANS[:2])
    assert [app.get_results(limit=limit, **query)["has_more"] for limit in (1, 2)] == [True, False]


def test_cursor_returns_a_batch_that_finishes_after_a_later_one(app):
    slow_job = app.queue_scans(SCANS[:1])
    app.store_scans(SCANS[1:2])
    first_keys = app.poll_keys()
    run_job(app.store, slow_job["id"])
    assert [first_keys, app.poll_keys(), app.poll_keys()] == [["k1"], ["k0"], []]


@on_postgres
def test_cursor_returns_a_batch_that_commits_after_a_later_one(app, monkeypatch):
    slow_job, fast_job = (app.queue_scans([scan]) for scan in SCANS[:2])
    kind, claim = task_queue.claim_next_task(app.store, Job.id == slow_job["id"])
    complete_job, polled_keys = lifecycle.complete_job, []

    def poll_before_commit(*arguments):
        complete_job(*arguments)
        monkeypatch.undo()
        run_job(app.store, fast_job["id"])
        polled_keys.append(app.poll_keys())

    monkeypatch.setattr(lifecycle, "complete_job", poll_before_commit)
    execute_task(app.store.settings, JOB_HANDLERS[kind], claim)
    assert [*polled_keys, app.poll_keys(), app.poll_keys()] == [["k1"], ["k0"], []]


@on_postgres
def test_poll_waits_for_uncommitted_sequence_numbers(app):
    app.store_scans(SCANS[:1])
    app.poll_keys()
    first_job = app.store_scans(SCANS[1:2])
    app.store_scans(SCANS[2:3])
    with ThreadPoolExecutor(1) as pool, app.store.write() as session:
        counter = session.scalar(select(BatchCounter).with_for_update())
        counter.sequence += 1
        session.get_one(Batch, first_job["spec"]["batch"]).sequence = counter.sequence
        session.flush()
        future = pool.submit(app.poll_keys)
        wait_until(lambda: future.done() or has_blocked_transaction(app.store))
    assert future.result() == ["k1", "k2"]


def test_cursor_survives_the_loss_of_its_batch_and_the_counter(app):
    job = app.store_scans(SCANS[:2])
    app.poll_keys()
    delete_batch(app, job)
    with app.store.write() as session:
        session.execute(delete(BatchCounter))
    app.store_scans(SCANS[2:3])
    assert app.poll_keys() == ["k2"]


def explain_queries(store, marker, action):
    """Return SQLite's plan of each query that `action` runs and whose text contains `marker`."""
    queries = []

    def record_query(connection, cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and marker in statement:
            queries.append((f"EXPLAIN QUERY PLAN {statement}", parameters))

    event.listen(Engine, "before_cursor_execute", record_query)
    try:
        action()
    finally:
        event.remove(Engine, "before_cursor_execute", record_query)
    with store.read() as session:
        execute = session.connection().exec_driver_sql
        return [" ".join(row[-1] for row in execute(*query)) for query in queries]


def test_cursor_queries_are_index_ranges(app):
    plans = explain_queries(app.store, "JOIN batches", app.poll_keys)
    assert "(batch=? AND position>?)" in plans[0] and "TEMP B-TREE" not in plans[0]
    assert "(client=? AND sequence>?)" in plans[1] and "SCAN" not in plans[1]


def test_keys_are_looked_up_by_index(app):
    plans = explain_queries(app.store, "FROM sample_receipts", lambda: app.queue_scans(SCANS))
    assert plans and all("(client=? AND key=?)" in plan for plan in plans)


def test_cursor_applies_the_filters(app):
    app.store_scans(SCANS[:3])
    assert app.poll_keys(sample_id=SCANS[1]["id"]) == ["k1"]


@pytest.mark.parametrize("query", [{"cursor": "yesterday"}, {"cursor": "0", "offset": 1}])
def test_invalid_cursor_is_refused(app, query):
    assert app.get_results(**query)["code"] == "invalid_request"


def test_geojson_has_the_page_of_the_json(app):
    app.store_scans([SCANS[0] | {"longitude": 9.5, "latitude": 48.1}])
    app.store_scans(SCANS[1:3])
    page = app.get_results(cursor="0", limit=2)
    collection = app.get_results(cursor="0", limit=2, format="geojson")
    assert (collection["next_cursor"], collection["has_more"]) == (page["next_cursor"], True)
    assert [feature["geometry"] for feature in collection["features"]] == [
        {"type": "Point", "coordinates": [9.5, 48.1]},
        None,
    ]
    assert [
        [feature["properties"][name] for name in ("batch", "idempotency_keys", "SOC")]
        for feature in collection["features"]
    ] == [
        [result["batch"], *result["idempotency_keys"], result["predictions"]["SOC"]["value"]]
        for result in page["items"]
    ]


def test_empty_geojson_is_a_collection(app):
    assert app.get_results(cursor="0", format="geojson")["features"] == []
