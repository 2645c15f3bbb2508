"""Consistent read-only snapshots of the database."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from models_store.db.database import disable_timeouts
from models_store.errors import ConflictError
from models_store.maintenance.migration import get_current_revision, get_head_revision
from models_store.store import Store


@contextmanager
def open_snapshot(store: Store) -> Iterator[Connection]:
    """Yield a snapshot connection, without blocking writers.

    Snapshots exclude each other, so garbage collection cannot delete blobs during a backup.
    """
    with (store.blobs.root / "lock").open("a") as lock_file, store.engine.connect() as connection:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if connection.dialect.name == "postgresql":
            connection.execution_options(isolation_level="REPEATABLE READ")
        disable_timeouts(connection)
        revision = get_current_revision(connection)
        if revision is None:
            raise ConflictError(
                "no_database",
                "No soilcal database was found. Set SOILCAL_HOME or SOILCAL_DATABASE_URL to the "
                "value that the service uses.",
            )
        # Blob columns are identified from this release's table metadata.
        if revision != get_head_revision():
            raise ConflictError(
                "other_release",
                "This database is from another release. Use that one, or run `soilcal migrate`.",
            )
        yield connection
