"""Uploads, and the files inside those that are gzip or zip archives."""

import errno
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path, PurePath, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO

from soilcal.core.errors import InputError
from soilcal.formats.limits import Limits

GZIP_MAGIC, ZIP_MAGIC = b"\x1f\x8b", b"PK\x03\x04"
MAX_NESTING_DEPTH = 3
SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini"}
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
)


@dataclass(frozen=True)
class Upload:
    name: str
    path: Path

    def read_prefix(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)


@contextmanager
def prefix_errors(upload: Upload) -> Iterator[None]:
    """Prefix the file's name to the detail of any `InputError` raised in the context."""
    try:
        yield
    except InputError as error:
        raise type(error)(error.code, f"{upload.name}: {error.detail}") from error


def unpack_uploads(
    uploads: Sequence[Upload], limits: Limits, errors: list[InputError] | None = None
) -> Iterator[Upload]:
    """Yield each plain file. An extracted file is deleted when the next one is requested.

    A damaged archive's error is appended to `errors`, or raised if `errors` is None.
    """
    limits.check(files=len(uploads), upload_bytes=sum(item.path.stat().st_size for item in uploads))
    unpacker = _Unpacker(limits, errors)
    for upload in uploads:
        yield from unpacker.iter_files(upload, depth=0)


@contextmanager
def unpack_single_file(upload: Upload, limits: Limits) -> Iterator[Upload]:
    """Yield the one file that `upload` is or contains. Raise `InputError` for any other count."""
    files = unpack_uploads([upload], limits)
    if (file := next(files, None)) is not None:
        with prefix_errors(file):
            yield file
    if file is None or next(files, None) is not None:
        raise InputError("one_file_expected", f"{upload.name} must hold exactly one table.")


@dataclass
class _Unpacker:
    limits: Limits
    errors: list[InputError] | None
    total_bytes: int = 0
    file_count: int = 0

    def iter_files(self, upload: Upload, depth: int) -> Iterator[Upload]:
        magic = upload.read_prefix(4)
        if not magic.startswith((GZIP_MAGIC, ZIP_MAGIC)):
            yield self._count_file(upload, upload.path.stat().st_size)
            return
        with self._handle_archive_errors(upload.name):
            if depth == MAX_NESTING_DEPTH:
                raise ValueError("it is nested too deeply")
            yield from (
                self._unpack_zip(upload, depth)
                if magic == ZIP_MAGIC
                else self._unpack_gzip(upload, depth)
            )

    @contextmanager
    def _handle_archive_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except ARCHIVE_ERRORS as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            detail = f"{name} cannot be unpacked ({error}). Pack it again."
            if self.errors is None:
                raise InputError("damaged_archive", detail) from error
            self.errors.append(InputError("damaged_archive", detail))

    def _count_file(self, upload: Upload, size: int) -> Upload:
        self.total_bytes += size
        self.file_count += 1
        self.limits.check(upload_bytes=self.total_bytes, files=self.file_count)
        return upload

    def _unpack_gzip(self, upload: Upload, depth: int) -> Iterator[Upload]:
        with gzip.open(upload.path) as stream:
            yield from self._extract_member(upload.name.removesuffix(".gz"), stream, depth)

    def _unpack_zip(self, upload: Upload, depth: int) -> Iterator[Upload]:
        with zipfile.ZipFile(upload.path) as archive:
            members = [member for member in archive.infolist() if _is_data_file(member)]
            size = sum(member.file_size for member in members)
            self.limits.check(
                upload_bytes=self.total_bytes + size, files=self.file_count + len(members)
            )
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # A workbook.
                yield self._count_file(upload, size)
                return
            for member in members:
                with self._handle_archive_errors(member.filename), archive.open(member) as stream:
                    yield from self._extract_member(member.filename, stream, depth)

    def _extract_member(
        self, name: str, stream: IO[bytes] | BufferedIOBase, depth: int
    ) -> Iterator[Upload]:
        with NamedTemporaryFile() as file:
            while block := stream.read(1 << 20):
                file.write(block)
                self.limits.check(upload_bytes=self.total_bytes + file.tell())
            file.flush()
            yield from self.iter_files(Upload(name, Path(file.name)), depth + 1)


def _is_data_file(member: zipfile.ZipInfo) -> bool:
    path = PurePosixPath(member.filename.lower())
    if not path.parts or member.is_dir() or is_hidden(path):
        return False
    return SYSTEM_FILES.isdisjoint(path.parts)


def is_hidden(path: PurePath) -> bool:
    """Return whether any part of `path`, relative to its archive or directory, is hidden."""
    return any(part.startswith(".") and part != ".." for part in path.parts)
