import pytest
from sqlalchemy import select

from models_store.access import audit, keys
from models_store.errors import ConflictError
from models_store.tables.audit import AuditEntry
from soilcal.core.errors import InputError


def set_admin_key(store, *secrets):
    for secret in secrets:
        with store.write() as session:
            keys.sync_admin_key(session, secret)


def find_identity(store, secret):
    with store.read() as session:
        return keys.find_identity(session, keys.hash_secret(secret))


def test_new_admin_key_setting_revokes_only_the_previous_one(store):
    _, other_secret = keys.create_key(store, "admin", "admin")
    set_admin_key(store, "old", "old", "new")
    validity = [bool(find_identity(store, secret)) for secret in ("old", "new", other_secret)]
    assert validity == [False, True, True]


def test_reverting_the_admin_key_setting_restores_the_key(store):
    for secret in "ABABA":
        set_admin_key(store, secret)
        assert [name for name in "AB" if find_identity(store, name)] == [secret]


def test_setting_does_not_restore_a_key_that_an_admin_revoked(store):
    keys.create_key(store, "head", "admin")
    set_admin_key(store, "leaked")
    keys.revoke_key(store, find_identity(store, "leaked").key_id)
    set_admin_key(store, "leaked", "new")
    with pytest.raises(InputError, match="SOILCAL_ADMIN_KEY is a key that was revoked"):
        set_admin_key(store, "leaked")

    assert not find_identity(store, "leaked") and find_identity(store, "new")


@pytest.mark.parametrize("client", ["lab head ", " lab  head", "lab\u00a0head"])
def test_client_name_whitespace_is_normalized(store, client):
    assert keys.create_key(store, client, "predict")[0].client == "lab head"


@pytest.mark.parametrize("client", ["", "  ", "head\u200b", "he\0ad", "x" * 101])
def test_invalid_client_name_is_rejected(store, client):
    with pytest.raises(InputError, match="client must be"):
        keys.create_key(store, client, "predict")


@pytest.mark.parametrize(("name", "max_length"), [("label", 100), ("reason", 1000)])
def test_create_key_limits_text_length(store, name, max_length):
    keys.create_key(store, "lims", "predict", **{name: "x" * max_length})
    with pytest.raises(InputError, match=f"{name} must be at most {max_length} characters"):
        keys.create_key(store, "lims", "predict", **{name: "x" * (max_length + 1)})


def test_revoke_key_limits_reason_length(store):
    key, secret = keys.create_key(store, "lims", "predict")
    with pytest.raises(InputError, match="reason must be at most 1000 characters"):
        keys.revoke_key(store, key.id, reason="x" * 1001)
    assert find_identity(store, secret)


def test_last_admin_key_cannot_be_revoked(store):
    (first_key, _), (second_key, _) = (keys.create_key(store, "head", "admin") for _ in range(2))
    keys.revoke_key(store, first_key.id)
    with pytest.raises(ConflictError, match="last admin key"):
        keys.revoke_key(store, second_key.id)


def test_revoked_key_error_gives_the_revocation_time(store):
    key, secret = keys.create_key(store, "lims", "predict")
    keys.revoke_key(store, key.id)
    with store.read() as session:
        assert "revoked on" in keys.describe_invalid_key(session, keys.hash_secret(secret))


def test_key_changes_are_audited(store):
    key, _ = keys.create_key(store, "lims", "predict")
    keys.revoke_key(store, key.id, reason="Lost.")
    with store.read() as session:
        entries = session.scalars(select(AuditEntry).order_by(AuditEntry.id))
        assert [(entry.action, entry.subject, entry.reason) for entry in entries] == [
            ("key_created", key.id, None),
            ("key_revoked", key.id, "Lost."),
        ]


def test_audit_query_can_exclude_every_key_entry(store):
    set_admin_key(store, *"ABA")
    with store.read() as session:
        all_entries, other_entries = (
            session.scalars(audit.select_entries(None, None, None, include_keys=include_keys)).all()
            for include_keys in (True, False)
        )
        assert "key_restored" in {entry.action for entry in all_entries}
        assert other_entries == []
