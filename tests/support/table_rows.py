"""Generated rows for every table, derived from the tables' declarations."""

from datetime import UTC, datetime

import sqlalchemy as sa

from models_store.tables import Base
from models_store.tables.datasets import DatasetRow

VALUES = {
    str: lambda n: f"Várzea '{n}\"\n\\\u2028",
    int: lambda n: n,
    float: lambda n: n / 3e-20,
    bool: lambda n: n % 2 == 0,
    bytes: lambda n: bytes([0, 255, n]),
    datetime: lambda n: datetime(2020, 1, n, 23, 59, 59, 123456, UTC),
    dict: lambda n: {"z": [n / 7, None, 2**53 + 1, 1.0], "a": {"é": "\0"}},
}


def fill_tables(store, number, nulls=False):
    """Insert one row into each table."""

    def make_value(column):
        for link in column.foreign_keys:
            return None if nulls and column.nullable else make_value(link.column)
        if nulls and column.nullable:
            return None
        if column.info.get("blob"):
            return store.blobs.put_bytes(f"{column} {number}".encode())
        if column.name == "ready":  # Garbage collection deletes a batch that is not ready.
            return True
        kind = getattr(column.type, "impl", column.type)
        return VALUES[dict if isinstance(kind, sa.JSON) else kind.python_type](number)

    rows = {t: {c.name: make_value(c) for c in t.columns} for t in Base.metadata.sorted_tables}
    with store.write() as session:
        for table, row in rows.items():
            session.execute(table.insert(), row)


def reference_blob(store, blob):
    with store.write() as session:
        session.add(DatasetRow(name="more", client="lab", blob=blob, overview={}, summary={}))


def dump_tables(store):
    """Return all rows as text, so that key order, number types and kinds of null are compared."""
    with store.read() as session:
        return {
            table.name: sorted(
                map(repr, session.execute(sa.select(table, *(c.is_(None) for c in table.columns))))
            )
            for table in Base.metadata.sorted_tables
        }


def read_blobs(store):
    return {path.name: path.read_bytes() for path in store.blobs.root.glob("??/*")}
