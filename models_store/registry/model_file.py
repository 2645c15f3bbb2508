"""Export and import of a version as a `.soilcal` file."""

from pathlib import Path

from models_store.blobs.blob_store import BlobStore
from models_store.registry.version_tests import load_tested_calibration
from models_store.store import Store
from models_store.tables.registry import Version
from soilcal.core import serialization
from soilcal.model.description import Description
from soilcal.model.model_file import ModelFile, Origin, make_model_file


def export_version(store: Store, version: Version, include_samples: bool) -> bytes:
    origin = version.origin or {
        "model": version.model,
        "version": version.number,
        "dataset": version.dataset,
        "created_at": version.created_at,
    }
    calibration = load_tested_calibration(store, version.id)
    return serialization.dumps(
        make_model_file(Origin.model_validate(origin), calibration, include_samples)
    )


def import_model_file(blobs: BlobStore, path: Path) -> tuple[str, Description, Origin]:
    """Validate the model file at `path`, and store its calibration as a blob.

    Returns:
        The blob's name, the calibration's description and the file's origin.
    """
    model_file = serialization.open_mapped(path, ModelFile)
    model_file.calibration.verify()
    return (
        blobs.put_record(model_file.calibration),
        model_file.calibration.description,
        model_file.origin,
    )
