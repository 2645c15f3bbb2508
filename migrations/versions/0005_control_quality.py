"""Add tests, check soils and replays, and pack the laboratory's later values."""

import struct
from itertools import groupby

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

PAIR = struct.Struct("<ibdddd")
CHUNK_VALUES_QUERY = sa.text("""
    SELECT name, value, below_limit, unit, key_id, created_at, "row", sample_id, position
    FROM lab_values JOIN results USING (batch, position)
    WHERE batch = :batch AND chunk = :chunk AND position BETWEEN :first AND :last
    ORDER BY name, "row"
""").columns(created_at=sa.DateTime(timezone=True))
CHUNK_RESULTS_QUERY = sa.text("""
    SELECT position, result FROM results
    WHERE batch = :batch AND chunk = :chunk AND position BETWEEN :first AND :last
""").columns(result=sa.JSON)
ANALYSED_CHUNKS_QUERY = sa.text("""
    SELECT batch, chunk, min(position) AS first, max(position) AS last,
        batches.version_id, client, coverage, batches.created_at AS predicted_at
    FROM lab_values JOIN results USING (batch, position) JOIN batches ON batches.id = batch
    GROUP BY batch, chunk, batches.id
""").columns(predicted_at=sa.DateTime(timezone=True))


def upgrade() -> None:
    op.create_table(
        "check_soils",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_check_soils")),
    )
    op.create_index(op.f("ix_check_soils_created_at"), "check_soils", ["created_at"], unique=False)
    op.create_table(
        "control_charts",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("check_soil", sa.String(), nullable=False),
        sa.Column("client", sa.String(), nullable=False),
        sa.Column("instrument", sa.String(), nullable=True),
        sa.Column("version_id", sa.String(), nullable=True),
        sa.Column("quantity", sa.String(), nullable=False),
        sa.Column("state", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("closed_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["check_soil"],
            ["check_soils.id"],
            name=op.f("fk_control_charts_check_soil"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["version_id"],
            ["versions.id"],
            name=op.f("fk_control_charts_version_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_control_charts")),
    )
    op.create_index(
        op.f("ix_control_charts_check_soil"), "control_charts", ["check_soil"], unique=False
    )
    op.create_index(
        op.f("ix_control_charts_created_at"), "control_charts", ["created_at"], unique=False
    )
    op.create_table(
        "replays",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("version_id", sa.String(), nullable=False),
        sa.Column("against", sa.Integer(), nullable=False),
        sa.Column("job", sa.String(), nullable=False),
        sa.Column("client", sa.String(), nullable=False),
        sa.Column("outcome", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("blob", sa.String(length=64), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name=op.f("fk_replays_job")),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_replays_version_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_replays")),
        sa.UniqueConstraint("job", name=op.f("uq_replays_job")),
    )
    op.create_index(op.f("ix_replays_created_at"), "replays", ["created_at"], unique=False)
    op.create_index(op.f("ix_replays_version_id"), "replays", ["version_id"], unique=False)
    op.create_table(
        "tests",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("version_id", sa.String(), nullable=False),
        sa.Column("dataset", sa.String(), nullable=False),
        sa.Column("dataset_name", sa.String(), nullable=False),
        sa.Column("job", sa.String(), nullable=False),
        sa.Column("client", sa.String(), nullable=False),
        sa.Column("outcome", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name=op.f("fk_tests_job")),
        sa.ForeignKeyConstraint(
            ["version_id"], ["versions.id"], name=op.f("fk_tests_version_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tests")),
        sa.UniqueConstraint("job", name=op.f("uq_tests_job")),
    )
    op.create_index(op.f("ix_tests_created_at"), "tests", ["created_at"], unique=False)
    op.create_index(op.f("ix_tests_version_id"), "tests", ["version_id"], unique=False)
    op.create_table(
        "control_points",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("chart", sa.String(), nullable=False),
        sa.Column("batch", sa.String(), nullable=False),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("rule", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["batch"], ["batches.id"], name=op.f("fk_control_points_batch"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["chart"],
            ["control_charts.id"],
            name=op.f("fk_control_points_chart"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_control_points")),
    )
    op.create_index(op.f("ix_control_points_batch"), "control_points", ["batch"], unique=False)
    op.create_index(op.f("ix_control_points_chart"), "control_points", ["chart"], unique=False)
    op.create_index(
        op.f("ix_control_points_created_at"), "control_points", ["created_at"], unique=False
    )
    blocks = op.create_table(
        "lab_value_blocks",
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("chunk", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("batch", sa.String(), nullable=True),
        sa.Column("prediction", sa.String(), nullable=True),
        sa.Column("run", sa.String(), nullable=True),
        sa.Column("version_id", sa.String(), nullable=False),
        sa.Column("client", sa.String(), nullable=False),
        sa.Column("instrument", sa.String(), nullable=True),
        sa.Column("coverage", sa.Double(), nullable=False),
        sa.Column("predicted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("unit", sa.String(), nullable=True),
        sa.Column("method", sa.String(), nullable=True),
        sa.Column("key_id", sa.String(), nullable=False),
        sa.Column("posted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.Column("ids", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["batch"], ["batches.id"], name=op.f("fk_lab_value_blocks_batch"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["prediction"],
            ["run_predictions.id"],
            name=op.f("fk_lab_value_blocks_prediction"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("source", "chunk", "name", name=op.f("pk_lab_value_blocks")),
    )
    op.create_index(op.f("ix_lab_value_blocks_batch"), "lab_value_blocks", ["batch"], unique=False)
    op.create_index(
        op.f("ix_lab_value_blocks_prediction"), "lab_value_blocks", ["prediction"], unique=False
    )
    op.create_index(
        op.f("ix_lab_value_blocks_version_id"), "lab_value_blocks", ["version_id"], unique=False
    )
    _pack_lab_values(op.get_bind(), blocks)
    op.drop_table("lab_values")


def _pack_lab_values(connection: sa.Connection, blocks: sa.Table) -> None:
    for chunk in connection.execute(ANALYSED_CHUNKS_QUERY).mappings().all():
        parameters = {name: chunk[name] for name in ("batch", "chunk", "first", "last")}
        origin = {name: chunk[name] for name in chunk if name in blocks.c}
        results = {row[0]: row[1] for row in connection.execute(CHUNK_RESULTS_QUERY, parameters)}
        for name, group in groupby(
            connection.execute(CHUNK_VALUES_QUERY, parameters).all(), lambda value: value.name
        ):
            values = list(group)
            latest = max(values, key=lambda value: value.created_at)
            block = {
                "source": chunk["batch"],
                "name": name,
                "unit": next((value.unit for value in values if value.unit), None),
                "key_id": latest.key_id,
                "posted_at": latest.created_at,
                "packed": b"".join(_pack_pair(value, results[value.position]) for value in values),
                "ids": [value.sample_id for value in values],
            }
            connection.execute(blocks.insert(), origin | block)


def _pack_pair(value: sa.Row, result: dict) -> bytes:
    prediction = result["predictions"].get(value.name, {})
    numbers = (prediction.get(part) for part in ("value", "lower", "upper"))
    rejected = prediction.get("status") == "rejected"
    floats = [float("nan") if number is None or rejected else number for number in numbers]
    return PAIR.pack(value.row, -1 if value.below_limit else 0, value.value, *floats)
