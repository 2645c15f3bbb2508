"""Stored control charts: adding a batch's scans, removing them, and querying signals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Select, delete, or_, select
from sqlalchemy.orm import Session, aliased

from models_store.blobs.blob_store import BlobStore
from models_store.db.queries import insert_row
from models_store.quality.check_soils import select_client_soils
from models_store.tables.batches import Batch, BatchChunk, SampleResult
from models_store.tables.control import CheckSoil, CheckSoilClient, ControlChart, ControlPoint
from soilcal.core.numerics.arrays import Floats
from soilcal.model.calibration import Calibration
from soilcal.prediction.batch import SampleChunk
from soilcal.quality import control_charts
from soilcal.quality.control_charts import RULE_DESCRIPTIONS, ChartState, RunRule

MAX_DAY_SCANS = 1000


class ChartSubject(BaseModel):
    check_soil: str
    client: str = Field(description="The client that submitted the (first) scan.")
    instrument: str | None
    quantity: str = Field(description="A predicted property, or `mean absorbance`.")
    unit: str | None
    model: str | None = Field(description="Null for the mean absorbance, as is `version`.")
    version: int | None


class CheckScan(ChartSubject):
    """One quantity of one scan of a check soil."""

    chart: str
    batch: str
    time: datetime
    value: float | None
    score: float | None = Field(description="SDs from the centre. Null until there are limits.")
    rule: RunRule | None = Field(description="The violated run rule, if this is a signal.")
    message: str | None

    @classmethod
    def from_point(cls, point: ControlPoint) -> CheckScan:
        chart = point.chart_row
        subject = format_subject(chart.check_soil, chart.instrument)
        signal_message = f"{subject}: {chart.quantity} {RULE_DESCRIPTIONS.get(point.rule or '')}."
        return cls(
            chart=chart.id,
            **get_chart_subject(chart) | {"client": point.client},
            batch=point.batch,
            time=point.created_at,
            value=point.value,
            score=point.score,
            rule=cast(RunRule | None, point.rule),
            message=signal_message if point.rule else None,
        )


class ChartKey(NamedTuple):
    """The key of an open chart among those of one check soil."""

    instrument: str | None
    version_id: str | None
    quantity: str


def format_subject(soil_id: str, instrument: str | None) -> str:
    return f"{soil_id} on {instrument}" if instrument else soil_id


def get_chart_subject(chart: ControlChart) -> dict[str, Any]:
    """Return the `ChartSubject` fields of `chart`."""
    version = chart.version
    column_names = ("check_soil", "client", "instrument", "quantity")
    return {name: getattr(chart, name) for name in column_names} | {
        "unit": version and version.units[chart.quantity],
        "model": version and version.model,
        "version": version and version.number,
    }


def add_scans(
    session: Session, blobs: BlobStore, batch: Batch, soil_id: str, rows: Sequence[SampleResult]
) -> list[CheckScan]:
    """Chart every scan of `rows`, the batch's samples of one check soil.

    The caller must hold the lock on the check soil's row.
    """
    values_by_key: dict[ChartKey, list[float | None]] = defaultdict(list)
    min_sds = {}
    for key, values, min_sd in _measure_scans(session, blobs, rows):
        values_by_key[key] += [None if np.isnan(value) else value for value in values.tolist()]
        min_sds[key] = min_sd
    points = []
    for key, scan_values in values_by_key.items():
        columns = key._asdict() | {"check_soil": soil_id}
        chart = session.scalar(select(ControlChart).filter_by(**columns, closed_at=None))
        if not chart:
            # A version that never predicts a value for this soil cannot detect instrument drift.
            if all(value is None for value in scan_values):
                continue
            empty_state = ChartState(least_sd=min_sds[key]).model_dump()
            chart = insert_row(
                session, ControlChart(**columns, client=batch.client, state=empty_state)
            )
        state = ChartState.model_validate(chart.state)
        for value, (score, rule) in zip(scan_values, state.add_batch(scan_values), strict=True):
            point = ControlPoint(chart=chart.id, batch=batch.id, client=batch.client)
            point.value, point.score, point.rule = value, score, rule
            points.append(insert_row(session, point))
        chart.state = state.model_dump()
    return [CheckScan.from_point(point) for point in points]


def _measure_scans(
    session: Session, blobs: BlobStore, rows: Sequence[SampleResult]
) -> Iterator[tuple[ChartKey, Floats, float]]:
    """Yield (chart key, value per scan or NaN, minimum SD) for each row and quantity."""
    load_calibration = cache(lambda blob: blobs.load_record(blob, Calibration))
    for row in rows:
        chunk = session.get_one(BatchChunk, (row.batch, row.chunk))
        samples = blobs.open_mapped(chunk.blob, SampleChunk)
        replicates = samples.replicates
        if replicates and len(indices := np.flatnonzero(replicates.owners == row.row)):
            spectra = replicates.scans.select_rows(indices)
        else:
            spectra = samples.spectra.select_rows(np.array([row.row]))
        level_key = ChartKey(row.instrument, None, control_charts.MEAN_ABSORBANCE)
        yield (
            level_key,
            control_charts.compute_mean_absorbance(spectra),
            control_charts.MIN_ABSORBANCE_SD,
        )
        if len(spectra) > 1 and row.result["status"] != "invalid":
            estimates = load_calibration(chunk.model_version.blob).estimate(spectra).targets
            values = {name: estimate.value for name, estimate in estimates.items()}
        else:
            values = {
                name: np.array([None if result["status"] == "rejected" else result["value"]], float)
                for name, result in row.result["predictions"].items()
            }
        for name, target in chunk.model_version.description["targets"].items():
            min_sd = (
                control_charts.MIN_PROPERTY_SD * target["validation"]["rmse"] or np.finfo(float).eps
            )
            yield ChartKey(row.instrument, chunk.version_id, name), values[name], min_sd


def delete_scans(session: Session, batch_id: str) -> None:
    """Delete a batch's points, and recompute the limits of their charts from the other points."""
    chart_ids = select(ControlPoint.chart).where(ControlPoint.batch == batch_id)
    soil_ids = select(ControlChart.check_soil).where(ControlChart.id.in_(chart_ids))
    soils = select(CheckSoil.id).where(CheckSoil.id.in_(soil_ids)).order_by(CheckSoil.id)
    session.execute(soils.with_for_update(key_share=True)).all()
    charts = session.scalars(select(ControlChart).where(ControlChart.id.in_(chart_ids))).all()
    session.execute(delete(ControlPoint).where(ControlPoint.batch == batch_id))
    for chart in charts:
        columns = ControlPoint.batch, ControlPoint.value, ControlPoint.score, ControlPoint.rule
        query = select(*columns).filter_by(chart=chart.id).order_by(ControlPoint.id)
        if points := session.execute(query).all():
            chart.state = ChartState.from_points(chart.state["least_sd"], points).model_dump()
        else:
            session.delete(chart)


def select_points() -> Select[Any]:
    return select(ControlPoint).join(ControlChart)


def select_signals() -> Select[Any]:
    return select_points().where(ControlPoint.rule.is_not(None))


def build_standing_filter() -> ColumnElement[bool]:
    """Build the condition that a point's chart is open, and no later batch supersedes the point.

    A scan of the same check soil on the same instrument supersedes it. Once the check soil is
    removed, so does a scan of any other check soil by one of its clients.
    """
    later_chart, later_point = aliased(ControlChart), aliased(ControlPoint)
    is_replacement = (
        select(CheckSoilClient.client)
        .join(CheckSoil)
        .where(
            CheckSoil.id == ControlChart.check_soil,
            CheckSoil.removed_at.is_not(None),
            CheckSoilClient.client == later_point.client,
        )
        .correlate(ControlChart, later_point)
        .exists()
    )
    superseding_points = (
        select(later_point.id)
        .join(later_chart, later_chart.id == later_point.chart)
        .where(
            or_(later_chart.check_soil == ControlChart.check_soil, is_replacement),
            later_chart.instrument.is_not_distinct_from(ControlChart.instrument),
            later_point.id > ControlPoint.id,
            later_point.batch != ControlPoint.batch,
        )
    )
    return ControlChart.closed_at.is_(None) & ~superseding_points.exists()


def get_standing_signals(session: Session, *conditions: ColumnElement[bool]) -> list[CheckScan]:
    query = select_signals().where(*conditions, build_standing_filter()).order_by(ControlPoint.id)
    return [CheckScan.from_point(point) for point in session.scalars(query)]


def build_batch_filter(session: Session, batch: Batch) -> ColumnElement[bool]:
    """Build the condition that a chart is for the client and an instrument of `batch`."""
    query = select(BatchChunk.instrument).where(BatchChunk.batch == batch.id).distinct()
    instruments = map(ControlChart.instrument.is_not_distinct_from, session.scalars(query))
    return ControlChart.check_soil.in_(select_client_soils(batch.client)) & or_(*instruments)


def truncate_to_day(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0, microsecond=0)


def get_day_scans(session: Session, batch: Batch) -> list[CheckScan]:
    """Return the batch's scans, and other batches' scans of the same UTC day on its charts."""
    start = truncate_to_day(batch.created_at)
    same_day = select(Batch.id).where(
        Batch.created_at >= start, Batch.created_at < start + timedelta(days=1)
    )
    query = select_points().where(
        ControlPoint.batch.in_(same_day), build_batch_filter(session, batch)
    )
    query = query.order_by(ControlPoint.batch != batch.id, ControlPoint.id.desc())
    points = sorted(session.scalars(query.limit(MAX_DAY_SCANS)), key=lambda point: point.id)
    return [CheckScan.from_point(point) for point in points]
