"""Time to post later laboratory values over HTTP, its effect on other writers, and monitoring."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl

from benchmarks.data import make_mixtures
from benchmarks.report import Check, Row, format_duration, measure_call
from benchmarks.service import (
    PLSR,
    TWO_FOLDS,
    MemoryMonitor,
    calibrate,
    get_cpu_seconds,
    start_service,
)

TARGETS = [f"p{number}" for number in range(12)]
BANDS = 50


def _add_lab_values(soils):
    """Return the soils' table with twelve properties that the spectra predict."""
    table = soils.to_table().select("sample_id", pl.col(r"^\d.*$"))
    level = soils.absorbance.mean(axis=1)
    noise = np.random.default_rng(len(level)).normal(0, 0.05, (len(TARGETS), len(level)))
    return table.with_columns(**dict(zip(TARGETS, (10 * level + noise).round(3), strict=True)))


def _submit_batch(service, table):
    table.drop(TARGETS).write_csv(scans := service.directory / "scans.csv", float_precision=6)
    fields = {"model": "twelve", "signal": "absorbance"}
    return service.client.wait_for_result(
        service.client.upload("/v1/batches", [("file", scans)], **fields)
    )


def _post_lab_values(service, table, **options):
    table.write_csv(file := service.directory / "lab.csv")
    before = get_cpu_seconds(service.api)
    wall, result = measure_call(
        service.client.upload, "/v1/lab-values", [("file", file)], **options
    )
    cpu = get_cpu_seconds(service.api) - before
    return f"{format_duration(wall)} ({format_duration(cpu)} of CPU)", result


def _measure_max_lock_wait(database, posting):
    """Return another writer's longest wait for SQLite's lock while `posting` runs."""
    max_wait = 0
    with closing(sqlite3.connect(database, timeout=60, isolation_level=None)) as connection:
        while not posting.done():
            max_wait = max(
                max_wait, measure_call(connection.executescript, "BEGIN IMMEDIATE; COMMIT")[0]
            )
            time.sleep(0.005)
    return max_wait


def measure_later_values(quick):
    size = 200 if quick else 20_000
    with start_service() as service:
        client, dataset_path = service.client, service.directory / "dataset.csv"
        _add_lab_values(make_mixtures(300, BANDS)).write_csv(dataset_path)
        dataset = client.upload("/v1/datasets", [("file", dataset_path)], signal="absorbance")["id"]
        calibrate(client, dataset, "twelve", PLSR, targets=TARGETS, validation=TWO_FOLDS)
        soils = _add_lab_values(make_mixtures(6 * size, BANDS, seed=1))
        for part in soils.iter_slices(size):
            _submit_batch(service, part)
        values = soils.select("sample_id", *TARGETS)
        _post_lab_values(service, values[:1, :2])
        timing, result = _post_lab_values(service, values[1 : size + 1, :2])
        yield Row(f"Posting {size:,} values", timing, check=_check_count(result["added"], size))
        large = values[2 * size : 4 * size]
        database = next(service.directory.rglob("soilcal.db"))
        for action, table, count_field in (
            ("Posting", large, "added"),
            ("Correcting", large.with_columns(pl.col(TARGETS) + 0.001), "replaced"),
        ):
            with ThreadPoolExecutor(1) as sender:
                posting = sender.submit(_post_lab_values, service, table, replace=True)
                wait = _measure_max_lock_wait(database, posting)
            timing, result = posting.result()
            label = f"{action} {len(large):,} x 12"
            summary = f"{timing}; a writer waits {format_duration(wait)}"
            yield Row(label, summary, check=_check_count(result[count_field], 12 * len(large)))
        for part in (values[: 2 * size], values[4 * size :]):
            _post_lab_values(service, part)
        before = get_cpu_seconds(service.api)
        with MemoryMonitor(service.api) as memory:
            wall, monitoring = measure_call(client.get, "/v1/models/twelve/versions/1/monitoring")
        cpu, added = get_cpu_seconds(service.api) - before, (memory.peak - memory.start) / 1e6
        target = monitoring["targets"][TARGETS[0]]
        sample_count = target["samples"] + sum(
            exclusion["count"] for exclusion in target["left_out"].values()
        )
        summary = f"{format_duration(wall)} ({format_duration(cpu)} of CPU), {added:.0f} MB more"
        yield Row(
            f"Monitoring {len(soils):,} x 12", summary, check=_check_count(sample_count, len(soils))
        )


def _check_count(actual, expected):
    return Check(f"{actual:,} of {expected:,}", actual == expected)
