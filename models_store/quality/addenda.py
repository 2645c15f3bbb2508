"""Addenda: dated notes on a finished batch, which leave its results and exports unchanged."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.quality.check_soils import normalize_id
from models_store.quality.control_charts import (
    CheckScan,
    format_subject,
    select_points,
    truncate_to_day,
)
from models_store.tables.batches import Batch, BatchChunk, SampleResult
from models_store.tables.control import (
    BatchAddendum,
    CheckSoil,
    ControlChart,
    ControlPoint,
    ControlSnapshot,
)

AddendumCode = Literal[
    "later_signal",
    "later_check",
    "check_soil_named",
    "check_soil_removed",
    "charts_restarted",
    "signal_withdrawn",
]


class Addendum(BaseModel, from_attributes=True):
    created_at: datetime
    code: AddendumCode
    message: str
    check_soil: str
    source_batch: str | None = Field(description="The batch that held the check soil's scan.")


def get_addenda(session: Session, batch_ids: Sequence[str]) -> dict[str, list[Addendum]]:
    """Return the addenda of each batch id, oldest first."""
    addenda: dict[str, list[Addendum]] = {batch_id: [] for batch_id in batch_ids}
    query = select(BatchAddendum).where(BatchAddendum.batch.in_(batch_ids))
    for row in session.scalars(query.order_by(BatchAddendum.id)):
        addenda[row.batch].append(Addendum.model_validate(row))
    return addenda


def append_addenda(
    session: Session,
    batch_ids: Iterable[str],
    code: AddendumCode,
    message: str,
    soil_id: str,
    source_batch: str | None = None,
) -> None:
    """Append one addendum to each batch in `batch_ids` that is finished and not deleted."""
    columns = {"code": code, "message": message, "check_soil": soil_id}
    for batch_id in sorted(set(batch_ids)):
        # The shared lock keeps the batch from being deleted before this transaction commits.
        query = select(Batch.id).where(Batch.id == batch_id, Batch.ready)
        if session.scalar(query.with_for_update(read=True, key_share=True)):
            session.add(BatchAddendum(batch=batch_id, source_batch=source_batch, **columns))


def append_check_outcome(session: Session, soil: CheckSoil, new_scans: Sequence[CheckScan]) -> None:
    """Append the outcome of `new_scans` to the batches that finished since the previous check.

    `new_scans` come from one batch and one instrument. A signal is also appended to the batch of
    the previous check, and to all batches of the same day.
    """
    first_scan = new_scans[0]
    previous_points = select_points().where(
        ControlChart.check_soil == soil.id,
        ControlChart.instrument.is_not_distinct_from(first_scan.instrument),
        ControlPoint.batch != first_scan.batch,
    )
    previous_point = session.scalar(previous_points.order_by(ControlPoint.id.desc()).limit(1))
    day_start = truncate_to_day(first_scan.time)
    since = (
        session.get_one(ControlSnapshot, previous_point.batch).created_at
        if previous_point
        else day_start
    )
    signal_messages = dict.fromkeys(scan.message for scan in new_scans if scan.message)
    query = select(ControlSnapshot.batch).join(Batch).join(BatchChunk)
    query = query.where(
        Batch.client.in_(soil.clients),
        BatchChunk.instrument.is_not_distinct_from(first_scan.instrument),
    )
    code: AddendumCode
    if signal_messages:
        code, message = "later_signal", f"Out of control: {' '.join(signal_messages)}"
        query = query.where(ControlSnapshot.created_at >= min(since, day_start))
    else:
        subject = format_subject(soil.id, first_scan.instrument)
        has_limits = any(scan.score is not None for scan in new_scans)
        outcome = "was in control" if has_limits else "has no limits yet"
        code, message = "later_check", f"{subject} was scanned, and {outcome}."
        query = query.where(ControlSnapshot.created_at >= since)
        if previous_point:
            is_other_batch = ControlSnapshot.batch != previous_point.batch
            query = query.where(is_other_batch | ControlSnapshot.signals.is_not(None))
    append_addenda(session, session.scalars(query), code, message, soil.id, first_scan.batch)


def append_check_soil_named(session: Session, soil_id: str, clients: Iterable[str]) -> None:
    """Notify the finished batches of `clients` that issued `soil_id` as an ordinary sample."""
    results = select(SampleResult.sample_id).join(Batch).where(Batch.client.in_(clients))
    # SQLite's lower() handles only ASCII, so the ids are compared here.
    spellings = [
        sample_id
        for sample_id in session.scalars(results.distinct())
        if normalize_id(sample_id) == normalize_id(soil_id)
    ]
    batch_ids = results.with_only_columns(Batch.id).where(SampleResult.sample_id.in_(spellings))
    snapshots = session.scalars(select(ControlSnapshot).where(ControlSnapshot.batch.in_(batch_ids)))
    affected_batch_ids = [
        row.batch for row in snapshots if set(row.sample_ids).isdisjoint(spellings)
    ]
    message = f"{soil_id} was named a check soil. This batch issued it as an ordinary sample."
    append_addenda(session, affected_batch_ids, "check_soil_named", message, soil_id)


def find_warned_batches(session: Session, signals: Iterable[CheckScan]) -> set[str]:
    """Return the ids of the batches whose snapshot or addenda report any of `signals`."""
    times = {(signal.check_soil, signal.batch): signal.time for signal in signals}
    if not times:
        return set()
    snapshots = select(ControlSnapshot.batch, ControlSnapshot.signals).where(
        ControlSnapshot.signals.is_not(None), ControlSnapshot.created_at >= min(times.values())
    )
    addenda = select(BatchAddendum).where(
        BatchAddendum.code == "later_signal",
        BatchAddendum.source_batch.in_({batch_id for _, batch_id in times}),
    )
    return {
        batch_id
        for batch_id, documents in session.execute(snapshots)
        if any((document["check_soil"], document["batch"]) in times for document in documents or ())
    } | {
        row.batch for row in session.scalars(addenda) if (row.check_soil, row.source_batch) in times
    }
