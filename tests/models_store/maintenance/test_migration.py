import pytest
from alembic import command
from sqlalchemy import text

from models_store.errors import ConflictError
from models_store.maintenance.migration import make_alembic_config, migrate_database


def test_migrations_match_the_table_metadata(store):
    with store.engine.begin() as connection:
        command.check(make_alembic_config(connection))


def test_newer_database_is_rejected(store):
    with store.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ConflictError, match="Upgrade soilcal"):
        migrate_database(store)
