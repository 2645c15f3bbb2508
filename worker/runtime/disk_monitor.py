"""Garbage collection that starts when disk space is low, before requests have to be refused."""

import logging
import time

from models_store.errors import ConflictError
from models_store.maintenance.garbage_collection import collect_garbage
from models_store.store import Store
from worker.runtime.periodic_thread import PeriodicThread

log = logging.getLogger(__name__)

CHECK_INTERVAL_SECONDS = 1
# After a collection, wait this multiple of its duration. After a conflict, wait an hour.
COOLDOWN_FACTOR = 100
CONFLICT_RETRY_SECONDS = 3600


class DiskMonitor(PeriodicThread):
    def __init__(self, store: Store) -> None:
        super().__init__(self._check_disk_space, CHECK_INTERVAL_SECONDS)
        self._store = store
        self._next_collection_at = 0.0

    def _check_disk_space(self) -> None:
        if self._store.reserve_file:
            self._store.reserve_file.create_if_possible()
        started_at = time.monotonic()
        if started_at < self._next_collection_at or not self._store.get_disk_space().is_low:
            return
        try:
            collected = collect_garbage(self._store, unattended=True)
        except ConflictError as error:
            log.warning("disk space is low, and garbage collection was refused: %s", error)
            self._next_collection_at = started_at + CONFLICT_RETRY_SECONDS
            return
        self._next_collection_at = started_at + COOLDOWN_FACTOR * (time.monotonic() - started_at)
        if collected.freed_bytes:
            log.info("collected garbage for disk space", extra={"fields": vars(collected)})
