"""Settings, from SOILCAL_* environment variables."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import (
    AnyUrl,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from soilcal.formats.limits import Limits

# The schedule that Standard Webhooks suggests: ten attempts in three days.
DEFAULT_WEBHOOK_RETRY_SECONDS = (5, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)
ORIGIN_PATTERN = re.compile(r"[a-z][a-z\d+.-]*://([\w.-]+|\[[\w:.]+\])(:\d+)?")
NETLOC_PATTERN = re.compile(r"(.*@)?([\w.-]*|\[[\w:.]+\])(:\d{1,5})?")


def _split_list(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _normalize_origin(origin: str) -> str:
    """Return `origin` as a browser sends it: in lower case and punycode, with no default port."""
    if origin == "*":
        return origin
    with suppress(ValueError):
        if ORIGIN_PATTERN.fullmatch(normalized := str(AnyUrl(origin)).lower().removesuffix("/")):
            return normalized
    raise ValueError(
        f"{origin!r} is not an origin. Write a scheme, a host and optionally a port, with no path "
        "or wildcard, such as https://app.example.org or http://localhost:5173"
    )


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SOILCAL_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    home: Path = Field(default_factory=lambda: Path.home() / ".soilcal")
    database_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    blob_dir: Path | None = None
    admin_key: SecretStr | None = Field(default=None, min_length=32)
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    lease_seconds: PositiveFloat = 10
    max_attempts: PositiveInt = 5
    task_timeout_seconds: PositiveFloat = 24 * 3600
    reader_timeout_seconds: PositiveFloat = 900
    niceness: int = Field(default=10, ge=0, le=19)
    cached_models: PositiveInt = 32
    precompile: bool = True

    client_requests: PositiveInt = 256
    client_streams: PositiveInt = 100
    client_jobs: PositiveInt = 1000
    client_storage_bytes: PositiveInt | None = None

    cors_origins: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_list)] = ()

    webhook_networks: Annotated[
        tuple[IPvAnyNetwork, ...], NoDecode, BeforeValidator(_split_list)
    ] = ()
    webhook_retry_seconds: Annotated[
        tuple[PositiveFloat, ...], NoDecode, BeforeValidator(_split_list)
    ] = DEFAULT_WEBHOOK_RETRY_SECONDS

    max_upload_bytes: PositiveInt = Limits.upload_bytes
    max_spectra: PositiveInt = Limits.spectra
    max_bands: PositiveInt = Limits.bands
    max_values: PositiveInt = Limits.values
    max_files: PositiveInt = Limits.files
    max_json_bytes: PositiveInt = 64 * 2**20
    max_predict_spectra: PositiveInt = 1000

    @field_validator("database_url")
    @classmethod
    def _normalize_database_url(cls, url: str | None) -> str | None:
        """Validate the URL. Rewrite `postgres://`, which libpq accepts but SQLAlchemy does not."""
        if url is None:
            return None
        url = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url.strip(), flags=re.I)
        with suppress(ArgumentError, ValueError):
            if make_url(url).drivername in ("postgresql", "sqlite"):
                return url
        raise ValueError("write it as postgresql://user:password@host:5432/database")

    @field_validator("broker_url")
    @classmethod
    def _normalize_broker_url(cls, url: str | None) -> str | None:
        """Validate the URL. Require certificate verification by default, which Celery does not."""
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("redis", "rediss") or not NETLOC_PATTERN.fullmatch(parts.netloc):
            raise ValueError("write it as redis://host:6379/0, or with rediss:// for TLS")
        query = dict(parse_qsl(parts.query))
        if parts.scheme == "rediss":
            # Celery documents CERT_REQUIRED; redis-py spells it `required`.
            certificate_mode = query.get("ssl_cert_reqs", "required")
            query["ssl_cert_reqs"] = certificate_mode.lower().removeprefix("cert_")
        return parts._replace(query=urlencode(query, safe="/")).geturl()

    @field_validator("cors_origins")
    @classmethod
    def _normalize_cors_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(_normalize_origin, origins))

    @model_validator(mode="after")
    def _check_broker_has_database(self) -> Self:
        if self.broker_url and not self.database_url:
            raise ValueError("a cluster needs SOILCAL_DATABASE_URL beside SOILCAL_BROKER_URL")
        return self

    @property
    def limits(self) -> Limits:
        return Limits(
            upload_bytes=self.max_upload_bytes,
            spectra=self.max_spectra,
            bands=self.max_bands,
            values=self.max_values,
            files=self.max_files,
        )
