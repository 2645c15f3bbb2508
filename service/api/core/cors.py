"""Cross-origin resource sharing, for web apps that are served from another origin."""

from collections.abc import Sequence

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

# A browser hides every other response header from a script, except a few such as Content-Type.
EXPOSED_HEADERS = (
    "Accept-Ranges",
    "Content-Disposition",
    "Content-Range",
    "ETag",
    "Inference-Header-Content-Length",
    "Location",
    "Retry-After",
    "Soilcal-Held-Back",
    "Soilcal-Samples-Left-Out",
    "WWW-Authenticate",
)
PREFLIGHT_MAX_AGE_SECONDS = 7200


def add_cors_middleware(app: FastAPI, origins: Sequence[str]) -> None:
    """Allow requests from `origins`. Call it last, so that error responses get the headers too.

    Without origins no middleware is added, so requests cost nothing more.
    """
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=EXPOSED_HEADERS,
            max_age=PREFLIGHT_MAX_AGE_SECONDS,
        )
