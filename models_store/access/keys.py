"""API keys. Only their SHA-256 is stored, which suffices for long random secrets."""

import hashlib
import secrets
import unicodedata
from dataclasses import dataclass
from typing import Literal, cast, get_args

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.db.queries import get_or_raise, insert_if_absent, insert_row
from models_store.errors import ConflictError
from models_store.store import Store
from models_store.tables.access import Key
from models_store.tables.audit import AuditEntry
from models_store.tables.base import JsonObject, get_utc_now
from soilcal.core.errors import InputError

Role = Literal["predict", "calibrate", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
SECRET_SUFFIX_LENGTH = 4
MAX_NAME_LENGTH = 100
SETTING_CHANGED_REASON = "SOILCAL_ADMIN_KEY was changed."


@dataclass(frozen=True)
class Identity:
    key_id: str
    client: str
    role: Role

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def can_access(self, owner: str) -> bool:
        """Return whether this key may access the jobs, batches and runs of the client `owner`."""
        return owner == self.client or self.has_role("calibrate")


# The identity of local commands, which have direct database access and need no key.
LOCAL_IDENTITY = Identity("local", "local", "admin")


def generate_secret() -> str:
    return f"soilcal_{secrets.token_urlsafe(32)}"


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def normalize_client_name(client: str) -> str:
    """Return the form in which spellings of one name are equal, ignoring case and whitespace."""
    return " ".join(unicodedata.normalize("NFKC", client).casefold().split())


def _resolve_client_name(session: Session, client: str) -> str:
    """Return `client` without stray whitespace, unless an existing client is spelled that way."""
    name = " ".join(client.split())
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        detail = f"client must be 1 to {MAX_NAME_LENGTH} printable characters, got {client[:40]!r}."
        raise InputError("bad_client", detail)
    return client if session.scalar(select(Key.id).where(Key.client == client).limit(1)) else name


def _check_length(name: str, text: str | None, max_length: int) -> None:
    if text and len(text) > max_length:
        detail = f"{name} must be at most {max_length} characters, got {len(text)}."
        raise InputError(f"bad_{name}", detail)


def create_key(
    store: Store,
    client: str,
    role: Role,
    label: str | None = None,
    author: Identity = LOCAL_IDENTITY,
    reason: str | None = None,
) -> tuple[Key, str]:
    """Create a key and return it with its secret, which is not stored.

    Raises:
        InputError: If `client` is invalid, or `label` or `reason` is too long.
    """
    _check_length("label", label, MAX_NAME_LENGTH)
    _check_length("reason", reason, audit.MAX_REASON_LENGTH)
    with store.write() as session:
        return _insert_key(session, client, role, label, author, reason)


def revoke_key(
    store: Store, key_id: str, author: Identity = LOCAL_IDENTITY, reason: str | None = None
) -> Key:
    """Revoke a key, or raise `ConflictError` if it is the last admin key."""
    _check_length("reason", reason, audit.MAX_REASON_LENGTH)
    with store.write() as session:
        return _mark_key_revoked(session, key_id, author, reason)


def select_keys() -> Select[Key]:
    """Return a query of all keys, newest first."""
    return select(Key).order_by(Key.created_at.desc(), Key.id)


def _insert_key(
    session: Session,
    client: str,
    role: Role,
    label: str | None,
    author: Identity,
    reason: str | None,
) -> tuple[Key, str]:
    secret, client = generate_secret(), _resolve_client_name(session, client)
    key = Key(digest=hash_secret(secret), client=client, role=role, label=label)
    key.ending = secret[-SECRET_SUFFIX_LENGTH:]
    insert_row(session, key)
    audit.record_entry(
        session, author, "key_created", key.id, after=_get_audit_fields(key), reason=reason
    )
    return key, secret


def find_identity(session: Session, digest: str) -> Identity | None:
    key = session.scalar(select(Key).where(Key.digest == digest, Key.revoked_at.is_(None)))
    return None if key is None else Identity(key.id, key.client, cast(Role, key.role))


def describe_invalid_key(session: Session, digest: str) -> str:
    """Return the error message for a `digest` that `find_identity` did not match."""
    if revoked_at := session.scalar(select(Key.revoked_at).where(Key.digest == digest)):
        return f"This key was revoked on {revoked_at:%F at %H:%M} UTC. Ask an admin for a new one."
    return "The key is unknown. Check what was pasted, or ask an admin for one."


def _mark_key_revoked(session: Session, key_id: str, author: Identity, reason: str | None) -> Key:
    # Lock the rows, or two admins could revoke each other concurrently.
    active_admin_keys = (
        select(Key.id).where(Key.role == "admin", Key.revoked_at.is_(None)).order_by(Key.id)
    )
    if session.scalars(active_admin_keys.with_for_update()).all() == [key_id]:
        raise ConflictError(
            "last_admin_key",
            "The last admin key cannot be revoked. Create another admin key first.",
        )
    key = get_or_raise(session, Key, key_id)
    if not key.revoked_at:
        key.revoked_at = get_utc_now()
        audit.record_entry(
            session, author, "key_revoked", key.id, before=_get_audit_fields(key), reason=reason
        )
    return key


def sync_admin_key(session: Session, secret: str) -> None:
    """Make `secret` the key of SOILCAL_ADMIN_KEY, and revoke the setting's earlier keys.

    A key that only a change of the setting revoked is restored. One that an admin revoked is not.
    """
    key = Key(digest=hash_secret(secret), client="admin", role="admin", from_setting=True)
    key.label = "SOILCAL_ADMIN_KEY"
    if insert_if_absent(session, key):
        audit.record_entry(
            session, LOCAL_IDENTITY, "key_created", key.id, after=_get_audit_fields(key)
        )
    key = session.scalars(select(Key).where(Key.digest == key.digest).with_for_update()).one()
    if key.revoked_at and _get_revocation_reason(session, key) == SETTING_CHANGED_REASON:
        key.revoked_at = None
        audit.record_entry(
            session,
            LOCAL_IDENTITY,
            "key_restored",
            key.id,
            after=_get_audit_fields(key),
            reason=SETTING_CHANGED_REASON,
        )
    replaced_ids = session.scalars(
        select(Key.id).where(Key.from_setting, Key.id != key.id, Key.revoked_at.is_(None))
    ).all()
    if replaced_ids and key.revoked_at:
        detail = f"SOILCAL_ADMIN_KEY is a key that was revoked on {key.revoked_at:%F}."
        raise InputError("bad_setting", f"{detail} Set it to a new secret.")
    for key_id in replaced_ids:
        _mark_key_revoked(session, key_id, LOCAL_IDENTITY, SETTING_CHANGED_REASON)


def _get_revocation_reason(session: Session, key: Key) -> str | None:
    revocations = select(AuditEntry.reason).where(
        AuditEntry.action == "key_revoked", AuditEntry.subject == key.id
    )
    return session.scalar(revocations.order_by(AuditEntry.id.desc()).limit(1))


def create_first_admin_key(session: Session) -> str | None:
    if session.scalar(select(Key.id).where(Key.role == "admin").limit(1)):
        return None
    label = "Printed at the first start"
    return _insert_key(session, "admin", "admin", label, LOCAL_IDENTITY, None)[1]


def _get_audit_fields(key: Key) -> JsonObject:
    return {"client": key.client, "role": key.role, "label": key.label}
