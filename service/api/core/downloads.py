"""Streamed and resumable file downloads, and their OpenAPI descriptions."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from fastapi import Response
from fastapi.responses import FileResponse, StreamingResponse

BINARY_MEDIA_TYPE = "application/octet-stream"
# The media type and file extension of each format.
DOWNLOAD_FORMATS = {
    "json": ("application/json", "json"),
    "csv": ("text/csv", "csv"),
    "geojson": ("application/geo+json", "geojson"),
    "modus": ("application/xml", "xml"),
    "gpx": ("application/gpx+xml", "gpx"),
    "geotiff": ("image/tiff", "tif"),
    "shapefile": ("application/zip", "zip"),
    "senaite": ("text/csv", "csv"),
}


def stream_download(
    blocks: Iterator[bytes],
    file_stem: str,
    output_format: str,
    headers: Mapping[str, str] | None = None,
) -> StreamingResponse:
    """Stream `blocks` as an attachment.

    The first block is computed eagerly, so that an error in it still gives an error response.
    """
    media_type, extension = DOWNLOAD_FORMATS[output_format]
    disposition = f'attachment; filename="{file_stem}.{extension}"'
    headers = {"Content-Disposition": disposition, **(headers or {})}
    return StreamingResponse(chain([next(blocks)], blocks), headers=headers, media_type=media_type)


def send_blob(path: Path, filename: str, if_none_match: str) -> Response:
    """Send a blob as an attachment that resumes with `Range`, or 304 if the client has it.

    The ETag is the blob's name, which is its SHA-256.
    """
    etag = f'"{path.name}"'
    # An alias can move and access can be revoked, so caches must revalidate.
    headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
    if matches_etag(if_none_match, etag):
        return Response(status_code=304, headers=headers)
    return FileResponse(path, headers=headers, media_type=BINARY_MEDIA_TYPE, filename=filename)


def matches_etag(header: str, etag: str) -> bool:
    """Return whether an `If-Match` or `If-None-Match` header is `*` or lists `etag`."""
    # A compressing proxy turns a strong ETag into a weak one, so the W/ prefix is ignored.
    return any(item.strip().removeprefix("W/") in ("*", etag) for item in header.split(","))


def describe_downloads(*output_formats: str) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entry for these download formats."""
    return {200: {"content": {DOWNLOAD_FORMATS[name][0]: {} for name in output_formats}}}
