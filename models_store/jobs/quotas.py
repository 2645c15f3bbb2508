"""Per-client usage and quotas for queued jobs and storage."""

from pydantic import BaseModel, Field
from sqlalchemy import exists, func, or_, select, union
from sqlalchemy.orm import Session

from models_store.db.queries import lock_client
from models_store.errors import QuotaError, StorageLimitError
from models_store.store import Store
from models_store.tables import Base
from models_store.tables.access import Key
from models_store.tables.datasets import DatasetRow
from models_store.tables.jobs import Job

# Disk space that one client must leave free. On a small disk it may use half instead.
HEADROOM_BYTES = 10 * 2**30
IS_UNFINISHED = Job.status.in_(("queued", "running"))
# A job's bytes count against the quota while any row references the job.
JOB_REFERENCE_CONDITIONS = [
    exists().where(foreign_key.parent == Job.id)
    for table in Base.metadata.sorted_tables
    for foreign_key in table.foreign_keys
    if foreign_key.column is Job.__table__.c.id
]


class Quota(BaseModel):
    client: str
    jobs: int = Field(description="The number of queued or running jobs.")
    max_jobs: int
    stored_bytes: int = Field(description="Datasets, and stored or reserved job outputs.")
    max_stored_bytes: int

    @property
    def available_bytes(self) -> int:
        return self.max_stored_bytes - self.stored_bytes


def compute_quota(store: Store, session: Session, client: str) -> Quota:
    is_client_job = Job.client == client
    is_counted = or_(IS_UNFINISHED, *JOB_REFERENCE_CONDITIONS)
    job_bytes = session.scalar(select(func.sum(Job.size)).where(is_client_job, is_counted))
    blobs = session.scalars(select(DatasetRow.blob).where(DatasetRow.client == client).distinct())
    stored_bytes = int(job_bytes or 0) + sum(map(store.blobs.get_size, blobs))
    reserved_bytes = int(session.scalar(select(func.sum(Job.size)).where(IS_UNFINISHED)) or 0)
    reachable_bytes = stored_bytes + max(store.get_disk_space().usable_bytes - reserved_bytes, 0)
    default_max_bytes = reachable_bytes - min(reachable_bytes // 2, HEADROOM_BYTES)
    return Quota(
        client=client,
        jobs=session.execute(select(func.count()).where(is_client_job, IS_UNFINISHED)).scalar_one(),
        max_jobs=store.settings.client_jobs,
        stored_bytes=stored_bytes,
        max_stored_bytes=store.settings.client_storage_bytes or default_max_bytes,
    )


def check_quota(store: Store, session: Session, client: str) -> None:
    """Raise `QuotaError` if the job just added in `session` exceeds a quota of `client`."""
    # Otherwise concurrent API processes could each admit one more job.
    lock_client(session, client)
    quota = compute_quota(store, session, client)
    if quota.jobs > quota.max_jobs:
        detail = (
            f"Client {client!r} is at its limit of {quota.max_jobs:,} unfinished jobs "
            "(SOILCAL_CLIENT_JOBS). Retry when some have ended."
        )
        raise QuotaError("too_many_jobs", detail, retry_seconds=5)
    _check_storage(store, quota.available_bytes)


def get_available_bytes(store: Store, client: str, require_space: bool) -> int:
    """Return the bytes that `client` may still store. With `require_space`, raise if none."""
    with store.read() as session:
        quota = compute_quota(store, session, client)
    if require_space:
        _check_storage(store, quota.available_bytes - 1)
    return quota.available_bytes


def _check_storage(store: Store, available_bytes: int) -> None:
    store.get_disk_space().check_usable_space()
    if available_bytes < 0:
        raise StorageLimitError


def list_quotas(store: Store, client: str | None = None) -> list[Quota]:
    """Return the quota of `client`, or of every client that has a key, a job or a dataset."""
    all_clients = union(select(Key.client), select(Job.client), select(DatasetRow.client))
    with store.read() as session:
        names = [client] if client else sorted(session.scalars(all_clients))
        return [compute_quota(store, session, name) for name in names]
