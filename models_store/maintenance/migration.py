"""Database schema migration. Alembic is imported lazily: it is slow and seldom needed."""

from importlib.resources import files
from typing import TYPE_CHECKING

from sqlalchemy import Connection, func, inspect, select, text

from models_store.db.database import Database, disable_timeouts
from models_store.errors import ConflictError
from models_store.maintenance.blob_ownership import register_owner
from models_store.store import Store

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATION_LOCK_ID = int.from_bytes(b"soilcal")
REVISION_TABLE = "alembic_version"


def make_alembic_config(connection: Connection) -> Config:
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "migrations:")
    return config


def get_head_revision() -> str:
    """Return the highest revision number, read from the migration file names."""
    names = (file.name for file in (files("migrations") / "versions").iterdir())
    return max(name.partition("_")[0] for name in names if name[0].isdigit())


def get_current_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(REVISION_TABLE):
        return None
    return connection.scalar(text(f"SELECT version_num FROM {REVISION_TABLE}"))


def migrate_database(database: Database) -> None:
    """Upgrade the schema to the head revision. Safe to call from concurrent processes."""
    with database.read() as session:
        is_current = get_current_revision(session.connection()) == get_head_revision()
    if not is_current:
        _upgrade_to_head(database)
    if isinstance(database, Store):
        register_owner(database)


def _upgrade_to_head(database: Database) -> None:
    from alembic import command
    from alembic.util import CommandError

    with database.write() as session:
        connection = session.connection()
        disable_timeouts(connection)
        if not database.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK_ID)))
        try:
            command.upgrade(make_alembic_config(connection), "head")
        except CommandError as error:
            raise ConflictError(
                "newer_database", f"A later release made this database ({error}). Upgrade soilcal."
            ) from error
