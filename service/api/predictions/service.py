"""Dispatch of predictions: small JSON bodies to the batcher, all else to the process pool."""

from functools import partial

from models_store.access.keys import Identity
from service.api.core.app_state import AppState
from service.api.core.concurrency_limits import MAX_INLINE_BODY_BYTES
from service.api.predictions import tasks
from service.api.predictions.schemas import PredictParams, serialize_response
from soilcal.formats.scans import ReadOptions
from soilcal.formats.unpack import Upload


async def predict_files(
    state: AppState,
    caller: Identity,
    params: PredictParams,
    files: list[Upload],
    options: ReadOptions,
) -> bytes:
    """Predict the spectra in `files`, and return a serialized `PredictResponse`."""
    task = partial(tasks.predict_files, state.settings, caller, params, files, options)
    return await state.process_pool.run(task)


async def predict_json(
    state: AppState, caller: Identity, params: PredictParams, chunks: list[bytes]
) -> bytes:
    """Predict the JSON body in `chunks`, and return a serialized `PredictResponse`."""
    if sum(map(len, chunks)) <= MAX_INLINE_BODY_BYTES:
        samples = tasks.parse_samples(state.settings, b"".join(chunks))
        instrument, *other_instruments = set(samples.get_instruments(params.instrument))
        if not other_instruments:
            version, model = await state.load_authorized_model(
                caller, params.name, params.version, instrument
            )
            results = await state.prediction_batcher.submit_request(
                samples, model, params.apply_to(version.options)
            )
            return serialize_response(params, results, [])
    return await state.process_pool.parse_body(
        partial(tasks.predict_json, state.settings, caller, params), chunks
    )
