"""The accuracy of `auto`, its intervals and its domain check, on the 24 reference tasks.

`python -m benchmarks.accuracy [tasks] [half] [fresh]` runs those parts, or all.
"""

import json
import sys
import warnings
from dataclasses import dataclass
from itertools import permutations
from typing import Any, get_args

import numpy as np
import polars as pl
from scipy.stats import gmean

import soilcal
from benchmarks.harness.reference_data import get_shared_path
from soilcal.core.numerics.folds import assign_folds
from soilcal.core.spectra import Signal
from soilcal.interface.dataset import SoilDataset
from soilcal.methods.sampling.lab_selection import select_lab_samples
from soilcal.model.calibration import Calibration
from soilcal.model.estimates import OK, REJECTED
from soilcal.model.intervals import MIN_SKEWNESS, compute_conformal_quantile

COVERAGE = 0.9
PEER_BANDS = 430
# Not one of the seeds whose splits `auto` was designed on.
FRESH_SEED = 2027


@dataclass(frozen=True)
class ReferenceDataset:
    """A reference data set and its task definitions."""

    name: str
    task: dict[str, Any]
    table: pl.DataFrame

    @property
    def bands(self) -> list[str]:
        return [column for column in self.table.columns if column[0].isdigit()]

    @property
    def calibration(self) -> pl.DataFrame:
        return self.table.filter(~pl.col("sample_id").is_in(self.task["test_ids"]))

    @property
    def test(self) -> pl.DataFrame:
        return self.table.filter(pl.col("sample_id").is_in(self.task["test_ids"]))

    def read_dataset(self, table: pl.DataFrame) -> SoilDataset:
        return soilcal.read(table, self.task["signal"], axis_unit=self.task["axis_unit"])

    def calibrate(self, table: pl.DataFrame, targets: list[str], **options: Any) -> Calibration:
        options |= {"group_by": self.task["group_by"], "progress": False}
        return soilcal.calibrate(self.read_dataset(table), targets, **options).calibration

    def predict_test_rows(self, model: Calibration, target: str) -> pl.DataFrame:
        """Predict each test row that has a laboratory value for `target`."""
        test = self.test.drop_nulls(target)
        spectra = self.read_dataset(test).data.spectra
        estimate = model.estimate(spectra, COVERAGE, extrapolate=True).targets[target]
        names = ("value", "lower", "upper", "status")
        return pl.DataFrame({name: getattr(estimate, name) for name in names}).with_columns(
            observed=test[target].cast(float),
            passes=(estimate.distances <= [*estimate.limits.values()]).all(axis=1),
            covered=pl.lit(test[target]).is_between("lower", "upper"),
        )

    def select_half(self, target: str) -> pl.DataFrame:
        """Select half of the calibration soils from their spectra alone, by k-means."""
        soil_column = self.task["group_by"] or "sample_id"
        labelled = self.calibration.drop_nulls(target)
        first_scans = labelled.unique(soil_column, keep="first", maintain_order=True)
        dataset = self.read_dataset(first_scans["sample_id", *self.bands]).data
        selected_scans = first_scans[
            select_lab_samples(dataset, len(first_scans) // 2, "kmeans", seed=0)
        ]
        return labelled.filter(pl.col(soil_column).is_in(selected_scans[soil_column].to_list()))


def compute_rmse(predictions: pl.DataFrame) -> float:
    return float(np.sqrt(np.mean((predictions["value"] - predictions["observed"]).to_numpy() ** 2)))


def compute_interval_score(observed: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> float:
    miss_distances = np.maximum(lower - observed, 0) + np.maximum(observed - upper, 0)
    return float(np.mean(upper - lower + 2 / (1 - COVERAGE) * miss_distances))


def compute_interval_score_ratio(
    predictions: pl.DataFrame, model: Calibration, target: str
) -> float:
    width = compute_conformal_quantile(np.sort(model.predictors[target].intervals.errors), COVERAGE)
    observed, value, lower, upper = predictions["observed", "value", "lower", "upper"].to_numpy().T
    constant = compute_interval_score(observed, np.maximum(value - width, 0), value + width)
    return compute_interval_score(observed, lower, upper) / constant


def detect_mislabelled_signals(reference: ReferenceDataset, model: Calibration) -> np.ndarray:
    """Return whether each spectrum is rejected when it is declared as the wrong signal."""
    spectra = reference.read_dataset(reference.test).data.spectra
    mislabelled = (
        spectra.to_signal(actual).model_copy(update={"signal": declared})
        for actual, declared in permutations(get_args(Signal), 2)
    )
    estimates = (
        estimate
        for wrong_spectra in mislabelled
        for estimate in model.estimate(wrong_spectra).targets.values()
    )
    return np.concatenate([estimate.status >= REJECTED for estimate in estimates])


def print_ratios(
    reference: ReferenceDataset, target: str, ratios: dict[str, float]
) -> dict[str, float]:
    print(
        reference.name,
        target,
        *(f"{ratio:.3f}" for ratio in ratios.values()),
        sep=" | ",
        flush=True,
    )
    return ratios


def print_means(rows: list[dict[str, float]]) -> None:
    print(f"\nGeometric means over {len(rows)} tasks")
    for column in pl.DataFrame(rows):
        print(f"  {column.name:32}{gmean(column):.3f}")


def print_rates(pooled: pl.DataFrame, is_detected: np.ndarray) -> None:
    covered, top = pl.col("covered"), pl.col("observed rank") > 0.9
    quintiles = {
        f"  in predicted fifth {n + 1}": covered.filter((pl.col("value rank") * 5).floor() == n)
        for n in range(5)
    }
    rates = {
        "covered at 90%": covered,
        **quintiles,
        "  in the highest tenth, skewed": covered.filter(top & pl.col("skewed")),
        "in the domain": pl.col("passes"),
        "ok": pl.col("status") == OK,
        "rejected": pl.col("status") == REJECTED,
    }
    print(f"Shares, of {len(pooled)} test values and {len(is_detected)} with the wrong signal")
    for name, rate in rates.items():
        print(f"  {name:32}{pooled.select(rate.mean()).item():.1%}")
    print(f"  {'wrong signal caught':32}{is_detected.mean():.1%}")


def measure_tasks(references: list[ReferenceDataset]) -> None:
    rows, pooled, detections = [], [], []
    for reference in references:
        model = reference.calibrate(reference.calibration, list(reference.task["targets"]))
        detections.append(detect_mislabelled_signals(reference, model))
        if model.sums:
            unconstrained = model.model_copy(update={"sums": []})
            for target in model.sums[0].targets:
                constrained_rmse, unconstrained_rmse = (
                    compute_rmse(reference.predict_test_rows(calibration, target))
                    for calibration in (model, unconstrained)
                )
                print(
                    f"{reference.name} {target}: RMSE {constrained_rmse:.3f} as part of a sum, "
                    f"else {unconstrained_rmse:.3f}"
                )
        for target, peers in reference.task["targets"].items():
            predictions = reference.predict_test_rows(model, target)
            description = model.description.targets[target]
            error = compute_rmse(predictions)
            ratios = {
                "rmse": error,
                "to Cubist": error / peers["cubist"],
                "to PLSR": error / peers["plsr"],
                "to best peer": error / min(peers.values()),
                "validation to test": description.validation.rmse / error,
                "interval score": compute_interval_score_ratio(predictions, model, target),
            }
            rows.append(print_ratios(reference, target, ratios))
            ranks = (pl.col("value", "observed").rank() - 0.5) / len(predictions)
            skewed = reference.table[target].skew() > MIN_SKEWNESS
            pooled.append(predictions.with_columns(ranks.name.suffix(" rank"), skewed=skewed))
    print_means(rows)
    print_rates(pl.concat(pooled), np.concatenate(detections))


def measure_half_datasets(references: list[ReferenceDataset]) -> None:
    rows, folds = [], {"method": "kfold", "folds": 2}
    for reference in references:
        for target, peers in reference.task["targets"].items():
            model = reference.calibrate(reference.select_half(target), [target], validation=folds)
            ratio = compute_rmse(reference.predict_test_rows(model, target)) / peers["cubist"]
            rows.append(print_ratios(reference, target, {"half to Cubist": ratio}))
    print_means(rows)


def measure_fresh_splits(references: list[ReferenceDataset]) -> None:
    """Compare `auto` with the reference Cubist and PLSR recipes on three new folds."""
    rows = []
    for reference in references:
        group_by, targets = reference.task["group_by"], list(reference.task["targets"])
        groups = reference.table[group_by or "sample_id"].to_numpy().astype(str)
        table = reference.table.with_columns(fold=pl.Series(assign_folds(groups, 3, FRESH_SEED)))
        thinning = -(-len(reference.bands) // PEER_BANDS)
        step = np.median(np.abs(np.diff(np.array(reference.bands, float))))
        steps = [
            {"method": "absorbance"},
            {"method": "savgol", "window": max(7, 4 * thinning | 1), "derivative": 1},
            {"method": "resample", "spacing": round(thinning * step, 3)},
            {"method": "snv"},
        ]
        peers = [{"method": "cubist", "committees": 20, "neighbors": 9}, {"method": "plsr"}]
        recipes = ["auto", *({"preprocess": steps, "regress": peer} for peer in peers)]
        folds = {"method": "column", "column": "fold"}
        leaderboard = soilcal.compare(
            reference.read_dataset(table),
            targets,
            recipes,
            validation=folds,
            group_by=group_by,
            progress=False,
        )
        for target in targets:
            errors = dict(leaderboard.filter(target=target)["regress", "rmse"].rows())
            ratios = {
                f"fresh to {peer['method']}": errors["auto"] / errors[peer["method"]]
                for peer in peers
            }
            rows.append(print_ratios(reference, target, ratios))
    print_means(rows)


def load_reference_datasets() -> list[ReferenceDataset]:
    csv_options = {"infer_schema_length": None, "schema_overrides": {"sample_id": pl.String}}
    return [
        ReferenceDataset(
            name, task, pl.read_csv(get_shared_path(f"data/{name}.csv.gz"), **csv_options)
        )
        for name, task in json.loads(
            get_shared_path("reference/accuracy_tasks.json").read_text()
        ).items()
    ]


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)  # The reader's warnings about each data set.
    references = load_reference_datasets()
    parts = {"tasks": measure_tasks, "half": measure_half_datasets, "fresh": measure_fresh_splits}
    for name in [name for name in parts if name in sys.argv] or parts:
        parts[name](references)


if __name__ == "__main__":
    main()
