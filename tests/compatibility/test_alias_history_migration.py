from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import command

from models_store.maintenance.migration import make_alembic_config, migrate_database
from models_store.tables.audit import AuditEntry

MOVED_AT = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)


def test_alias_history_is_migrated_to_the_audit_log(store):
    with store.write() as session:
        connection, tables = session.connection(), sa.MetaData()
        tables.reflect(connection)
        tables.drop_all(connection)
        command.upgrade(make_alembic_config(connection), "0001")
        (tables := sa.MetaData()).reflect(connection)
        model = {"name": "carbon", "last_number": 1, "created_at": MOVED_AT}
        session.execute(tables.tables["models"].insert(), model)
        move = {
            "model": "carbon",
            "alias": "a",
            "client": "c",
            "key_id": "k",
            "created_at": MOVED_AT,
        }
        moves = [move | {"previous": None, "version": 1}, move | {"previous": 1, "version": None}]
        session.execute(tables.tables["alias_moves"].insert(), moves)

    migrate_database(store)

    with store.read() as session:
        entries = session.scalars(sa.select(AuditEntry).order_by(AuditEntry.id))
        assert [
            (entry.subject, entry.before, entry.after, entry.client, entry.created_at)
            for entry in entries
        ] == [
            ("a", None, {"version": 1}, "c", MOVED_AT),
            ("a", {"version": 1}, None, "c", MOVED_AT),
        ]
