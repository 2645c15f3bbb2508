"""Upload, prediction, export and deletion of field runs."""

from collections.abc import Iterator
from functools import partial

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import delete, select
from sqlalchemy.orm import selectinload

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.db.queries import delete_unreferenced
from models_store.fields import runs
from models_store.results.job_sources import check_no_dependent_jobs
from models_store.results.predictions import build_visibility_filter, get_visible_or_raise
from models_store.store import Store
from models_store.tables.base import generate_id
from models_store.tables.runs import Run, RunChunk, RunPrediction
from service.api.core.app_state import AppState
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.jobs.schemas import JobResource
from service.api.jobs.service import Submission, submit_job_with_rows
from service.api.runs import tasks
from service.api.runs.schemas import RunForm, RunResource
from service.api.stored_predictions.schemas import ModelChoice, get_summary_fields
from service.api.stored_predictions.service import build_prediction_options, select_version
from soilcal.core.errors import InputError
from soilcal.core.grid import Grid
from soilcal.field.mapping.schemas import LegendClass
from soilcal.formats.run import Readings
from soilcal.formats.scans import ReadOptions
from soilcal.formats.writers.tables import TABLE_WRITERS, TableFormat
from worker.jobs.run import RunHandler, RunJobSpec


async def upload_run(idempotency: Idempotency, form: RunForm) -> JobResource:
    """Store the uploaded readings, and submit a job that predicts them if `form.model` is set."""
    state, file = idempotency.state, form.file[0]
    options = ReadOptions(**form.model_dump(include=set(ReadOptions.model_fields)))

    async def prepare_submission() -> Submission:
        if form.model:  # Reject an unknown model before the file is parsed.
            await select_version(state, form, [], idempotency.caller)
        ingest = partial(tasks.ingest_run, state.store.blobs, state.settings.limits, file)
        saved_run = await state.process_pool.run(
            partial(ingest, form.vsec, options, form.crs, form.instrument)
        )
        overview = saved_run.overview.model_dump(mode="json")
        run = Run(id=generate_id(), name=form.name or file.name, overview=overview)
        chunks = [
            RunChunk(run=run.id, number=index, blob=blob)
            for index, blob in enumerate(saved_run.chunks)
        ]
        if not form.model:
            spec = RunJobSpec(run=run.id, name=run.name, chunks=1)
            return Submission(RunHandler(state.store, spec), [run], chunks)
        choice = form.model_copy(update={"instrument": saved_run.overview.instrument})
        prediction = await _prepare_prediction(
            idempotency, choice, run, len(chunks), saved_run.grid
        )
        return Submission(prediction.handler, [run, *prediction.drafts], chunks)

    return await submit_job_with_rows(idempotency, form, prepare_submission)


async def predict_run(idempotency: Idempotency, run_id: str, choice: ModelChoice) -> JobResource:
    """Submit a job that predicts every reading of a stored run."""
    store = idempotency.state.store

    def load_run() -> tuple[Run, int, Grid]:
        with store.read() as session:
            run = get_visible_or_raise(session, Run, run_id, idempotency.caller)
            chunks = runs.list_reading_blobs(session, run.id)
        return run, len(chunks), store.blobs.load_record(chunks[-1], Readings).spectra.grid

    async def prepare_submission() -> Submission:
        return await _prepare_prediction(idempotency, choice, *await run_in_threadpool(load_run))

    return await submit_job_with_rows(idempotency, choice, prepare_submission)


def list_runs(paginator: Paginator, caller: Identity) -> Page[RunResource]:
    query = select(Run).where(build_visibility_filter(Run, caller))
    query = query.options(selectinload(Run.predictions), selectinload(Run.proposals))
    return paginator.fetch_page(query.order_by(Run.created_at.desc(), Run.id), _to_resource)


def get_run(store: Store, caller: Identity, run_id: str) -> RunResource:
    with store.read() as session:
        return _to_resource(get_visible_or_raise(session, Run, run_id, caller))


def load_points(
    store: Store,
    caller: Identity,
    run_id: str,
    prediction_id: str | None,
    model: str | None,
    version: int | None,
) -> runs.RunPoints:
    """Load a run's points with the newest matching prediction, or none if its id is "none"."""
    with store.read() as session:
        run = get_visible_or_raise(session, Run, run_id, caller)
        if prediction_id == "none":
            return runs.RunPoints(session, run, None)
        prediction = runs.select_prediction(run, prediction_id, model, version)
        return runs.RunPoints(session, run, prediction)


def export_points(
    store: Store, points: runs.RunPoints, output_format: TableFormat
) -> Iterator[bytes]:
    points.verify_blobs(store.blobs)
    tables = points.iterate_tables(store.blobs, extrapolated=output_format == "geojson")
    return TABLE_WRITERS[output_format](tables, points.analytes, list(points.columns))


async def build_legend(state: AppState, points: runs.RunPoints, column: str) -> list[LegendClass]:
    task = partial(tasks.build_column_legend, state.store.blobs, points, column)
    return await state.process_pool.run(task)


def delete_run(store: Store, caller: Identity, run_id: str, reason: str | None) -> None:
    with store.write() as session:
        run = get_visible_or_raise(session, Run, run_id, caller)
        check_no_dependent_jobs(session, run)
        statement = delete(RunPrediction).where(RunPrediction.run == run.id, RunPrediction.ready)
        session.execute(statement)
        delete_unreferenced(session, run)
        audit.record_entry(
            session, caller, "run_deleted", run.id, before={"name": run.name}, reason=reason
        )


async def _prepare_prediction(
    idempotency: Idempotency, choice: ModelChoice, run: Run, chunk_count: int, grid: Grid
) -> Submission:
    """Build a prediction job. The instrument defaults to the one that was uploaded with the run."""
    state, caller = idempotency.state, idempotency.caller
    instrument = choice.instrument or run.overview.get("instrument")
    choice = choice.model_copy(update={"instrument": instrument})
    version = await select_version(state, choice, [grid], caller)
    for name in run.overview.get("instruments", []):
        instrument_choice = choice.model_copy(update={"instrument": name})
        instrument_version = await select_version(state, instrument_choice, [], caller)
        if instrument_version.id != version.id:
            raise InputError(
                "instruments_mixed",
                f"The run has readings from several instruments, and {name or 'the unnamed one'!r} "
                f"is served by version {instrument_version.number}, not {version.number}. Upload "
                "each instrument's readings as a separate run.",
            )
    target_count = len((await state.calibration_cache.get(version.blob)).predictors)
    spec = RunJobSpec(
        run=run.id,
        name=run.name,
        chunks=chunk_count,
        values=run.overview["readings"] * target_count,
        options=build_prediction_options(version, choice),
    )
    draft = RunPrediction(run=run.id, version_id=version.id, coverage=choice.coverage)
    return Submission(RunHandler(state.store, spec), [draft])


def _to_resource(run: Run) -> RunResource:
    predictions = [
        get_summary_fields(prediction) | {"units": prediction.model_version.units}
        for prediction in run.predictions
    ]
    relations = {"predictions": predictions, "proposals": run.proposals}
    return RunResource.model_validate(vars(run) | run.overview | relations)
