"""Service latency under load, after a restart, and with a second worker."""

import os
import time

from benchmarks.data import make_mixtures
from benchmarks.harness.servers import wait_until
from benchmarks.report import (
    Check,
    Row,
    check_agreement,
    format_duration,
    make_speedup_row,
    measure_best_time,
    measure_call,
)
from benchmarks.service import (
    PLSR,
    calibrate,
    get_predict_url,
    make_prediction_body,
    predict_values,
    run_wrk,
    start_service,
    submit_calibration,
    upload_dataset,
    upload_soils,
)
from models_store.settings import Settings

DERIVATIVE = [{"method": "savgol", "derivative": 1}, {"method": "snv"}]
CARS_RECIPE = {"preprocess": DERIVATIVE, "select": {"method": "cars"}}
GA_RECIPE = {"preprocess": DERIVATIVE, "select": {"method": "ga"}}


def _calibrate_small_model(service):
    """Calibrate the model `served`. Return its dataset id and a prediction request body."""
    soils = make_mixtures(100, 2151)
    dataset = upload_soils(service, soils)
    calibrate(service.client, dataset, "served", PLSR | {"preprocess": DERIVATIVE})
    return dataset, make_prediction_body(soils.positions, soils.absorbance[:1])


def measure_busy(quick):
    """Measure latency with one worker per core, at the default priority."""
    seconds, sample_count = (1, 300) if quick else (6, 20_000)
    with start_service(
        os.cpu_count(), niceness=Settings.model_fields["niceness"].default
    ) as service:
        client, (dataset, body) = service.client, _calibrate_small_model(service)
        file = make_mixtures(sample_count, 2151).write_csv(service.directory / "large.csv")

        def measure_latency(condition, during):
            stats = run_wrk(get_predict_url(client, "served"), body, 1, during)
            times = ", ".join(map(format_duration, (stats.median, stats.p99, stats.maximum)))
            return Row(f"One prediction {condition}: median, 99th percentile, longest", times)

        def run_small_calibration():
            return calibrate(client, dataset, "small", CARS_RECIPE)

        run_small_calibration()
        idle_seconds, _ = measure_call(run_small_calibration)
        yield measure_latency("on an idle service", lambda: time.sleep(seconds))
        yield measure_latency(
            f"during an upload of {sample_count:,} x 2,151", lambda: upload_dataset(client, file)
        )

        many_folds = {"method": "kfold", "folds": 100}
        large_dataset = upload_soils(service, make_mixtures(1430, 410))
        job = submit_calibration(client, large_dataset, "large", GA_RECIPE, validation=many_folds)
        path = f"/v1/jobs/{job['id']}"
        wait_until(lambda: client.get(path)["status"] == "running")
        yield measure_latency("while every worker is busy", lambda: time.sleep(seconds))
        queued_seconds, _ = measure_call(run_small_calibration)
        large_job = client.get(path)
        client.post(f"{path}/cancel")
        yield Row(
            "A small calibration behind a large one",
            format_duration(queued_seconds),
            f"alone: {format_duration(idle_seconds)}",
            check=Check(
                f"the large one was {large_job['progress']:.0%} done",
                large_job["status"] == "running",
            ),
        )


def measure_restart(quick):
    with start_service() as service:
        client, (dataset, body) = service.client, _calibrate_small_model(service)
        requests = {
            "prediction": lambda: predict_values(client, "served", body),
            "calibration with CARS": lambda: calibrate(client, dataset, "small", CARS_RECIPE),
        }
        for request in requests.values():
            request()
        service.api.stop()
        yield Row("From a restart until ready", format_duration(measure_call(service.api.start)[0]))
        for name, request in requests.items():
            cold_seconds, warm_seconds = measure_call(request)[0], measure_best_time(request)[0]
            yield Row(
                f"First {name} after a restart",
                format_duration(cold_seconds),
                f"later: {format_duration(warm_seconds)}",
            )


def measure_two_workers(quick):
    soils = make_mixtures(100, 40) if quick else make_mixtures(1430, 410)
    body, runs = make_prediction_body(soils.positions, soils.absorbance[:20]), []
    with start_service(2, cluster=True) as service:
        client, dataset = service.client, upload_soils(service, soils)
        # Warm up both workers' kernels with a job of many short tasks.
        calibrate(
            client, dataset, "warm", GA_RECIPE | {"select": {"method": "ga", "generations": 30}}
        )
        for model in ("two", "one"):
            if model == "one":
                service.workers[1].stop()
            seconds, _ = measure_call(calibrate, client, dataset, model, GA_RECIPE)
            runs.append((seconds, predict_values(client, model, body)))
    (two_worker_seconds, values), (one_worker_seconds, expected) = runs
    label = "GA with 10 folds, {:,} x {}, on two Celery workers".format(*soils.absorbance.shape)
    yield make_speedup_row(
        label,
        two_worker_seconds,
        "one worker",
        one_worker_seconds,
        1.7,
        check_agreement(values, expected, 1e-9),
    )
