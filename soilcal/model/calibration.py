"""A fitted calibration: the record that the registry stores and that serves predictions."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numba import TypingError

import soilcal.model.adjusted_ensemble
import soilcal.model.standardisation
import soilcal.recipes.recipe  # noqa: F401  (these declare every kind of stored model)
from soilcal.core.band_map import build_regridding
from soilcal.core.binning import bin_bands, compute_binned_absorbance
from soilcal.core.bounds import Bounds
from soilcal.core.errors import CorruptFileError, InputError
from soilcal.core.grid import Grid, convert_positions
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.replicates import Replicates
from soilcal.core.results import Reason
from soilcal.core.serialization import SerializableRecord, dumps, iterate_arrays
from soilcal.core.spectra import Spectra
from soilcal.datasets.scan_agreement import ScanMetric
from soilcal.methods.preprocessing.conversion import SignalConversion
from soilcal.methods.preprocessing.step import Operation
from soilcal.model.constant_sum import ConstantSum
from soilcal.model.description import Description, Diagnostics
from soilcal.model.domain import Domain
from soilcal.model.estimates import INVALID, Check, Estimate, Estimates, OnnxEstimate
from soilcal.model.format_migrations import migrate_predictor
from soilcal.model.intervals import Intervals
from soilcal.model.pipeline import PreprocessingCache
from soilcal.model.predictor import EnsembleOutput, Predictor
from soilcal.model.replicates import Repeatability, ScanPredictions, compute_disagreement_limit
from soilcal.model.subspace import Subspace

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

MAX_SPACING_RATIO = 5
ROW_CHUNK_SIZE = 1024
MAX_LISTED_ITEMS = 5


class Calibration(SerializableRecord, record="Calibration"):
    """The fitted predictors of one model version, with their description.

    Prediction applies `corrections`, then each target's domain check and ensemble, then `sums`.
    `mean`, `bounds` and `working_spacing` describe the input spectra. The predictors read the
    corrected spectra, which may be on another grid.
    """

    # The mean training spectrum defines the grid and signal. `answers` holds its predictions, for
    # `verify`.
    mean: Spectra
    answers: Floats
    bounds: Bounds
    working_spacing: float
    corrections: list[Operation] = []
    predictors: dict[str, Predictor]
    sums: list[ConstantSum] = []
    repeatability: Repeatability | None = None
    disagreement_limit: float = 1  # for the distance between repeat scans, before noise raises it
    description: Description
    # Stored as JSON text because it is large and serving never parses it.
    diagnostics_json: str

    def check(self) -> None:
        predictors, bounds = self.predictors, self.bounds
        if not predictors or list(self.predictors) != list(self.description.targets):
            raise ValueError("the description and the predictors name different targets")
        if any(name not in predictors for total in self.sums for name in total.targets):
            raise ValueError("a sum names a target that has no predictor")
        per_band = [bounds.low, bounds.high, *map(self._get_target_bands, predictors)]
        if {array.shape for array in per_band} != {self.mean.grid.positions.shape}:
            raise ValueError("the bounds and the used bands do not match the grid")

    def complete_migration(self, version: int) -> Self:
        """Fit the checks that format `version` lacked, from what the calibration stores."""
        calibration, grid, items = self, self.mean.grid, self.predictors.items()
        if version == 1:
            predictors = {name: migrate_predictor(name, old, grid) for name, old in items}
            calibration = self.model_copy(update={"predictors": predictors})
        return calibration.fit_repeatability(None) if version <= 2 else calibration

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.model_validate_json(self.diagnostics_json)

    @cached_property
    def used_bands(self) -> Mask:
        """The mask of the bands of `mean.grid` that any target reads."""
        return np.any([self._get_target_bands(target) for target in self.predictors], axis=0)

    @property
    def max_spacing(self) -> float:
        """The largest median band spacing that `check_grid` accepts, in the grid's unit."""
        return MAX_SPACING_RATIO * self.working_spacing * 1.001

    def estimate(
        self,
        spectra: Spectra,
        coverage: float = 0.9,
        extrapolate: bool = False,
        replicates: Replicates | None = None,
    ) -> Estimates:
        """Predict every target for each row of `spectra`.

        Args:
            spectra: Spectra on any grid and signal that can be converted to the model's.
            coverage: The nominal coverage of the intervals, between 0 and 1.
            extrapolate: Whether rejected rows keep their values.
            replicates: The individual scans of the rows that are averages.

        Raises:
            InputError: If the grid lacks required bands or is too coarse.
        """
        self.check_grid(spectra.grid)
        if not replicates:
            return self._estimate_in_chunks(spectra, coverage, extrapolate, {})
        scans = self._predict_scans(replicates, coverage)
        standard_errors = {name: np.zeros(len(spectra)) for name in self.predictors}
        for name, errors in standard_errors.items():
            errors[replicates.owners] = scans.compute_standard_errors(name)
        estimates = self._estimate_in_chunks(spectra, coverage, extrapolate, standard_errors)
        scans.flag_disagreements(
            estimates, self._scan_metric, self.repeatability, self.disagreement_limit
        )
        return estimates

    def to_onnx(self, spectra: Tensor, coverage: float) -> dict[str, OnnxEstimate]:
        """Add the ONNX form of `estimate`, for single scans on the model's grid and signal."""
        values = aligned = self.bounds.to_onnx(spectra)
        for operation in self.corrections:
            values = operation.to_onnx(values)
        cache: dict[bytes, Tensor] = {}
        outputs = {}
        for name, predictor in self.predictors.items():
            predicted, spread = predictor.blend.to_onnx(values, cache)
            outputs[name] = EnsembleOutput(predicted, spread, predicted)
        for total in self.sums:
            parts = total.to_onnx(np.stack([outputs[name].value for name in total.targets]))
            for index, name in enumerate(total.targets):
                outputs[name] = outputs[name]._replace(value=parts[index])
        estimates = {}
        for name, predictor in self.predictors.items():
            estimates[name] = estimate = predictor.to_onnx(values, outputs[name], coverage)
            estimate.checks.extend(self._check_invalid(spectra, aligned, name, estimate.is_invalid))
        return estimates

    def fit_repeatability(self, replicates: Replicates | None) -> Self:
        """Return a copy with limits for repeat scans, from held-out samples and `replicates`.

        `replicates` are ignored if they are too few or on an incompatible grid.
        """
        repeatability = None
        if replicates and self._is_grid_compatible(replicates.scans.grid):
            repeatability = self._predict_scans(replicates, 0.9).estimate_repeatability()
        calibration = self.model_copy(update={"repeatability": repeatability})
        limit = calibration._fit_disagreement_limit()
        return calibration.model_copy(update={"disagreement_limit": limit})

    def prepare_inputs(self, spectra: Spectra) -> Floats:
        """Convert, mask and correct `spectra`, giving the predictors' input (rows, bands)."""
        with np.errstate(all="ignore"):
            return apply_corrections(self._align_spectra(spectra), self.corrections)

    def check_grid(self, grid: Grid) -> None:
        """Raise `InputError` if `grid` lacks required bands or is too coarse."""
        model_grid = self.mean.grid
        if grid == model_grid:
            return
        summary = f"They have {grid}; the model reads {model_grid.select_bands(self.used_bands)}."
        is_covered, unit = build_regridding(grid, model_grid)[1], model_grid.unit
        if len(missing := model_grid.positions[self.used_bands & ~is_covered]):
            raise InputError(
                "bands_missing",
                f"The spectra lack {len(missing)} bands that the model needs, between "
                f"{missing[0]:g} and {missing[-1]:g} {unit}. {summary}",
            )
        positions = np.sort(convert_positions(grid.positions, grid.unit, unit))
        indices = np.searchsorted(positions, model_grid.positions[self.used_bands])
        indices = indices.clip(1, len(positions) - 1)
        spacing = np.median(positions[indices] - positions[indices - 1])
        if spacing > self.max_spacing:
            raise InputError(
                "axis_too_coarse",
                f"The spectra are over {MAX_SPACING_RATIO} times coarser than the model's working "
                f"step of {self.working_spacing:.3g} {unit}. {summary}",
            )

    def verify(self) -> None:
        """Raise `DamagedError` unless the model reproduces its stored check predictions."""
        # A NaN limit is never exceeded, and would not change the check predictions.
        check_parameters: list[object] = [self.bounds, self.repeatability]
        for predictor in self.predictors.values():
            check_parameters += [predictor.domain, predictor.intervals, predictor.drift]
        try:
            # Arrays of the wrong shape can broadcast against one row, but not against two.
            two_rows = self.mean.select_rows(np.zeros(2, np.int64))
            for estimate in self.estimate(two_rows).targets.values():
                estimate.to_dicts()
            if self.repeatability:
                _ = self._scan_metric  # Raises unless the covariance fits the domain.
            predictions = compute_check_predictions(self.predictors, self.mean, self.corrections)
            is_consistent = (
                list(self.diagnostics.targets) == list(self.predictors)
                and not any(np.isnan(array).any() for array in iterate_arrays(check_parameters))
                and predictions.shape == self.answers.shape
                and np.allclose(predictions, self.answers, rtol=1e-5, equal_nan=True)
            )
        except ValueError, LookupError, TypeError, ArithmeticError, TypingError:
            is_consistent = False
        if not is_consistent:
            detail = "The model does not reproduce its stored check predictions. Export it again."
            raise CorruptFileError("inconsistent_file", detail)

    def _fit_disagreement_limit(self) -> float:
        """Return the median limit over the targets that have skill and `_scan_metric`'s bins."""
        binning, diagnostics = dumps(self._largest_domain.binning), self.diagnostics.targets
        limits = [
            compute_disagreement_limit(self._scan_metric, predictor, diagnostics[name])
            for name, predictor in self.predictors.items()
            if predictor.has_skill and dumps(predictor.domain.binning) == binning
        ]
        return float(np.median([limit for limit in limits if limit] or [1]))

    def _is_grid_compatible(self, grid: Grid) -> bool:
        try:
            self.check_grid(grid)
        except InputError:
            return False
        return True

    def _predict_scans(self, replicates: Replicates, coverage: float) -> ScanPredictions:
        values, domain = self.prepare_inputs(replicates.scans), self._largest_domain
        _, starts, inverse = np.unique(replicates.owners, return_index=True, return_inverse=True)
        model_errors = {}
        with np.errstate(all="ignore"):
            absorbance = compute_binned_absorbance(values, domain.binning, domain.signal)
            sums = np.add.reduceat(np.nan_to_num(values), starts)
            means = sums / np.add.reduceat(np.isfinite(values), starts)
            outputs = self._predict_ensembles(means)
            for target_domain, names in self._distinct_domains:
                distances = target_domain.compute_distances(means)
                for name in names:
                    if (predictor := self.predictors[name]).has_skill:
                        errors = predictor.compute_model_errors(outputs[name], distances)
                        model_errors[name] = errors[inverse]
        estimates = self.estimate(replicates.scans, coverage, extrapolate=True)
        return ScanPredictions(replicates, absorbance, estimates, model_errors)

    @cached_property
    def _largest_domain(self) -> Domain:
        """The domain with the most bins and, of those, the most calibration samples."""
        domains = [domain for domain, _ in self._distinct_domains]
        return max(domains, key=lambda item: (len(item.subspace.mean), len(item.subspace.points)))

    @cached_property
    def _scan_metric(self) -> ScanMetric:
        covariance = self.repeatability.covariance if self.repeatability else None
        return ScanMetric.fit(self._largest_domain.subspace.reconstruct_spectra(), covariance)

    def _estimate_in_chunks(
        self,
        spectra: Spectra,
        coverage: float,
        extrapolate: bool,
        standard_errors: Mapping[str, Floats],
    ) -> Estimates:
        if len(spectra) <= ROW_CHUNK_SIZE:
            return self._estimate_chunk(spectra, coverage, extrapolate, standard_errors)
        chunks = []
        for start in range(0, len(spectra), ROW_CHUNK_SIZE):
            rows = slice(start, start + ROW_CHUNK_SIZE)
            errors = {name: values[rows] for name, values in standard_errors.items()}
            chunk = self._estimate_chunk(spectra.select_rows(rows), coverage, extrapolate, errors)
            chunks.append(chunk.targets)
        by_target = {name: [chunk[name] for chunk in chunks] for name in self.predictors}
        return Estimates({name: Estimate.concatenate(parts) for name, parts in by_target.items()})

    def _estimate_chunk(
        self,
        spectra: Spectra,
        coverage: float,
        extrapolate: bool,
        standard_errors: Mapping[str, Floats],
    ) -> Estimates:
        aligned, estimates = self._align_spectra(spectra), {}
        with np.errstate(all="ignore"):
            values = apply_corrections(aligned, self.corrections)
            outputs = self._predict_ensembles(values)
            for domain, names in self._distinct_domains:
                distances = domain.compute_distances(values)
                for name in names:
                    errors = standard_errors.get(name)
                    estimates[name] = self.predictors[name].estimate(
                        values, outputs[name], distances, coverage, extrapolate, errors
                    )
        for name, estimate in estimates.items():
            for row in (estimate.status == INVALID).nonzero()[0].tolist():
                spectrum = spectra.select_rows(slice(row, row + 1))
                estimate.invalidate_row(row, self._explain_invalid(spectrum, aligned[row], name))
        return Estimates({name: estimates[name] for name in self.predictors})

    def _align_spectra(self, spectra: Spectra) -> Floats:
        """Convert `spectra` to the model's grid and signal, with NaN for out-of-bounds values."""
        aligned = spectra.to_signal(self.mean.signal).to_grid(self.mean.grid)
        return self.bounds.mask_outside(aligned.values)

    def _predict_ensembles(self, values: Floats) -> dict[str, EnsembleOutput]:
        cache: PreprocessingCache = {}
        outputs = {}
        for name, predictor in self.predictors.items():
            predicted, spread = predictor.blend.predict(values, cache)
            outputs[name] = EnsembleOutput(predicted, spread, predicted)
        for total in self.sums:
            parts = total.adjust_parts(np.array([outputs[name].value for name in total.targets]))
            for name, part in zip(total.targets, parts, strict=True):
                outputs[name] = outputs[name]._replace(value=part)
        return outputs

    @cached_property
    def _distinct_domains(self) -> list[tuple[Domain, list[str]]]:
        """The distinct domains, each with the names of its targets. Most targets share one."""
        by_content: dict[bytes, tuple[Domain, list[str]]] = {}
        for name, predictor in self.predictors.items():
            by_content.setdefault(dumps(predictor.domain), (predictor.domain, []))[1].append(name)
        return [*by_content.values()]

    def _get_target_bands(self, target: str) -> Mask:
        required_bands = self.predictors[target].used
        for operation in reversed(self.corrections):
            required_bands = operation.get_required_bands(required_bands)
        return required_bands

    def _explain_invalid(self, spectrum: Spectra, aligned: Floats, target: str) -> Reason:
        grid, used_bands = self.mean.grid, self._get_target_bands(target)
        values = spectrum.to_grid(grid).values[0]
        if (missing := used_bands & np.isnan(values)).any():
            message = f"No value at {_format_bands(grid, missing)}."
            return Reason(code="missing_value", message=message)
        if (impossible := used_bands & np.isnan(self._absorbance_conversion.apply(aligned))).any():
            return Reason(
                code="impossible_value",
                message=f"The {spectrum.signal} at {_format_bands(grid, impossible)} is out of "
                f"range, such as {values[impossible][0]:.4g}. Check the scan and its signal.",
            )
        message = "The spectrum cannot be preprocessed. Check whether it is flat."
        return Reason(code="unusable_spectrum", message=message)

    def _check_invalid(
        self, spectra: Tensor, aligned: Tensor, target: str, is_invalid: Tensor
    ) -> list[Check]:
        """Add the ONNX form of `_explain_invalid`."""
        bands = self._get_target_bands(target)
        absorbance = self._absorbance_conversion.to_onnx(aligned)
        is_missing = np.isnan(spectra[:, bands]).any(axis=1)
        is_impossible = np.isnan(absorbance[:, bands]).any(axis=1)
        return [
            Check("missing_value", "invalid", is_invalid & is_missing),
            Check("impossible_value", "invalid", is_invalid & is_impossible),
            Check("unusable_spectrum", "invalid", is_invalid),
        ]

    @property
    def _absorbance_conversion(self) -> SignalConversion:
        return SignalConversion(signal=self.mean.signal, to="absorbance")


def apply_corrections(values: Floats, corrections: Sequence[Operation]) -> Floats:
    for operation in corrections:
        values = operation.apply(values)
    return values


def compute_check_predictions(
    predictors: dict[str, Predictor], spectrum: Spectra, corrections: Sequence[Operation] = ()
) -> Floats:
    """Predict every target for one spectrum, for storage in `Calibration.answers`."""
    values = apply_corrections(spectrum.values, corrections)
    return np.array([target.blend.predict(values, {})[0][0] for target in predictors.values()])


def _format_bands(grid: Grid, bands: Mask) -> str:
    positions = grid.positions[bands]
    text = ", ".join(f"{position:g}" for position in positions[:MAX_LISTED_ITEMS])
    extra_count = len(positions) - MAX_LISTED_ITEMS
    return f"{text} {grid.unit}" + (f" and {extra_count} more bands" if extra_count > 0 else "")


def warm_up_kernels() -> None:
    """Load the kernels that every prediction runs, so that the first request does not."""
    rows, ones, used_bands = np.eye(2), np.ones(2), np.ones(2, dtype=bool)
    subspace = Subspace(mean=ones, components=rows, deviations=ones, points=rows)
    domain = Domain(
        binning=bin_bands(used_bands, 2), signal="absorbance", subspace=subspace, limits=np.ones(3)
    )
    intervals = Intervals(points=rows, errors=ones, sign_weights=np.ones(4), scores=ones)
    predictor = Predictor.model_construct(  # type: ignore[call-arg]  # No ensemble is run.
        domain=domain, intervals=intervals, unit=None, lowest=0.0, highest=1.0, has_skill=True
    )
    output = EnsembleOutput(ones, ones, ones)
    predictor.estimate(rows, output, domain.compute_distances(rows), 0.5, extrapolate=False)
