"""Batching of concurrent prediction requests into one call, which costs little more than one.

No request is delayed to fill a batch: pending requests are flushed on the next event-loop
iteration. A batch runs on the event loop only while its model is measured to be fast enough, and
in a thread otherwise.
"""

import asyncio
import time
import weakref
from collections.abc import Hashable
from itertools import islice
from typing import TYPE_CHECKING

from fastapi.concurrency import run_in_threadpool

from service.api.core.concurrency_limits import ClientLimiter, current_limiter

if TYPE_CHECKING:
    from service.api.core.samples import JsonSamples
    from soilcal.model.calibration import Calibration
    from soilcal.prediction.predict import PredictionOptions, ResultDict

    ResultFuture = asyncio.Future[list[ResultDict]]
    PendingRequests = list[tuple[JsonSamples, ResultFuture]]

# The maximum time for which a prediction may block the event loop.
MAX_INLINE_SECONDS = 0.004


class PredictionBatcher:
    def __init__(self) -> None:
        self._pending: dict[Hashable, PendingRequests] = {}
        self._max_inline_spectra: dict[int, float] = {}
        self._thread_tasks: set[asyncio.Task[None]] = set()

    def submit_request(
        self, request: JsonSamples, model: Calibration, options: PredictionOptions
    ) -> ResultFuture:
        """Return a future of `request.predict(model, options)`, which batching does not change."""
        loop, limiter = asyncio.get_running_loop(), current_limiter.get()
        # The parser returns the same array object for a repeated axis.
        grid_key = id(request.wavelengths), request.axis_unit, request.signal
        batch_key = limiter, id(model), grid_key, options
        if (pending := self._pending.get(batch_key)) is None:
            pending = self._pending[batch_key] = []
            loop.call_soon(self._flush_batch, batch_key, limiter, model, options)
        pending.append((request, future := loop.create_future()))
        return future

    def _flush_batch(
        self,
        batch_key: Hashable,
        limiter: ClientLimiter,
        model: Calibration,
        options: PredictionOptions,
    ) -> None:
        pending = self._pending.pop(batch_key)
        samples = [sample for request, _ in pending for sample in request.samples]
        batch = pending[0][0].model_copy(update={"samples": samples})
        if len(samples) <= self._max_inline_spectra.get(id(model), 0):
            outcome, seconds = _time_prediction(batch, model, options)
            _resolve_futures(pending, outcome)
            if seconds > 2 * MAX_INLINE_SECONDS:
                self._max_inline_spectra[id(model)] = 0
        else:
            task = asyncio.create_task(
                self._predict_in_thread(pending, limiter, batch, model, options)
            )
            self._thread_tasks.add(task)
            task.add_done_callback(self._thread_tasks.discard)

    async def _predict_in_thread(
        self,
        pending: PendingRequests,
        limiter: ClientLimiter,
        batch: JsonSamples,
        model: Calibration,
        options: PredictionOptions,
    ) -> None:
        async with limiter.compute_slots:
            outcome, seconds = await run_in_threadpool(_time_prediction, batch, model, options)
        _resolve_futures(pending, outcome)
        if isinstance(outcome, list) and seconds < MAX_INLINE_SECONDS:
            if (key := id(model)) not in self._max_inline_spectra:
                weakref.finalize(model, self._max_inline_spectra.pop, key)
            # Count only spectra with a value: the others may skip the expensive step.
            predicted_count = sum(result["status"] in ("ok", "caution") for result in outcome)
            capacity = predicted_count * MAX_INLINE_SECONDS / seconds
            self._max_inline_spectra[key] = max(self._max_inline_spectra.get(key, 0), capacity)


def _time_prediction(
    samples: JsonSamples, model: Calibration, options: PredictionOptions
) -> tuple[list[ResultDict] | Exception, float]:
    started = time.perf_counter()
    try:
        return samples.predict(model, options), time.perf_counter() - started
    except Exception as error:
        return error, 0


def _resolve_futures(pending: PendingRequests, outcome: list[ResultDict] | Exception) -> None:
    results = iter(outcome if isinstance(outcome, list) else ())
    for request, future in pending:
        request_results = list(islice(results, len(request.samples)))
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(request_results)
