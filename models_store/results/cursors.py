"""Cursors over stored results, for clients that poll.

Results are ordered by `Batch.sequence`, then by position. Timestamps cannot give that order, since
a transaction may commit after one that began later. A batch therefore gets its number only once it
is ready, under a lock that is held until the commit: no number becomes visible after a higher one.
Readers assign the numbers, so they also cover batches that a worker of an earlier release finished.
"""

import time
from typing import NamedTuple, Self

from sqlalchemy import Select, select, update

from models_store.db.queries import insert_if_absent
from models_store.store import Store
from models_store.tables.batches import Batch, BatchCounter, SampleResult
from models_store.tables.jobs import Job

CURSOR_PATTERN = r"^(0|[0-9]{1,18}-[0-9]{1,9})$"
COUNTER_ID = 1


class Cursor(NamedTuple):
    """The last result that a client has read. The text `0` is before all results."""

    sequence: int = 0
    position: int = 0

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(*map(int, text.split("-")))

    def __str__(self) -> str:
        return f"{self.sequence}-{self.position}"


def assign_sequence_numbers(store: Store) -> None:
    """Number the ready batches that have no number, in the order in which they finished."""
    unnumbered_ids = select(Batch.id).where(Batch.sequence.is_(None), Batch.ready)
    with store.read() as session:
        if session.scalar(unnumbered_ids.limit(1)) is None:
            return
    with store.write() as session:
        if session.get(BatchCounter, COUNTER_ID) is None:
            insert_if_absent(session, BatchCounter(id=COUNTER_ID, sequence=0))
        counter = session.get_one(BatchCounter, COUNTER_ID, with_for_update=True)
        # A batch that another transaction has locked gets a higher number from a later call.
        query = unnumbered_ids.join(Job).order_by(Job.finished_at, Batch.id)
        query = query.with_for_update(of=Batch, key_share=True, skip_locked=True)
        # The clock keeps numbers above those that clients saw before a backup was restored.
        first_number = max(counter.sequence + 1, time.time_ns() // 1000)
        rows = [
            {"id": batch_id, "sequence": number}
            for number, batch_id in enumerate(session.scalars(query), first_number)
        ]
        if rows:
            session.execute(update(Batch), rows)
            counter.sequence = first_number + len(rows) - 1


def select_after_cursor(
    query: Select[SampleResult], cursor: Cursor
) -> tuple[Select[SampleResult], Select[SampleResult]]:
    """Restrict `query`, which joins `Batch`, to the rest of the cursor's batch, and to later ones.

    Each of the two is an index range, which one query with an OR would not be.
    """
    batch_id = select(Batch.id).where(Batch.sequence == cursor.sequence).correlate(None)
    same_batch = query.where(
        SampleResult.batch == batch_id.scalar_subquery(), SampleResult.position > cursor.position
    )
    later_batches = query.where(Batch.sequence > cursor.sequence)
    return (
        same_batch.order_by(SampleResult.position),
        later_batches.order_by(Batch.sequence, SampleResult.position),
    )
