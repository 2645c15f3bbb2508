"""Garbage collection of unreferenced blobs and of scratch directories left by a crash."""

import shutil
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import OperationalError

from models_store.blobs.blob_store import BLOB_GLOB, LOCK_FILE_NAME, get_scratch_lock_time
from models_store.maintenance.blob_ownership import check_sole_owner, get_referenced_blobs
from models_store.maintenance.snapshot import open_snapshot
from models_store.results.batch_deletion import purge_deleted_batches
from models_store.store import Store

GRACE_SECONDS = 24 * 3600
# A scratch directory is briefly unlocked just after it is created.
SCRATCH_GRACE_SECONDS = 60
QUARANTINE_SUFFIX = ".aside"


@dataclass
class CollectionSummary:
    blob_count: int = 0
    directory_count: int = 0
    freed_bytes: int = 0


def collect_garbage(
    store: Store, *, dry_run: bool = False, immediate: bool = False, unattended: bool = False
) -> CollectionSummary:
    """Delete unreferenced blobs and abandoned scratch directories older than `GRACE_SECONDS`.

    Args:
        dry_run: Count without deleting.
        immediate: Skip the grace period, as is also done when disk space is low.
        unattended: Keep blobs that are older than this database's owner marker.
    """
    summary, immediate = CollectionSummary(), immediate or store.get_disk_space().is_low
    # Computed before the snapshot, because a blob is written before the row that references it.
    cutoff = min(_get_oldest_write_time(store), time.time() - (0 if immediate else GRACE_SECONDS))
    with open_snapshot(store) as connection:
        owned_since = check_sole_owner(store)
        for quarantined_path in store.blobs.root.glob(BLOB_GLOB + QUARANTINE_SUFFIX):
            _restore_quarantined(quarantined_path)
        referenced_names = get_referenced_blobs(connection)
        for path in list(store.blobs.iter_paths()):
            if path.name in referenced_names:
                continue
            file_stat = path.stat()
            is_expired = (owned_since if unattended else 0) <= file_stat.st_mtime < cutoff
            if is_expired and (dry_run or _remove_if_stale(path, cutoff)):
                summary.blob_count += 1
                summary.freed_bytes += file_stat.st_size
        scratch_cutoff = time.time() - (SCRATCH_GRACE_SECONDS if immediate else GRACE_SECONDS)
        for directory in store.blobs.scratch_root.iterdir():
            try:
                file_stats = [path.stat() for path in (directory, *directory.rglob("*"))]
            except FileNotFoundError:
                continue  # The directory is in use.
            modified_at = max(file_stat.st_mtime for file_stat in file_stats)
            is_expired = directory.is_dir() and modified_at < scratch_cutoff
            if is_expired and get_scratch_lock_time(directory) is None:
                summary.directory_count += 1
                summary.freed_bytes += sum(file_stat.st_size for file_stat in file_stats[1:])
                if not dry_run:
                    shutil.rmtree(directory)
    if not (dry_run or unattended):
        purge_deleted_batches(store)
        if immediate and store.is_sqlite:
            _vacuum_sqlite(store)
    return summary


def _get_oldest_write_time(store: Store) -> float:
    """Return the file system time at which the oldest running request or task began."""
    with store.blobs.open_scratch_directory() as probe_directory:
        lock_times = map(get_scratch_lock_time, store.blobs.scratch_root.iterdir())
        return min([(probe_directory / LOCK_FILE_NAME).stat().st_mtime, *filter(None, lock_times)])


def _vacuum_sqlite(store: Store) -> None:
    """Reclaim the pages of deleted rows, if the disk can hold a copy of the live pages."""
    with closing(store.engine.raw_connection()) as connection, suppress(OperationalError):
        cursor = connection.cursor()
        page_count, free_page_count, page_size = (
            cursor.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        live_bytes = (page_count - free_page_count) * page_size
        if free_page_count > page_count / 4 and live_bytes < store.get_disk_space().free_bytes:
            cursor.execute("VACUUM")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _remove_if_stale(path: Path, cutoff: float) -> bool:
    """Delete a blob older than `cutoff`. It is renamed first, since an upload may replace it."""
    quarantined_path = path.rename(path.with_suffix(QUARANTINE_SUFFIX))
    if quarantined_path.stat().st_mtime >= cutoff:
        _restore_quarantined(quarantined_path)
        return False
    quarantined_path.unlink()
    return True


def _restore_quarantined(path: Path) -> None:
    """Rename a blob back with a new mtime, since it may replace a copy that was just uploaded."""
    path.touch()
    path.replace(path.with_suffix(""))
