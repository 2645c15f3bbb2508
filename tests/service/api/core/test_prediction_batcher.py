import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

from benchmarks.harness.simulated_datasets import (
    POSITIONS,
    calibrate_dataset,
    make_dataset,
    simulate_soils,
)
from service.api.core.concurrency_limits import ClientLimiter, current_limiter
from service.api.core.json_arrays import parse_spectra
from service.api.core.prediction_batcher import PredictionBatcher
from service.api.core.samples import JsonSamples
from soilcal.core.errors import InputError
from soilcal.prediction.predict import PredictionOptions

X, Y = simulate_soils(40)
NEW_SPECTRA = simulate_soils(6, seed=1)[0]


@pytest.fixture(scope="module")
def models():
    return [calibrate_dataset(make_dataset(X, y=y)) for y in (Y, 10 * Y)]


@pytest.fixture
def clock(monkeypatch):
    """Replace the batcher's clock with one that advances only when a test adds to `seconds`."""
    clock = SimpleNamespace(seconds=0.0)
    clock.perf_counter = lambda: clock.seconds
    monkeypatch.setattr("service.api.core.prediction_batcher.time", clock)
    return clock


def make_samples(name, spectra, positions=POSITIONS, signal="absorbance"):
    samples = [{"id": f"{name}{n}", "spectrum": row} for n, row in enumerate(spectra.tolist())]
    body = {"wavelengths": positions.tolist(), "signal": signal, "samples": samples}
    return parse_spectra(JsonSamples, json.dumps(body).encode())


def predict_concurrently(requests, cancelled=()):
    async def submit_requests():
        batcher = PredictionBatcher()
        current_limiter.set(ClientLimiter())
        futures = [batcher.submit_request(*request) for request in requests]
        for index in cancelled:
            futures[index].cancel()
        return await asyncio.wait_for(asyncio.gather(*futures, return_exceptions=True), 60)

    return asyncio.run(submit_requests())


def flatten_results(results):
    parts = [(result["id"], result["predictions"]["y"]) for result in results]
    return [
        part
        for name, y in parts
        for part in (name, *map(y.get, ("status", "value", "lower", "upper")))
    ]


def test_batched_results_match_individual_results(models):
    first, second = models
    requests = [
        (make_samples("a", NEW_SPECTRA[:2]), first, PredictionOptions(0.9, False)),
        (make_samples("other model", NEW_SPECTRA[:1]), second, PredictionOptions(0.9, False)),
        (make_samples("short", NEW_SPECTRA[:1, 1:]), first, PredictionOptions(0.9, False)),
        (make_samples("narrow", NEW_SPECTRA[:1]), first, PredictionOptions(0.5, False)),
        (
            make_samples("reflectance", 10 ** -NEW_SPECTRA[:1], signal="reflectance"),
            first,
            PredictionOptions(0.9, False),
        ),
        (
            make_samples("reversed", NEW_SPECTRA[:1, ::-1], POSITIONS[::-1]),
            first,
            PredictionOptions(0.9, False),
        ),
        (make_samples("far", NEW_SPECTRA[:1] * 3), first, PredictionOptions(0.9, False)),
        (make_samples("extrapolated", NEW_SPECTRA[:1] * 3), first, PredictionOptions(0.9, True)),
        (make_samples("b", NEW_SPECTRA[2:]), first, PredictionOptions(0.9, False)),
    ]
    for results, (samples, *options) in zip(predict_concurrently(requests), requests, strict=True):
        assert flatten_results(results) == pytest.approx(flatten_results(samples.predict(*options)))


def test_failed_requests_do_not_affect_others(models):
    incomplete = make_samples("incomplete", NEW_SPECTRA[:1, :5], POSITIONS[:5])
    bodies = [
        incomplete,
        make_samples("cancelled", NEW_SPECTRA[:1]),
        incomplete,
        make_samples("valid", NEW_SPECTRA[1:2]),
    ]

    outcomes = predict_concurrently(
        [(body, models[0], PredictionOptions(0.9, False)) for body in bodies], cancelled=[1]
    )

    assert [type(outcome) for outcome in outcomes[:3]] == [
        InputError,
        asyncio.CancelledError,
        InputError,
    ]
    assert flatten_results(outcomes[3]) == flatten_results(
        bodies[3].predict(models[0], PredictionOptions(0.9, False))
    )


@pytest.mark.parametrize(("seconds", "runs_inline"), [(0.0001, True), (0.02, False)])
def test_only_fast_models_run_on_the_event_loop(models, monkeypatch, clock, seconds, runs_inline):
    valid, invalid, threads = (
        make_samples("a", NEW_SPECTRA[:1]),
        make_samples("short", NEW_SPECTRA[:1, 1:]),
        [],
    )
    results = {
        request.samples[0].id: request.predict(models[0], PredictionOptions())
        for request in (valid, invalid)
    }

    def record_thread(self, *_):
        threads.append(threading.current_thread())
        clock.seconds += seconds if self.samples[0].id == "a0" else 0.0001
        return results[self.samples[0].id]

    async def submit_requests():
        batcher = PredictionBatcher()
        current_limiter.set(ClientLimiter())
        for body in (invalid, *[valid] * 5):
            await batcher.submit_request(body, models[0], PredictionOptions())

    monkeypatch.setattr(JsonSamples, "predict", record_thread)
    asyncio.run(submit_requests())

    assert threading.current_thread() not in threads[:2]
    assert (threading.current_thread() in threads) == runs_inline


def test_model_moves_to_a_thread_when_it_slows_down(models, monkeypatch, clock):
    body, threads = make_samples("a", NEW_SPECTRA[:1]), []
    results = body.predict(models[0], PredictionOptions())

    def record_thread(*_):
        threads.append(threading.current_thread())
        clock.seconds += 0.02 if threading.main_thread() in threads else 0.0001
        return results

    async def submit_requests():
        batcher = PredictionBatcher()
        current_limiter.set(ClientLimiter())
        for _ in range(8):
            await batcher.submit_request(body, models[0], PredictionOptions())

    monkeypatch.setattr(JsonSamples, "predict", record_thread)
    asyncio.run(submit_requests())

    assert threads.count(threading.main_thread()) == 1
