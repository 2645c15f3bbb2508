"""Time and memory at the largest supported sizes, and the CPU cost of `auto`."""

import numpy as np
import polars as pl
from cubist import Cubist

from benchmarks.data import TARGET, load_real_training, make_mixtures
from benchmarks.harness.reference_data import get_shared_path
from benchmarks.report import (
    Check,
    Row,
    check_agreement,
    format_duration,
    format_gigabytes,
    make_cost_row,
    measure_best_time,
    measure_call,
)
from benchmarks.service import (
    PLSR,
    TWO_FOLDS,
    MemoryMonitor,
    calibrate,
    get_cpu_seconds,
    make_prediction_body,
    predict_values,
    start_service,
    upload_dataset,
    upload_soils,
)
from benchmarks.trees import measure_cross_validation
from service.server import get_default_worker_count

# A worker's memory counts as constant if five times the points add at most this fraction.
MAX_MEMORY_GROWTH = 0.25


def _make_peak_memory_row(label, memory, max_gigabytes):
    size = memory.peak
    return Row(
        f"{label}: peak memory",
        format_gigabytes(size),
        target=f"within {max_gigabytes} GB",
        meets_target=size <= max_gigabytes * 1e9,
    )


def measure_intake(quick):
    """Compare a CSV upload with `polars.read_csv`, each with all cores and its best run."""
    soils = make_mixtures(200 if quick else 20_000, 2151)
    label = "Upload of a {:,} x {:,} CSV".format(*soils.absorbance.shape)
    matrix_bytes = soils.absorbance.nbytes
    with start_service() as service:
        upload_soils(service, make_mixtures(20, 20))
        file = soils.write_csv(service.directory / "large.csv")
        peer_seconds, table = measure_best_time(pl.read_csv, file, budget=4)
        with MemoryMonitor(service.api) as memory:
            cold_seconds, dataset = measure_call(upload_dataset, service.client, file)
        seconds, _ = measure_best_time(upload_dataset, service.client, file, budget=4)
        with service.client.http.stream("GET", f"/v1/datasets/{dataset}/export") as export:
            lines = export.iter_lines()
            _, row = next(lines), next(lines)
    stored = np.array(row.split(",")[-2151:], dtype=float)
    check = check_agreement(stored, table.row(0)[-2151:], 1e-12)
    yield make_cost_row(label, seconds, "polars.read_csv", peer_seconds, 3, check)
    yield Row(f"{label}: the first time", format_duration(cold_seconds))
    added = memory.peak - memory.start
    peer_text, ratio = f"its matrix: {format_gigabytes(matrix_bytes)}", added / matrix_bytes
    yield Row(
        f"{label}: added memory",
        format_gigabytes(added),
        peer_text,
        f"{ratio:.1f}x",
        "at most 3x",
        ratio <= 3,
    )


def measure_veris_run(quick):
    soils, peaks = make_mixtures(300, 351), []
    with start_service(cluster=True) as service:
        client = service.client
        calibrate(client, upload_soils(service, soils), "served", PLSR)
        for points in (200, 1000) if quick else (20_000, 100_000):
            files = [("file", soils.write_run(service.directory / "run.txt", points))]
            with MemoryMonitor(service.workers[0]) as memory:
                upload_seconds, job = measure_call(
                    client.upload, "/v1/veris/runs", files, model="served"
                )
                job_seconds, result = measure_call(client.wait_for_result, job)
            table = client.request("GET", f"/v1/veris/runs/{result['run']}/points?format=csv")
            count = len(table.text.splitlines()) - 1
            peaks.append(memory.peak)
            yield Row(
                f"A Veris run of {points:,} points: time, and the worker's peak memory",
                f"{format_duration(upload_seconds + job_seconds)}, {format_gigabytes(memory.peak)}",
                check=Check(f"{count:,} points", count == points),
            )
    growth = peaks[1] / peaks[0]
    label = "The worker's memory, at five times the points"
    yield Row(
        label,
        "",
        "",
        f"{growth:.2f}x",
        f"at most {1 + MAX_MEMORY_GROWTH}x",
        growth <= 1 + MAX_MEMORY_GROWTH,
    )


def measure_lucas(quick):
    count, query_soils = 150 if quick else 12_817, make_mixtures(100, 4200, seed=1)
    with start_service(get_default_worker_count()) as service:
        client = service.client
        file = make_mixtures(count, 4200).write_csv(service.directory / "lucas.csv")
        with MemoryMonitor(service.api) as memory:
            upload_seconds, dataset = measure_call(upload_dataset, client, file)
            fit_seconds, _ = measure_call(calibrate, client, dataset, "lucas", "continental-local")
            predict_seconds, values = measure_call(
                predict_values,
                client,
                "lucas",
                make_prediction_body(query_soils.positions, query_soils.absorbance),
            )
    label = f"continental-local, {count:,} x 4,200, {get_default_worker_count()} workers"
    times = ", ".join(map(format_duration, (upload_seconds, fit_seconds, predict_seconds)))
    r = np.corrcoef(values, query_soils.properties[TARGET])[0, 1]
    check = Check(f"r = {r:.2f} on new mixtures", r > 0.7)
    yield Row(f"{label}: upload, calibration, 100 predictions", times, check=check)
    yield _make_peak_memory_row(label, memory, 6)


def measure_auto_cpu(quick):
    """Compare `auto` with Cubist on every second band, as in the accuracy benchmark."""
    task = load_real_training("nirsoil", "Ciso", 10 if quick else 350)
    peer_seconds = measure_cross_validation(Cubist(100, n_committees=20), task, 2)
    name, target = ("corn_m5", "moisture") if quick else ("nirsoil", "Ciso")
    with start_service() as service:
        dataset = upload_dataset(service.client, get_shared_path(f"data/{name}.csv.gz"))
        calibrate(service.client, dataset, "warm", PLSR, targets=[target])
        before = get_cpu_seconds(service.api)
        calibrate(service.client, dataset, "auto", "auto", targets=[target])
        seconds = get_cpu_seconds(service.api) - before
    peer = "10 folds of cubist, 20 committees, from two"
    yield make_cost_row(
        f"CPU of auto with its validation, {name} {target}", seconds, peer, peer_seconds, 1, Check()
    )


def measure_auto_large(quick):
    return _measure_auto(100 if quick else 20_000, 1000)


def measure_auto_largest(quick):
    return _measure_auto(100 if quick else 100_000, 400)


def _measure_auto(count, bands):
    with start_service() as service:
        dataset = upload_soils(service, make_mixtures(count, bands))
        with MemoryMonitor(service.api) as memory:
            seconds, _ = measure_call(
                calibrate, service.client, dataset, "auto", "auto", validation=TWO_FOLDS
            )
    label = f"auto, {count:,} x {bands:,}, two folds, one worker"
    yield Row(label, format_duration(seconds))
    yield _make_peak_memory_row(label, memory, 8)
