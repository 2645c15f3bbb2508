"""Quality control of a finished batch: charting its check soils and storing a snapshot."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.blobs.blob_store import BlobStore
from models_store.jobs import webhooks
from models_store.quality import addenda, control_charts
from models_store.quality.check_soils import CheckSoilIds, get_check_soil_ids, select_client_soils
from models_store.quality.control_charts import CheckScan
from models_store.tables.batches import Batch, SampleResult
from models_store.tables.control import CheckSoil, ControlPoint, ControlSnapshot
from models_store.tables.jobs import Job
from soilcal.core.results import Reason
from soilcal.formats.scans import format_names, make_warnings

SEPARATORS = re.compile(r"[\W_]+")


def chart_batch(session: Session, blobs: BlobStore, job: Job, batch_id: str) -> None:
    """Chart the check soils of a batch whose results are all written, and store its snapshot."""
    batch = session.get_one(Batch, batch_id)
    # The lock serializes batches that share a check soil, so none misses another's signal.
    soils = select(CheckSoil.id).where(CheckSoil.id.in_(select_client_soils(batch.client)))
    session.execute(soils.order_by(CheckSoil.id).with_for_update(key_share=True)).all()
    client_soils = get_check_soil_ids(session, batch.client)
    sample_ids = _find_similar_sample_ids(session, batch_id)
    check_ids = [sample_id for sample_id in sample_ids if sample_id in client_soils]
    new_scans = list(_chart_samples(session, blobs, batch, check_ids, client_soils))
    if batch_signals := [scan.model_dump(mode="json") for scan in new_scans if scan.rule]:
        data = {"batch": batch_id, "signals": batch_signals}
        webhooks.enqueue_event(session, job, "control.signal", data, topic=webhooks.CONTROL_TOPIC)
    batch_filter = control_charts.build_batch_filter(session, batch)
    signals = control_charts.get_standing_signals(session, batch_filter)
    day_scans = control_charts.get_day_scans(session, batch)
    snapshot = ControlSnapshot(
        batch=batch_id,
        sample_ids=check_ids,
        signals=[signal.model_dump(mode="json") for signal in signals] or None,
        scans=[scan.model_dump(mode="json") for scan in day_scans],
    )
    session.add(snapshot)
    message = (
        f"These ids resemble a check soil's, but match none that names client {batch.client!r}, "
        "so they were issued as ordinary samples and not charted"
    )
    unmatched_ids = [sample_id for sample_id in sample_ids if sample_id not in client_soils]
    warnings = [
        *_make_signal_warnings(batch_id, signals),
        *make_warnings("not_a_check_soil", message, unmatched_ids),
    ]
    documents = [warning.model_dump() for warning in warnings]
    batch.overview = batch.overview | {"warnings": batch.overview["warnings"] + documents}


def _find_similar_sample_ids(session: Session, batch_id: str) -> list[str]:
    """Return the batch's sample ids that equal any check soil id, ignoring case and separators."""

    def strip_separators(sample_id: str) -> str:
        return SEPARATORS.sub("", sample_id.casefold())

    if not (stripped_ids := set(map(strip_separators, get_check_soil_ids(session, None)))):
        return []
    sample_ids = session.scalars(select(SampleResult.sample_id).filter_by(batch=batch_id)).all()
    return sorted({name for name in sample_ids if strip_separators(name) in stripped_ids})


def _chart_samples(
    session: Session, blobs: BlobStore, batch: Batch, sample_ids: list[str], soil_ids: CheckSoilIds
) -> Iterator[CheckScan]:
    query = select(SampleResult).filter_by(batch=batch.id)
    query = query.where(SampleResult.sample_id.in_(sample_ids)).order_by(SampleResult.position)
    rows_by_soil = defaultdict(list)
    for row in session.scalars(query):
        rows_by_soil[str(soil_ids.resolve_id(row.sample_id))].append(row)
    for soil_id, rows in rows_by_soil.items():
        soil = session.get_one(CheckSoil, soil_id)
        scans = control_charts.add_scans(session, blobs, batch, soil_id, rows)
        for instrument in dict.fromkeys(scan.instrument for scan in scans):
            instrument_scans = [scan for scan in scans if scan.instrument == instrument]
            addenda.append_check_outcome(session, soil, instrument_scans)
        yield from scans


def _make_signal_warnings(batch_id: str, signals: Sequence[CheckScan]) -> Iterator[Reason]:
    for code, is_from_this_batch, summary in (
        ("control_signal", True, "A check soil of this batch is out of control"),
        ("standing_signal", False, "An earlier check soil's signal stood when this batch ended"),
    ):
        subjects = dict.fromkeys(
            control_charts.format_subject(signal.check_soil, signal.instrument)
            for signal in signals
            if (signal.batch == batch_id) == is_from_this_batch
        )
        if subjects:
            hint = "Check the instrument before you issue these results."
            yield Reason(code=code, message=f"{summary}: {format_names(subjects)}. {hint}")


def remove_batch_from_charts(session: Session, batch_id: str) -> None:
    """Remove a deleted batch's scans, and notify the batches that reported their signals."""
    query = control_charts.select_signals().where(ControlPoint.batch == batch_id)
    signals = [CheckScan.from_point(point) for point in session.scalars(query)]
    control_charts.delete_scans(session, batch_id)
    for soil_id in sorted({signal.check_soil for signal in signals}):
        soil_signals = [signal for signal in signals if signal.check_soil == soil_id]
        batch_ids = addenda.find_warned_batches(session, soil_signals)
        message = f"Batch {batch_id}, in which {soil_id} was out of control, was deleted."
        addenda.append_addenda(session, batch_ids, "signal_withdrawn", message, soil_id, batch_id)


def get_snapshots(session: Session, batch_ids: Sequence[str]) -> dict[str, ControlSnapshot]:
    query = select(ControlSnapshot).where(ControlSnapshot.batch.in_(batch_ids))
    return {snapshot.batch: snapshot for snapshot in session.scalars(query)}
