"""Selecting the model version for a batch or a run."""

from collections.abc import Iterable
from dataclasses import replace

from fastapi.concurrency import run_in_threadpool

from models_store.access.keys import Identity
from models_store.results.predictions import ResolvedVersion, resolve_version
from service.api.core.app_state import AppState
from service.api.stored_predictions.schemas import (
    ModelChoice,
)
from soilcal.core.grid import Grid
from soilcal.prediction.predict import PredictionOptions


async def select_version(
    state: AppState, choice: ModelChoice, grids: Iterable[Grid], caller: Identity
) -> ResolvedVersion:
    """Resolve `choice` to a version that can predict spectra on all `grids`.

    Raises:
        ForbiddenError: If the version is unreleased and `caller` may only predict.
        InputError: If a grid lacks bands that the version needs.
    """

    def load_version() -> ResolvedVersion:
        with state.store.read() as session:
            return resolve_version(session, choice.model, str(choice.version), choice.instrument)

    version = await run_in_threadpool(load_version)
    version.authorize(caller)
    model = await state.calibration_cache.get(version.blob)
    for grid in grids:
        await run_in_threadpool(model.check_grid, grid)
    return version


def build_prediction_options(version: ResolvedVersion, choice: ModelChoice) -> PredictionOptions:
    """Return the options for a job's spec, with the reporting rules as of submission."""
    return replace(version.options, coverage=choice.coverage, extrapolate=choice.extrapolate)
