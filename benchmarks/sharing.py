"""A well-behaved client's latency while another client overloads the service in several ways.

The overload comes from a separate process at the lowest priority, as if from another machine.
"""

import gzip
import json
import multiprocessing
import os
import socket
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from threading import Event

import httpx
import numpy as np
import psutil

from benchmarks.data import make_mixtures
from benchmarks.harness.servers import mount_small_disk, wait_until
from benchmarks.report import Check, Row, format_duration, format_gigabytes, measure_call
from benchmarks.service import (
    PLSR,
    TWO_FOLDS,
    calibrate,
    make_prediction_body,
    start_service,
    upload_soils,
)
from models_store.settings import Settings

PAUSE_SECONDS = 0.005
# The abusive client ignores Retry-After.
RESEND_SECONDS = 0.5
NARROW_BANDS = 20
JSON_HEADERS = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class RequestFlood:
    """A request repeated on several connections, `max_requests` times in total."""

    path: str
    headers: dict
    bodies: list[bytes]
    connections: int
    max_requests: int = 10_000

    def run(self, address, key, stop_event):
        def send_requests(start):
            statuses, connection = Counter(), HTTPConnection(*address)
            for number in range(start, self.max_requests, self.connections):
                if stop_event.is_set():
                    break
                body = self.bodies[number % len(self.bodies)]
                connection.request("POST", self.path, body, self.headers | key)
                (response := connection.getresponse()).read()
                statuses[response.status] += 1
                stop_event.wait(RESEND_SECONDS * (response.status >= 400))
            return statuses

        with ThreadPoolExecutor(self.connections) as pool:
            return sum(pool.map(send_requests, range(self.connections)), Counter())


@dataclass(frozen=True)
class StreamFlood:
    job: str
    count: int

    def run(self, address, key, stop_event):
        head = f"GET /v1/jobs/{self.job}/events HTTP/1.1\r\nHost: soilcal\r\n"
        with ExitStack() as stack:
            streams = [
                stack.enter_context(socket.create_connection(address)) for _ in range(self.count)
            ]
            for stream in streams:
                stream.sendall(f"{head}Authorization: {key['Authorization']}\r\n\r\n".encode())
            stop_event.wait(600)
            return Counter(int(stream.recv(12).split()[1]) for stream in streams)


def _run_abuse(abuse, address, key, stop_event, pipe):
    os.nice(19)
    pipe.send("started")
    pipe.send(abuse.run(address, key, stop_event))


@contextmanager
def _run_abuse_in_background(abuse, address, key):
    """Yield a counter of the abuse's response statuses, which is filled when the block exits."""
    spawn, statuses = multiprocessing.get_context("spawn"), Counter()
    stop_event, (parent_pipe, child_pipe) = spawn.Event(), spawn.Pipe()
    process = spawn.Process(target=_run_abuse, args=(abuse, address, key, stop_event, child_pipe))
    process.start()
    child_pipe.close()
    try:
        parent_pipe.recv()
        yield statuses
    finally:
        stop_event.set()
        statuses.update(parent_pipe.recv())
        process.join()


def _make_upload_flood(path, files, connections, max_requests=10_000, **fields):
    headers = {"Content-Type": "multipart/form-data; boundary=soilcal-benchmark"}
    file_parts = ({"file": ("table.csv.gz", gzip.compress(file, 1))} for file in files)
    requests = (
        httpx.Request("POST", path, headers=headers, files=file_part, data=fields)
        for file_part in file_parts
    )
    return RequestFlood(
        path, headers, [request.read() for request in requests], connections, max_requests
    )


def _make_repeated_csv(soils, rows, prefix="S"):
    """Return a CSV of one spectrum under many ids, which compresses very well."""
    header, first_row = (
        soils.to_table().drop(*soils.properties)[:1].write_csv(float_precision=4).split()
    )
    lines = (f"{prefix}{row},{first_row.partition(',')[2]}" for row in range(rows))
    return "\n".join([header, *lines]).encode()


def _get_address(client):
    return client.http.base_url.host, client.http.base_url.port


class ProbeClient:
    """The well-behaved client: a prediction every few milliseconds, and small batches."""

    def __init__(self, service, soils):
        self.client, self.api = service.client, psutil.Process(service.api.process.pid)
        self.address = _get_address(self.client)
        self.prediction_body = json.dumps(
            make_prediction_body(soils.positions, soils.absorbance[:1])
        ).encode()
        self.batch_body = make_prediction_body(soils.positions, soils.absorbance[:3]) | {
            "model": "wide"
        }

    def measure(self, seconds):
        """Return the p99 prediction latency, the median batch time and the API's peak memory."""
        connection, predictions, batches, memory = HTTPConnection(*self.address), [], [], []
        headers = JSON_HEADERS | {"Authorization": self.client.http.headers["Authorization"]}

        def predict():
            connection.request("POST", "/v1/models/wide/predict", self.prediction_body, headers)
            (response := connection.getresponse()).read()
            assert response.status == 200

        def run_batch():
            path = f"/v1/jobs/{self.client.post('/v1/batches', self.batch_body)['id']}"
            while not (job := self.client.get(path))["finished_at"]:
                time.sleep(4 * PAUSE_SECONDS)
            assert job["status"] == "succeeded"

        for _ in range(5):
            end = time.monotonic() + seconds / 5
            while time.monotonic() < end:
                predictions.append(measure_call(predict)[0])
                memory.append(self.api.memory_info().rss)
                time.sleep(PAUSE_SECONDS)
            batches.append(measure_call(run_batch)[0])
        return np.quantile(predictions, 0.99), np.median(batches), max(memory)


def _generate_abuses(service, key, wide, narrow, scale):
    """Yield (name, abuse) pairs, preparing each one lazily."""
    client, stored_count = service.client, int(40_000 * scale)
    batch = {"model": "wide", "signal": "absorbance"}

    def make_body(count):
        return make_prediction_body(
            wide.positions, np.resize(wide.absorbance, (count, len(wide.positions)))
        )

    def occupy_workers():
        slow = {"select": {"method": "aco", "ants": 500, "iterations": 2000}}
        request = {"dataset": service.dataset, "model": "slow", "targets": ["clay"], "recipe": slow}
        request["validation"] = {"method": "holdout"}
        job = client.request("POST", "/v1/calibrations", json=request, headers=key).json()["id"]
        wait_until(lambda: client.get(f"/v1/jobs/{job}")["stage"] == "select")
        return job

    # Occupy the workers until all batches are queued, or they would drain the queue at once.
    job, count = occupy_workers(), int(400 * scale)
    body = json.dumps(make_body(int(500 * scale)) | {"model": "wide"}).encode()
    queueing = RequestFlood("/v1/batches", JSON_HEADERS, [body], 4, count)
    assert queueing.run(_get_address(client), key, Event()) == {202: count}
    yield "400 queued batches of 500", RequestFlood(f"/v1/jobs/{job}/cancel", {}, [b""], 1, 1)
    body = json.dumps(make_body(int(1000 * scale))).encode()
    yield (
        "45 predictions of 1,000 spectra",
        RequestFlood("/v1/models/wide/predict", JSON_HEADERS, [body], 45),
    )
    table = _make_repeated_csv(wide, int(1000 * scale))
    predict = "/v1/models/wide/predict"
    yield "16 gzipped uploads", _make_upload_flood(predict, [table], 16, signal="absorbance")

    streams = StreamFlood(occupy_workers(), int(1000 * scale))
    yield "1,000 event streams of a job that holds every worker", streams

    multipart = {
        "files": {"file": ("t.csv", _make_repeated_csv(narrow, stored_count, "L"))},
        "headers": key,
    }
    response = client.request("POST", "/v1/batches", data=batch | {"model": "narrow"}, **multipart)
    client.wait_for_result(response.json())
    header = ",".join(["sample_id", *(f"property_{name}" for name in "abcdefghijkl")])
    lab_value_files = [
        "\n".join([header, *(f"L{row}" + f",{value}" * 12 for row in range(stored_count))]).encode()
        for value in (1.5, 2.5)
    ]
    posts = _make_upload_flood(
        "/v1/lab-values", lab_value_files, 1, replace="true", reason="Measured again"
    )
    yield "40,000 x 12 laboratory values", posts


def _measure_under_abuse(service, make_abuses, seconds):
    client, wide = service.client, make_mixtures(100, 2151)
    narrow = make_mixtures(100, NARROW_BANDS)
    for name, soils in (("wide", wide), ("narrow", narrow)):
        service.dataset = upload_soils(service, soils)
        calibrate(client, service.dataset, name, PLSR, validation=TWO_FOLDS)
    secret = client.post("/v1/keys", {"client": "careless", "role": "calibrate"})["key"]
    key, probe = {"Authorization": f"Bearer {secret}"}, ProbeClient(service, wide)
    probe.measure(seconds / 5)
    idle_p99, idle_batch, memory = probe.measure(seconds)
    idle_summary = (
        f"{format_duration(idle_p99)}, {format_duration(idle_batch)}, {format_gigabytes(memory)}"
    )
    yield Row(
        "Idle: a prediction's 99th percentile, a batch of three, the API's memory", idle_summary
    )

    for name, abuse in make_abuses(key, wide, narrow):
        with _run_abuse_in_background(abuse, probe.address, key) as statuses:
            p99, batch, memory = probe.measure(seconds)
        unfinished_jobs = [
            job
            for status in ("queued", "running")
            for job in client.list_all("/v1/jobs", status=status)
        ]
        for job in unfinished_jobs:
            client.http.post(f"/v1/jobs/{job['id']}/cancel")
        has_expected_statuses = min(statuses) < 300 and all(
            status_code < 300 or status_code in (413, 429) for status_code in statuses
        )
        summary = f"its answers: {dict(statuses)}; its jobs left at the end: {len(unfinished_jobs)}"
        yield Row(
            f"Beside {name}",
            f"{format_duration(p99)}, {format_duration(batch)}, {format_gigabytes(memory)}",
            ratio=f"{p99 / idle_p99:.1f}x and {batch / idle_batch:.1f}x of idle",
            target="5x, 3x, 1 GB",
            meets_target=p99 <= 5 * idle_p99 and batch <= 3 * idle_batch and memory < 1e9,
            check=Check(summary, has_expected_statuses and service.api.is_ready()),
        )


def measure_abuses(quick):
    seconds, scale = (2, 0.05) if quick else (8, 1)
    settings = {"workers": 2, "niceness": Settings.model_fields["niceness"].default}

    def generate_disk_abuse(key, wide, narrow):
        tables = (_make_repeated_csv(wide, int(500 * scale), f"F{number}-") for number in range(30))
        fill = _make_upload_flood("/v1/batches", tables, 2, model="wide", signal="absorbance")
        yield "gzipped batches on a disk of 150 MB", fill

    with start_service(**settings) as service:
        yield from _measure_under_abuse(
            service, lambda *arguments: _generate_abuses(service, *arguments, scale), seconds
        )
    with (
        tempfile.TemporaryDirectory() as directory,
        mount_small_disk(Path(directory, "home"), 150 * 10**6) as home,
    ):
        assert home.is_mount(), "a small disk needs the right to mount one"
        with start_service(**settings, home=home) as service:
            yield from _measure_under_abuse(service, generate_disk_abuse, seconds)
