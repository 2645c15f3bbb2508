"""Migration 0016, on maps that an earlier release stored."""

from importlib import import_module

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations


def test_map_keeps_its_batch(store):
    statements = [
        "DROP TABLE map_batches",
        "DROP TABLE maps",
        "ALTER TABLE batches RENAME TO unused",
        "CREATE TABLE batches (id VARCHAR UNIQUE)",
        "CREATE TABLE maps (id VARCHAR PRIMARY KEY, batch VARCHAR REFERENCES batches (id))",
        "CREATE INDEX ix_maps_batch ON maps (batch)",
        "INSERT INTO batches VALUES ('monday')",
        "INSERT INTO maps VALUES ('of-batch', 'monday'), ('of-run', NULL)",
    ]
    with store.engine.begin() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))

        with Operations.context(MigrationContext.configure(connection)):
            import_module("migrations.versions.0016_map_several_batches").upgrade()

        links = connection.execute(sa.text("SELECT map, batch, position FROM map_batches")).all()
        assert links == [("of-batch", "monday", 0)]
        assert connection.scalar(sa.text("SELECT count(*) FROM maps")) == 2
