"""Backups: one ZIP file with a manifest, each table as JSON lines, and each referenced blob."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Annotated, Literal
from zipfile import ZIP_DEFLATED, ZipFile

import sqlalchemy as sa
from pydantic import AwareDatetime, BaseModel, Field
from pydantic_core import to_json

from models_store.errors import ConflictError, DamagedBlobError, NotFoundError
from models_store.maintenance.blob_ownership import get_referenced_blobs
from models_store.maintenance.migration import get_current_revision
from models_store.maintenance.snapshot import open_snapshot
from models_store.store import Store
from models_store.tables import Base
from models_store.tables.base import get_utc_now

MANIFEST_NAME = "manifest.json"
ROW_CHUNK_SIZE = 200
BYTE_CHUNK_SIZE = 2**20

Checksum = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class TableManifest(BaseModel):
    columns: list[str]
    checksum: Checksum


class Manifest(BaseModel):
    format: Literal[1]
    revision: str
    created_at: AwareDatetime
    tables: dict[str, TableManifest]
    blobs: list[Checksum]


def create_backup(store: Store, path: Path) -> Manifest:
    """Write a backup of `store` to `path` atomically, with file mode 0600.

    Raises:
        ConflictError: If `path` exists, or the database schema is not current.
        NotFoundError: If the parent directory of `path` does not exist.
        DamagedBlobError: If a referenced blob is missing or fails its checksum.
    """
    if path.exists():
        raise ConflictError("file_exists", f"{path} exists. Choose another name.")
    if not path.parent.is_dir():
        raise NotFoundError("folder_not_found", f"Directory {path.parent} does not exist.")
    with (
        open_snapshot(store) as connection,
        TemporaryDirectory(dir=path.parent, prefix=".") as directory,
    ):
        temporary_path = Path(directory, "backup")
        temporary_path.touch(mode=0o600)
        with temporary_path.open("wb") as file:
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                manifest = _write_archive(store, connection, archive)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.rename(path)
    return manifest


def get_table_member_name(name: str) -> str:
    return f"tables/{name}.jsonl"


def get_blob_member_name(name: str) -> str:
    return f"blobs/{name}"


def iter_chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, BYTE_CHUNK_SIZE), b"")


def write_with_checksum(chunks: Iterable[bytes], file: IO[bytes]) -> str:
    """Write `chunks` to `file` and return their SHA-256."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        file.write(chunk)
    return digest.hexdigest()


def _write_archive(store: Store, connection: sa.Connection, archive: ZipFile) -> Manifest:
    def write_member(member: str, chunks: Iterable[bytes]) -> str:
        with archive.open(member, "w", force_zip64=True) as file:
            return write_with_checksum(chunks, file)

    manifest = Manifest(
        format=1,
        revision=str(get_current_revision(connection)),
        created_at=get_utc_now(),
        tables={},
        blobs=sorted(get_referenced_blobs(connection)),
    )
    for table in Base.metadata.sorted_tables:
        checksum = write_member(
            get_table_member_name(table.name), _iter_json_lines(connection, table)
        )
        manifest.tables[table.name] = TableManifest(columns=table.columns.keys(), checksum=checksum)
    for name in manifest.blobs:
        if (
            write_member(get_blob_member_name(name), _iter_file_chunks(store.blobs.get_path(name)))
            != name
        ):
            raise DamagedBlobError(
                "damaged_blob",
                f"The stored file {name} is missing or damaged, so no backup was made. Check "
                f"SOILCAL_BLOB_DIR, or copy {get_blob_member_name(name)} from an earlier backup to "
                f"{store.blobs.get_path(name)}.",
            )
    archive.writestr(MANIFEST_NAME, manifest.model_dump_json(indent=1))
    return manifest


def _iter_json_lines(connection: sa.Connection, table: sa.Table) -> Iterator[bytes]:
    query = (
        sa.select(table).order_by(*table.primary_key).execution_options(yield_per=ROW_CHUNK_SIZE)
    )
    for row in connection.execute(query):
        yield to_json(tuple(row), bytes_mode="base64") + b"\n"


def _iter_file_chunks(path: Path) -> Iterator[bytes]:
    if path.exists():
        with path.open("rb") as file:
            yield from iter_chunks(file)
