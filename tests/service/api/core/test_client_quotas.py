"""Per-client quotas: one client reaches each limit while another is still served."""

import errno
import gzip
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from benchmarks.harness.servers import mount_small_disk, wait_until
from benchmarks.harness.simulated import (
    make_calibration_request,
    make_csv_form,
    make_json_samples,
    make_soil_table,
)
from models_store.blobs.disk_space import DiskSpace
from models_store.jobs.quotas import get_available_bytes
from models_store.maintenance.garbage_collection import collect_garbage
from models_store.settings import Settings
from models_store.store import Store
from service.server import run_embedded_service

THREE_SAMPLES = make_json_samples(make_soil_table(3))
BATCH_REQUEST = THREE_SAMPLES | {"model": "m"}


@pytest.fixture(scope="module")
def model_file(admin, model):
    return admin.request("GET", f"/v1/models/{model}/versions/1/export").content


@contextmanager
def run_service(model_file, workers=0, **settings):
    """Yield an admin client of a service with the model `m`, and two clients' key headers."""
    with run_embedded_service(Settings(**settings), workers, lazy=True) as client:
        client.request("POST", "/v1/models/m/versions", files={"file": ("model", model_file)})
        keys = (client.post("/v1/keys", {"client": name, "role": "predict"}) for name in "ab")
        yield client, *({"Authorization": f"Bearer {key['key']}"} for key in keys)


def get_retryable_error(response):
    assert int(response.headers["Retry-After"]) > 0
    return response.status_code, response.json()["code"]


def send_batch(client, headers, count, seed):
    compressed_csv = gzip.compress(
        make_soil_table(count, seed).write_csv(float_precision=4).encode(), 1
    )
    form = {
        "files": {"file": ("b.csv.gz", compressed_csv)},
        "data": {"model": "m", "signal": "absorbance"},
    }
    return client.http.post("/v1/batches", headers=headers, **form)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_queued_jobs_are_counted_across_servers(model_file, tmp_path, request, database):
    url = request.getfixturevalue("postgres").create_database() if database == "postgres" else None
    settings = {"home": tmp_path, "database_url": url, "client_jobs": 3}
    with (
        run_service(model_file, **settings) as (first_server, headers_a, headers_b),
        run_embedded_service(Settings(**settings), 0, lazy=True) as second_server,
        ThreadPoolExecutor(8) as pool,
    ):

        def submit_batch(number):
            headers = headers_a | {"Idempotency-Key": str(number)}
            return (first_server, second_server)[number % 2].http.post(
                "/v1/batches", json=BATCH_REQUEST, headers=headers
            )

        responses = list(pool.map(submit_batch, range(12)))
        accepted_ids = {
            n: response.json()["id"] for n, response in enumerate(responses) if response.is_success
        }
        assert len(accepted_ids) == 3
        assert {get_retryable_error(response) for response in responses if response.is_error} == {
            (429, "too_many_jobs")
        }
        assert {
            number: submit_batch(number).json()["id"] for number in accepted_ids
        } == accepted_ids
        assert (
            first_server.http.post("/v1/batches", json=BATCH_REQUEST, headers=headers_b).status_code
            == 202
        )
        first_server.post(f"/v1/jobs/{accepted_ids.popitem()[1]}/cancel")
        assert submit_batch(99).status_code == 202


def test_open_connections_are_limited_per_client(model_file, tmp_path):
    limits = {"client_streams": 3, "client_requests": 6}
    with run_service(model_file, home=tmp_path, **limits) as (client, headers_a, headers_b):
        job = client.http.post("/v1/batches", json=BATCH_REQUEST, headers=headers_a).json()["id"]
        address = client.http.base_url.host, client.http.base_url.port
        large_body = THREE_SAMPLES | {"samples": THREE_SAMPLES["samples"] * 100}

        def try_stream():
            with client.http.stream("GET", f"/v1/jobs/{job}/events", headers=headers_a) as response:
                return (
                    get_retryable_error(response) if response.is_error and response.read() else None
                )

        def try_predict(body, headers):
            response = client.http.post("/v1/models/m/predict", json=body, headers=headers)
            return get_retryable_error(response) if response.is_error else None

        with ExitStack() as connections:
            request_headers = (
                f"HTTP/1.1\r\nHost: here\r\nAuthorization: {headers_a['Authorization']}\r\n"
            )
            stream = f"GET /v1/jobs/{job}/events {request_headers}\r\n"
            upload = f"POST /v1/models/m/predict {request_headers}Content-Length: {10**6}\r\n\r\n"
            for raw_request in [stream] * 3 + [upload] * 5:
                connections.enter_context(socket.create_connection(address)).sendall(
                    raw_request.encode()
                )
            assert (
                try_predict(THREE_SAMPLES, headers_a) is try_predict(large_body, headers_b) is None
            )
            assert try_stream() == (429, "too_many_streams")

            def predict_after_upload():
                """Open one more upload, which may be rejected if it overlaps a prediction."""
                connections.enter_context(socket.create_connection(address)).sendall(
                    upload.encode()
                )
                return try_predict(THREE_SAMPLES, headers_a)

            assert wait_until(predict_after_upload, 10) == (429, "too_many_requests")
        wait_until(lambda: not (try_stream() or try_predict(large_body, headers_a)), 10)


def test_batch_runs_while_another_client_occupies_every_worker(admin, key_for, dataset, model):
    slow_recipe = {"select": {"method": "aco", "ants": 500, "iterations": 2000}}
    request = make_calibration_request(
        dataset, "endless", recipe=slow_recipe, validation={"method": "holdout"}
    )
    job = f"/v1/jobs/{admin.post('/v1/calibrations', request)['id']}"
    try:
        wait_until(lambda: admin.get(job)["stage"] == "select")
        done_count, headers = admin.get(job)["units_done"], key_for("predict", "crowded")
        batch = admin.request(
            "POST", "/v1/batches", json=THREE_SAMPLES | {"model": model}, headers=headers
        )
        assert admin.wait_for_result(batch.json())["batch"]
        assert admin.get(job)["units_done"] == done_count
    finally:
        admin.post(f"{job}/cancel")


def test_hundred_concurrent_small_uploads_succeed(admin, model):
    form = make_csv_form(make_soil_table(1))
    with ThreadPoolExecutor(100) as pool:
        post = partial(admin.http.post, f"/v1/models/{model}/predict", **form)
        assert {response.status_code for response in pool.map(lambda _: post(), range(100))} == {
            200
        }


@pytest.mark.parametrize(("usable_gib", "expected_gib"), [(8, 4), (500, 490)])
def test_default_storage_quota_leaves_headroom(store, usable_gib, expected_gib):
    store.get_disk_space = lambda: DiskSpace(total_bytes=2**40, free_bytes=(usable_gib + 1) * 2**30)
    assert get_available_bytes(store, "laboratory", require_space=True) == expected_gib * 2**30


def test_storage_quota_tracks_stored_batches(model_file, tmp_path):
    with run_service(model_file, 1, home=tmp_path, client_storage_bytes=10**6) as (client, *keys):
        headers_a, headers_b = keys
        batch = client.wait_for_result(send_batch(client, headers_a, 300, 0).json())["batch"]
        before = {path.name for path in (tmp_path / "blobs").glob("??/*")}

        assert get_retryable_error(send_batch(client, headers_a, 3000, 1)) == (413, "storage_limit")
        assert {path.name for path in (tmp_path / "blobs").glob("??/*")} == before
        assert get_retryable_error(send_batch(client, headers_a, 300, 1)) == (413, "storage_limit")
        assert send_batch(client, headers_b, 300, 1).status_code == 202
        usage = client.http.get("/v1/usage", headers=headers_a).json()
        (quota,) = usage["clients"]
        assert (quota["client"], quota["max_stored_bytes"], usage["disk"]) == ("a", 10**6, None)
        assert 500_000 < quota["stored_bytes"] < 10**6

        client.request("DELETE", f"/v1/batches/{batch}")
        assert client.get("/v1/usage")["clients"][0] == quota | {"stored_bytes": 0}
        assert send_batch(client, headers_a, 300, 1).status_code == 202


@pytest.fixture
def home(tmp_path):
    """Yield a home directory on a 24 MiB disk."""
    with mount_small_disk(tmp_path / "home", 24 * 2**20) as directory:
        if not directory.is_mount():
            pytest.skip("mounting a small disk needs root")
        yield directory


def test_one_client_cannot_fill_a_small_disk(model_file, home):
    with run_service(model_file, 1, home=home) as (client, headers_a, headers_b):
        for path, fields in (("batches", {"model": "m"}), ("models/m/predict", {})):
            form = {"files": {"file": ("large.csv", bytes(30 * 2**20))}, "data": fields}
            response = client.http.post(f"/v1/{path}", headers=headers_a, **form)
            assert get_retryable_error(response) == (413, "storage_limit")
        responses = [send_batch(client, headers_a, 1000, seed) for seed in range(8)]
        for response in responses:
            if response.is_success:
                client.wait_for_result(response.json())
        assert {get_retryable_error(response) for response in responses if response.is_error} == {
            (413, "storage_limit")
        }
        assert client.wait_for_result(send_batch(client, headers_b, 1000, 9).json())
        assert client.http.get("/readyz").is_success


def test_admin_recovers_from_a_full_disk(model_file, home):
    with run_service(model_file, 1, home=home) as (client, headers_a, _):
        batch = client.wait_for_result(send_batch(client, headers_a, 2000, 0).json())["batch"]

    with run_service(model_file, home=home) as (client, headers_a, headers_b):
        queued_job_id = send_batch(client, headers_b, 3, 0).json()["id"]
        with (
            (home / "filler").open("wb", buffering=0) as file,
            pytest.raises(OSError) as error_info,
        ):
            for _ in range(25):
                file.write(bytes(2**20))
        assert error_info.value.errno == errno.ENOSPC

        assert client.http.get("/readyz").status_code == 503
        assert get_retryable_error(send_batch(client, headers_b, 3, 1)) == (507, "disk_full")
        assert client.post("/v1/models/m/predict", THREE_SAMPLES)["results"]
        assert client.post(f"/v1/jobs/{queued_job_id}/cancel")["status"] == "cancelled"
        client.request("DELETE", f"/v1/keys/{client.list_all('/v1/keys')[0]['id']}")
        client.request("DELETE", f"/v1/batches/{batch}")
        store = Store(Settings(home=home))
        assert collect_garbage(store).freed_bytes > 10**6
        store.engine.dispose()
        assert client.http.get("/readyz").is_success
        assert send_batch(client, None, 3, 1).status_code == 202
