"""Audited changes to check soils, and queries for their charts and signals."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Select, select, update
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.db.queries import insert_if_absent
from models_store.errors import NotFoundError
from models_store.quality import addenda, check_soils, control_charts
from models_store.quality.control_charts import CheckScan, format_subject, get_standing_signals
from models_store.store import Store
from models_store.tables.base import JsonObject, get_utc_now
from models_store.tables.control import CheckSoil, CheckSoilClient, ControlChart, ControlPoint
from service.api.check_soils.schemas import ChartResource, CheckSoilResource
from service.api.core.pagination import Page, Paginator
from soilcal.quality.control_charts import ChartState


def set_check_soil(
    store: Store,
    caller: Identity,
    sample_id: str,
    clients: Collection[str] | None,
    reason: str | None,
) -> CheckSoilResource:
    """Create a check soil or replace its clients. With `clients=None`, add the caller's client."""
    with store.write() as session:
        if not check_soils.lock_check_soil(session, sample_id):
            insert_if_absent(session, CheckSoil(id=sample_id))
        soil = check_soils.lock_check_soil_or_raise(session, sample_id, allow_removed=True)
        old_clients = [] if soil.removed_at else soil.clients
        if soil.removed_at:
            # The id may now identify a different soil, so the old limits do not apply.
            _close_charts(session, soil.id)
            soil.removed_at, soil.created_at = None, get_utc_now()
        new_clients = sorted({*old_clients, caller.client} if clients is None else set(clients))
        members = {member.client: member for member in soil.members}
        soil.members = [members.get(name) or CheckSoilClient(client=name) for name in new_clients]
        if new_clients != old_clients:
            before = {"clients": old_clients} if old_clients else None
            change: JsonObject = {"before": before, "after": {"clients": new_clients}}
            audit.record_entry(session, caller, "check_soil_set", soil.id, **change, reason=reason)
            addenda.append_check_soil_named(session, soil.id, set(new_clients) - set(old_clients))
        return CheckSoilResource.model_validate(soil)


def remove_check_soil(store: Store, caller: Identity, sample_id: str, reason: str | None) -> None:
    """Stop charting a check soil. Its points and standing signals are retained."""
    with store.write() as session:
        soil = check_soils.lock_check_soil_or_raise(session, sample_id)
        signals = get_standing_signals(session, ControlChart.check_soil == soil.id)
        message = f"{soil.id} is no longer a check soil. Its signal was not cleared."
        batch_ids = addenda.find_warned_batches(session, signals)
        addenda.append_addenda(session, batch_ids, "check_soil_removed", message, soil.id)
        soil.removed_at = get_utc_now()
        change: JsonObject = {"before": {"clients": soil.clients}, "reason": reason}
        audit.record_entry(session, caller, "check_soil_removed", soil.id, **change)


def restart_charts(
    store: Store, caller: Identity, sample_id: str, instrument: str | None, reason: str | None
) -> None:
    """Close the instrument's charts, so that its next scans set new limits."""
    with store.write() as session:
        soil_id = check_soils.lock_check_soil_or_raise(session, sample_id, allow_removed=True).id
        on_instrument = ControlChart.instrument.is_not_distinct_from(instrument)
        if not _close_charts(session, soil_id, on_instrument):
            scope = f"on {instrument!r}" if instrument else "for scans without an instrument"
            raise NotFoundError("chart_not_found", f"{sample_id!r} has no chart {scope}.")
        after = {"instrument": instrument}
        audit.record_entry(session, caller, "charts_restarted", soil_id, after=after, reason=reason)


def _close_charts(session: Session, soil_id: str, *filters: ColumnElement[bool]) -> Sequence[str]:
    """Close the check soil's open charts that match `filters`, and return their ids."""
    conditions = ControlChart.check_soil == soil_id, ControlChart.closed_at.is_(None), *filters
    signals = get_standing_signals(session, *conditions)
    for instrument in dict.fromkeys(signal.instrument for signal in signals):
        instrument_signals = [signal for signal in signals if signal.instrument == instrument]
        batch_ids = addenda.find_warned_batches(session, instrument_signals)
        message = f"The charts of {format_subject(soil_id, instrument)} were restarted."
        addenda.append_addenda(session, batch_ids, "charts_restarted", message, soil_id)
    statement = update(ControlChart).where(*conditions).values(closed_at=get_utc_now())
    return session.scalars(statement.returning(ControlChart.id)).all()


def list_check_soils(paginator: Paginator, caller: Identity) -> Page[CheckSoilResource]:
    query = select(CheckSoil).where(CheckSoil.removed_at.is_(None))
    query = query.where(CheckSoil.id.in_(_select_visible_soils(caller).correlate(None)))
    return paginator.fetch_page(query.order_by(CheckSoil.id), CheckSoilResource.model_validate)


def list_charts(
    paginator: Paginator,
    caller: Identity,
    soil_id: str | None,
    instrument: str | None,
    closed: bool,
) -> Page[ChartResource]:
    filters = _build_chart_filters(paginator.state.store, caller, soil_id, instrument=instrument)
    removed_soils = select(CheckSoil.id).where(CheckSoil.removed_at.is_not(None))
    is_closed = ControlChart.closed_at.is_not(None) | ControlChart.check_soil.in_(removed_soils)
    query = select(ControlChart).where(*filters, is_closed if closed else ~is_closed)
    order = ControlChart.check_soil, ControlChart.instrument, ControlChart.created_at
    return paginator.fetch_page(query.order_by(*order, ControlChart.id), _build_chart_resource)


def list_check_scans(
    paginator: Paginator,
    caller: Identity,
    soil_id: str | None,
    chart: str | None,
    batch: str | None,
) -> Page[CheckScan]:
    filters = _build_chart_filters(paginator.state.store, caller, soil_id, id=chart)
    query = control_charts.select_points().where(*filters)
    query = query.where(ControlPoint.batch == batch) if batch else query
    return paginator.fetch_page(query.order_by(ControlPoint.id.desc()), CheckScan.from_point)


def list_signals(
    paginator: Paginator,
    caller: Identity,
    soil_id: str | None,
    instrument: str | None,
    standing: bool,
) -> Page[CheckScan]:
    filters = _build_chart_filters(paginator.state.store, caller, soil_id, instrument=instrument)
    query = control_charts.select_signals().where(*filters)
    query = query.where(control_charts.build_standing_filter()) if standing else query
    return paginator.fetch_page(query.order_by(ControlPoint.id.desc()), CheckScan.from_point)


def _build_chart_resource(row: ControlChart) -> ChartResource:
    limits = ChartState.model_validate(row.state).limits
    times = {"created_at": row.created_at, "closed_at": row.closed_at}
    return ChartResource(id=row.id, **control_charts.get_chart_subject(row), limits=limits, **times)


def _build_chart_filters(
    store: Store, caller: Identity, soil_id: str | None, **columns: str | None
) -> list[ColumnElement[bool]]:
    """Build equality filters on charts. A `predict` key sees only its client's check soils."""
    if soil_id:
        with store.read() as session:
            soil_ids = check_soils.CheckSoilIds(session.scalars(select(CheckSoil.id)))
        columns["check_soil"] = soil_ids.resolve_id(soil_id) or soil_id
    filters = (getattr(ControlChart, name) == value for name, value in columns.items() if value)
    return [ControlChart.check_soil.in_(_select_visible_soils(caller)), *filters]


def _select_visible_soils(caller: Identity) -> Select[str]:
    if caller.has_role("calibrate"):
        return select(CheckSoil.id)
    return check_soils.select_client_soils(caller.client)
