"""A run's calibration on its own cores, with additional kernels on position and conductivity."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from soilcal.adaptation.local_ensemble import fit_local_ensemble
from soilcal.core.dataset import Dataset
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Spectra
from soilcal.core.verdict import Evidence, make_verdict
from soilcal.datasets.averaging import average_scans
from soilcal.field.geometry.geodesy import PointIndex, to_geocentric
from soilcal.field.readings import predict_readings
from soilcal.field.sampling.core_diagnostics import CoreDiagnostics
from soilcal.field.sampling.core_layers import (
    compare_layers,
    has_several_layers,
    match_layer,
    read_dataset_layers,
)
from soilcal.field.sampling.cores import (
    get_held_out_values,
    get_observed_values,
    read_dataset_coordinates,
)
from soilcal.field.sampling.sites import FieldReadings
from soilcal.formats.run import Readings
from soilcal.formats.tables.cells import parse_number
from soilcal.formats.tables.headers import match_headers
from soilcal.formats.tables.metadata.layers import Layer
from soilcal.methods.regression.gaussian_process.matern import compute_matern
from soilcal.methods.regression.gaussian_process.model_averaging import (
    MIN_MISFIT,
    Kernel,
    PriorMean,
)
from soilcal.methods.sampling.groups import GroupBuilder
from soilcal.model.calibration import Calibration
from soilcal.model.description import ListedSample
from soilcal.model.estimates import Estimates
from soilcal.model.pipeline import PreprocessingCache, WeightedEnsemble
from soilcal.prediction.predict import PredictionOptions, ResultDict
from soilcal.recipes.auto import MAX_SMALL_DATASET_SAMPLES

CONDUCTIVITY_HEADER = re.compile(r"(vsec|ec|eca|era)( (sh|dp|shallow|deep))?( ms m)?|conductivity")
POSITION_RANGES_METRES = (60, 200)
# In standard deviations, so that the kernel is nearly linear.
CONDUCTIVITY_RANGE = 4
# Relative to the spectral kernel's amplitude of 1; 0 disables a kernel.
POSITION_AMPLITUDES = (0, 0.02, 0.05, 0.1, 0.2)
CONDUCTIVITY_AMPLITUDES = (0, 0.05, 0.2)
PRIOR_PROBABILITY = 0.9
MAX_DOMAIN_READINGS = 1000


class SpatialCovariates(NamedTuple):
    """The non-spectral inputs of n points: degrees (n, 2), and conductivity (n, channels)."""

    coordinates: Floats
    conductivity: Floats


class SpatialTarget(SerializableRecord, record="LocatedTarget"):
    """The spatial correction of one property.

    A Gaussian process predicts `blend` + `slope` × the calibration's value + the kernel terms. That
    prediction is averaged with the calibration's value, with weight `share`.
    """

    share: float
    blend: WeightedEnsemble
    slope: float
    weights: Floats  # kernels x cores
    findings: CoreDiagnostics


class SpatialModel(SerializableRecord, record="LocatedModel"):
    """A calibration with spatial corrections, valid for the run that its cores came from."""

    calibration: Calibration
    places: Floats
    channels: list[str]
    conductivity: Floats
    targets: dict[str, SpatialTarget]
    # Each core's layer, if the run has several. Kernels then act only within a layer.
    layers: list[Layer] = []

    @classmethod
    def fit(
        cls,
        calibration: Calibration,
        cores: Dataset,
        load_chunks: Callable[[], Iterable[Readings]],
        is_numeric: Mapping[str, bool],
        radius: float,
    ) -> Self:
        """Fit the spatial corrections of a run.

        Args:
            calibration: The calibration that was fitted on `cores`.
            cores: The dataset of the run's cores.
            load_chunks: Returns the run's readings, chunk by chunk.
            is_numeric: Whether each auxiliary column of the run is numeric.
            radius: The distance in metres within which readings were paired with cores.
        """
        channels = [
            name for name in match_headers(CONDUCTIVITY_HEADER, is_numeric) if is_numeric[name]
        ]
        field, coordinates = FieldReadings(load_chunks), read_dataset_coordinates(cores, None)
        layers = read_dataset_layers(cores)
        matches = np.array([match_layer(layer, field.layers) for layer in layers])
        layer_groups = np.unique(matches, axis=0, return_inverse=True)[1]
        reading_cores = np.full(len(field.coordinates), -1)
        nearest_readings = np.empty(len(coordinates), np.int64)
        for group in range(layer_groups.max() + 1):
            rows = np.flatnonzero(layer_groups == group)
            readings = field.get_layer_coordinates(layers[rows[0]])
            group_cores = PointIndex(coordinates[rows]).find_nearest(readings, radius)
            reading_cores = np.where(group_cores >= 0, rows[group_cores], reading_cores)
            nearest_readings[rows] = PointIndex(readings).find_nearest(coordinates[rows], np.inf)
        conductivity = np.vstack([_read_conductivity(chunk, channels) for chunk in load_chunks()])
        covariates = SpatialCovariates(coordinates, conductivity[nearest_readings])
        if len(paired_rows := np.flatnonzero(reading_cores >= 0)) > len(coordinates):
            paired_rows = paired_rows[subsample_indices(len(paired_rows), MAX_DOMAIN_READINGS)]
            calibration = _expand_domain(
                calibration, field.load_spectra(paired_rows), reading_cores[paired_rows]
            )
        return cls(
            calibration=calibration,
            channels=channels,
            targets=_fit_targets(calibration, cores, covariates, layer_groups),
            layers=layers if has_several_layers(field.layers) else [],
            places=coordinates,
            conductivity=covariates.conductivity,
        )

    def predict(self, readings: Readings, options: PredictionOptions) -> list[ResultDict]:
        """Predict readings. Position may give a property the skill that its spectra lack."""
        predictors = {
            name: predictor.model_copy(update={"has_skill": self.targets[name].findings.has_skill})
            for name, predictor in self.calibration.predictors.items()
        }
        calibration = self.calibration.model_copy(update={"predictors": predictors})
        return predict_readings(readings, calibration, options, self._correct_estimates)

    def _match_core_layers(self, readings: Readings) -> Mask:
        """Return a mask (readings, cores) of the pairs that are from the same layer."""
        if not self.layers:
            return np.ones((1, 1), bool)
        reading_layers = readings.layers
        by_layer = {
            layer: [compare_layers(core_layer, layer) is True for core_layer in self.layers]
            for layer in set(reading_layers)
        }
        return np.array([by_layer[layer] for layer in reading_layers])

    def _correct_estimates(self, estimates: Estimates, readings: Readings) -> None:
        """Correct values in place, scale intervals by the cores' RMSE ratio, and keep statuses."""
        calibration, values, corrected_values = self.calibration, readings.spectra.values, {}
        cores = SpatialCovariates(self.places, self.conductivity)
        same_layer = self._match_core_layers(readings)
        conductivity = _read_conductivity(readings, self.channels)
        points = SpatialCovariates(readings.coordinates, conductivity)
        kernels = [same_layer * kernel for kernel in _compute_kernels(points, cores)]
        cache: PreprocessingCache = {}
        for name, target in self.targets.items():
            spectral_y, predictor = estimates.targets[name].value, calibration.predictors[name]
            with np.errstate(all="ignore"):
                spatial_y = target.blend.predict(values, cache)[0] + target.slope * spectral_y
            spatial_y += sum(
                kernel @ weights for kernel, weights in zip(kernels, target.weights, strict=True)
            )
            spatial_y = spectral_y + target.share * (spatial_y - spectral_y)
            # The status is based on the spectral value, so never extrapolate beyond it.
            spatial_y = spatial_y.clip(
                np.minimum(spectral_y, predictor.lowest),
                np.maximum(spectral_y, predictor.highest),
            )
            corrected_values[name] = np.where(np.isnan(spatial_y), spectral_y, spatial_y)
        for constraint in calibration.sums:
            normalized_values = constraint.adjust_parts(
                np.array([corrected_values[name] for name in constraint.targets])
            )
            corrected_values |= dict(zip(constraint.targets, normalized_values, strict=True))
        for name, value in corrected_values.items():
            estimate, predictor = estimates.targets[name], calibration.predictors[name]
            diagnostics = self.targets[name].findings
            scale = diagnostics.rmse / diagnostics.spectra_rmse if diagnostics.spectra_rmse else 1
            half_width = scale * np.maximum(
                estimate.upper - estimate.value, estimate.value - estimate.lower
            )
            estimate.value = value
            estimate.lower, estimate.upper = np.clip(
                [value - half_width, value + half_width], *predictor.possible
            )


def _read_conductivity(readings: Readings, channels: Sequence[str]) -> Floats:
    cells = [[*map(parse_number, readings.auxiliary[name])] for name in channels]
    return np.reshape(cells, (len(channels), len(readings.ids))).T


def _expand_domain(calibration: Calibration, readings: Spectra, sites: Ints) -> Calibration:
    """Expand the domain to include single `readings`, which are noisier than the cores' means."""
    consistent_readings = readings.select_rows(
        ~average_scans(sites.astype(str).tolist(), readings).disagreeing
    )
    values = calibration.prepare_inputs(consistent_readings)
    with np.errstate(all="ignore"):
        predictors = {
            name: predictor.expand_domain(values)
            for name, predictor in calibration.predictors.items()
        }
    return calibration.model_copy(update={"predictors": predictors})


def _fit_targets(
    calibration: Calibration, cores: Dataset, covariates: SpatialCovariates, layer_groups: Ints
) -> dict[str, SpatialTarget]:
    same_layer, grouping = layer_groups[:, None] == layer_groups, GroupBuilder(cores, False)
    kernels = [same_layer * kernel for kernel in _compute_kernels(covariates, covariates)]
    amplitudes = POSITION_AMPLITUDES, CONDUCTIVITY_AMPLITUDES if kernels[1].any() else (0,)
    targets = {}
    for name, diagnostics in calibration.diagnostics.targets.items():
        held_out_by_id = get_held_out_values(diagnostics)
        rows = np.flatnonzero([sample_id in held_out_by_id for sample_id in cores.ids])
        ids = [cores.ids[row] for row in rows]
        y = get_observed_values(cores, calibration, name)[rows]
        soils = grouping.build_groups(cores.resolve_column_name(name)).soils[rows]
        spectral_y = np.array([held_out_by_id[sample_id] for sample_id in ids])
        # With few values and no parent, the calibration is this process without the extra kernels.
        use_prior_mean = calibration.description.adaptation or len(y) > MAX_SMALL_DATASET_SAMPLES
        fit = fit_local_ensemble(
            cores.spectra.select_rows(rows),
            y,
            np.unique(soils, return_inverse=True)[1],
            PriorMean(spectral_y, PRIOR_PROBABILITY) if use_prior_mean else None,
            [
                Kernel(kernel[np.ix_(rows, rows)], choices)
                for kernel, choices in zip(kernels, amplitudes, strict=True)
            ],
        )
        weights = np.zeros((len(kernels), len(cores.ids)))
        weights[:, rows] = fit.weights
        squared_errors = (np.array([fit.held_out, spectral_y]) - y) ** 2
        process_weight = float(_compute_process_weight(squared_errors.sum(axis=1), len(y)))
        held_out_weights = _compute_process_weight(
            squared_errors.sum(axis=1, keepdims=True) - squared_errors, len(y) - 1
        )
        held_out = spectral_y + held_out_weights * (fit.held_out - spectral_y)
        r2 = 1 - np.mean((held_out - y) ** 2) / y.var()
        core_diagnostics = CoreDiagnostics(
            cores=len(y),
            rmse=np.sqrt(np.mean((held_out - y) ** 2)),
            spectra_rmse=np.sqrt(squared_errors[1].mean()),
            position=process_weight * fit.support[0],
            conductivity=process_weight * fit.support[1] if kernels[1].any() else None,
            has_skill=make_verdict(Evidence("the cores", len(y), r2, None)).has_skill,
            held_out=dict(zip(ids, held_out.tolist(), strict=True)),
            left_out=_list_excluded_cores(calibration, cores, name),
        )
        targets[name] = SpatialTarget(
            share=process_weight,
            blend=fit.ensemble,
            slope=fit.slope,
            weights=weights,
            findings=core_diagnostics,
        )
    return targets


def _list_excluded_cores(
    calibration: Calibration, cores: Dataset, target: str
) -> list[ListedSample]:
    """List the samples of `cores` that the model of `target` was not fitted on."""
    is_missing = np.isnan(get_observed_values(cores, calibration, target))
    reasons = {cores.ids[row]: "no usable laboratory value" for row in np.flatnonzero(is_missing)}
    reasons |= {
        sample.id: sample.reason for sample in calibration.description.targets[target].left_out
    }
    return [ListedSample(id=core_id, reason=reason) for core_id, reason in reasons.items()]


def _compute_process_weight(squared_error_sums: Floats, core_count: int) -> Floats:
    """Weight the process against the calibration, from their sums of squared held-out errors.

    Held-out errors are not independent, so the log likelihood ratio is halved.
    """
    process_log_error, calibration_log_error = np.log(np.maximum(squared_error_sums, MIN_MISFIT))
    return expit(
        logit(PRIOR_PROBABILITY) + core_count / 4 * (calibration_log_error - process_log_error)
    )


def _compute_kernels(points: SpatialCovariates, cores: SpatialCovariates) -> tuple[Floats, Floats]:
    """Compute the position and conductivity kernels (points, cores); 0 without conductivity."""
    squared_distances = cdist(
        to_geocentric(points.coordinates), to_geocentric(cores.coordinates), "sqeuclidean"
    )
    terms = [compute_matern(squared_distances / metres**2) for metres in POSITION_RANGES_METRES]
    position = np.mean(terms, axis=0)
    point_values, core_values = (
        np.ma.masked_invalid(np.log1p(covariates.conductivity.clip(0)))
        for covariates in (points, cores)
    )
    deviations = core_values.std(axis=0).filled(0)
    is_usable = (core_values.count(axis=0) > len(core_values) / 2) & (deviations > 1e-9)
    if not is_usable.any():
        return position, np.zeros_like(position)
    # Missing conductivity is imputed with the cores' mean.
    scale = CONDUCTIVITY_RANGE * deviations[is_usable] * np.sqrt(is_usable.sum())
    scaled = (
        ((values - core_values.mean(axis=0))[:, is_usable] / scale).filled(0)
        for values in (point_values, core_values)
    )
    return position, compute_matern(cdist(*scaled, "sqeuclidean"))
