"""The export file of a model version, shared by servers and the Python interface."""

from pydantic import AwareDatetime, BaseModel, ConfigDict

from soilcal.core.serialization import SerializableRecord
from soilcal.model.calibration import Calibration


class Origin(BaseModel):
    """The name, number, dataset and creation time of a version on the system that created it."""

    model_config = ConfigDict(extra="forbid")

    model: str
    version: int
    dataset: str | None
    created_at: AwareDatetime


class ModelFile(SerializableRecord, record="ModelFile"):
    origin: Origin
    calibration: Calibration


def make_model_file(origin: Origin, calibration: Calibration, include_samples: bool) -> ModelFile:
    """Build the export record. Unless `include_samples`, remove per-sample ids and diagnostics."""
    if include_samples:
        return ModelFile(origin=origin, calibration=calibration)
    description = calibration.description.model_copy(update={"includes_samples": False}, deep=True)
    description.remove_sample_details()
    diagnostics = calibration.diagnostics
    for name, target in diagnostics.targets.items():
        target.held_out, target.random_held_out = [], None
        # The reason for voiding a test is free text, which may name samples.
        description.targets[name].voided_tests = {}
        for member in target.members:
            # A Cubist rule's text gives the range of its samples' laboratory values.
            member.regression.rules = []
    update = {"description": description, "diagnostics_json": diagnostics.model_dump_json()}
    return ModelFile(origin=origin, calibration=calibration.model_copy(update=update))
