"""Request body decompression, size limits and strict JSON parsing."""

import asyncio
import zlib
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from fastapi import Request
from pydantic_core import from_json

from models_store.settings import Settings
from service.api.core.errors import HttpError

# Parsed JSON can take forty times its size in memory, and a recipe needs far less than this.
MAX_DOCUMENT_BYTES = 4 * 2**20
DECOMPRESSED_BLOCK_BYTES = 2**18
GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


def get_body_limit(settings: Settings, is_upload: bool, takes_spectra: bool) -> tuple[int, str]:
    """Return the maximum body size in bytes, and the name of the setting that determines it."""
    if is_upload:
        return settings.max_upload_bytes, "SOILCAL_MAX_UPLOAD_BYTES"
    if takes_spectra or settings.max_json_bytes < MAX_DOCUMENT_BYTES:
        return settings.max_json_bytes, "SOILCAL_MAX_JSON_BYTES"
    return MAX_DOCUMENT_BYTES, "JSON without spectra"


async def read_body_chunks(request: Request) -> list[bytes]:
    """Return the body's chunks unjoined, for `ProcessPool.parse_body`."""
    return [chunk async for chunk in request.stream()]


def _is_gzipped(request: Request) -> bool:
    """Return whether the `Content-Encoding` is gzip, or raise 415 if it is an unsupported one."""
    encoding = ", ".join(request.headers.getlist("content-encoding")).lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        detail = (
            f"Content-Encoding {encoding[:40]!r} is not supported. "
            "Send the body with gzip, or uncompressed."
        )
        raise HttpError(415, "unsupported_content_encoding", detail, {"Accept-Encoding": "gzip"})
    return encoding.endswith("gzip")


async def _decompress_gzip(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """Yield the content of one gzip member in blocks of bounded size. An empty body stays empty."""
    decompressor, is_empty = zlib.decompressobj(GZIP_WINDOW_BITS), True
    async for chunk in chunks:
        while chunk:
            try:
                block = decompressor.decompress(chunk, DECOMPRESSED_BLOCK_BYTES)
            except zlib.error as error:
                raise _make_gzip_error(f"is not valid gzip data ({error})") from error
            if decompressor.unused_data:
                raise _make_gzip_error("has data after the end of its gzip stream")
            chunk, is_empty = decompressor.unconsumed_tail, False
            if block:
                yield block
            # A chunk can expand a thousandfold, so other requests run between its blocks.
            await asyncio.sleep(0)
    if not (decompressor.eof or is_empty):
        raise _make_gzip_error("is truncated")
    yield b""


def _make_gzip_error(problem: str) -> HttpError:
    return HttpError(400, "bad_gzip", f"Content-Encoding is gzip, but the body {problem}.")


class SizeLimitedRequest(Request):
    """A request whose body is decompressed, and limited in size both before and after that."""

    def __init__(self, request: Request, limit: int, source: str) -> None:
        super().__init__(request.scope, request.receive)
        self._limit, self._source = limit, source
        self._is_gzipped = _is_gzipped(request)
        self._content_length = int(self.headers.get("content-length", 0))
        self._check_size(self._content_length)

    def is_declared_within(self, size: int) -> bool:
        """Return whether the headers guarantee a body of at most `size` bytes."""
        has_known_size = not self._is_gzipped and "transfer-encoding" not in self.headers
        return has_known_size and self._content_length <= size

    def stream(self) -> AsyncGenerator[bytes]:
        chunks = self._limit_size(super().stream(), "body")
        # After `body()`, Starlette streams its cached copy, which is already decompressed.
        if self._is_gzipped and not hasattr(self, "_body"):
            return self._limit_size(_decompress_gzip(chunks), "decompressed body")
        return chunks

    async def json(self) -> Any:
        """Parse the body. Unlike `json.loads`, reject lone surrogates, which cannot be encoded."""
        try:
            return from_json((await self.body()).removeprefix(BOM_UTF8))
        except ValueError as error:
            raise HttpError(422, "invalid_request", f"The body is not JSON: {error}.") from error

    async def _limit_size(
        self, chunks: AsyncIterator[bytes], subject: str
    ) -> AsyncGenerator[bytes]:
        byte_count = 0
        async for chunk in chunks:
            byte_count += len(chunk)
            self._check_size(byte_count, subject)
            yield chunk

    def _check_size(self, size: int, subject: str = "body") -> None:
        if size > self._limit:
            detail = (
                f"The {subject} is over the limit of {self._limit:,} bytes ({self._source}). "
                "Send less data per request."
            )
            raise HttpError(413, "too_many_bytes", detail)
