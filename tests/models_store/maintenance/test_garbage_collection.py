import os
import shutil
import time
from pathlib import Path

import pytest

from models_store.maintenance import garbage_collection
from models_store.maintenance.backup import create_backup
from models_store.maintenance.blob_ownership import MARKER_DIRECTORY
from models_store.maintenance.garbage_collection import collect_garbage
from models_store.maintenance.migration import migrate_database
from models_store.maintenance.restore import restore_backup
from models_store.settings import Settings
from models_store.store import Store
from tests.support.files import assert_input_error
from tests.support.table_rows import fill_tables, read_blobs, reference_blob


def backdate_files(store):
    timestamp = time.time() - garbage_collection.GRACE_SECONDS - 60
    for path in store.blobs.root.rglob("*"):
        os.utime(path, (timestamp, timestamp))


def test_only_unreferenced_files_past_the_grace_period_are_deleted(store):
    fill_tables(store, 1)
    referenced_names = set(read_blobs(store))
    store.blobs.put_bytes(b"stale")
    store.blobs.put_bytes(b"sent again")
    stale, active = (store.blobs.scratch_root / name for name in ("stale", "busy"))
    for directory in (stale, active):
        directory.mkdir()
        (directory / "upload").write_bytes(b"abc")
    backdate_files(store)
    (active / "upload").write_bytes(b"more")
    recent_names = {store.blobs.put_bytes(data) for data in (b"young", b"sent again")}

    assert (
        collect_garbage(store, dry_run=True)
        == collect_garbage(store)
        == garbage_collection.CollectionSummary(1, 1, 8)
    )

    assert set(read_blobs(store)) == referenced_names | recent_names
    assert list(store.blobs.scratch_root.iterdir()) == [active]


def test_blob_uploaded_during_collection_is_retained(store, monkeypatch):
    fill_tables(store, 1)
    rename = Path.rename

    def upload_blob():
        reference_blob(store, store.blobs.put_bytes(data))

    def upload_then_rename(path, destination):
        upload_blob()
        return rename(path, destination)

    def rename_then_upload(path, destination):
        rename(path, destination)
        upload_blob()
        return destination

    for racing_rename in (upload_then_rename, rename_then_upload):
        name = store.blobs.put_bytes(data := racing_rename.__name__.encode())
        backdate_files(store)
        monkeypatch.setattr(Path, "rename", racing_rename)
        collect_garbage(store)
        assert store.blobs.read_bytes(name) == data


def test_quarantined_blob_is_restored_after_a_crash(store):
    fill_tables(store, 1)
    before = read_blobs(store)
    path = store.blobs.get_path(min(before))
    path.rename(path.with_suffix(garbage_collection.QUARANTINE_SUFFIX))
    collect_garbage(store)
    assert read_blobs(store) == before


def create_second_store(store, directory, postgres):
    url = None if store.is_sqlite else postgres.create_database()
    return Store(Settings(home=directory / "other", database_url=url, blob_dir=store.blobs.root))


@pytest.mark.parametrize("copy", [False, True], ids=["unrelated", "restored from its backup"])
def test_shared_blob_directory_is_not_collected(store, tmp_path, postgres, copy):
    fill_tables(store, 1)
    second_store = create_second_store(store, tmp_path, postgres)
    if copy:
        create_backup(store, tmp_path / "backup.zip")
        restore_backup(second_store, tmp_path / "backup.zip")
    migrate_database(second_store)
    for data in (b"datasets.blob 1", b"only the other's"):
        reference_blob(second_store, second_store.blobs.put_bytes(data))
    backdate_files(store)
    before = read_blobs(store)

    for owner in (store, second_store):
        with assert_input_error("unrelated_blobs", "another database uses"):
            collect_garbage(owner, immediate=True)
    assert read_blobs(store) == before
    second_store.engine.dispose()


def test_unmarked_blobs_of_another_database_are_retained(store):
    name = store.blobs.put_bytes(b"of a cluster whose database was not named")
    shutil.rmtree(store.blobs.root / MARKER_DIRECTORY)
    backdate_files(store)
    with assert_input_error("unrelated_blobs", "has not used"):
        collect_garbage(store)
    migrate_database(store)
    with assert_input_error("unrelated_blobs", "left blobs here"):
        collect_garbage(store)
    assert list(read_blobs(store)) == [name]


def test_moved_home_retains_blob_ownership(tmp_path):
    migrate_database(store := Store(Settings(home=tmp_path / "before")))
    store.blobs.put_bytes(b"stale")
    store.engine.dispose()
    migrate_database(
        moved_store := Store(Settings(home=(tmp_path / "before").rename(tmp_path / "after")))
    )
    backdate_files(moved_store)
    assert collect_garbage(moved_store).blob_count == 1


def test_immediate_collection_retains_blobs_of_open_requests(store):
    store.blobs.put_bytes(b"of a batch that was deleted just now")
    time.sleep(0.02)  # File timestamps have coarse resolution.
    with store.blobs.open_scratch_directory():
        uploaded_name = store.blobs.put_bytes(b"of an upload")
        time.sleep(0.02)
        assert collect_garbage(store, immediate=True).blob_count == 1
    assert list(read_blobs(store)) == [uploaded_name]
    assert collect_garbage(store, immediate=True).blob_count == 1
