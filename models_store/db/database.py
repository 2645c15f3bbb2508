"""Transactions on SQLite or Postgres."""

import sqlite3
from contextlib import AbstractContextManager, closing, suppress
from functools import partial
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Connection, create_engine, event
from sqlalchemy.orm import Session, sessionmaker

from soilcal.core.errors import InputError

LOCK_TIMEOUT_SECONDS = 30
SQLITE_PRAGMAS = (
    f"busy_timeout={LOCK_TIMEOUT_SECONDS * 1000}",
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    # Otherwise the write-ahead log keeps the size of the largest transaction.
    f"journal_size_limit={2**22}",
)
# An idle read transaction blocks only migrations.
READ_IDLE_TIMEOUT_SECONDS = 120


class Database:
    def __init__(self, url: str, idle_timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> None:
        """Create the engine. Postgres rolls back a write that idles for `idle_timeout_seconds`."""
        self.is_sqlite = is_sqlite = url.startswith("sqlite")
        self.engine = create_engine(
            url,
            pool_pre_ping=not is_sqlite,
            hide_parameters=True,
            connect_args={} if is_sqlite else {"connect_timeout": 5},
            json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
        )
        event.listen(self.engine, "before_cursor_execute", _reject_nul_characters, named=True)
        if is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            event.listen(self.engine, "begin", partial(_begin_postgres, idle_timeout_seconds))
        self._read_sessions = sessionmaker(self.engine)
        self._write_sessions = sessionmaker(
            self.engine.execution_options(writing=True), expire_on_commit=False
        )

    def read(self) -> Session:
        return self._read_sessions()

    def write(self) -> AbstractContextManager[Session]:
        """Open a write transaction that commits when its block exits. It holds locks until then."""
        return self._write_sessions.begin()

    def checkpoint_wal(self) -> None:
        """Checkpoint SQLite's write-ahead log, so that the next write reuses its disk space."""
        with closing(self.engine.raw_connection()) as connection, suppress(sqlite3.Error):
            connection.cursor().execute("PRAGMA wal_checkpoint(PASSIVE)")


def disable_timeouts(connection: Connection) -> None:
    """Disable this transaction's lock and idle timeouts, for a migration, backup or restore."""
    if connection.dialect.name == "postgresql":
        _set_timeouts(connection, lock_seconds=0, idle_seconds=0)


def _reject_nul_characters(context: Any, **_: object) -> None:
    """Reject NUL in parameters. Postgres cannot store it, and SQLite data must be portable."""
    for row in getattr(context, "compiled_parameters", ()):
        if any(isinstance(value, str) and "\0" in value for value in row.values()):
            raise InputError("invalid_request", "A text value contains a NUL character. Remove it.")


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # Take the write lock before reading; otherwise concurrent updates are lost or fail.
    is_write = connection.get_execution_options().get("writing")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_write else "BEGIN")


def _begin_postgres(idle_timeout_seconds: float, connection: Connection) -> None:
    is_write = connection.get_execution_options().get("writing")
    _set_timeouts(
        connection,
        LOCK_TIMEOUT_SECONDS,
        idle_timeout_seconds if is_write else READ_IDLE_TIMEOUT_SECONDS,
    )


def _set_timeouts(connection: Connection, lock_seconds: float, idle_seconds: float) -> None:
    """Set timeouts per transaction, so that they also apply behind a connection pooler."""
    connection.exec_driver_sql(
        f"SET LOCAL lock_timeout = {round(lock_seconds * 1000)}; "
        f"SET LOCAL idle_in_transaction_session_timeout = {round(idle_seconds * 1000)}"
    )
