"""Disk space accounting. Uploads and jobs leave a reserve, so that an admin can delete data."""

import errno
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_RESERVE_BYTES = 2**30
MAX_RESERVE_FILE_BYTES = 2**24


@dataclass(frozen=True)
class DiskSpace:
    """The total and free bytes of a file system."""

    total_bytes: int
    free_bytes: int

    @property
    def reserve_bytes(self) -> int:
        return min(self.total_bytes // 8, MAX_RESERVE_BYTES)

    @property
    def usable_bytes(self) -> int:
        return max(self.free_bytes - self.reserve_bytes, 0)

    @property
    def is_low(self) -> bool:
        return self.free_bytes < 6 * self.reserve_bytes

    def check_usable_space(self, size: int = 1) -> None:
        if self.usable_bytes < size:
            raise OSError(errno.ENOSPC, "No disk space is left beyond the reserve")


def get_disk_space(*directories: Path) -> DiskSpace:
    """Return the space of the fullest file system among those of `directories`."""
    usages = map(shutil.disk_usage, directories)
    return min(
        (DiskSpace(usage.total, usage.free) for usage in usages),
        key=lambda space: space.usable_bytes,
    )


class ReserveFile:
    """A placeholder file, deleted when the disk fills: SQLite needs free space to delete rows."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "ballast"

    def create_if_possible(self) -> None:
        space = get_disk_space(self._path.parent)
        if space.usable_bytes > space.reserve_bytes and not self._path.exists():
            with suppress(OSError):
                self._path.write_bytes(bytes(min(space.reserve_bytes // 2, MAX_RESERVE_FILE_BYTES)))

    def delete_if_disk_full(self) -> None:
        space = get_disk_space(self._path.parent)
        if space.free_bytes < min(space.reserve_bytes // 2, MAX_RESERVE_FILE_BYTES):
            self._path.unlink(missing_ok=True)
