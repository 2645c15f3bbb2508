"""The cache of ONNX files: one blob per version, rebuilt when its inputs change."""

import hashlib
from functools import cache
from importlib import metadata
from typing import NamedTuple

from pydantic_core import to_json
from sqlalchemy.orm import Session

from models_store.registry.model_registry import is_released, lock_version
from models_store.registry.version_tests import describe_version
from models_store.store import Store
from models_store.tables.registry import OnnxFile, Version
from soilcal.model.calibration import Calibration
from soilcal.model.description import Description


class OnnxSource(NamedTuple):
    """Everything that determines a version's ONNX file."""

    version_id: str
    model: str
    number: int
    calibration_blob: str
    description: Description
    unreleased: bool

    def compute_fingerprint(self) -> str:
        return hashlib.sha256(to_json([tuple(self), _get_package_versions()])).hexdigest()


def load_onnx_source(session: Session, version: Version) -> OnnxSource:
    """Return the inputs of `version`'s file, with its current tests and release state."""
    description, unreleased = describe_version(session, version), not is_released(session, version)
    return OnnxSource(
        version.id, version.model, version.number, version.blob, description, unreleased
    )


def find_onnx_blob(store: Store, source: OnnxSource) -> str | None:
    """Return the name of the file built from `source`, or None if it is absent or damaged."""
    with store.read() as session:
        row = session.get(OnnxFile, source.version_id)
    if row and row.fingerprint == source.compute_fingerprint() and store.blobs.is_intact(row.blob):
        return row.blob
    return None


def build_onnx_blob(store: Store, source: OnnxSource) -> str:
    """Build and store the file of `source`. Garbage collection deletes the one it replaces.

    Raises:
        InputError: If the version has no ONNX form.
        NotFoundError: If the version was deleted in the meantime.
    """
    from soilcal.model.onnx_export import export_onnx

    calibration = store.blobs.load_record(source.calibration_blob, Calibration)
    calibration = calibration.model_copy(update={"description": source.description})
    content = export_onnx(calibration, source.model, source.number, source.unreleased)
    fingerprint = source.compute_fingerprint()
    with store.blobs.open_scratch_directory():
        blob = store.blobs.put_bytes(content)
        with store.write() as session:
            # The lock serializes this with a deletion, and with a build in another process.
            version = lock_version(session, source.model, str(source.number))
            session.merge(OnnxFile(version_id=version.id, fingerprint=fingerprint, blob=blob))
    return blob


@cache
def _get_package_versions() -> list[str]:
    return [metadata.version(name) for name in ("soilcal", "onnx")]
