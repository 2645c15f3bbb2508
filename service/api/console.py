"""The console's static files. They contain no data, so they require no key."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from models_store.errors import NotFoundError
from soilcal.report.templating import STYLE_SOURCE, TEMPLATE_DIRECTORY

router = APIRouter(include_in_schema=False)

CONSOLE_DIRECTORY = Path(__file__).parents[1] / "console"
# Only these types are served. The system's MIME table may give scripts a type that browsers reject.
MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
FILES = {
    path.relative_to(CONSOLE_DIRECTORY).as_posix(): path
    for path in CONSOLE_DIRECTORY.rglob("*")
    if path.suffix in MEDIA_TYPES
} | {"report.css": TEMPLATE_DIRECTORY / "report.css"}
HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {STYLE_SOURCE}; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def get_console() -> FileResponse:
    return await get_console_file("index.html")


@router.get("/console/{name:path}")
async def get_console_file(name: str) -> FileResponse:
    if not (path := FILES.get(name)):
        raise NotFoundError("not_found", "The console has no such file.")
    return FileResponse(path, headers=HEADERS, media_type=MEDIA_TYPES[path.suffix])
