"""The results that a map is made from: one prediction of a run, or one or more batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.db.queries import make_not_found_error
from models_store.errors import ConflictError
from models_store.fields.runs import select_prediction
from models_store.results.predictions import (
    build_visibility_filter,
    get_visible_or_raise,
    resolve_version,
)
from models_store.tables.batches import Batch
from models_store.tables.runs import Run, RunPrediction
from soilcal.core.errors import InputError
from soilcal.prediction.predict import PredictionOptions


@dataclass(frozen=True)
class MapSource:
    """A map's name and results. Either `prediction` is set, or `batches`, oldest first."""

    name: str
    prediction: RunPrediction | None = None
    batches: Sequence[Batch] = ()

    @property
    def rows(self) -> Sequence[Batch | RunPrediction]:
        """The rows with results. The last one's version and coverage are those of the map."""
        return [self.prediction] if self.prediction else self.batches


def load_run_source(
    session: Session, caller: Identity, run_id: str, prediction_id: str | None
) -> MapSource:
    run = get_visible_or_raise(session, Run, run_id, caller)
    if (prediction := select_prediction(run, prediction_id)) is None:
        detail = "The run has not been predicted yet. Predict or calibrate it first."
        raise ConflictError("not_predicted", detail)
    return MapSource(run.name or run_id, prediction=prediction)


def load_batch_source(session: Session, caller: Identity, batch_ids: Sequence[str]) -> MapSource:
    """Load the batches. The order of `batch_ids`, and any repeats in it, have no effect.

    Raises:
        NotFoundError: If a batch is missing or unfinished, or `caller` may not read it.
        InputError: If the batches differ in their model, properties or units.
    """
    query = select(Batch).where(Batch.id.in_(batch_ids), build_visibility_filter(Batch, caller))
    batches = session.scalars(query.order_by(Batch.created_at, Batch.id)).all()
    if missing_ids := set(batch_ids) - {batch.id for batch in batches}:
        raise make_not_found_error(Batch, min(missing_ids))
    first, *others = batches
    for batch in others:
        _check_comparable(first, batch)
    name = first.name or first.id
    return MapSource(f"{name} and {len(others):,} more" if others else name, batches=batches)


def authorize_versions(session: Session, caller: Identity, source: MapSource) -> PredictionOptions:
    """Return the map's options: its version's, flagged as unreleased or refuted if any source is.

    Raises:
        ForbiddenError: If one of the versions is unreleased, and `caller` may only predict.
    """
    newest = source.rows[-1]
    versions = {
        number: resolve_version(session, newest.model_version.model, str(number))
        for number in sorted({row.model_version.number for row in source.rows})
    }
    refutations: dict[str, str] = {}
    for version in versions.values():
        version.authorize(caller)
        refutations |= version.options.refutations or {}
    return replace(
        versions[newest.model_version.number].options,
        coverage=newest.coverage,
        unreleased=any(version.options.unreleased for version in versions.values()),
        refutations=refutations,
    )


def _check_comparable(first: Batch, second: Batch) -> None:
    first_version, second_version = first.model_version, second.model_version
    if first_version.model != second_version.model:
        raise InputError(
            "model_conflict",
            f"Batch {_format_name(first)} is from model {first_version.model!r}, but batch "
            f"{_format_name(second)} is from {second_version.model!r}. Map each model separately.",
        )
    if first_version.units != second_version.units:
        raise InputError(
            "unit_conflict",
            f"Batch {_format_name(first)} has {_format_units(first)}, but batch "
            f"{_format_name(second)} has {_format_units(second)}. The batches of one map must have "
            "the same properties and units.",
        )


def _format_name(batch: Batch) -> str:
    return f"{batch.name!r} ({batch.id})" if batch.name else batch.id


def _format_units(batch: Batch) -> str:
    units = batch.model_version.units
    return ", ".join(f"{name} ({unit or 'no unit'})" for name, unit in units.items())
