"""A large batch or run and its exports, through HTTP, with one worker."""

import io
from contextlib import contextmanager
from functools import partial

import polars as pl

from benchmarks.data import TARGET, make_mixtures, make_track
from benchmarks.report import Check, Row, check_agreement, format_duration, measure_call
from benchmarks.service import (
    PLSR,
    TWO_FOLDS,
    calibrate,
    get_cpu_seconds,
    make_prediction_body,
    predict_values,
    start_service,
    upload_soils,
)

REPEATS = 3


def _measure_wall_and_cpu(service, function):
    """Return the best wall time and server CPU time of `REPEATS` runs, and the last result."""
    wall_times, cpu_times = [], []
    for _ in range(REPEATS):
        before = get_cpu_seconds(service.api)
        wall, result = measure_call(function)
        wall_times.append(wall)
        cpu_times.append(get_cpu_seconds(service.api) - before)
    return f"{format_duration(min(wall_times))} ({format_duration(min(cpu_times))} of CPU)", result


@contextmanager
def _start_with_model(quick):
    """Yield a service with the model `carbon`, and the soils to predict."""
    with start_service() as service:
        dataset = upload_soils(service, make_mixtures(300, 200))
        calibrate(service.client, dataset, "carbon", PLSR, validation=TWO_FOLDS)
        yield service, make_mixtures(200 if quick else 20_000, 200, properties=(TARGET,), seed=1)


def _measure_exports(service, soils, table, kind, route, results, formats):
    client, scans = service.client, service.directory / "scans.csv"
    table.drop(TARGET).write_csv(scans, float_precision=6)
    label = "A {} of {:,} x {:,}".format(kind, *soils.absorbance.shape)
    fields = {"model": "carbon", "signal": "absorbance"}
    send = partial(client.upload, route, [("file", scans)], **fields)
    timing, resource_id = _measure_wall_and_cpu(
        service, lambda: client.wait_for_result(send())[kind]
    )
    fetch = partial(client.request, "GET", f"{route}/{resource_id}/{results}")
    exported = pl.read_csv(io.BytesIO(fetch(params={"format": "csv"}).content))
    direct_values = predict_values(
        client, "carbon", make_prediction_body(soils.positions, soils.absorbance[:100])
    )
    value_pairs = (
        exported[:100].select(TARGET, alone=pl.Series(direct_values)).drop_nulls().to_numpy()
    )
    # The file's figures are rounded to two decimals.
    yield Row(label, timing, check=check_agreement(*value_pairs.T, 0.0051, scale=1))
    row_check = Check(f"{len(exported):,} rows", len(exported) == len(table))
    for name in formats:
        timing, _ = _measure_wall_and_cpu(service, partial(fetch, params={"format": name}))
        yield Row(f"{label}: as {name}", timing, check=row_check if name == "csv" else Check())


def measure_batch(quick):
    with _start_with_model(quick) as (service, soils):
        formats = ("json", "csv", "modus", "senaite")
        yield from _measure_exports(
            service, soils, soils.to_table(), "batch", "/v1/batches", "results", formats
        )


def measure_run(quick):
    with _start_with_model(quick) as (service, soils):
        longitude, latitude = make_track(len(soils.absorbance))
        table = soils.to_table().with_columns(longitude=longitude, latitude=latitude)
        formats = ("geojson", "csv")
        yield from _measure_exports(
            service, soils, table, "run", "/v1/veris/runs", "points", formats
        )
