"""Incremental deletion of batches.

SQLite needs free disk space proportional to what one transaction deletes, and blocks all other
writers until it commits.
"""

from sqlalchemy import delete, func, select

from models_store.quality.batch_control import remove_batch_from_charts
from models_store.store import Store
from models_store.tables.batches import Batch, SampleReceipt, SampleResult
from models_store.tables.jobs import Job
from models_store.tables.runs import Map

MIN_ROWS_PER_TRANSACTION, MAX_ROWS_PER_TRANSACTION = 50, 5000
BYTES_PER_ROW = 2**14


def purge_deleted_batches(store: Store) -> None:
    """Remove the rows of all soft-deleted batches: those not `ready` whose job has finished."""
    with store.read() as session:
        query = select(Batch.id).join(Job).where(~Batch.ready, Job.finished_at.is_not(None))
        batch_ids = session.scalars(query).all()
    for batch_id in batch_ids:
        with store.write() as session:
            remove_batch_from_charts(session, batch_id)
        while _delete_next_rows(store, batch_id):
            pass


def _delete_next_rows(store: Store, batch_id: str) -> bool:
    """Delete one range of results and return True, or delete the empty batch and return False."""
    in_batch = SampleResult.batch == batch_id
    with store.write() as session:
        row_count = min(
            max(store.get_disk_space().free_bytes // BYTES_PER_ROW, MIN_ROWS_PER_TRANSACTION),
            MAX_ROWS_PER_TRANSACTION,
        )
        first_position = session.scalar(select(func.min(SampleResult.position)).where(in_batch))
        if first_position is None:
            session.execute(delete(Map).where(Map.batch_links.any(batch=batch_id)))
            session.execute(delete(Batch).where(Batch.id == batch_id))
            return False
        for table in (SampleResult, SampleReceipt):
            in_range = table.position < first_position + row_count
            session.execute(delete(table).where(table.batch == batch_id, in_range))
        return True
