"""The database and the blob directory of one installation."""

from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from sqlalchemy.orm import Session

from models_store.blobs.blob_store import BlobStore
from models_store.blobs.disk_space import DiskSpace, ReserveFile, get_disk_space
from models_store.db.database import Database
from models_store.settings import Settings

MIN_IDLE_TIMEOUT_SECONDS = 10


class Store(Database):
    """The entry point to storage: transactions (`read`, `write`), `blobs` and `settings`."""

    def __init__(self, settings: Settings) -> None:
        home = settings.home.expanduser().absolute()
        if not settings.database_url:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        url = settings.database_url or f"sqlite:///{home / 'soilcal.db'}"
        super().__init__(
            url, idle_timeout_seconds=max(2 * settings.lease_seconds, MIN_IDLE_TIMEOUT_SECONDS)
        )
        self.settings = settings
        self.blobs = BlobStore(settings.blob_dir or home / "blobs")
        self._directories = [self.blobs.root]
        self.reserve_file = None
        if self.is_sqlite:
            self._directories.append(directory := Path(str(self.engine.url.database)).parent)
            self.reserve_file = ReserveFile(directory)
            self.reserve_file.delete_if_disk_full()

    def get_disk_space(self) -> DiskSpace:
        return get_disk_space(*self._directories)

    def write(self) -> AbstractContextManager[Session]:
        if self.reserve_file and not self.get_disk_space().usable_bytes:
            self.reserve_file.delete_if_disk_full()
            self.checkpoint_wal()
        return super().write()


# For subprocesses, which receive the settings with each task.
get_cached_store = cache(Store)
