"""Files named by their SHA-256. Each is synced to disk before its name is returned."""

import errno
import fcntl
import hashlib
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from models_store.blobs.disk_space import get_disk_space
from models_store.errors import DamagedBlobError, StorageLimitError
from soilcal.core import serialization
from soilcal.core.errors import CorruptFileError
from soilcal.core.serialization import SerializableRecord

BLOB_GLOB = "[0-9a-f]" * 2 + "/" + "[0-9a-f]" * 64
LOCK_FILE_NAME = ".held"


@dataclass
class WriteCounter:
    max_bytes: float
    written_bytes: int = 0


_write_counters: list[WriteCounter] = []


@contextmanager
def count_written_bytes(max_bytes: float = math.inf) -> Iterator[WriteCounter]:
    """Count the bytes of new blobs; a write beyond `max_bytes` raises `StorageLimitError`.

    The counter is process-wide, so the process must run one task at a time.
    """
    _write_counters.append(counter := WriteCounter(max_bytes))
    try:
        yield counter
    finally:
        _write_counters.pop()


def run_with_write_limit[Result](max_bytes: float, task: Callable[[], Result]) -> Result:
    with count_written_bytes(max_bytes):
        return task()


class BlobStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch_root = root / "scratch"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.scratch_root.mkdir(exist_ok=True)

    def get_path(self, name: str) -> Path:
        return self.root / name[:2] / name

    def iter_paths(self) -> Iterator[Path]:
        return self.root.glob(BLOB_GLOB)

    def get_size(self, name: str) -> int:
        with suppress(FileNotFoundError):
            return self.get_path(name).stat().st_size
        return 0

    def is_intact(self, name: str) -> bool:
        """Return whether the blob is readable and matches its checksum."""
        path = self.get_path(name)
        with suppress(OSError):
            stat = path.stat()
            return _compute_checksum_cached(path, stat.st_ctime_ns, stat.st_size) == name
        return False

    @contextmanager
    def open_scratch_directory(self) -> Iterator[Path]:
        """Yield a locked temporary directory on the blob file system.

        Garbage collection skips blobs written while it is open, so keep it open until a database
        row references them.
        """
        with (
            TemporaryDirectory(dir=self.scratch_root, ignore_cleanup_errors=True) as directory,
            Path(directory, LOCK_FILE_NAME).open("w") as lock_file,
        ):
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield Path(directory)

    def put_bytes(self, data: bytes) -> str:
        def write_data(file: IO[bytes]) -> str:
            file.write(data)
            return hashlib.sha256(data).hexdigest()

        return self._write_blob(write_data)

    def put_record(self, record: SerializableRecord) -> str:
        return self._write_blob(lambda file: serialization.write_record(record, file))

    def put_file(self, source: Path, digest: str | None = None) -> str:
        """Move `source` from a scratch directory into the store and return its blob name.

        An existing blob of that name is replaced, since it may be damaged.
        """
        with source.open("r+b") as file:
            name = digest or hashlib.file_digest(file, "sha256").hexdigest()
            os.fsync(file.fileno())
        path = self.get_path(name)
        for counter in () if path.exists() else _write_counters:
            counter.written_bytes += source.stat().st_size
            if counter.written_bytes > counter.max_bytes:
                raise StorageLimitError
        path.parent.mkdir(exist_ok=True)
        source.replace(path)
        _sync_directory(path.parent)
        _sync_directory(self.root)
        return name

    def read_bytes(self, name: str) -> bytes:
        with _translate_read_errors(name):
            data = self.get_path(name).read_bytes()
        if hashlib.sha256(data).hexdigest() != name:
            raise _make_damaged_blob_error(name, "does not match its checksum")
        return data

    def load_record[Record: SerializableRecord](
        self, name: str, record_type: type[Record]
    ) -> Record:
        """Read a record into memory, where later damage to the file cannot affect it."""
        data = self.read_bytes(name)
        with _translate_read_errors(name):
            return serialization.loads(data, record_type)

    def open_mapped[Record: SerializableRecord](
        self, name: str, record_type: type[Record]
    ) -> Record:
        with _translate_read_errors(name):
            path = self.get_path(name)
            return _open_mapped_cached(path, record_type, path.stat().st_ctime_ns)

    def _write_blob(self, write: Callable[[IO[bytes]], str]) -> str:
        """Store what `write` writes to a file; `write` must return the SHA-256 of those bytes."""
        get_disk_space(self.root).check_usable_space()
        with self.open_scratch_directory() as directory:
            with (directory / "blob").open("wb") as file:
                digest = write(file)
            get_disk_space(self.root).check_usable_space()
            return self.put_file(directory / "blob", digest)


def get_scratch_lock_time(directory: Path) -> float | None:
    """Return the creation time of a scratch directory, or None if it is no longer locked."""
    with (
        suppress(FileNotFoundError, NotADirectoryError),
        (directory / LOCK_FILE_NAME).open() as lock_file,
    ):
        try:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return os.fstat(lock_file.fileno()).st_mtime
    return None


@lru_cache(maxsize=4)
def _open_mapped_cached(path: Path, record_type: Any, ctime_ns: int) -> Any:
    """Memory-map a record. Cached by `ctime_ns`, since the checksum reads the whole file."""
    return serialization.open_mapped(path, record_type)


@lru_cache(maxsize=256)
def _compute_checksum_cached(path: Path, ctime_ns: int, size: int) -> str:
    """Return the SHA-256 of a file. Cached until its `ctime_ns` or `size` changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_damaged_blob_error(name: str, problem: str) -> DamagedBlobError:
    return DamagedBlobError(
        "damaged_blob", f"The stored file {name} {problem}. Restore it from a backup."
    )


@contextmanager
def _translate_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise _make_damaged_blob_error(name, "is missing") from error
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        raise _make_damaged_blob_error(name, "cannot be read (disk I/O error)") from error
    except CorruptFileError as error:
        raise _make_damaged_blob_error(name, f"cannot be read ({error.code})") from error
