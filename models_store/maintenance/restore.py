"""Restore of a backup into an empty installation, in one transaction."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import sqlalchemy as sa
from alembic import command
from alembic.util import CommandError
from pydantic import ConfigDict, TypeAdapter
from sqlalchemy.exc import DataError, IntegrityError

from models_store.db.database import disable_timeouts
from models_store.errors import ConflictError
from models_store.maintenance import backup
from models_store.maintenance.backup import Manifest, get_blob_member_name, get_table_member_name
from models_store.maintenance.blob_ownership import get_referenced_blobs, register_owner
from models_store.maintenance.migration import (
    MIGRATION_LOCK_ID,
    REVISION_TABLE,
    make_alembic_config,
)
from models_store.store import Store
from models_store.tables import Base
from soilcal.core.errors import CorruptFileError, InputError

# The exception that zipfile raises depends on which byte is corrupt.
CORRUPT_ARCHIVE_ERRORS = (BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)


def restore_backup(store: Store, path: Path) -> Manifest:
    """Create the tables at the backup's revision, load its rows and blobs, then migrate to head.

    Raises:
        ConflictError: If the database is not empty, or a later release made the backup.
        DamagedError: If `path` is corrupt or is not a backup.
    """
    with store.write() as session, store.blobs.open_scratch_directory() as directory:
        connection = session.connection()
        disable_timeouts(connection)
        _drop_empty_tables(connection)
        with _translate_restore_errors(path), ZipFile(path) as archive:
            manifest = Manifest.model_validate_json(archive.read(backup.MANIFEST_NAME))
            _upgrade_schema(connection, manifest.revision)
            for table in _reflect_tables(connection).sorted_tables:
                if table.name != REVISION_TABLE:
                    table_manifest = manifest.tables[table.name]
                    _extract_member(
                        archive,
                        get_table_member_name(table.name),
                        table_manifest.checksum,
                        directory / "rows",
                    )
                    _load_table(connection, table, table_manifest.columns, directory / "rows")
            for name in manifest.blobs:
                _extract_member(archive, get_blob_member_name(name), name, directory / name)
            _upgrade_schema(connection, "head")
            if missing_blobs := get_referenced_blobs(connection) - set(manifest.blobs):
                raise ValueError(f"{get_blob_member_name(min(missing_blobs))} is missing")
        for name in manifest.blobs:
            store.blobs.put_file(directory / name)
    register_owner(store)
    return manifest


@contextmanager
def _translate_restore_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except CORRUPT_ARCHIVE_ERRORS as error:
        cause = str(error).partition("\n")[0]
        raise CorruptFileError(
            "damaged_backup",
            f"{path} is damaged, or is not a backup ({cause}). Nothing was restored.",
        ) from error
    except (DataError, IntegrityError) as error:
        detail = f"The database rejected a backup row ({error.orig}). Nothing was restored."
        raise InputError("row_refused", detail) from error


def _reflect_tables(connection: sa.Connection) -> sa.MetaData:
    def preserve_sql_nulls(_inspector: Any, _table: Any, column: dict[str, Any]) -> None:
        if isinstance(column["type"], sa.JSON):
            column["type"] = sa.JSON(none_as_null=True)

    metadata = sa.MetaData()
    sa.event.listen(metadata, "column_reflect", preserve_sql_nulls)
    metadata.reflect(connection)
    return metadata


def _drop_empty_tables(connection: sa.Connection) -> None:
    is_postgres = connection.dialect.name == "postgresql"
    if is_postgres:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK_ID)))
    metadata = _reflect_tables(connection)
    tables = [table for table in metadata.sorted_tables if table.name != REVISION_TABLE]

    def check_tables_empty() -> None:
        for table in tables:
            is_soilcal_table = table.name in Base.metadata.tables
            if not is_soilcal_table or connection.scalar(sa.select(sa.exists().select_from(table))):
                raise ConflictError(
                    "not_empty",
                    f"The database is not empty: it has table {table.name!r}. Restore into a "
                    "new SOILCAL_HOME or a new database, before the service first starts there.",
                )

    # Check without locks first, since locks would stall a running service.
    check_tables_empty()
    if is_postgres and tables:
        connection.execute(sa.text(f"LOCK TABLE {', '.join(table.name for table in tables)}"))
        check_tables_empty()
    metadata.drop_all(connection)


def _upgrade_schema(connection: sa.Connection, revision: str) -> None:
    try:
        command.upgrade(make_alembic_config(connection), revision)
    except CommandError as error:
        detail = f"A later release made this backup ({error}). Upgrade soilcal."
        raise ConflictError("newer_backup", detail) from error


def _extract_member(archive: ZipFile, member: str, checksum: str, path: Path) -> None:
    if archive.getinfo(member).header_offset < 0:
        raise ValueError(f"{member} has an invalid offset")
    with archive.open(member) as source, path.open("wb") as file:
        if backup.write_with_checksum(backup.iter_chunks(source), file) != checksum:
            raise ValueError(f"{member} does not match its checksum")


def _load_table(
    connection: sa.Connection, table: sa.Table, column_names: list[str], path: Path
) -> None:
    if set(column_names) != set(table.columns.keys()):
        raise ValueError(f"table {table.name} has unexpected columns")
    column_types: Any = tuple(_get_python_type(table.columns[name]) for name in column_names)
    row_adapter = TypeAdapter[Any](tuple[column_types], config=ConfigDict(val_json_bytes="base64"))
    with path.open("rb") as file:
        while lines := list(islice(file, backup.ROW_CHUNK_SIZE)):
            rows = [
                dict(zip(column_names, row_adapter.validate_json(line), strict=True))
                for line in lines
            ]
            connection.execute(table.insert(), rows)
    serial_column = table.autoincrement_column
    if serial_column is not None and connection.dialect.name == "postgresql":
        sequence = sa.func.pg_get_serial_sequence(table.name, serial_column.name)
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(serial_column))))


def _get_python_type(column: sa.Column[Any]) -> Any:
    return Any if isinstance(column.type, sa.JSON) else column.type.python_type | None
