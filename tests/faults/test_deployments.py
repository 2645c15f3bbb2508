"""Both modes, through the real commands, with real Postgres, Redis and Celery."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import polars as pl
import pytest
from sqlalchemy import update

from benchmarks.harness.reference_data import get_shared_path, load_r_values
from benchmarks.harness.servers import Deployment, mount_small_disk, wait_until
from benchmarks.harness.simulated import (
    calibrate_model,
    make_calibration_request,
    make_json_samples,
    make_soil_table,
    upload_dataset,
)
from models_store.settings import Settings
from models_store.store import Store
from models_store.tables.jobs import Task
from service.server import run_embedded_service
from tests.faults import faults
from tests.faults.harness import inject_faults, list_running_jobs
from tests.faults.workload import RECIPES, Workload

PROPAGATION_SECONDS = 2
# Faults are so frequent that one long task may be hit by many.
SETTINGS = {"lease_seconds": 2, "max_attempts": 50}


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def deployment(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    postgres = request.getfixturevalue("postgres") if request.param == "cluster" else None
    with (
        mount_small_disk(directory / "home") as home,
        Deployment(directory, postgres, home=home, **SETTINGS) as deployment,
    ):
        deployment.store = Store(Settings(**deployment.settings))
        yield deployment
        deployment.store.engine.dispose()


@pytest.fixture(scope="module")
def undisturbed(admin):
    """From another installation, which has one job process and no faults."""
    return [Workload(admin).run_round(f"undisturbed-{n}", n) for n in range(len(RECIPES))]


def test_faults_change_no_result(deployment, undisturbed, pytestconfig):
    kinds = faults.CLUSTER if deployment.postgres else faults.EMBEDDED
    can_fill = deployment.settings["home"].is_mount()
    kinds = {kind: n for kind, n in kinds.items() if can_fill or kind is not faults.fill_disk}
    count, seed = pytestconfig.getoption("faults"), pytestconfig.getoption("fault_seed")

    statistics = inject_faults(deployment, undisturbed, kinds, count or len(kinds), seed)

    print(json.dumps(statistics, indent=2))
    assert (
        statistics["tasks repeated"]
        and statistics["jobs restarted"]
        and statistics["requests resent"]
    )
    if not can_fill:
        pytest.skip("all faults passed but the full disk, which needs the right to mount one")


def test_a_task_that_always_crashes_fails_only_its_job(deployment):
    client = deployment.client
    dataset = upload_dataset(client, make_soil_table())
    endless = {"select": {"method": "aco", "ants": 500, "iterations": 2000}}
    request = make_calibration_request(
        dataset, "doomed", recipe=endless, validation={"method": "holdout"}
    )
    job = client.post("/v1/calibrations", request)
    with deployment.store.write() as session:
        session.execute(update(Task).values(failures=SETTINGS["max_attempts"] - 3))

    def kill_and_get_error():
        faults.kill_all(faults.list_job_processes(deployment))
        return client.get(f"/v1/jobs/{job['id']}")["error"]

    error = wait_until(kill_and_get_error)

    assert error["code"] == "unit_crashed" and "failed 50 times" in error["detail"]
    assert not list_running_jobs(deployment.store)
    assert calibrate_model(client, dataset, "doomed")["version"] == 1


def test_plsr_matches_r(deployment):
    table = pl.read_csv(
        get_shared_path("data/nirsoil.csv.gz"), infer_schema_length=None
    ).drop_nulls("Ciso")
    client, recipe = deployment.client, {"regress": {"method": "plsr", "components": 10}}
    calibrate_model(
        client, upload_dataset(client, table.filter(train=1)), "r", targets=["Ciso"], recipe=recipe
    )

    samples = make_json_samples(table.filter(train=0)[:20])
    response = client.post("/v1/models/r/predict", samples, extrapolate=True)

    predictions = [result["predictions"]["Ciso"] for result in response["results"]]
    values = [prediction["unclipped"] or prediction["value"] for prediction in predictions]
    np.testing.assert_allclose(values, np.array(load_r_values()["plsr"])[:, 9], rtol=0, atol=1e-8)


def test_changes_by_another_server_propagate_under_load(deployment):
    client, stopping = deployment.client, Event()
    dataset, samples = (
        upload_dataset(client, make_soil_table()),
        make_json_samples(make_soil_table(1)),
    )
    for seed in range(2):
        calibrate_model(client, dataset, "moved", seed=seed)
    key = client.post("/v1/keys", {"client": "app", "role": "predict"})
    app_headers = {"Authorization": f"Bearer {key['key']}"}

    def get_serving_version():
        return client.post("/v1/models/moved/predict", samples)["version"]

    def predict_until_stopped():
        versions = set()
        while not stopping.wait(0.01):
            versions.add(get_serving_version())
        return versions

    with (
        run_embedded_service(deployment.store.settings, 0, lazy=True) as second_server,
        ThreadPoolExecutor() as pool,
    ):
        load = [pool.submit(predict_until_stopped) for _ in range(3)]
        try:
            for number in (2, 1) * 10:
                client.request("PUT", "/v1/models/moved/aliases/champion", json={"version": number})
                assert get_serving_version() == number
            assert client.http.get("/v1/me", headers=app_headers).is_success
            second_server.request("PUT", "/v1/models/moved/aliases/champion", json={"version": 2})
            second_server.request("DELETE", f"/v1/keys/{key['id']}")
            time.sleep(PROPAGATION_SECONDS)

            assert get_serving_version() == 2
            assert client.http.get("/v1/me", headers=app_headers).status_code == 401
        finally:
            stopping.set()
    assert set().union(*(future.result() for future in load)) == {1, 2}
