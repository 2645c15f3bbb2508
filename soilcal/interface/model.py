"""The public class `SoilModel` and the function `load`."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from soilcal.core.errors import InputError
from soilcal.core.serialization import dumps, loads
from soilcal.interface.coverage import validate_coverage
from soilcal.interface.dataset import FilePath, SoilDataset
from soilcal.interface.display import DisplayMixin, Html
from soilcal.interface.model_frames import ModelFramesMixin
from soilcal.model.calibration import Calibration
from soilcal.model.description import Description, Voiding
from soilcal.model.lineage import Ancestor
from soilcal.model.model_file import ModelFile, Origin, make_model_file
from soilcal.prediction.predict import PredictionOptions
from soilcal.prediction.table import predict_table
from soilcal.quality.version_test import VersionTest, run_version_test
from soilcal.report.model_report import render_model_report


class SoilModel(ModelFramesMixin, DisplayMixin):
    """A fitted model with its validation, equivalent to a model version on a server.

    It is created by `calibrate`, `load` or `SoilModel.adapt`.
    """

    def __init__(self, calibration: Calibration, origin: Origin) -> None:
        self.calibration, self.origin = calibration, origin

    @classmethod
    def from_calibration(cls, calibration: Calibration, name: str | None) -> SoilModel:
        """Wrap a new calibration as version 1 of the model `name`, by default its target names."""
        name = name or "-".join(calibration.predictors)
        origin = Origin(model=name, version=1, dataset=None, created_at=datetime.now(UTC))
        return cls(calibration, origin)

    @property
    def description(self) -> Description:
        """The recipe, and each target's scores, verdict, tests and notes."""
        return self.calibration.description

    @property
    def figures(self) -> pl.DataFrame:
        """One row per target: unit, samples, rmse, r2, bias, rpiq and verdict, from validation."""
        return pl.DataFrame(
            {
                "target": name,
                "unit": target.unit or "",
                **target.validation.model_dump(include={"samples", "rmse", "r2", "bias", "rpiq"}),
                "verdict": target.verdict.category,
            }
            for name, target in self.description.targets.items()
        )

    def predict(
        self, dataset: SoilDataset, *, coverage: float = 0.9, extrapolate: bool = False
    ) -> pl.DataFrame:
        """Predict every target for each sample of `dataset`.

        Args:
            dataset: Spectra from `read`. Scans of one sample are averaged.
            coverage: The nominal coverage of the intervals, between 0 and 1.
            extrapolate: Whether a `rejected` sample gets a value. An `invalid` one never does.

        Returns:
            One row per sample, with the columns of a batch's CSV export and unrounded numbers.

        Raises:
            InputError: If `coverage` is out of range, or no file's axis suits the model.
            TypeError: If `dataset` is not from `read`. An array has no axis or signal.
        """
        if not isinstance(dataset, SoilDataset):
            raise TypeError(f"dataset must come from soilcal.read; got {type(dataset).__name__}.")
        validate_coverage(coverage)
        name, version = self.origin.model, self.origin.version
        options = PredictionOptions(coverage, extrapolate, name, version, dataset.instrument)
        return predict_table(self.calibration, dataset.get_prediction_scans(), options)

    def test(self, dataset: SoilDataset) -> VersionTest:
        """Test bias, SEP and slope against their limits on independent samples.

        The test is recorded in `description`, affects the verdict, and is stored by `save`.

        Args:
            dataset: Spectra with laboratory values of at least one target.

        Returns:
            The overall `result`, and each target's checks.

        Raises:
            InputError: If the dataset's axis, values or units do not suit the model.
        """
        test = run_version_test(self.calibration, dataset.data)
        description = self.description.model_copy(deep=True)
        label = f"test {secrets.token_hex(3)} of {datetime.now(UTC):%F}"
        test.add_to_description(description, label)
        self.calibration = self.calibration.model_copy(update={"description": description})
        return test

    def void_test(self, label: str, reason: str) -> None:
        """Exclude a recorded test from the verdict.

        Args:
            label: A key of `description.targets[name].tests`.
            reason: Why the test is invalid.

        Raises:
            InputError: If `reason` is blank or no test has this `label`.
        """
        if not reason.strip():
            raise InputError("reason_required", "Give a `reason` for voiding the test.")
        description = self.description.model_copy(deep=True)
        targets = [target for target in description.targets.values() if label in target.tests]
        if not targets:
            labels = {key: None for target in description.targets.values() for key in target.tests}
            detail = f"The model has no test {label!r}. Its tests are: {list(labels)}."
            raise InputError("test_not_found", detail)
        voiding = Voiding(reason=reason.strip(), client=None, created_at=datetime.now(UTC))
        for target in targets:
            target.void_test(label, voiding)
        self.calibration = self.calibration.model_copy(update={"description": description})

    def adapt(
        self,
        dataset: SoilDataset,
        *,
        pairs: SoilDataset | None = None,
        library: SoilDataset | None = None,
        name: str | None = None,
        workers: int | None = None,
        progress: bool = True,
        **options: Any,
    ) -> SoilModel:
        """Adapt the model to the instrument, moisture state or farm of `dataset`.

        Args:
            dataset: Scans in the new condition, with or without laboratory values.
            pairs: Scans of some of the same sample ids in this model's condition.
            library: This model's training dataset, which allows a refit, if it is not `pairs`.
            name: The new model's name. By default, the target names joined with hyphens.
            workers: The number of threads. By default, one per core.
            progress: Whether to show a progress bar.
            **options: `method`, `targets`, `group_by` and `seed`, as in the HTTP API.

        Returns:
            A new model. This one is unchanged.

        Raises:
            InputError: If the pairs or laboratory values are too few or inconsistent.
            pydantic.ValidationError: If an option is malformed.
        """
        from soilcal.adaptation.parent import Parent
        from soilcal.adaptation.spec import AdaptationSpec
        from soilcal.interface.local_runner import run_plan
        from soilcal.plans.adaptation import AdaptationPlan

        ancestor = Ancestor(model=self.origin.model, version=self.origin.version)
        parent = Parent(self.calibration, ancestor, None if library is None else library.data)
        paired_dataset, spec = None if pairs is None else pairs.data, AdaptationSpec(**options)
        plan = AdaptationPlan(parent, dataset.data, paired_dataset, spec)
        output = run_plan(plan, workers, progress)
        return SoilModel.from_calibration(loads(output, Calibration), name)

    def propose_pairs(self, library: SoilDataset, count: int = 10) -> list[str]:
        """Select the samples to scan again in a new condition, for use with `adapt`.

        Args:
            library: The dataset to select from, usually the training dataset.
            count: The number of samples.

        Returns:
            The ids of samples that span `library`, preferring those with laboratory values.

        Raises:
            InputError: If fewer than `count` samples have a usable spectrum.
        """
        from soilcal.adaptation.pairs import propose_pairs

        return propose_pairs(self.calibration, library.data, count)

    def save(self, path: FilePath, *, include_samples: bool = False) -> None:
        """Write the model in the format that `load` reads and a server imports.

        Args:
            path: The output file, which is overwritten.
            include_samples: Whether to include the training sample ids and per-sample diagnostics.
        """
        file = make_model_file(self.origin, self.calibration, include_samples)
        Path(path).write_bytes(dumps(file))

    def export_onnx(self, path: FilePath) -> None:
        """Write one ONNX file that gives values, 90% intervals and statuses without soilcal.

        Args:
            path: The output file, which is overwritten.

        Raises:
            InputError: If a step or regressor has no ONNX form, or the file would be too large.
        """
        from soilcal.model.onnx_export import export_onnx

        Path(path).write_bytes(
            export_onnx(self.calibration, self.origin.model, self.origin.version)
        )

    def report(self, path: FilePath | None = None) -> Html:
        """Render the printable calibration report.

        Args:
            path: A file to write the report to, if any.

        Returns:
            A self-contained HTML page: a `str` that notebooks display.
        """
        header_fields = {"Created": f"{self.origin.created_at:%Y-%m-%d %H:%M} UTC"}
        diagnostics = self.calibration.diagnostics
        page = Html(render_model_report(self._title, self.description, diagnostics, header_fields))
        if path:
            Path(path).write_text(page, encoding="utf-8")
        return page

    @property
    def _title(self) -> str:
        return f"{self.origin.model}, version {self.origin.version}"

    def _get_display_parts(self) -> tuple[str, pl.DataFrame, Iterable[str]]:
        notes = (
            f"{name}: {note}"
            for name, target in self.description.targets.items()
            for note in (target.verdict.message, *target.notes)
        )
        mean = self.calibration.mean
        return f"{self._title}, for {mean.signal}: {mean.grid}", self.figures, notes


def load(path: FilePath) -> SoilModel:
    """Load a model file that `SoilModel.save` wrote or a server exported.

    Raises:
        InputError: If the file is not a model, is corrupt, or fails its stored check predictions.
    """
    file = loads(Path(path).read_bytes(), ModelFile)
    file.calibration.verify()
    return SoilModel(file.calibration, file.origin)
