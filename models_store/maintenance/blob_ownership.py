"""Blob directory ownership. Each database that uses a directory writes a marker file there."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, select, text

from models_store.errors import ConflictError
from models_store.store import Store
from models_store.tables import Base

MARKER_DIRECTORY = "databases"
UNKNOWN_OWNER_MARKER = "unknown"


def get_referenced_blobs(connection: Connection) -> set[str]:
    return {
        name
        for table in Base.metadata.sorted_tables
        for column in table.columns
        if column.info.get("blob")
        for name in connection.scalars(select(column).where(column.is_not(None)))
    }


def register_owner(store: Store) -> None:
    if (marker_path := _get_marker_path(store)).exists():
        return
    if _has_unmarked_foreign_blobs(store):
        _write_marker(
            marker_path.with_name(UNKNOWN_OWNER_MARKER),
            "an unknown database that left blobs here without a marker",
        )
    _write_marker(marker_path, store.engine.url.set(query={}).render_as_string(hide_password=True))


def check_sole_owner(store: Store) -> float:
    """Check that only this database uses the blob directory; return its marker's timestamp.

    Raises:
        ConflictError: If another database has a marker there, or this one has none.
    """
    marker_path = _get_marker_path(store)
    if other_markers := sorted(set(marker_path.parent.glob("*")) - {marker_path}):
        owner_list = "; ".join(f"{path.read_text()} (marker {path})" for path in other_markers)
        raise ConflictError(
            "unrelated_blobs",
            f"Nothing was deleted, because another database uses {store.blobs.root}: {owner_list}. "
            "Give each database its own SOILCAL_BLOB_DIR. If the other database no longer exists, "
            "or is this one at an earlier location, delete its marker.",
        )
    if not marker_path.exists():
        raise ConflictError(
            "unrelated_blobs",
            f"Nothing was deleted, because this database has not used {store.blobs.root}. Check "
            "SOILCAL_DATABASE_URL and SOILCAL_BLOB_DIR, and then run `soilcal migrate`.",
        )
    return marker_path.stat().st_mtime


def _has_unmarked_foreign_blobs(store: Store) -> bool:
    """Detect the blobs of another database of release 0.1, which wrote no markers."""
    if any((store.blobs.root / MARKER_DIRECTORY).glob("*")):
        return False
    blob_names = {path.name for path in store.blobs.iter_paths()}
    with store.read() as session:
        return bool(blob_names) and blob_names.isdisjoint(
            get_referenced_blobs(session.connection())
        )


def _write_marker(path: Path, description: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.touch()
    with suppress(OSError):  # On a full disk, the file name alone is sufficient.
        path.write_text(description)


def _get_marker_path(store: Store) -> Path:
    """Return this database's marker path. A copy of the database gets a different path."""
    if store.is_sqlite:
        database_path = Path(str(store.engine.url.database)).resolve()
        identity = (
            _get_or_create_sqlite_id(store),
            os.path.relpath(database_path, store.blobs.root.resolve()),
        )
    else:
        identity_query = text(
            "SELECT system_identifier, oid, current_schema() FROM pg_control_system(), pg_database "
            "WHERE datname = current_database()"
        )
        with store.read() as session:
            identity = tuple(session.execute(identity_query).one())
    return (
        store.blobs.root
        / MARKER_DIRECTORY
        / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    )


def _get_or_create_sqlite_id(store: Store) -> int:
    """Return a random id that distinguishes this SQLite file from a later one at the same path."""
    id_query = text("PRAGMA user_version")
    with store.read() as session:
        if database_id := session.scalar(id_query):
            return database_id
    with store.write() as session:
        if not session.scalar(id_query):
            session.execute(text(f"PRAGMA user_version = {secrets.randbelow(2**31 - 1) + 1}"))
        return session.execute(id_query).scalar_one()
