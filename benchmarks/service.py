"""Helpers to run a real server, submit jobs, measure its CPU and memory, and load it with wrk."""

import json
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.data import TARGET
from benchmarks.harness.servers import ADMIN_KEY, Deployment, Postgres

# The cheapest validation: a calibration adds ten random folds to a holdout split.
TWO_FOLDS = {"method": "kfold", "folds": 2}
PLSR = {"regress": {"method": "plsr", "components": 10}}
SCRIPT = Path(__file__).with_name("load.lua")


@contextmanager
def start_service(workers=1, cluster=False, **settings):
    """Yield an empty service, whose directory can also hold scratch files."""
    postgres = Postgres().start() if cluster else None
    try:
        with (
            tempfile.TemporaryDirectory() as directory,
            Deployment(Path(directory), postgres, workers, **settings) as service,
        ):
            service.directory = Path(directory)
            yield service
    finally:
        if postgres:
            postgres.stop()
            shutil.rmtree(postgres.directory)


def upload_dataset(client, path, signal="absorbance"):
    return client.upload("/v1/datasets", [("file", path)], signal=signal)["id"]


def upload_soils(service, soils):
    return upload_dataset(service.client, soils.write_csv(service.directory / "soils.csv"))


def submit_calibration(client, dataset, model, recipe, **changes):
    request = {"dataset": dataset, "model": model, "targets": [TARGET], "recipe": recipe}
    return client.post("/v1/calibrations", request | changes)


def calibrate(client, *request, **changes):
    return client.wait_for_result(submit_calibration(client, *request, **changes))


def make_prediction_body(positions, absorbance):
    """Return a prediction request body, rounded to the six decimals that instruments write."""
    spectra = enumerate(absorbance.round(6).tolist())
    return {
        "wavelengths": positions.tolist(),
        "signal": "absorbance",
        "samples": [{"id": f"S{row}", "spectrum": spectrum} for row, spectrum in spectra],
    }


def predict_values(client, model, body):
    results = client.post(f"/v1/models/{model}/predict", body, extrapolate=True)["results"]
    return [
        prediction["value"] for result in results for prediction in result["predictions"].values()
    ]


def _sum_over_processes(server, measure):
    """Sum `measure` over a server's process and its descendants."""
    total = 0
    for process in [psutil.Process(server.process.pid), *server.list_descendants()]:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def get_cpu_seconds(server):
    return _sum_over_processes(server, lambda process: sum(process.cpu_times()[:4]))


class MemoryMonitor:
    """The initial and peak resident bytes of a server's processes, including mapped files."""

    def __init__(self, server):
        self.server, self.stop_event = server, threading.Event()
        self.thread = threading.Thread(target=self._poll_memory)
        self.start = self.peak = self._get_resident_bytes()

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop_event.set()
        self.thread.join()

    def _get_resident_bytes(self):
        return _sum_over_processes(self.server, lambda process: process.memory_info().rss)

    def _poll_memory(self):
        while not self.stop_event.wait(0.05):
            self.peak = max(self.peak, self._get_resident_bytes())


@dataclass(frozen=True)
class LatencyStats:
    """The result of a wrk run, in seconds."""

    per_request: float
    median: float
    p99: float
    maximum: float


def run_wrk(url, body, connections, during):
    """Post `body` once to warm up, then continuously until the callable `during` returns."""
    key = f"Bearer {ADMIN_KEY}"
    warm_up = httpx.post(
        url, json=body, headers={"Authorization": key}, trust_env=False, timeout=60
    )
    warm_up.raise_for_status()
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(body, file, separators=(",", ":"))
        file.flush()
        options = ["-t1", f"-c{connections}", "-d1h", "--timeout", "60s", "-s", SCRIPT]
        command = ["wrk", *options, "-H", f"Authorization: {key}", url, "--", file.name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            try:
                assert any("connections" in line for line in wrk.stdout), "wrk did not start"
                during()
            finally:
                wrk.send_signal(signal.SIGINT)
            requests, failed, seconds, *latencies = json.loads(wrk.stdout.readlines()[-1])
    if failed or not requests:
        raise RuntimeError(f"{url} answered {requests} requests, with {failed} failures")
    return LatencyStats(seconds / requests, *latencies)


def get_predict_url(client, model):
    return str(client.http.base_url.join(f"/v1/models/{model}/predict"))
