"""The audit log. Each entry is written in the same transaction as the change that it records."""

import re
from datetime import UTC, datetime
from typing import Protocol

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from models_store.tables.audit import AuditEntry
from models_store.tables.base import JsonObject

MAX_REASON_LENGTH = 1000
KEY_ACTIONS = ("key_created", "key_revoked", "key_restored")


class Author(Protocol):
    """The originator of a change: a caller's identity, or a job that the caller submitted."""

    @property
    def client(self) -> str: ...

    @property
    def key_id(self) -> str: ...


def record_entry(
    session: Session,
    author: Author,
    action: str,
    subject: str,
    *,
    model: str | None = None,
    version: int | None = None,
    before: JsonObject | None = None,
    after: JsonObject | None = None,
    reason: str | None = None,
) -> AuditEntry:
    """Add an audit entry to `session`.

    Args:
        action: A noun and a past participle, such as `dataset_deleted`.
        subject: The id or name of the changed resource.
    """
    entry = AuditEntry(
        action=action,
        subject=subject,
        model=model,
        version=version,
        before=before,
        after=after,
        reason=(reason or "").strip() or None,
        client=author.client,
        key_id=author.key_id,
    )
    session.add(entry)
    return entry


def select_entries(
    action_pattern: str | None,
    since: datetime | None,
    until: datetime | None,
    *,
    include_keys: bool,
    **column_values: str | int | None,
) -> Select[AuditEntry]:
    """Return a query of the matching entries, newest first. Empty filters are ignored.

    In `action_pattern`, `*` matches any text. Naive datetimes are in UTC.
    """
    filters = {name: value for name, value in column_values.items() if value}
    query = select(AuditEntry).filter_by(**filters).order_by(AuditEntry.id.desc())
    if action_pattern:
        like_pattern = re.sub(r"[/%_]", r"/\g<0>", action_pattern).replace("*", "%")
        query = query.where(AuditEntry.action.like(like_pattern, escape="/"))
    if since:
        query = query.where(AuditEntry.created_at >= since.replace(tzinfo=since.tzinfo or UTC))
    if until:
        query = query.where(AuditEntry.created_at < until.replace(tzinfo=until.tzinfo or UTC))
    return query if include_keys else query.where(AuditEntry.action.not_in(KEY_ACTIONS))
