"""Generic lookup, insert and delete operations on rows of any table."""

import zlib

from sqlalchemy import func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from models_store.errors import ConflictError, NotFoundError
from models_store.tables import Base


def _get_resource_name(table: type[Base]) -> str:
    """Return the name of a table's rows in error codes, such as `dataset` for `DatasetRow`."""
    return table.__name__.removesuffix("Row").lower()


def make_not_found_error(table: type[Base], row_id: str) -> NotFoundError:
    resource_name = _get_resource_name(table)
    return NotFoundError(
        f"{resource_name}_not_found",
        f"There is no {resource_name} {row_id!r}. List them to see which there are.",
    )


def get_or_raise[Row: Base](
    session: Session, table: type[Row], row_id: str, *, lock: bool = False
) -> Row:
    """Return the row with the primary key `row_id`, locked for update if `lock` is set.

    Raises:
        NotFoundError: If there is no such row.
    """
    row = session.get(table, row_id, with_for_update={"key_share": True} if lock else None)
    if row is None:
        raise make_not_found_error(table, row_id)
    return row


def lock_client(session: Session, client: str) -> None:
    """Wait until no other write transaction has locked `client`. SQLite has only one writer."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(1, zlib.crc32(client.encode()) >> 1)))


def insert_row[Row: Base](session: Session, row: Row) -> Row:
    """Insert and flush `row`, so that its id is assigned."""
    session.add(row)
    session.flush()
    return row


def insert_if_absent(session: Session, row: Base) -> bool:
    """Insert `row`, or return False on a key conflict. Postgres waits for a concurrent insert."""
    try:
        with session.begin_nested():
            session.add(row)
    except IntegrityError:
        return False
    return True


def delete_unreferenced(session: Session, row: Base) -> None:
    """Delete `row`, or raise `ConflictError` if a foreign key references it."""
    try:
        with session.begin_nested():
            session.delete(row)
    except IntegrityError as error:
        references = ", ".join(_describe_references(session, row))
        raise ConflictError(
            "in_use",
            f"This {_get_resource_name(type(row))} is in use by {references}. "
            "Delete those, or cancel their jobs, first.",
        ) from error


def _describe_references(session: Session, row: Base) -> list[str]:
    foreign_keys = [
        foreign_key
        for table in Base.metadata.sorted_tables
        for foreign_key in table.foreign_keys
        if foreign_key.column.table is row.__table__ and not foreign_key.ondelete
    ]
    counts = {
        foreign_key.parent.table.name: session.scalar(
            select(func.count()).where(foreign_key.parent == getattr(row, foreign_key.column.name))
        )
        for foreign_key in foreign_keys
    }
    return [f"{name.replace('_', ' ')} ({count})" for name, count in counts.items() if count]
