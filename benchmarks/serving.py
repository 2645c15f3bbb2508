"""One 2,151-band spectrum over HTTP. soilcal also checks the key and the domain, and gives an
interval; MLServer runs the bare pipeline."""

import json
import time
from contextlib import contextmanager
from functools import partial

import httpx
import joblib
import numpy as np
from cubist import Cubist
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.bare_pipeline import WINDOW, preprocess
from benchmarks.data import TARGET, SyntheticSoils, make_mixtures
from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.servers import ROOT, Process, find_free_port, make_environment
from benchmarks.report import Row, check_agreement, format_duration
from benchmarks.service import (
    PLSR,
    TWO_FOLDS,
    calibrate,
    get_predict_url,
    make_prediction_body,
    predict_values,
    run_wrk,
    start_service,
    upload_soils,
)

CONNECTIONS = 16
# Long enough for the Cubist package to serve a few dozen requests.
SECONDS = 8
CHECKED_SPECTRA = 20
MODES = {"plain": {}, "batching": {"max_batch_size": CONNECTIONS, "max_batch_time": 0.01}}


class MlServer(Process):
    """One process, without logs or metrics, that serves a pipeline in each of `MODES`."""

    def __init__(self, directory, pipeline):
        directory.mkdir()
        port = find_free_port()
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        server = {"host": "127.0.0.1", "http_port": port, "grpc_port": find_free_port()}
        minimal_settings = {
            "debug": False,
            "parallel_workers": 0,
            "metrics_endpoint": None,
            "gzip_enabled": False,
        }
        (directory / "settings.json").write_text(json.dumps(server | minimal_settings))
        for name, options in MODES.items():
            (directory / name).mkdir()
            joblib.dump(pipeline, directory / name / "model.joblib")
            model = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel", **options}
            (directory / name / "model-settings.json").write_text(json.dumps(model))
        command = [ROOT / ".venv-mlserver/bin/mlserver", "start", directory]
        env = make_environment() | {"PYTHONWARNINGS": "ignore"}
        super().__init__(command, directory / "log", env=env, cwd=directory)

    def is_ready(self):
        return all(self.http.get(f"/v2/models/{name}/ready").is_success for name in MODES)

    def get_url(self, mode):
        return str(self.http.base_url.join(f"/v2/models/{mode}/infer"))

    @contextmanager
    def serve(self):
        try:
            yield self.start()
        finally:
            self.http.close()
            self.kill()


def _make_tensor_body(spectra):
    data = spectra.round(6).ravel().tolist()
    return {"inputs": [{"name": "x", "shape": spectra.shape, "datatype": "FP64", "data": data}]}


def _compare_with_mlserver(quick, name, regress, estimators, thinning, target, tolerance):
    source_dataset, rows = load_soils("geeves"), slice(60 if quick else None)
    positions = source_dataset.spectra.grid.positions
    y = source_dataset.numbers[TARGET].values[rows]
    x = source_dataset.spectra.to_signal("absorbance").values[rows].round(6)
    steps = [{"method": "savgol", "window": WINDOW, "derivative": 1}, {"method": "snv"}]
    steps += [{"method": "resample", "spacing": thinning}] * (thinning > 1)
    preprocessor = FunctionTransformer(preprocess, kw_args={"thinning": thinning})
    pipeline = make_pipeline(preprocessor, *estimators).fit(x, y)
    run_load = partial(run_wrk, connections=CONNECTIONS, during=lambda: time.sleep(SECONDS))

    with start_service() as service:
        client, recipe = service.client, {"preprocess": steps, "regress": regress}
        dataset = upload_soils(service, SyntheticSoils(positions, x, {TARGET: y}))
        calibrate(client, dataset, "served", recipe, validation=TWO_FOLDS)
        values = predict_values(
            client, "served", make_prediction_body(positions, x[:CHECKED_SPECTRA])
        )
        seconds = run_load(
            get_predict_url(client, "served"), make_prediction_body(positions, x[:1])
        ).per_request
        with MlServer(service.directory / "mlserver", pipeline).serve() as peer:
            for mode in MODES:
                response = peer.http.post(
                    peer.get_url(mode), json=_make_tensor_body(x[:CHECKED_SPECTRA])
                ).raise_for_status()
                # soilcal clips a property that cannot be negative.
                expected = np.clip(response.json()["outputs"][0]["data"], 0, None)
                peer_seconds = run_load(peer.get_url(mode), _make_tensor_body(x[:1])).per_request
                yield Row(
                    f"One spectrum over HTTP, {name}, {CONNECTIONS} connections",
                    f"{1 / seconds:,.0f} a second",
                    f"MLServer, {mode}: {1 / peer_seconds:,.1f}",
                    f"{peer_seconds / seconds:.1f}x",
                    f"{target}x",
                    peer_seconds / seconds >= target,
                    check_agreement(values, expected, tolerance, scale=y.std()),
                )


def measure_serve_plsr(quick):
    estimators = [PLSRegression(PLSR["regress"]["components"], scale=False)]
    return _compare_with_mlserver(quick, "PLSR", PLSR["regress"], estimators, 1, 2, 1e-6)


# The two sides fit different trees, so the tolerance is loose; the tests compare equal trees.
def measure_serve_cubist(quick):
    regress = {"method": "cubist", "committees": 10, "neighbors": 0}
    estimators = [StandardScaler(), Cubist(100, n_committees=10)]
    return _compare_with_mlserver(quick, "Cubist, 10 committees", regress, estimators, 5, 20, 0.5)


def measure_serve_forest(quick):
    regress = {"method": "random_forest", "mtry": 20}
    estimators = [RandomForestRegressor(500, max_features=20, min_samples_split=5, random_state=0)]
    return _compare_with_mlserver(quick, "a forest of 500 trees", regress, estimators, 5, 20, 0.5)


def measure_serve_auto(quick):
    count = 60 if quick else 1000
    query_soils = make_mixtures(1, 2151, seed=1)
    body = make_prediction_body(query_soils.positions, query_soils.absorbance)
    with start_service() as service:
        dataset = upload_soils(service, make_mixtures(count, 2151))
        calibrate(service.client, dataset, "auto", "auto", validation=TWO_FOLDS)
        median = run_wrk(
            get_predict_url(service.client, "auto"), body, 1, lambda: time.sleep(3)
        ).median
    label = f"One spectrum through an auto model of {count:,} samples, median"
    yield Row(label, format_duration(median), target="under 10 ms", meets_target=median < 0.01)
