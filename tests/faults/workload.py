"""Clients that submit every kind of job, predict, and retry after outages."""

import json
import time
from collections import Counter
from copy import copy
from itertools import count
from threading import Event

import httpx

from benchmarks.harness.servers import wait_until
from benchmarks.harness.simulated import (
    make_calibration_request,
    make_csv_form,
    make_json_samples,
    make_soil_table,
)
from benchmarks.harness.simulated_fields import make_passes, make_veris_export

SERVING_MODEL = "serving"
NEW_SOILS = make_soil_table(30, seed=99)
RUN = make_veris_export(make_passes(100, 100, 20, 10))
# Small, but with tasks that last long enough to be hit by a fault.
RECIPES = [
    {"select": {"method": "cars"}, "regress": {"method": "plsr"}},
    {"select": {"method": "aco", "iterations": 20}, "regress": {"method": "plsr"}},
]
# A client's storage quota shrinks as something else fills the disk.
OUTAGES = {"database_unavailable", "reader_died", "disk_full", "storage_limit"}


class Workload:
    def __init__(self, client):
        self.http = client.http
        self.stopping = Event()
        self.resent = Counter()
        self.key = {}

    def as_client(self, name):
        """Return a copy with its own key, so that it is scheduled as a separate client."""
        key = self.send("POST", "/v1/keys", json={"client": name, "role": "calibrate"}).json()
        workload = copy(self)
        workload.key = {"Authorization": f"Bearer {key['key']}"}
        return workload

    def send(self, method, path, headers=(), **options):
        """Send a request, retrying after documented outages. Any other error fails the test."""
        options["headers"] = self.key | dict(headers)

        def try_request():
            try:
                response = self.http.request(method, path, timeout=120, **options)
            except httpx.NetworkError, httpx.RemoteProtocolError:
                cause = "no_answer"
            else:
                if response.is_success:
                    return response
                cause = response.json()["code"]
                assert cause in OUTAGES, (path, response.text)
            self.resent[cause] += 1
            time.sleep(0.2)
            return None

        return wait_until(try_request)

    def create(self, path, key, **options):
        return self.send("POST", path, headers={"Idempotency-Key": key}, **options).json()

    def wait_for_result(self, job):
        def get_finished_state():
            time.sleep(0.2)
            state = self.send("GET", f"/v1/jobs/{job['id']}").json()
            return state["finished_at"] and state

        state = wait_until(get_finished_state, timeout_seconds=600)
        assert state["status"] == "succeeded", state
        return state["result"]

    def predict(self, model):
        path = f"/v1/models/{model}/predict"
        return self.send("POST", path, json=make_json_samples(NEW_SOILS[:3])).json()["results"]

    def calibrate_model(self, name, variant):
        """Calibrate a new model, and return its dataset's id."""
        dataset = self.create("/v1/datasets", name, **make_csv_form(make_soil_table(seed=variant)))[
            "id"
        ]
        request = make_calibration_request(dataset, name, recipe=RECIPES[variant])
        assert (
            self.wait_for_result(self.create("/v1/calibrations", name, json=request))["version"]
            == 1
        )
        return dataset

    def run_round(self, name, variant):
        """Run a calibration, batch, test, adaptation, run and map. Return their outputs."""

        def get_json(path):
            return self.send("GET", f"/v1/{path}").json()

        dataset, version = self.calibrate_model(name, variant), f"models/{name}/versions/1"
        statistics = get_json(version)["targets"]
        new = self.create("/v1/datasets", f"{name}-new", **make_csv_form(NEW_SOILS))["id"]
        adaptation = {"parent": {"model": name}, "dataset": new, "model": f"{name}-adapted"}
        run = {"files": {"file": ("run.txt", RUN)}, "data": {"model": name}}
        jobs = [
            self.create("/v1/batches", name, **make_csv_form(NEW_SOILS, model=name)),
            self.create(f"/v1/{version}/tests", name, json={"dataset": new}),
            self.create("/v1/adaptations", name, json=adaptation),
        ]
        run = self.wait_for_result(self.create("/v1/veris/runs", name, **run))["run"]
        jobs.append(self.create(f"/v1/veris/runs/{run}/maps", name, json={"zones": 2}))
        batch, test, adapted, field_map = map(self.wait_for_result, jobs)
        assert adapted["version"] == 1
        outputs = {
            "dataset": self.send("GET", f"/v1/datasets/{dataset}/export").text,
            "figures": statistics,
            "predictions": self.predict(name),
            "batch": get_json(f"batches/{batch['batch']}/results")["results"],
            "test": get_json(f"tests/{test['test']}")["targets"],
            "adapted": get_json(f"models/{name}-adapted/versions/1")["targets"],
            "adapted predictions": self.predict(f"{name}-adapted"),
            "map": [get_json(f"maps/{field_map['map']}")[part] for part in ("targets", "zones")],
        }
        return json.loads(json.dumps(outputs).replace(name, SERVING_MODEL))

    def run_until_stopped(self, client, expected):
        """Run rounds until `stopping` is set, and return their count."""
        for number in count():
            if self.stopping.is_set():
                return number
            variant = (client + number) % len(RECIPES)
            assert_same(self.run_round(f"round-{client}-{number}", variant), expected[variant])
        return None

    def predict_until_stopped(self, expected):
        """Predict until `stopping` is set, and return the request count."""
        for number in count():
            if self.stopping.wait(0.1):
                return number
            assert_same(self.predict(SERVING_MODEL), expected)
        return None


def assert_same(actual, expected):
    """Assert deep equality, with an absolute float tolerance of 1e-9."""
    match expected:
        case dict():
            assert actual.keys() == expected.keys()
            assert_same([actual[name] for name in expected], list(expected.values()))
        case list():
            for actual_item, expected_item in zip(actual, expected, strict=True):
                assert_same(actual_item, expected_item)
        case float():
            assert abs(actual - expected) <= 1e-9
        case _:
            assert actual == expected
