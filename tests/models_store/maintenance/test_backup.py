import json
import random
import shutil
from zipfile import ZipFile

import pytest
import sqlalchemy as sa
from alembic.config import Config

from benchmarks.harness.servers import ROOT
from models_store.access import audit, keys
from models_store.maintenance import backup, migration
from models_store.maintenance.backup import create_backup
from models_store.maintenance.migration import migrate_database
from models_store.maintenance.restore import restore_backup
from models_store.settings import Settings
from models_store.store import Store
from soilcal.core.errors import InputError
from tests.support.files import assert_input_error, make_zip
from tests.support.table_rows import dump_tables, fill_tables, read_blobs

NEXT_MIGRATION_TEMPLATE = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{}"

def upgrade():
    op.add_column("keys", sa.Column("note", sa.String()))
    op.execute("UPDATE keys SET note = role")
"""


@pytest.fixture(scope="module")
def source_backup(tmp_path_factory):
    store = Store(Settings(home=tmp_path_factory.mktemp("source_backup")))
    migrate_database(store)
    fill_tables(store, 1)
    create_backup(store, store.settings.home / "backup.zip")
    return store, store.settings.home / "backup.zip"


def assert_store_empty(store):
    assert sa.inspect(store.engine).get_table_names() == []
    assert not any(path.is_file() for path in store.blobs.root.rglob("*"))


def test_backup_round_trips_between_database_engines(store, target, tmp_path):
    fill_tables(store, 1)
    fill_tables(store, 7, nulls=True)
    expected = read_blobs(store)
    store.blobs.put_bytes(b"unreferenced")

    create_backup(store, tmp_path / "backup.zip")
    restore_backup(target, tmp_path / "backup.zip")

    assert (dump_tables(target), read_blobs(target)) == (dump_tables(store), expected)
    assert (tmp_path / "backup.zip").stat().st_mode & 0o777 == 0o600
    with target.write() as session:
        entry = audit.record_entry(session, keys.LOCAL_IDENTITY, "model_deleted", "a")
    assert entry.id == 8


def test_backup_excludes_concurrent_writes(store, tmp_path, monkeypatch):
    fill_tables(store, 1)
    before, iter_json_lines, numbers = (
        dump_tables(store),
        backup._iter_json_lines,
        iter(range(2, 5)),
    )

    def write_between_tables(*arguments):
        if number := next(numbers, None):
            fill_tables(store, number)
        return iter_json_lines(*arguments)

    monkeypatch.setattr(backup, "_iter_json_lines", write_between_tables)
    create_backup(store, tmp_path / "backup.zip")
    restore_backup(
        restored_store := Store(Settings(home=tmp_path / "copy")), tmp_path / "backup.zip"
    )

    assert dump_tables(restored_store) == before != dump_tables(store)


def test_damaged_blob_leaves_no_backup_file(store, tmp_path):
    fill_tables(store, 1)
    (directory := tmp_path / "backups").mkdir()
    store.blobs.get_path(name := min(read_blobs(store))).write_bytes(b"rot")
    with assert_input_error("damaged_blob", name):
        create_backup(store, directory / "backup.zip")
    assert list(directory.iterdir()) == []


def test_backup_does_not_overwrite_a_file(store, tmp_path):
    (path := tmp_path / "backup.zip").write_bytes(b"existing")
    with assert_input_error("file_exists"):
        create_backup(store, path)
    assert path.read_bytes() == b"existing"


def test_backup_rejects_a_home_without_a_database(target, tmp_path):
    with assert_input_error("no_database"):
        create_backup(target, tmp_path / "backup.zip")


def test_restore_rejects_a_non_empty_database(store, source_backup):
    fill_tables(store, 2)
    before = dump_tables(store), read_blobs(store)
    with assert_input_error("not_empty"):
        restore_backup(store, source_backup[1])
    assert (dump_tables(store), read_blobs(store)) == before


def test_modified_archive_member_aborts_the_restore(target, source_backup, tmp_path):
    with ZipFile(source_backup[1]) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members[backup.MANIFEST_NAME])
    blob, table = (
        backup.get_blob_member_name(manifest["blobs"][-1]),
        backup.get_table_member_name("aliases"),
    )
    for code, changes in [
        ("damaged_backup", {blob: b"other"}),
        ("damaged_backup", {blob: None}),
        ("damaged_backup", {table: b""}),
        ("damaged_backup", {backup.MANIFEST_NAME: json.dumps(manifest | {"blobs": []})}),
        (
            "damaged_backup",
            {backup.MANIFEST_NAME: json.dumps(manifest | {"blobs": ["../outside"]})},
        ),
        ("newer_backup", {backup.MANIFEST_NAME: json.dumps(manifest | {"revision": "9999"})}),
    ]:
        modified_members = {
            name: data for name, data in (members | changes).items() if data is not None
        }
        (tmp_path / "changed.zip").write_bytes(make_zip(modified_members))
        with assert_input_error(code):
            restore_backup(target, tmp_path / "changed.zip")
        assert_store_empty(target)


def test_restore_of_a_corrupt_file_is_atomic(source_backup, tmp_path):
    (source, path), rng, rejection_count = source_backup, random.Random(0), 0
    for number in range(30):
        data = bytearray(path.read_bytes())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        (tmp_path / "corrupt.zip").write_bytes(data if number % 6 else data[: number * 100])
        store = Store(Settings(home=tmp_path / str(number)))
        try:
            restore_backup(store, tmp_path / "corrupt.zip")
        except InputError as error:
            rejection_count += error.code == "damaged_backup"
            assert_store_empty(store)
        else:
            assert (dump_tables(store), read_blobs(store)) == (
                dump_tables(source),
                read_blobs(source),
            )
    assert rejection_count > 10


def test_restore_migrates_an_older_backup(target, source_backup, tmp_path, monkeypatch):
    source, path = source_backup
    with ZipFile(path) as archive:
        revision = json.loads(archive.read(backup.MANIFEST_NAME))["revision"]
    migrations_directory = shutil.copytree(ROOT / "migrations", tmp_path / "migrations")
    (migrations_directory / "versions" / "9999_later.py").write_text(
        NEXT_MIGRATION_TEMPLATE.format(revision)
    )
    set_option = Config.set_main_option
    monkeypatch.setattr(
        Config,
        "set_main_option",
        lambda self, name, _: set_option(self, name, str(migrations_directory)),
    )
    monkeypatch.setattr(migration, "files", lambda _: migrations_directory)
    migrate_database(target)

    restore_backup(target, path)

    assert dump_tables(target) == dump_tables(source)
    with target.read() as session:
        assert session.scalar(sa.text("SELECT count(*) FROM keys WHERE note = role")) == 1
    with assert_input_error("other_release"):
        create_backup(source, tmp_path / "unmigrated.zip")
