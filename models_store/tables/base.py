"""The declarative base class and shared column types."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Any

from sqlalchemy import JSON, DateTime, Dialect, Double, MetaData, String, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, mapped_column


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def generate_id() -> str:
    return secrets.token_hex(10)


class UtcTime(TypeDecorator[datetime]):
    """A datetime column normalized to UTC, since SQLite stores no time zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


JsonObject = dict[str, Any]
Id = Annotated[str, mapped_column(primary_key=True, default=generate_id)]
CreatedAt = Annotated[datetime, mapped_column(default=get_utc_now, index=True)]
# Tagged in `info`, so that referenced blobs can be listed from the table metadata.
BlobName = Annotated[str, mapped_column(String(64), info={"blob": True})]


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    # JSON, not JSONB: the order of keys matters.
    type_annotation_map = {datetime: UtcTime, float: Double, JsonObject: JSON(none_as_null=True)}
