"""Stored version tests, and their effect on a version's description."""

from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.audit import Author
from models_store.db.queries import get_or_raise
from models_store.errors import ConflictError
from models_store.store import Store
from models_store.tables.base import get_utc_now
from models_store.tables.datasets import DatasetRow
from models_store.tables.quality import TestRow
from models_store.tables.registry import Model, Version
from soilcal.core.dataset import Dataset
from soilcal.model.calibration import Calibration
from soilcal.model.description import Description, Voiding
from soilcal.quality.version_test import VersionTest


def select_tests() -> Select[Any]:
    """Build a query for all tests, newest first."""
    return select(TestRow).order_by(TestRow.created_at.desc(), TestRow.id)


def _load_tests(session: Session, version_id: str) -> list[tuple[TestRow, VersionTest]]:
    """Return the row and the outcome of each of the version's tests, oldest first."""
    rows = session.scalars(select_tests().where(TestRow.version_id == version_id)).all()
    return [(row, VersionTest.model_validate(row.outcome)) for row in reversed(rows)]


def describe_version(session: Session, version: Version) -> Description:
    """Return the stored description, with the current tests of `version` and of its ancestors."""
    description = Description.model_validate(version.description)
    for row, test in _load_tests(session, version.id):
        label = f"test {row.id[:6]} of {row.created_at:%F} ({row.dataset_name})"
        test.add_to_description(description, label)
        if row.voided:
            for name in test.targets:
                description.targets[name].void_test(label, Voiding(**row.voided))
    if parent := _find_parent(session, version):
        description.inherit_tests(describe_version(session, parent))
    return description


def load_tested_calibration(store: Store, version_id: str) -> Calibration:
    """Load the version's calibration, with the description from `describe_version`."""
    with store.read() as session:
        version = get_or_raise(session, Version, version_id)
        description = describe_version(session, version)
    calibration = store.blobs.load_record(version.blob, Calibration)
    return calibration.model_copy(update={"description": description})


def load_imported_ancestor(store: Store, version_id: str) -> Calibration | None:
    """Load the imported version that this one was adapted from, if any.

    An imported version's dataset is not stored on this server.
    """
    with store.read() as session:
        root = get_or_raise(session, Version, version_id)
        while parent := _find_parent(session, root):
            root = parent
    is_imported_ancestor = root.origin and root.id != version_id
    return store.blobs.load_record(root.blob, Calibration) if is_imported_ancestor else None


def _find_parent(session: Session, version: Version) -> Version | None:
    """Return the version that `version` was adapted from, or None if it is not on this server."""
    if version.origin or not (adaptation := version.description.get("adaptation")):
        return None
    name, number = adaptation["parent"]["model"], adaptation["parent"]["version"]
    return session.scalar(select(Version).filter_by(model=name, number=number))


def get_latest_verdicts(session: Session, version_id: str) -> dict[str, bool]:
    """Return whether each target passed its latest test that is conclusive and not voided."""
    return {
        name: target.passed
        for row, test in _load_tests(session, version_id)
        for name, target in test.targets.items()
        if target.conclusive and not row.voided
    }


def void_test(session: Session, test_id: str, author: Author, reason: str) -> TestRow:
    """Exclude a test from verdicts and policies. Its outcome stays stored."""
    test = get_or_raise(session, TestRow, test_id)
    version = test.version
    # The model's lock serializes this with promotions, and with another request to void the test.
    get_or_raise(session, Model, version.model, lock=True)
    session.refresh(test)
    if test.voided:
        detail = f"Test {test_id} is already voided, with the reason: {test.voided['reason']}"
        raise ConflictError("already_voided", detail)
    voiding = Voiding(reason=reason, client=author.client, created_at=get_utc_now())
    test.voided = voiding.model_dump(mode="json")
    result = VersionTest.model_validate(test.outcome).result
    audit.record_entry(
        session,
        author,
        "test_voided",
        version.model,
        model=version.model,
        version=version.number,
        before={"test": test.id, "dataset": test.dataset, "result": result},
        reason=reason,
    )
    return test


def load_calibration_datasets(store: Store, version: Version) -> list[Dataset]:
    """Load the datasets of `version` and of its ancestors, skipping those not on this server."""
    with store.read() as session:
        adaptation = session.get_one(Version, version.id).description.get("adaptation")
        ancestors = [adaptation["parent"], *adaptation["earlier"]] if adaptation else []
        dataset_ids = [version.dataset, *(ancestor["dataset"] for ancestor in ancestors)]
        blobs = session.scalars(select(DatasetRow.blob).where(DatasetRow.id.in_(dataset_ids))).all()
    return [store.blobs.open_mapped(blob, Dataset) for blob in blobs]
