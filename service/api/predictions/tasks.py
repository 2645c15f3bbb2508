"""Prediction of files and large JSON bodies, run in the process pool."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from models_store.access.keys import Identity
from models_store.results.predictions import resolve_version
from models_store.settings import Settings
from models_store.store import get_cached_store
from service.api.core.json_arrays import parse_spectra
from service.api.core.samples import JsonSamples
from service.api.predictions.schemas import PredictParams, serialize_response
from soilcal.core.errors import LimitError
from soilcal.core.grid import Grid
from soilcal.formats.reading import read_scans
from soilcal.formats.scans import ReadOptions, Scans
from soilcal.formats.tables.metadata.details import read_instruments
from soilcal.formats.unpack import Upload
from soilcal.model.calibration import Calibration
from soilcal.prediction.predict import (
    PredictionOptions,
    ResultDict,
    build_results,
    check_any_grid,
    check_instruments,
    estimate_or_invalidate,
)

# Maximum JSON punctuation per sample, besides its spectrum's commas. An id may be all punctuation.
MAX_PUNCTUATION_PER_SAMPLE = 260

# Returns one result for each of the given row indices.
PredictRows = Callable[[list[int], Calibration, PredictionOptions], list[ResultDict]]


def make_spectra_limit_error(max_spectra: int) -> LimitError:
    detail = f"One prediction takes up to {max_spectra:,} spectra. Send more than that as a batch."
    return LimitError("too_many_spectra", detail)


def _read_scans(settings: Settings, files: Sequence[Upload], options: ReadOptions) -> list[Scans]:
    limits = replace(settings.limits, spectra=settings.max_predict_spectra)
    try:
        return read_scans(files, options, limits)
    except LimitError as error:
        if error.code == "too_many_spectra":
            raise make_spectra_limit_error(limits.spectra) from error
        raise


def parse_samples(settings: Settings, body: bytes) -> JsonSamples:
    samples = parse_spectra(JsonSamples, body)
    if len(samples.wavelengths) > settings.max_bands:
        settings.limits.check(bands=len(samples.wavelengths))
    if len(samples.samples) > settings.max_predict_spectra:
        raise make_spectra_limit_error(settings.max_predict_spectra)
    return samples


def predict_json(settings: Settings, caller: Identity, params: PredictParams, body: bytes) -> bytes:
    check_size_before_parsing(body, settings.max_predict_spectra, settings.max_bands)
    samples = parse_samples(settings, body)
    instruments = samples.get_instruments(params.instrument)
    results = predict_by_instrument(
        settings, caller, params, instruments, partial(_predict_sample_rows, samples)
    )
    return serialize_response(params, results, [])


def predict_files(
    settings: Settings,
    caller: Identity,
    params: PredictParams,
    files: Sequence[Upload],
    options: ReadOptions,
) -> bytes:
    """Predict uploaded files. An incompatible grid invalidates its rows, or raises if all are."""
    results, warnings = [], []
    model_grids: list[tuple[Calibration, Grid]] = []
    for scans in _read_scans(settings, files, options):
        instruments = read_instruments(scans, params.instrument)
        results += predict_by_instrument(
            settings, caller, params, instruments, partial(_predict_scan_rows, scans, model_grids)
        )
        warnings += scans.warnings
    check_any_grid(model_grids)
    return serialize_response(params, results, warnings)


def predict_by_instrument(
    settings: Settings,
    caller: Identity,
    params: PredictParams,
    instruments: list[str | None],
    predict_rows: PredictRows,
) -> list[ResultDict]:
    check_instruments(unique_instruments := dict.fromkeys(instruments))
    results: dict[int, ResultDict] = {}
    for instrument in unique_instruments:
        with get_cached_store(settings).read() as session:
            version = resolve_version(session, params.name, params.version, instrument)
        version.authorize(caller)
        rows = [row for row, name in enumerate(instruments) if name == instrument]
        instrument_results = predict_rows(
            rows, _load_calibration(settings, version.blob), params.apply_to(version.options)
        )
        results.update(zip(rows, instrument_results, strict=True))
    return [results[row] for row in range(len(instruments))]


def _predict_sample_rows(
    samples: JsonSamples, rows: list[int], model: Calibration, options: PredictionOptions
) -> list[ResultDict]:
    subset = samples.model_copy(update={"samples": [samples.samples[row] for row in rows]})
    return subset.predict(model, options)


def _predict_scan_rows(
    scans: Scans,
    model_grids: list[tuple[Calibration, Grid]],
    rows: list[int],
    model: Calibration,
    options: PredictionOptions,
) -> list[ResultDict]:
    model_grids.append((model, scans.spectra.grid))
    estimates = estimate_or_invalidate(model, scans.spectra.select_rows(np.array(rows)), options)
    return build_results(model, [scans.ids[row] for row in rows], estimates, options)


@lru_cache(maxsize=4)
def _load_calibration(settings: Settings, blob: str) -> Calibration:
    return get_cached_store(settings).blobs.load_record(blob, Calibration)


def check_size_before_parsing(body: bytes, max_spectra: int, max_bands: int) -> None:
    """Reject an oversized body by counting its punctuation: parsing could take gigabytes."""
    characters = np.frombuffer(body, np.uint8)
    structural_count = sum(np.count_nonzero(characters == character) for character in b"{[:")
    if structural_count > (max_spectra + 1) * MAX_PUNCTUATION_PER_SAMPLE:
        raise make_spectra_limit_error(max_spectra)
    comma_count = np.count_nonzero(characters == ord(","))
    if comma_count > (max_spectra + 1) * (max_bands + MAX_PUNCTUATION_PER_SAMPLE):
        detail = f"One prediction takes up to {max_spectra:,} spectra of {max_bands:,} bands."
        raise LimitError("too_many_values", detail)
