"""Every route of `/openapi.json`, as the data grows and as the store fills.

A route that starts a job is timed until the job has ended.
"""

import io
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from benchmarks.data import TARGET, make_mixtures, make_track
from benchmarks.report import Check, Row, format_duration, measure_best_time, measure_call
from benchmarks.scaling_table import get_shapes, make_legend_row, make_scaling_row
from benchmarks.service import (
    PLSR,
    TWO_FOLDS,
    calibrate,
    make_prediction_body,
    start_service,
    submit_calibration,
)

MAX_PREDICT_SAMPLES = 1000
SITES = 20
FARM_FILTER = {"id": [f"T{row}" for row in range(10)]}
# Query parameters for routes that need them or have several output formats.
QUERIES = {
    "/v1/datasets/{dataset_id}/picks": [
        {"count": 10, "method": method} for method in ("kmeans", "kennard_stone")
    ],
    "/v1/batches/{batch_id}/results": [
        {"format": output_format} for output_format in ("json", "csv", "modus", "senaite")
    ],
    "/v1/batches/{batch_id}/held-back": [{"format": "modus"}],
    "/v1/results": [
        {},
        {"sample_id": "B7"},
        {"search": "7"},
        {"cursor": "0"},
        {"cursor": "0", "format": "geojson"},
    ],
    "/v1/models/{name}/versions/{ref}/export": [{}, {"format": "onnx"}],
    "/v1/models/{name}/versions/{ref}/picks": [{"count": 10}],
    "/v1/maps/{map_id}/zones": [
        {"format": output_format} for output_format in ("geojson", "shapefile")
    ],
    "/v1/maps/{map_id}/raster": [{"target": TARGET}],
    "/v1/veris/runs/{run_id}/legend": [{"column": TARGET}],
    "/v1/veris/runs/{run_id}/points": [
        {"format": output_format} for output_format in ("geojson", "csv")
    ],
}
# Dependents first, so that nothing is in use when it is deleted.
DELETION_ORDER = (
    "webhook_id key_id alias instrument sample_id comparison_id replay_id map_id run_id batch_id "
    "ref name dataset_id"
)


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(204)
        self.end_headers()


@contextmanager
def serve_webhook_receiver():
    """Yield the URL of a loopback server that accepts webhooks."""
    with HTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


class RouteTimer:
    """A client that calls every route on one set of soils and records the times."""

    def __init__(self, service, shape, name):
        self.client, self.soils, self.times = service.client, make_mixtures(*shape), {}
        self.ids = {"name": name, "alias": "trial", "row": 0, "ref": 1, "position": 0}
        self.ids |= {"instrument": "spare", "sample_id": "B0"}
        east, north = make_track(shape[0])
        located = self.soils.to_table().with_columns(longitude=east, latitude=north)
        self.table = located.write_csv(float_precision=6).encode()
        key = self.client.post("/v1/keys", {"client": "second", "role": "calibrate"})["key"]
        self.approver_headers = {"Authorization": f"Bearer {key}"}
        self.run = self.soils.write_run(service.directory / "run.txt", shape[0]).read_bytes()
        paths = self.client.get("/openapi.json")["paths"]
        self.routes = [(method.upper(), path) for path in paths for method in paths[path]]

    def measure_route(self, method, path, variant="", **options):
        def send_request():
            response = self.client.request(method, path.format(**self.ids), **options)
            if response.status_code != 202:
                return response
            self.ids["job_id"] = response.json()["id"]
            return self.client.wait_for_result(response.json())

        seconds, result = (
            measure_best_time(send_request, budget=0.02)
            if method == "GET"
            else measure_call(send_request)
        )
        self.times[method, path, variant] = seconds
        return result

    def post(self, path, body=None):
        return self.measure_route("POST", path, json=body)

    def upload_file(self, path, content, filename="soils.csv", **fields):
        return self.measure_route(
            "POST", path, "file", files={"file": (filename, content)}, data=fields
        )

    def measure_calibration_routes(self):
        dataset = self.upload_file("/v1/datasets", self.table, signal="absorbance").json()["id"]
        self.ids["dataset_id"], model = dataset, {"model": self.ids["name"]}
        task = {"dataset": dataset, "targets": [TARGET], "validation": TWO_FOLDS}
        self.post("/v1/calibrations", task | model | {"recipe": PLSR})
        result = self.post(
            "/v1/comparisons", task | {"recipes": [PLSR, PLSR | {"transform": "log"}]}
        )
        self.ids["comparison_id"] = result["comparison"]
        self.post("/v1/comparisons/{comparison_id}/rows/{row}/register", model)

    def measure_prediction_routes(self):
        soils, model = self.soils, {"model": self.ids["name"]}
        body = make_prediction_body(soils.positions, soils.absorbance[:MAX_PREDICT_SAMPLES])
        self.post("/v1/models/{name}/predict", body)
        spectra = soils.absorbance[:MAX_PREDICT_SAMPLES]
        tensor = {"name": "spectra", "datatype": "FP64", "shape": spectra.shape}
        for route in ("/v2/models/{name}", "/v2/models/{name}/versions/{ref}"):
            self.post(f"{route}/infer", {"inputs": [tensor | {"data": spectra.tolist()}]})
        renamed = self.table.replace(b"\nS", b"\nB")
        self.measure_route("PUT", "/v1/check-soils/{sample_id}")
        batch = self.upload_file("/v1/batches", renamed, signal="absorbance", **model)["batch"]
        self.ids["batch_id"], analysed = batch, soils.to_table().select("sample_id", TARGET)[:-15]
        self.upload_file("/v1/lab-values", analysed.write_csv().replace("\nS", "\nB"), batch=batch)
        self.ids["run_id"] = self.upload_file("/v1/veris/runs", self.run, "run.txt", **model)["run"]

    def measure_other_routes(self):
        soils, ids = self.soils, self.ids
        later_values = soils.to_table().select("sample_id", later="clay").write_csv()
        added = self.upload_file("/v1/datasets/{dataset_id}/references", later_values).json()["id"]
        extended = self.post("/v1/datasets/{dataset_id}/lab-values", {"model": ids["name"]})
        for dataset in (added, extended.json()["id"]):
            self.client.request("DELETE", f"/v1/datasets/{dataset}")
        [delivery, *_] = self.client.get(f"/v1/webhooks/{ids['webhook_id']}/deliveries")["items"]
        ids["delivery_id"] = delivery["id"]
        self.post("/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/retry")
        self.post("/v1/datasets/{dataset_id}/preview", {"preprocess": [{"method": "snv"}]})
        self.upload_file("/v1/inspections", self.table, signal="absorbance")
        exported = self.measure_route("GET", "/v1/models/{name}/versions/{ref}/export").content
        self.upload_file("/v1/models/{name}/versions", exported, "model.soilcal")
        self.measure_route("PUT", "/v1/models/{name}/aliases/{alias}", json={"version": 2})
        line = {"x": soils.positions.tolist(), "y": soils.absorbance[0].tolist()}
        labels = {"kind": "plot", "title": "A spectrum", "x_label": "nm", "y_label": "Absorbance"}
        self.post("/v1/charts", labels | {"series": [line]})
        ids["key_id"] = self.post("/v1/keys", {"client": "field", "role": "predict"}).json()["id"]

    def measure_release_routes(self):
        ids, version = self.ids, "/v1/models/{name}/versions/{ref}"
        edits = {"parents": [ids["dataset_id"]], "exclude": ["S1"], "reason": "Spilt"}
        self.post("/v1/datasets/derived", edits)
        test_soils = make_mixtures(*self.soils.absorbance.shape, seed=1)
        table = test_soils.write_csv(io.BytesIO()).getvalue().replace(b"\nS", b"\nT")
        multipart = {"files": {"file": ("new.csv", table)}, "data": {"signal": "absorbance"}}
        test_dataset = self.client.request("POST", "/v1/datasets", **multipart).json()["id"]
        ids["test_id"] = self.post(f"{version}/tests", {"dataset": test_dataset})["test"]
        ids["replay_id"] = self.post(f"{version}/replays", {"against": 2})["replay"]
        self.measure_route("PUT", "/v1/models/{name}/policy", json={})
        self.measure_route("PUT", "/v1/models/{name}/offline", json={"enabled": True})
        self.measure_route("PUT", "/v1/models/{name}/reporting", json={TARGET: {"decimals": 2}})
        self.measure_route("PUT", "/v1/models/{name}/instruments/{instrument}", json={"version": 2})
        self.measure_route("POST", f"{version}/approvals", json={}, headers=self.approver_headers)
        self.post("/v1/control/restarts", {"check_soil": ids["sample_id"]})
        self.post("/v1/tests/{test_id}/void", {"reason": "Wrong file"})
        farm_dataset = self.client.post(
            "/v1/datasets/derived", {"parents": [test_dataset], "where": FARM_FILTER}
        )["id"]
        self.post(
            "/v1/adaptations",
            {"parent": {"model": ids["name"]}, "dataset": farm_dataset, "model": "farm"},
        )

    def measure_field_routes(self):
        soils, run = self.soils, "/v1/veris/runs/{run_id}"
        self.post(f"{run}/predictions", {"model": self.ids["name"]})
        self.ids["map_id"] = self.post(f"{run}/maps", {})["map"]
        points = zip(*make_track(len(soils.absorbance)), soils.properties[TARGET], strict=True)
        sites = [
            {"id": f"S{site}", "longitude": east, "latitude": north, "values": {TARGET: value}}
            for site, (east, north, value) in enumerate(points)
        ][:: len(soils.absorbance) // SITES]
        self.post(f"{run}/datasets", {"sites": sites, "radius": 1})
        self.post(f"{run}/calibrations", {"sites": sites, "radius": 1, "model": "field"})
        self.post("/v1/batches/{batch_id}/maps", {})
        self.post("/v1/maps", {"batches": [self.ids["batch_id"]]})

    def create_webhook(self, url):
        self.ids["webhook_id"] = self.post("/v1/webhooks", {"url": url}).json()["id"]

    def measure_cancellation(self):
        """Time a cancellation, then run a job to warm up the worker process that it restarts."""
        request = self.ids["dataset_id"], self.ids["name"]
        self.ids["job_id"] = submit_calibration(self.client, *request, "auto")["id"]
        self.post("/v1/jobs/{job_id}/cancel")
        calibrate(self.client, *request, PLSR, validation=TWO_FOLDS)

    def measure_get_routes(self):
        for method, path in self.routes:
            if method == "GET" and self._has_path_ids(path):
                for query in QUERIES.get(path, [{}]):
                    self.measure_route(
                        method, path, " ".join(map(str, query.values())), params=query
                    )

    def measure_delete_routes(self):
        self.ids["ref"] = 3
        self.client.request("DELETE", f"/v1/models/{self.ids['name']}/aliases/champion")
        for name in DELETION_ORDER.split():
            for method, path in self.routes:
                if method == "DELETE" and path.endswith(f"{{{name}}}"):
                    self.measure_route(method, path)

    def _has_path_ids(self, path):
        return all(part[1:-1] in self.ids for part in path.split("/") if part.startswith("{"))


def measure_routes(quick):
    """Time every route at each shape. `predict` gets at most its limit of 1,000 spectra."""
    yield make_legend_row("Routes", quick)
    with serve_webhook_receiver() as url, start_service(webhook_networks="127.0.0.1/32") as service:
        timings = []
        # The first pass is a warm-up.
        for number, shape in enumerate([get_shapes(quick)[0], *get_shapes(quick)]):
            timer = RouteTimer(service, shape, f"model-{number}")
            timer.create_webhook(url)
            timer.measure_calibration_routes()
            timer.measure_prediction_routes()
            timer.measure_other_routes()
            timer.measure_release_routes()
            timer.measure_field_routes()
            timer.measure_get_routes()
            timer.measure_cancellation()
            timer.measure_delete_routes()
            timings.append(timer.times)
    for route in timings[0]:
        yield make_scaling_row(" ".join(route), [times[route] for times in timings[1:]])
    untimed_routes = set(timer.routes) - {route[:2] for route in timings[0]}
    untimed = Check(", ".join(map(" ".join, sorted(untimed_routes))), not untimed_routes)
    yield Row("Routes that were not timed", str(len(untimed_routes)), check=untimed)


def measure_stored(quick):
    """Time routes as the store grows by datasets, versions, comparisons, batches and runs."""
    rounds, shape = 2, (30 if quick else 2000, 50)
    with start_service() as service:
        timer, times = RouteTimer(service, shape, "model"), []
        for round_count in (rounds, 9 * rounds):
            for _ in range(round_count):
                timer.measure_calibration_routes()
                timer.measure_prediction_routes()
            timer.measure_get_routes()  # the first reading loads each route's code
            timer.measure_get_routes()
            times.append(dict(timer.times))
    results = 2 * rounds * shape[0]
    yield Row("**Stored results**", f"{results:,}; {10 * results:,}")
    for route, after in times[1].items():
        before = times[0][route]
        yield Row(
            " ".join(route),
            f"{format_duration(before)}; {format_duration(after)}",
            ratio=f"{after / before:.1f}x",
        )
