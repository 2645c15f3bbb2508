"""Freeze what a batch's exports depend on, and share control charts."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

TIMESTAMP_TYPE = sa.DateTime(timezone=True)
# The rules and texts of release 0.2.0.
BASELINE_SIZE, SCORE_COUNT, MAX_DAY_SCANS = 20, 9, 1000
BREACHES = {
    "past_action": "is past the action limit",
    "two_of_three": "was past the same warning limit in two of three scans",
    "nine_in_a_row": "was on one side of its centre in nine scans in a row",
    "no_value": "could not be given",
}
SCANS = sa.text("""
    SELECT check_soil, control_points.client, instrument, quantity, model, number AS version,
        chart, batch, control_points.created_at AS time, value, score, rule,
        version_id
    FROM control_points JOIN control_charts ON control_charts.id = chart
        LEFT JOIN versions ON versions.id = version_id
    ORDER BY control_points.id
""").columns(time=TIMESTAMP_TYPE)
BATCHES = sa.text("""
    SELECT batches.id, batches.client, batches.created_at, jobs.finished_at
    FROM batches JOIN jobs ON jobs.id = batches.job WHERE jobs.finished_at IS NOT NULL
""").columns(created_at=TIMESTAMP_TYPE, finished_at=TIMESTAMP_TYPE)
OPEN_CHARTS = sa.text("""
    SELECT id, check_soil, instrument, version_id, quantity, state
    FROM control_charts WHERE closed_at IS NULL
    ORDER BY (SELECT count(*) FROM control_points WHERE chart = control_charts.id) DESC,
        created_at, id
""").columns(state=sa.JSON)


def upgrade() -> None:
    snapshots = _create_tables()
    op.execute("UPDATE control_points SET client = (SELECT client FROM batches WHERE id = batch)")
    # A check soil names the clients that charted it, and the one that named it.
    op.execute("""
        INSERT INTO check_soil_clients (check_soil, client)
        SELECT check_soil, client FROM control_charts
        UNION SELECT subject, client FROM audit_entries
        WHERE action = 'check_soil_set' AND subject IN (SELECT id FROM check_soils)
    """)
    _write_batch_snapshots(op.get_bind(), snapshots)
    _merge_charts(op.get_bind())


def _create_tables() -> sa.Table:
    def make_reference(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
        name = op.f(f"fk_{table}_{column}")
        return sa.ForeignKeyConstraint([column], [target], name=name, ondelete="CASCADE")

    op.add_column("check_soils", sa.Column("removed_at", TIMESTAMP_TYPE))
    op.add_column(
        "control_points", sa.Column("client", sa.String(), nullable=False, server_default="")
    )
    op.create_table(
        "check_soil_clients",
        sa.Column("check_soil", sa.String(), nullable=False),
        sa.Column("client", sa.String(), nullable=False),
        make_reference("check_soil_clients", "check_soil", "check_soils.id"),
        sa.PrimaryKeyConstraint("check_soil", "client", name=op.f("pk_check_soil_clients")),
    )
    op.create_table(
        "batch_addenda",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("batch", sa.String(), nullable=False),
        sa.Column("code", sa.String(), nullable=False),
        sa.Column("message", sa.String(), nullable=False),
        sa.Column("check_soil", sa.String(), nullable=False),
        sa.Column("source_batch", sa.String()),
        sa.Column("created_at", TIMESTAMP_TYPE, nullable=False),
        make_reference("batch_addenda", "batch", "batches.id"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_batch_addenda")),
    )
    for column in ("batch", "source_batch", "created_at"):
        op.create_index(op.f(f"ix_batch_addenda_{column}"), "batch_addenda", [column])
    snapshots = op.create_table(
        "control_snapshots",
        sa.Column("batch", sa.String(), nullable=False),
        sa.Column("created_at", TIMESTAMP_TYPE, nullable=False),
        sa.Column("sample_ids", sa.JSON(), nullable=False),
        sa.Column("signals", sa.JSON(none_as_null=True)),
        sa.Column("scans", sa.JSON(), nullable=False),
        make_reference("control_snapshots", "batch", "batches.id"),
        sa.PrimaryKeyConstraint("batch", name=op.f("pk_control_snapshots")),
    )
    op.create_index(op.f("ix_control_snapshots_created_at"), "control_snapshots", ["created_at"])
    return snapshots


def _to_utc(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)


def _group_by_batch(connection: sa.Connection, query: str) -> dict[str, set[Any]]:
    groups = defaultdict(set)
    for batch_id, value in connection.execute(sa.text(query)):
        groups[batch_id].add(value)
    return groups


def _read_scans(connection: sa.Connection) -> list[dict[str, Any]]:
    """Read every control point as a `CheckScan` document, oldest first."""
    query = (
        "SELECT id, description FROM versions WHERE id IN (SELECT version_id FROM control_charts)"
    )
    rows = connection.execute(sa.text(query).columns(description=sa.JSON))
    targets = {version_id: description["targets"] for version_id, description in rows}
    scans = [dict(row) for row in connection.execute(SCANS).mappings()]
    for scan in scans:
        version_id, quantity = scan.pop("version_id"), scan["quantity"]
        subject = " on ".join(filter(None, [scan["check_soil"], scan["instrument"]]))
        scan["unit"] = version_id and targets[version_id][quantity]["unit"]
        scan["time"] = _to_utc(scan["time"]).isoformat()
        scan["message"] = scan["rule"] and f"{subject}: {quantity} {BREACHES[scan['rule']]}."
    return scans


def _write_batch_snapshots(connection: sa.Connection, snapshots: sa.Table) -> None:
    """Store what release 0.2.0 would export for each finished batch now."""
    batches = connection.execute(BATCHES).all()
    day_keys = {row.id: (row.client, _to_utc(row.created_at).date()) for row in batches}
    instruments = _group_by_batch(connection, "SELECT batch, instrument FROM batch_chunks")
    sample_ids = _group_by_batch(
        connection,
        "SELECT batch, sample_id FROM results WHERE sample_id IN (SELECT id FROM check_soils)",
    )
    scans_by_day = defaultdict(list)
    for scan in _read_scans(connection):
        scans_by_day[day_keys[scan["batch"]]].append(scan)
    for batch in batches:
        scans = scans_by_day[day_keys[batch.id]]
        by_priority = sorted(enumerate(scans), key=lambda pair: pair[1]["batch"] == batch.id)
        printed = [scan for _, scan in sorted(by_priority[-MAX_DAY_SCANS:])]
        row = {
            "batch": batch.id,
            "created_at": _to_utc(batch.finished_at),
            "sample_ids": sorted(sample_ids[batch.id]),
            "signals": [scan for scan in scans if scan["rule"] and scan["batch"] == batch.id]
            or None,
            "scans": [scan for scan in printed if scan["instrument"] in instruments[batch.id]],
        }
        connection.execute(snapshots.insert(), row)


def _merge_charts(connection: sa.Connection) -> None:
    """Merge the clients' charts of one subject: the longest stays open and gets all signals.

    Each open chart's state is recomputed, so that scans of deleted batches leave its limits.
    """
    charts = sa.table(
        "control_charts",
        sa.column("id"),
        sa.column("state", sa.JSON),
        sa.column("closed_at", TIMESTAMP_TYPE),
    )
    points = sa.table("control_points", *map(sa.column, ("id", "chart", "value", "score", "rule")))
    shared_ids: dict[tuple[Any, ...], str] = {}
    for chart_id, *subject, state in connection.execute(OPEN_CHARTS).all():
        shared_id = shared_ids.setdefault(tuple(subject), chart_id)
        on_chart = points.c.chart == chart_id
        if shared_id == chart_id:
            rows = connection.execute(points.select().where(on_chart).order_by(points.c.id)).all()
            baseline = [row.value for row in rows if not row.rule][:BASELINE_SIZE]
            scores = [row.score for row in rows if row.score is not None][-SCORE_COUNT:]
            changes = {"state": state | {"baseline": baseline, "scores": scores}}
        else:
            signals = points.update().where(on_chart, points.c.rule.is_not(None))
            connection.execute(signals.values(chart=shared_id))
            changes = {"closed_at": datetime.now(UTC)}
        connection.execute(charts.update().where(charts.c.id == chart_id).values(changes))
