"""The accuracy of adaptations, and of `auto` on few values, on real spectra.

`python -m benchmarks.adaptation [--quick] [pairs] [between] [farms] [few] [intervals]`.
Ratios are of RMSE.
"""

import json
import sys
import time
from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np
import polars as pl
from chemotools import adaptation as transfer
from scipy.signal import savgol_filter
from scipy.stats import gmean, zscore
from sklearn.cluster import KMeans

from benchmarks.harness.reference_data import get_shared_path, load_soils
from soilcal.adaptation.pairs import propose_pairs
from soilcal.adaptation.parent import Parent
from soilcal.core import serialization
from soilcal.core.dataset import Column
from soilcal.core.numerics.folds import assign_folds
from soilcal.fitting.fit import fit_recipe
from soilcal.model.calibration import Calibration
from soilcal.model.lineage import Ancestor
from soilcal.plans.adaptation import adapt_calibration
from soilcal.plans.calibration import CalibrationPlan
from soilcal.recipes.auto import build_auto_recipe
from soilcal.recipes.recipe import Recipe
from soilcal.recipes.specs import CalibrationSpec

# Not among the seeds whose splits the methods were designed on.
FIRST_SEED = 100
PARENT_REFERENCE = Ancestor(model="parent", version=1)
DRY, WET, CARBON = "geeves_moisture_dry", "geeves_moisture_wet", "total_carbon"
# The two data sets, the target, and the numbers of pairs and of seeds.
PAIRED_TASKS = [
    *(("corn_m5", "corn_mp5", target, 10, 1) for target in ("oil", "protein", "starch")),
    (DRY, WET, CARBON, 20, 3),
    (DRY, WET, CARBON, 10, 1),
]
# Random draws of a farm's ten values. The other cases have more farms, and two draws.
DRAWS = {"geeves, in six runs": 3, "foreign fields": 4}
# The case, the two data sets, the target, and whether carbon is square-root transformed.
INTERVAL_TASKS = [
    ("wet soil, root of carbon", DRY, WET, CARBON, True),
    ("wet soil, carbon", DRY, WET, CARBON, False),
    *(("corn", "corn_m5", "corn_mp5", target, False) for target in ("oil", "protein", "starch")),
]
INTERVAL_FARM_TARGETS = {"C", "SOM", "clay"}
SELECTIONS, SAMPLE_COUNTS = ("proposed", "k-means", "random"), (10, 20)
FARM_SELECTION_SEED, MIN_TEST_ROWS = 7, 8
PEERS = {
    "chemotools DS": transfer.DirectStandardization,
    "chemotools PDS": transfer.PiecewiseDirectStandardization,
    "chemotools PDS, 1 component": lambda: transfer.PiecewiseDirectStandardization(11, 1, False),
    "chemotools SST": transfer.SpectralSpaceTransform,
    "chemotools SST, 5 components": lambda: transfer.SpectralSpaceTransform(5),
}


def with_single_target(dataset, target, values=None):
    """Return `dataset` with `target` as its only property, named `y`."""
    values = dataset.numbers[target].values if values is None else values
    column = Column(values=values, below_limit=np.zeros(len(values), bool))
    return dataset.model_copy(update={"numbers": {"y": column}, "texts": {}})


def replace_spectra(dataset, values):
    spectra = dataset.spectra.model_copy(update={"values": values})
    return dataset.model_copy(update={"spectra": spectra})


def drop_lab_values(dataset):
    return dataset.model_copy(update={"numbers": {}})


def measure_cpu_time(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def calibrate(dataset):
    plan = CalibrationPlan(CalibrationSpec(targets=["y"]), dataset, {})
    return serialization.loads(plan.run_locally(), Calibration)


def fit_and_predict(dataset, test, recipe=None):
    y = dataset.numbers["y"].values
    recipe = recipe or build_auto_recipe(dataset.spectra.grid, len(y))
    fitted = fit_recipe(recipe, dataset.spectra, y, np.arange(len(y)))
    return fitted.predict(test.spectra.values)[0].clip(0)


class Scoreboard:
    """Prediction errors by case, method and task. Each RMSE is pooled over a task's splits."""

    def __init__(self):
        self.records = defaultdict(list)

    def add_predictions(self, case, method, task, test, predicted):
        errors = predicted - test.numbers["y"].values
        self.records[case, method].append(pl.DataFrame({"task": task, "square": errors**2}))

    def add_model(self, case, method, task, test, model, cost=None):
        estimate, y = model.estimate(test.spectra, extrapolate=True).targets["y"], test.numbers["y"]
        has_value = np.isfinite(model.estimate(test.spectra).targets["y"].value)
        columns = {
            "task": task,
            "square": (estimate.value - y.values) ** 2,
            "given": has_value,
            "ok": estimate.status == 0,
            "covered": np.where(
                has_value, (estimate.lower <= y.values) & (y.values <= estimate.upper), np.nan
            ),
            "CPU": np.full(len(has_value), cost or np.nan),
        }
        self.records[case, method].append(pl.DataFrame(columns))

    def print_ratios(self, baseline):
        tables = {key: pl.concat(parts).fill_nan(None) for key, parts in self.records.items()}
        squares = {key: table.group_by("task").mean() for key, table in tables.items()}
        for (case, method), table in tables.items():
            joined = squares[case, method].join(squares[case, baseline], on="task")
            ratio = gmean(joined["square"] / joined["square_right"]) ** 0.5
            means = table.drop("task", "square").mean().to_dicts()[0] if table.width > 2 else {}
            rates = [f"{name} {mean:.1%}" for name, mean in means.items() if mean is not None]
            print(f"{case:28}{method:30}{ratio:6.3f}", *rates, sep="   ", flush=True)


@cache
def calibrate_parents(name, target, seeds, square_root=True):
    """Return (parent, CPU seconds, dataset, training rows, test rows) for 3 folds per seed."""
    dataset, splits = load_soils(name), []
    y = dataset.numbers[target].values
    dataset = with_single_target(
        dataset, target, np.sqrt(y) if target == CARBON and square_root else y
    )
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        folds = assign_folds(np.arange(len(y)), 3, seed)
        for training_rows, test_rows in (
            (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(3)
        ):
            splits.append(
                (
                    *measure_cpu_time(calibrate, dataset.select_rows(training_rows)),
                    dataset,
                    training_rows,
                    test_rows,
                )
            )
    return splits


def propose_rows(parent, dataset, count):
    return np.array(
        [dataset.ids.index(sample_id) for sample_id in propose_pairs(parent, dataset, count)]
    )


def measure_paired_transfer(quick):
    """Report RMSE ratios to a full recalibration (corn) or the dry model on dry soil (Geeves)."""
    scoreboard = Scoreboard()
    for name, new_name, target, count, seeds in PAIRED_TASKS:
        case = f"{'dry to wet' if name == DRY else 'corn'}, {count} pairs"
        for parent, seconds, full_dataset, training_rows, test_rows in calibrate_parents(
            name, target, 1 if quick else seeds
        ):
            new_dataset = replace_spectra(full_dataset, load_soils(new_name).spectra.values)
            dataset = full_dataset.select_rows(training_rows)
            test = new_dataset.select_rows(test_rows)
            rows = training_rows[propose_rows(parent, dataset, count)]
            old_scans = full_dataset.select_rows(rows)
            scans = drop_lab_values(new_dataset.select_rows(rows))
            if name == DRY:
                baseline = Parent(parent, PARENT_REFERENCE).predict(
                    "y", full_dataset.select_rows(test_rows).spectra
                )
            else:
                baseline = fit_and_predict(new_dataset.select_rows(training_rows), test)
            scoreboard.add_predictions(case, "reference", target, test, baseline)
            scoreboard.add_model(case, "the parent", target, test, parent)
            requests = {"auto": dataset, "auto, imported parent": drop_lab_values(old_scans)}
            for label, parent_scans in requests.items():
                child, cost = measure_cpu_time(
                    adapt_calibration, Parent(parent, PARENT_REFERENCE), scans, parent_scans
                )
                scoreboard.add_model(case, label, target, test, child, cost / seconds)
            for label, peer in PEERS.items():
                fitted = peer().fit(scans.spectra.values, X_source=old_scans.spectra.values)
                transferred = replace_spectra(test, fitted.transform(test.spectra.values)).spectra
                scoreboard.add_predictions(
                    case,
                    label,
                    target,
                    test,
                    Parent(parent, PARENT_REFERENCE).predict("y", transferred),
                )
    scoreboard.print_ratios("reference")


def measure_partial_moisture(quick):
    """Report RMSE ratios of wet-dry mixtures to the dry model on dry soil, with 20 pairs."""
    scoreboard, wet = Scoreboard(), load_soils(WET).spectra.values
    for parent, _, dry, training_rows, test_rows in calibrate_parents(DRY, CARBON, 1):
        dataset = dry.select_rows(training_rows)
        rows = training_rows[propose_rows(parent, dataset, 20)]
        base = Parent(parent, PARENT_REFERENCE, dataset)
        wet_model = adapt_calibration(
            base, drop_lab_values(replace_spectra(dry, wet).select_rows(rows)), dataset
        )
        for wet_fraction in (0, 0.25, 0.5, 0.75):
            mixed = replace_spectra(
                dry, (1 - wet_fraction) * dry.spectra.values + wet_fraction * wet
            )
            case, test = f"{wet_fraction:.0%} wet", mixed.select_rows(test_rows)
            scoreboard.add_predictions(
                case, "reference", "", test, base.predict("y", dry.select_rows(test_rows).spectra)
            )
            scoreboard.add_model(case, "adapted to wet soil", "", test, wet_model)
            if wet_fraction == 0.5:
                child = adapt_calibration(base, drop_lab_values(mixed.select_rows(rows)), dataset)
                scoreboard.add_model(case, "adapted to that moisture", "", test, child)
    scoreboard.print_ratios("reference")


def generate_farm_cases():
    """Yield the case, the task, the parent's dataset and the farm's dataset."""
    yams = load_soils("yamsys_mir")
    yams = yams.select_rows(np.unique(yams.texts["soil_id"], return_index=True)[1])
    sites = np.array([site[:2] for site in yams.texts["site"]])
    surveys = [("yamsys, by site", yams, sites, ["C", "pH", "CEC_eff"])]
    for name, east in (("sl125", "x_dummy_4326"), ("sp231", "x_32654")):
        field = load_soils(f"limesoda_{name}")
        parts = field.numbers[east].values.argsort().argsort() * 3 // len(field.ids)
        surveys.append((f"{name}, by position", field, parts, ["SOM", "pH", "Clay"]))
    geeves = load_soils("geeves")
    parts = np.arange(len(geeves.ids)) * 6 // len(geeves.ids)
    surveys.append(("geeves, in six runs", geeves, parts, ["clay"]))
    for case, survey, parts, targets in surveys:
        for target in targets:
            has_value = np.isfinite(survey.numbers[target].values)
            dataset = with_single_target(survey, target)
            for part in np.unique(parts):
                parent_rows, farm = (
                    np.flatnonzero(has_value & mask) for mask in (parts != part, parts == part)
                )
                yield (
                    case,
                    f"{target} {part}",
                    dataset.select_rows(parent_rows),
                    dataset.select_rows(farm),
                )
    for parent_target, targets in (("clay", ["Clay"] * 3), (CARBON, ["SOM", "SOM", "SOC"])):
        dataset = with_single_target(geeves, parent_target)
        dataset = dataset.select_rows(np.flatnonzero(np.isfinite(dataset.numbers["y"].values)))
        for name, target in zip(("sl125", "sp231", "ssp58"), targets, strict=True):
            field = load_soils(f"limesoda_{name}")
            # To % of clay or of carbon: ssp58 is in g/dm³, and organic matter is 58% carbon.
            factor = 0.1 if name == "ssp58" else 0.58 if target == "SOM" else 1
            farm = with_single_target(field, target, factor * field.numbers[target].values)
            yield "foreign fields", f"{name} {target}", dataset, farm


def measure_farms(quick):
    """Report RMSE ratios of adapting on ten random values to `auto` fitted on those alone."""
    scoreboard, cached_parent = Scoreboard(), (None, None)
    for case, task, dataset, farm in generate_farm_cases():
        if cached_parent[0] is not dataset:
            cached_parent = dataset, measure_cpu_time(calibrate, dataset)
        parent, seconds = cached_parent[1]
        for seed in range(FIRST_SEED, FIRST_SEED + (1 if quick else DRAWS.get(case, 2))):
            order = np.random.default_rng(seed).permutation(len(farm.ids))
            local, test = farm.select_rows(order[:10]), farm.select_rows(order[10:])
            scoreboard.add_predictions(case, "alone", task, test, fit_and_predict(local, test))
            child, cost = measure_cpu_time(
                adapt_calibration, Parent(parent, PARENT_REFERENCE, dataset), local
            )
            scoreboard.add_model(case, "auto", task, test, child, cost / seconds)
    scoreboard.print_ratios("alone")


def measure_small_datasets(quick):
    """Report RMSE ratios to the large-dataset `auto` ensemble on few values of the 24 tasks."""
    scoreboard = Scoreboard()
    for name, task in json.loads(
        get_shared_path("reference/accuracy_tasks.json").read_text()
    ).items():
        full_dataset = load_soils(name)
        labels = full_dataset.get_labels(task["group_by"]) if task["group_by"] else full_dataset.ids
        soils = np.unique(labels, return_index=True)[1]
        ensemble = build_auto_recipe(full_dataset.spectra.grid)
        plsr = Recipe(preprocess=ensemble.members[7].preprocess)
        for target in task["targets"]:
            dataset = with_single_target(full_dataset, target)
            labelled_rows = soils[np.isfinite(dataset.numbers["y"].values[soils])]
            for seed in range(FIRST_SEED, FIRST_SEED + (1 if quick else 4)):
                order = np.random.default_rng(seed).permutation(labelled_rows)
                test, label = dataset.select_rows(order[30:130]), f"{name} {target} {seed}"
                for count in (10,) if seed > FIRST_SEED else (10, 5, 20, 30):
                    case, local = f"{count} values", dataset.select_rows(order[:count])
                    scoreboard.add_predictions(
                        case, "ensemble", label, test, fit_and_predict(local, test, ensemble)
                    )
                    scoreboard.add_predictions(
                        case, "auto", label, test, fit_and_predict(local, test)
                    )
                predicted = fit_and_predict(dataset.select_rows(order[:20]), test, plsr)
                scoreboard.add_predictions("10 values", "PLSR on 20", label, test, predicted)
                if seed == FIRST_SEED:
                    calibration = calibrate(dataset.select_rows(order[:10]))
                    scoreboard.add_model("10 values", "auto, served", label, test, calibration)
    scoreboard.print_ratios("ensemble")


def select_rows(selection, parent, dataset, count, seed):
    """Select `count` rows: soilcal's proposal, k-means on SNV derivatives, or a random draw."""
    if selection == "proposed":
        return propose_rows(parent, dataset, count)
    if selection == "random":
        return np.random.default_rng(seed).choice(len(dataset.ids), count, replace=False)
    derivatives = savgol_filter(dataset.spectra.to_signal("absorbance").values, 11, 2, deriv=1)
    distances = KMeans(count, n_init=3, random_state=seed).fit_transform(zscore(derivatives, 1))
    return np.unique(distances.argmin(axis=0))


def adapt_on_pairs(quick):
    """Yield the case, sample count, selection, adapted calibration and test set."""
    for case, name, new_name, target, square_root in INTERVAL_TASKS[: 3 if quick else None]:
        for fold, split in enumerate(calibrate_parents(name, target, 1, square_root)):
            parent, _, full_dataset, training_rows, test_rows = split
            new_dataset = replace_spectra(full_dataset, load_soils(new_name).spectra.values)
            dataset = full_dataset.select_rows(training_rows)
            for count, selection in product(SAMPLE_COUNTS, SELECTIONS):
                indices = select_rows(selection, parent, dataset, count, FIRST_SEED + fold)
                scans = drop_lab_values(new_dataset.select_rows(training_rows[indices]))
                requests = {
                    case: dataset,
                    f"{case}, no dataset": drop_lab_values(dataset.select_rows(indices)),
                }
                for label, old_scans in requests.items():
                    child = adapt_calibration(Parent(parent, PARENT_REFERENCE), scans, old_scans)
                    yield label, count, selection, child, new_dataset.select_rows(test_rows)


def adapt_on_farms(quick):
    """Yield the same as `adapt_on_pairs`: one property per survey, and all foreign fields."""
    parent_dataset = parent = None
    for case, task, dataset, farm in generate_farm_cases():
        is_foreign = case == "foreign fields"
        if quick if is_foreign else task.split()[0] not in INTERVAL_FARM_TARGETS:
            continue
        if dataset is not parent_dataset:
            parent_dataset, parent = dataset, calibrate(dataset)
        for count, selection in product(SAMPLE_COUNTS, SELECTIONS):
            if len(farm.ids) < count + MIN_TEST_ROWS:
                continue
            rows = select_rows(selection, parent, farm, count, FARM_SELECTION_SEED)
            child = adapt_calibration(
                Parent(parent, PARENT_REFERENCE, dataset), farm.select_rows(rows)
            )
            test = farm.select_rows(np.setdiff1d(np.arange(len(farm.ids)), rows))
            yield case, count, selection, child, test


def measure_intervals(quick):
    """Report the fraction of all rows whose 90% interval misses; the target is at most 15%.

    Width is the mean interval width divided by 3.29 times the RMSE.
    """
    records = []
    for generate_cases in (adapt_on_pairs, adapt_on_farms):
        for case, count, selection, child, test in generate_cases(quick):
            estimate, y = child.estimate(test.spectra).targets["y"], test.numbers["y"].values
            has_value = np.isfinite(estimate.value)
            is_wrong = has_value & ~((estimate.lower <= y) & (y <= estimate.upper))
            rmse = np.sqrt(np.nanmean((estimate.value - y) ** 2))
            width = np.nanmean(estimate.upper - estimate.lower) / (3.29 * rmse)
            reported_rmse = child.description.targets["y"].validation.rmse
            counts = len(y), has_value.sum(), is_wrong.sum()
            records.append((case, count, selection, *counts, width, reported_rmse / rmse))
    schema = ["case", "count", "selection", "rows", "given", "wrong", "width", "rmse_ratio"]
    table = pl.DataFrame(records, schema=schema, orient="row").fill_nan(None)
    for (case, count), group in table.group_by("case", "count", maintain_order=True):
        totals = group.group_by("selection", maintain_order=True).sum().iter_rows(named=True)
        miss_rates = [f"{row['selection']} {row['wrong'] / row['rows']:5.1%}" for row in totals]
        value_fraction, width = group["given"].sum() / group["rows"].sum(), group["width"].median()
        print(
            f"{case:38}{count}",
            *miss_rates,
            f"given {value_fraction:.1%}",
            f"width {width:.2f}",
            sep="   ",
        )
    for (case, selection), group in table.group_by("case", "selection", maintain_order=True):
        print(f"{case:38}{selection:10}stated over actual RMSE {gmean(group['rmse_ratio']):.2f}")
    wrong_fractions = table["wrong"] / table["rows"]
    print(
        f"Of {len(table)} single adaptations, {(wrong_fractions > 0.15).sum()} are over 15%, "
        f"and the worst has {wrong_fractions.max():.0%}."
    )


if __name__ == "__main__":
    parts = {
        "pairs": measure_paired_transfer,
        "between": measure_partial_moisture,
        "farms": measure_farms,
        "few": measure_small_datasets,
        "intervals": measure_intervals,
    }
    for part_name, part in parts.items():
        if part_name in sys.argv or not set(sys.argv[1:]) - {"--quick"}:
            print(f"\n{part.__doc__}")
            part("--quick" in sys.argv)
