"""Site proposals of a run, and datasets and calibrations from the cores taken at them."""

from contextlib import ExitStack
from functools import partial

from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise
from models_store.fields import runs, sites
from models_store.registry import datasets, model_registry, policies
from models_store.results import reporting_rules
from models_store.results.predictions import get_visible_or_raise
from models_store.store import Store
from models_store.tables.datasets import DatasetRow
from models_store.tables.runs import Run, SiteProposal
from service.api.core.app_state import AppState
from service.api.core.idempotency import Idempotency
from service.api.core.value_rows import rows_to_table
from service.api.datasets.schemas import DatasetResource
from service.api.datasets.service import get_dataset
from service.api.jobs.schemas import JobResource
from service.api.jobs.service import Submission, submit_job_with_rows
from service.api.sites import tasks
from service.api.sites.schemas import (
    RunCalibrationForm,
    RunCalibrationRequest,
    SitesForm,
    SitesRequest,
)
from service.api.sites.tasks import RunContext, SavedCores
from soilcal.core.errors import InputError, LimitError
from soilcal.core.units import find_property
from soilcal.field.sampling.site_names import Site, SitePosition
from soilcal.formats.scans import format_names
from soilcal.prediction.predict import PredictionOptions
from worker.jobs.adaptation import AdaptationJobSpec
from worker.jobs.calibration import CalibrationJobSpec
from worker.jobs.run_calibration import RunCalibrationHandler, RunCalibrationJobSpec

# The position kernel's cost is cubic in the number of cores.
MAX_CORES = 500


def load_run_context(store: Store, caller: Identity, run_id: str) -> RunContext:
    with store.read() as session:
        run = get_visible_or_raise(session, Run, run_id, caller)
        return RunContext(
            id=run.id,
            name=run.name,
            reading_count=run.overview["readings"],
            chunks=runs.list_reading_blobs(session, run_id),
            proposed_sites=sites.get_site_positions(run),
            crs=run.overview["crs"],
            instrument=run.overview.get("instrument"),
        )


async def propose_sites(
    state: AppState, run: RunContext, count: int, seed: int, layer: str
) -> list[Site]:
    """Return the stored proposal for these parameters, creating it on the first request."""
    key = run.id, count, seed, layer

    def find_proposal() -> SiteProposal | None:
        with state.store.read() as session:
            return session.get(SiteProposal, key)

    def save_proposal(positions: list[SitePosition], strata_blob: str) -> SiteProposal:
        with state.store.write() as session:
            return sites.save_proposal(session, *key, positions, strata_blob)

    if (proposal := await run_in_threadpool(find_proposal)) is None:
        task = partial(
            tasks.select_sites, state.store.blobs, run.chunks, count, seed, layer or None
        )
        proposal = await run_in_threadpool(save_proposal, *await state.process_pool.run(task))
    return sites.list_sites(proposal)


async def create_dataset(
    idempotency: Idempotency, run: RunContext, body: SitesRequest | SitesForm
) -> DatasetResource:
    """Create a dataset that pairs the cores in `body` with the run's readings."""
    state, client = idempotency.state, idempotency.caller.client

    def insert_dataset(session: Session, saved_dataset: SavedCores) -> str:
        return datasets.insert_dataset(session, saved_dataset, body.name or run.name, client).id

    ingest = partial(_ingest_cores, state, run, body)
    dataset_id = await idempotency.create_once(body, ingest, insert_dataset)
    return await run_in_threadpool(get_dataset, state.store, dataset_id)


async def calibrate_run(
    idempotency: Idempotency, run: RunContext, body: RunCalibrationRequest | RunCalibrationForm
) -> JobResource:
    """Create a dataset of the cores, and submit a job that calibrates on it and predicts the run.

    The dataset is deleted again if the submission fails.
    """
    store, rollback = idempotency.state.store, ExitStack()

    def create_handler(saved_dataset: SavedCores) -> RunCalibrationHandler:
        with store.write() as session:
            spec = _build_calibration_spec(session, idempotency.caller, run, body, saved_dataset)
        rollback.callback(_delete_dataset, store, spec.dataset)
        return RunCalibrationHandler(store, spec)

    async def prepare_submission() -> Submission:
        saved_dataset = await _ingest_cores(idempotency.state, run, body)
        return Submission(await run_in_threadpool(create_handler, saved_dataset))

    try:
        return await submit_job_with_rows(idempotency, body, prepare_submission)
    except Exception:
        await run_in_threadpool(rollback.close)
        raise


async def _ingest_cores(
    state: AppState, run: RunContext, body: SitesRequest | SitesForm
) -> SavedCores:
    options = body.model_dump(include={"radius", "layer", "units", "methods"})
    if isinstance(body, SitesForm):
        options |= {"sites": body.file[0], "id_column": body.id_column, "crs": body.crs}
    else:
        options["sites"] = await run_in_threadpool(rows_to_table, body.sites)
    task = partial(tasks.ingest_cores, state.store.blobs, state.settings.limits, run, **options)
    return await state.process_pool.run(task)


def _build_calibration_spec(
    session: Session,
    caller: Identity,
    run: RunContext,
    body: RunCalibrationRequest | RunCalibrationForm,
    saved_dataset: SavedCores,
) -> RunCalibrationJobSpec:
    """Validate the cores against the request, insert their dataset, and build the job's spec."""
    if (core_count := saved_dataset.overview["samples"]) > MAX_CORES:
        raise LimitError(
            "too_many_cores",
            f"A run's calibration accepts up to {MAX_CORES} cores, and the table has {core_count}. "
            "Create a dataset from them, and calibrate on that.",
        )
    units = {
        name: summary["unit"] for name, summary in saved_dataset.overview["properties"].items()
    }
    if not units:
        raise InputError("no_properties", "The table has no column of laboratory values.")
    fit = body.model_dump(include={"model", "targets", "seed"})
    if body.parent:
        ref = str(body.parent.version or model_registry.CHAMPION)
        parent = model_registry.resolve_version(session, body.parent.model, ref, run.instrument)
        if not any(find_property(name, units) for name in parent.units):
            raise InputError(
                "unknown_target",
                f"The parent predicts {format_names(parent.units)}, and the table has "
                f"{format_names(units)}. Rename a column, or calibrate without a parent.",
            )
        units = parent.units
        fit["parent"] = {"model": parent.model, "version": parent.number}
    else:
        fit["targets"] = body.targets or list(units)
    options = PredictionOptions(
        coverage=body.coverage,
        model=body.model,
        instrument=run.instrument,
        rules=reporting_rules.get_rules(session, body.model, units),
        unreleased=policies.has_active_policy(session, body.model),
    )
    dataset_id = datasets.insert_dataset(
        session, saved_dataset, body.name or run.name, caller.client
    ).id
    return RunCalibrationJobSpec(
        run=run.id,
        name=run.name,
        dataset=dataset_id,
        radius=body.radius,
        chunks=len(run.chunks),
        values=run.reading_count * len(units),
        left_out=saved_dataset.left_out,
        fit=(AdaptationJobSpec if body.parent else CalibrationJobSpec)(dataset=dataset_id, **fit),
        options=options,
    )


def _delete_dataset(store: Store, dataset_id: str) -> None:
    with store.write() as session:
        session.delete(get_or_raise(session, DatasetRow, dataset_id))
