"""The idempotency keys of stored samples.

A key is in use from the submission of its batch until the batch fails, is cancelled or is deleted.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from sqlalchemy import insert, or_, select
from sqlalchemy.orm import Session

from models_store.db.queries import lock_client
from models_store.tables.batches import Batch, SampleReceipt
from models_store.tables.jobs import Job

# Keys per IN clause. SQLite allows 32,766 bind parameters, and Postgres 65,535.
KEY_CHUNK_SIZE = 5000


class KeyInUseError(Exception):
    """A concurrent request stored one of the keys after they were looked up."""


class NewReceipt(NamedTuple):
    key: str
    position: int
    fingerprints: str


class StoredReceipt(NamedTuple):
    key: str
    position: int
    fingerprints: str
    batch: str
    job: str
    is_ready: bool


def find_receipts(session: Session, client: str, keys: Iterable[str]) -> Iterator[StoredReceipt]:
    """Yield the receipts of those `keys` that `client` has in use."""
    columns = SampleReceipt.key, SampleReceipt.position, SampleReceipt.fingerprints
    query = select(*columns, Batch.id, Batch.job, Batch.ready).select_from(SampleReceipt)
    # A deleted batch keeps its rows until they are purged.
    is_live = or_(Batch.ready, Job.finished_at.is_(None))
    query = query.join(Batch).join(Job).where(SampleReceipt.client == client, is_live)
    for chunk in batched(keys, KEY_CHUNK_SIZE, strict=False):
        rows = session.execute(query.where(SampleReceipt.key.in_(chunk)))
        yield from map(StoredReceipt._make, rows.all())


def insert_receipts(batch: Batch, receipts: Sequence[NewReceipt], session: Session) -> None:
    """Insert the keys of a new `batch`, and keep its client locked until the commit.

    Raises:
        KeyInUseError: If the client already has one of the keys in use.
    """
    if not receipts:
        return
    lock_client(session, batch.client)
    if any(find_receipts(session, batch.client, (receipt.key for receipt in receipts))):
        raise KeyInUseError
    rows = [receipt._asdict() | {"batch": batch.id, "client": batch.client} for receipt in receipts]
    session.execute(insert(SampleReceipt), rows)
