"""Multipart bodies, streamed to disk and validated as a pydantic form."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Annotated, Any

from fastapi import Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from pydantic import BaseModel, PlainValidator, WithJsonSchema, field_validator
from pydantic_core import from_json
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from models_store.errors import StorageLimitError
from service.api.core.app_state import get_app_state
from service.api.core.auth import is_multipart
from service.api.core.errors import HttpError, as_request_errors
from soilcal.core.errors import InputError, LimitError
from soilcal.formats.limits import Limits
from soilcal.formats.unpack import Upload

MAX_TEXT_BYTES = 2**20
BLOCK_BYTES = 2**20
MAX_FIELDS = 100


def _validate_upload(value: Any) -> Upload:
    if not isinstance(value, Upload):
        raise ValueError("send one file here, with a file name")
    return value


File = Annotated[
    Upload, PlainValidator(_validate_upload), WithJsonSchema({"type": "string", "format": "binary"})
]


class Form(BaseModel, extra="forbid"):
    """The base class of multipart forms. Lists and objects are sent as JSON text."""

    @field_validator("file", "boundary", mode="before", check_fields=False)
    @classmethod
    def _wrap_in_list(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("units", "methods", mode="before", check_fields=False)
    @classmethod
    def _parse_json_field(cls, value: Any) -> Any:
        with suppress(ValueError, TypeError):
            return from_json(value)
        return value

    @field_validator("joins", mode="before", check_fields=False)
    @classmethod
    def _split_list_field(cls, value: Any) -> Any:
        return value.strip("[]").replace(",", " ").split() if isinstance(value, str) else value


def validate_request[Model: BaseModel](parse: Callable[[Any], Model], content: Any) -> Model:
    with as_request_errors():
        return parse(content)


@asynccontextmanager
async def parse_form[Model: BaseModel](
    request: Request, form_class: type[Model]
) -> AsyncIterator[Model]:
    """Stream a multipart body to disk and yield a `form_class`. Files are deleted on exit."""
    boundary = parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")
    if not is_multipart(request) or not boundary:
        raise HttpError(415, "unsupported_media_type", "Send this as multipart/form-data.")
    store, stores_data = get_app_state(request).store, not request.scope["route"].is_read_only
    async with contextmanager_in_threadpool(store.blobs.open_scratch_directory()) as directory:
        collector, received_bytes = _PartCollector(directory, store.settings.limits), 0
        try:
            parser = MultipartParser(boundary, collector.get_callbacks())
            async for block in _buffer_chunks(request.stream()):
                space, received_bytes = store.get_disk_space(), received_bytes + len(block)
                # An upload that will be stored must leave as much free space as it occupies.
                if received_bytes > (space.usable_bytes if stores_data else space.free_bytes):
                    space.check_usable_space()
                    raise StorageLimitError
                await run_in_threadpool(parser.write, block)
        except FormParserError as error:
            raise InputError("bad_multipart", "The body is not valid multipart data.") from error
        finally:
            collector.close()
        yield validate_request(form_class.model_validate, collector.get_fields())


@asynccontextmanager
async def parse_json_or_form[JsonBody: BaseModel, FormBody: Form](
    request: Request, json_class: type[JsonBody], form_class: type[FormBody]
) -> AsyncIterator[JsonBody | FormBody]:
    """Parse a multipart or a JSON body. An empty body is an empty JSON object."""
    if is_multipart(request):
        async with parse_form(request, form_class) as form:
            yield form
    else:
        body = await request.body() or b"{}"
        yield await run_in_threadpool(validate_request, json_class.model_validate_json, body)


async def _buffer_chunks(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Join `chunks` into blocks large enough to amortize the switch to a thread."""
    buffer, size = [], 0
    async for chunk in chunks:
        buffer.append(chunk)
        if (size := size + len(chunk)) >= BLOCK_BYTES or not chunk:
            yield b"".join(buffer)
            buffer, size = [], 0


class _PartCollector:
    """Multipart parser callbacks that write each file to a named path.

    Starlette's parser keeps small files in memory and large ones open, without a path.
    """

    def __init__(self, directory: Path, limits: Limits) -> None:
        self._directory, self._limits = directory, limits
        self._values: dict[str, list[Upload | bytearray]] = {}
        self._header = self._disposition = b""
        self._file: IO[bytes] | None = None
        self._text = bytearray()
        self._file_count = self._text_count = 0
        self._is_complete = False

    def get_callbacks(self) -> Any:
        return {
            "on_header_field": self._on_header,
            "on_header_value": self._on_header,
            "on_header_end": self._on_header_end,
            "on_headers_finished": self._begin_part,
            "on_part_data": self._on_data,
            "on_part_end": self.close,
            "on_end": self._on_end,
        }

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def get_fields(self) -> dict[str, Any]:
        """Return the fields by name. Empty fields, which browsers send, are omitted."""
        if not self._is_complete:
            raise InputError("bad_multipart", "The body ends before its last part. Send it again.")
        fields = {
            name: [v if isinstance(v, Upload) else v.decode(errors="replace") for v in values if v]
            for name, values in self._values.items()
        }
        return {name: v[0] if len(v) == 1 else v for name, v in fields.items() if v}

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        header, self._header = self._header, b""
        if header.lower().startswith(b"content-disposition"):
            self._disposition = header

    def _begin_part(self) -> None:
        options = parse_options_header(self._disposition)[1]
        values = self._values.setdefault(options.get(b"name", b"").decode(errors="replace"), [])
        self._disposition = b""
        if filename := options.get(b"filename"):
            self._file_count += 1
            self._limits.check(files=self._file_count)
            path = self._directory / str(self._file_count)
            self._file = path.open("wb")
            values.append(Upload(filename.decode(errors="replace"), path))
        else:
            self._text_count += 1
            if self._text_count > MAX_FIELDS:
                raise LimitError(
                    "too_many_fields", f"A form is limited to {MAX_FIELDS} text fields."
                )
            self._text = bytearray()
            values.append(self._text)

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(memoryview(data)[start:end])
            return
        self._text += data[start:end]
        if len(self._text) > MAX_TEXT_BYTES:
            detail = (
                f"A text field is limited to {MAX_TEXT_BYTES:,} bytes. A file needs a filename."
            )
            raise LimitError("field_too_long", detail)

    def _on_end(self) -> None:
        self._is_complete = True
