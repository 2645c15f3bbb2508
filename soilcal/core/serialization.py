"""The file format of models, datasets and work in progress: JSON plus plain arrays.

A file is a preamble (magic, format version, JSON length), the JSON, the arrays' little-endian
bytes, each at a multiple of 64, and the SHA-256 of everything before it.
"""

import hashlib
import io
import json
import math
import mmap
import struct
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from soilcal.core.errors import CorruptFileError, InputError
from soilcal.core.format_migrations import FORMAT_VERSION, migrate_fields

MAGIC = b"SOILCAL\0"
PREAMBLE = struct.Struct("<8sQQ")
ALIGNMENT = 64
DIGEST_BYTES = 32
DTYPES = {"float64": "<f8", "float32": "<f4", "int64": "<i8", "bool": "?"}


class SerializableRecord(BaseModel):
    """An immutable record that can be serialized.

    `record` is its name in files, independent of the class name. That name and the fields are part
    of the format: see `format_migrations`. An abstract base class has no record name.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    registry: ClassVar[dict[str, type[SerializableRecord]]] = {}

    record: ClassVar[str]

    def __init_subclass__(cls, record: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if record:
            cls.record = record
            if SerializableRecord.registry.setdefault(record, cls) is not cls:
                raise TypeError(f"two stored classes have the record name {record}")

    def model_post_init(self, _: Any) -> None:
        self.check()

    def check(self) -> None:
        """Raise `ValueError` if the fields are inconsistent. Unlike a validator, it runs once."""

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Construct a new record, so that it is validated and has no stale cached properties."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**(deepcopy(fields) if deep else fields) | dict(update or {}))

    def complete_migration(self, version: int) -> Self:
        """Compute the fields that format `version` lacked and that need this record's methods."""
        return self


def write_record(record: SerializableRecord, file: IO[bytes]) -> str:
    """Serialize `record` to `file`, and return the SHA-256 hex digest of the bytes written."""
    digest = hashlib.sha256()
    for part in _serialize_parts(record):
        digest.update(part)
        file.write(part)
    file.write(checksum := digest.digest())
    digest.update(checksum)
    return digest.hexdigest()


def dumps(record: SerializableRecord) -> bytes:
    file = io.BytesIO()
    write_record(record, file)
    return file.getvalue()


def loads[Record: SerializableRecord](data: bytes, record_type: type[Record]) -> Record:
    """Deserialize a record from a copy of `data`.

    Raises:
        CorruptFileError: If `data` is corrupt, of a newer format, or not a `record_type`.
    """
    return _parse_record(memoryview(bytearray(data)), record_type)


def open_mapped[Record: SerializableRecord](path: Path, record_type: type[Record]) -> Record:
    """Deserialize the record at `path`, with its arrays memory-mapped."""
    with path.open("rb") as file:
        if not path.stat().st_size:
            return loads(b"", record_type)
        return _parse_record(
            memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)), record_type
        )


def iterate_arrays(value: Any) -> Iterator[np.ndarray]:
    """Yield the arrays of a record, or of a list of records, at any depth."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, SerializableRecord):
        yield from iterate_arrays([getattr(value, name) for name in type(value).model_fields])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iterate_arrays(item)


def _align_size(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _serialize_parts(record: SerializableRecord) -> Iterator[bytes | memoryview]:
    arrays = _ArraySection()
    text = json.dumps(
        _encode_value(record, arrays), allow_nan=False, separators=(",", ":")
    ).encode()
    header = PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(text)) + text
    parts: list[bytes | memoryview] = [header, *arrays.parts]
    for part in parts:
        yield part
        yield bytes(_align_size(len(part)) - len(part))


class _ArraySection:
    """The array section of a file. Equal arrays, such as shared spectra, are stored once."""

    def __init__(self) -> None:
        self.parts: list[memoryview] = []
        self.offsets_by_prefix: dict[tuple[int, bytes], list[tuple[np.ndarray, int]]] = {}
        self.size = 0

    def add_array(self, array: np.ndarray) -> int:
        data = np.ascontiguousarray(array, DTYPES[array.dtype.name]).reshape(-1).view(np.uint8)
        candidates = self.offsets_by_prefix.setdefault((len(data), data[:ALIGNMENT].tobytes()), [])
        for candidate, offset in candidates:
            if np.array_equal(data, candidate):
                return offset
        candidates.append((data, self.size))
        self.parts.append(data.data)
        self.size += _align_size(len(data))
        return candidates[-1][1]


def _encode_value(value: Any, arrays: _ArraySection) -> Any:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case np.ndarray():
            return {"array": value.dtype.name, "shape": value.shape, "at": arrays.add_array(value)}
        case SerializableRecord():
            fields = {name: getattr(value, name) for name in type(value).model_fields}
            return {"record": value.record, **_encode_value(fields, arrays)}
        case BaseModel():
            return {"json": value.model_dump(mode="json")}
        case dict():
            return {"fields": {key: _encode_value(item, arrays) for key, item in value.items()}}
    return value if _has_only_scalars(value) else [_encode_value(item, arrays) for item in value]


def _has_only_scalars(items: Iterable[Any]) -> bool:
    return {str, int, type(None)}.issuperset(map(type, items))


def _decode_value(value: Any, array_section: memoryview, version: int) -> Any:
    match value:
        case list():
            return (
                value
                if _has_only_scalars(value)
                else [_decode_value(item, array_section, version) for item in value]
            )
        case {"array": dtype, "shape": shape, "at": offset}:
            return np.frombuffer(array_section, DTYPES[dtype], math.prod(shape), offset).reshape(
                shape
            )
        case {"record": name, "fields": fields}:
            fields = _decode_value({"fields": fields}, array_section, version)
            record = SerializableRecord.registry[name].model_validate(
                migrate_fields(name, fields, version)
            )
            return record.complete_migration(version) if version < FORMAT_VERSION else record
        case {"json": document}:
            return document
        case {"fields": fields}:
            return {
                key: _decode_value(item, array_section, version) for key, item in fields.items()
            }
    return value


def _parse_record[Record: SerializableRecord](
    data: memoryview, record_type: type[Record]
) -> Record:
    if len(data) < PREAMBLE.size + DIGEST_BYTES or data[: len(MAGIC)] != MAGIC:
        raise CorruptFileError(
            "damaged_file", "This is not a soilcal file, or its start is damaged."
        )
    body = data[:-DIGEST_BYTES]
    if hashlib.sha256(body).digest() != data[-DIGEST_BYTES:]:
        raise CorruptFileError(
            "damaged_file", "The file does not match its checksum. Use an undamaged copy."
        )
    _, version, length = PREAMBLE.unpack_from(body)
    if version > FORMAT_VERSION:
        raise CorruptFileError(
            "newer_format",
            f"The file has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade soilcal.",
        )
    end = PREAMBLE.size + length
    try:
        document = json.loads(bytes(body[PREAMBLE.size : end]))
        record = _decode_value(document, body[_align_size(end) :], version)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        InputError,
    ) as error:
        raise CorruptFileError(
            "inconsistent_file", f"The file's contents are inconsistent: {str(error)[:300]}"
        ) from error
    if not isinstance(record, record_type):
        raise CorruptFileError(
            "inconsistent_file", f"The file does not hold a {record_type.__name__}."
        )
    return record
