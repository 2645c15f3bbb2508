"""Predictions, uploads, calibrations, batches and alias moves at once, on a server of its own.

Run it as `python -m benchmarks.mixed_load`. It fails on any error, and if memory keeps growing.
"""

import argparse
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from threading import Event, Lock

import psutil

from benchmarks.harness.simulated import (
    calibrate_model,
    make_csv_form,
    make_json_samples,
    make_soil_table,
    upload_dataset,
)
from benchmarks.service import start_service

MODEL = "serving"
PREDICTING_CLIENTS = 4
MEMORY_SAMPLE_COUNT = 20
MAX_MEMORY_GROWTH = 0.05
RECIPES = [
    {"regress": {"method": "plsr"}},
    {"select": {"method": "cars"}},
    {"regress": {"method": "local_plsr"}},
    "auto",
]
ROLES = ("API", "readers", "workers")


class LoadGenerator:
    """Closed-loop clients: each waits for its response before it sends the next request."""

    def __init__(self, client):
        self.client, self.stopping = client, Event()
        self.statuses, self.rounds, self.lock = Counter(), Counter(), Lock()
        client.http.timeout = 300
        client.http.event_hooks = {"response": [self._count_response]}
        dataset = upload_dataset(client, make_soil_table(200))
        for recipe in RECIPES:
            calibrate_model(client, dataset, MODEL, recipe=recipe)
        self.scans = [make_json_samples(make_soil_table(1, seed)) for seed in range(100)]

    def predict(self, number):
        self.client.post(f"/v1/models/{MODEL}/predict", self.scans[number % len(self.scans)])

    def upload_and_calibrate(self, number):
        dataset = upload_dataset(self.client, make_soil_table(200, number))
        recipe = RECIPES[number % len(RECIPES)]
        calibrate_model(self.client, dataset, f"model-{number}", recipe=recipe)
        self.client.post(f"/v1/models/model-{number}/predict", self.scans[0])

    def submit_batch(self, number):
        multipart = make_csv_form(make_soil_table(500, number), model=MODEL)
        result = self.client.wait_for_result(
            self.client.request("POST", "/v1/batches", **multipart).json()
        )
        self.client.request("GET", f"/v1/batches/{result['batch']}/results?format=csv")

    def move_alias(self, number):
        version = {"version": number % len(RECIPES) + 1}
        self.client.request("PUT", f"/v1/models/{MODEL}/aliases/champion", json=version)

    def repeat(self, action, pause):
        for number in count():
            action(number)
            with self.lock:
                self.rounds[action.__name__] += 1
            if self.stopping.wait(pause):
                return

    def _count_response(self, response):
        with self.lock:
            self.statuses[f"{response.status_code // 100}xx"] += 1


def measure_resident_megabytes(service):
    """Return the resident memory in MB of each of `ROLES`."""
    api = psutil.Process(service.api.process.pid)
    readers = service.api.list_descendants("service.api.predictions.tasks")
    workers = [psutil.Process(worker.process.pid) for worker in service.workers]
    workers += [
        child for server in (service.api, *service.workers) for child in server.list_descendants()
    ]
    sizes = dict.fromkeys(ROLES, 0.0)
    for role, processes in zip(ROLES, ([api], readers, set(workers) - set(readers)), strict=True):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                sizes[role] += process.memory_info().rss / 1e6
    return sizes


def run_load(service, seconds):
    """Run the load and print memory samples. Return the generator, the samples and any errors."""
    load, memory_samples, started = LoadGenerator(service.client), [], time.monotonic()
    clients = [(load.predict, 0.005)] * PREDICTING_CLIENTS
    clients += [(load.upload_and_calibrate, 0.5), (load.submit_batch, 0.5), (load.move_alias, 0.5)]
    print("| Seconds | Requests | 5xx |", *(f"{role}, MB |" for role in ROLES))
    print("|---" * (3 + len(ROLES)) + "|")
    with ThreadPoolExecutor(len(clients)) as pool:
        running = [pool.submit(load.repeat, *client) for client in clients]
        try:
            while len(memory_samples) < MEMORY_SAMPLE_COUNT:
                if wait(running, seconds / MEMORY_SAMPLE_COUNT, FIRST_EXCEPTION).done:
                    break
                memory_samples.append(measure_resident_megabytes(service))
                cells = time.monotonic() - started, load.statuses.total(), load.statuses["5xx"]
                print(
                    "|",
                    *(f"{n:,.0f} |" for n in (*cells, *memory_samples[-1].values())),
                    flush=True,
                )
        finally:
            load.stopping.set()
    return load, memory_samples, [error for future in running if (error := future.exception())]


def compute_growth(sizes):
    """Return the growth from the third quarter of the run to the last, once caches are full."""
    quarter = len(sizes) // 4
    return (
        statistics.median(sizes[-quarter:]) / statistics.median(sizes[-2 * quarter : -quarter]) - 1
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mixed_load", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--cluster", action="store_true", help="with Postgres, Redis and Celery")
    options = parser.parse_args()
    with start_service(workers=2, cluster=options.cluster) as service:
        load, memory_samples, errors = run_load(service, 60 * options.minutes)
    print(f"\nAnswers: {dict(load.statuses)}\nDone: {dict(load.rounds)}")
    if errors:
        sys.exit(f"Failed: {errors!r}")
    growth = {role: compute_growth([sample[role] for sample in memory_samples]) for role in ROLES}
    print(
        "Memory, last quarter against the third:",
        *(f"{role} {fraction:+.1%}" for role, fraction in growth.items()),
    )
    if max(growth.values()) > MAX_MEMORY_GROWTH:
        sys.exit(f"Memory grew by over {MAX_MEMORY_GROWTH:.0%}.")


if __name__ == "__main__":
    main()
