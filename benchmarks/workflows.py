"""The five papers' workflows on real soils, over HTTP.

`python -m benchmarks.workflows [NAME...]` prints the tables of docs/benchmarks/workflows.md.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness.reference_data import get_shared_path, load_soils
from benchmarks.harness.servers import Deployment

# Plain random folds, as in the papers.
FOLDS = {"method": "kfold", "folds": 10, "stratified": False}
PLSR, CUBIST, FOREST = ({"method": name} for name in ("plsr", "cubist", "random_forest"))


def upload_dataset(client, name):
    files = [("file", get_shared_path(f"data/{name}.csv.gz"))]
    return client.upload("/v1/datasets", files, signal=load_soils(name).spectra.signal)["id"]


def print_table(title, rows):
    print(f"\n{title}\n\n| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    for row in rows:
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


def format_scores(scores):
    return f"{scores['rmse']:.3g} ({scores['r2']:.2f})" if scores else ""


def calibrate(client, preset, name, targets):
    """Calibrate with the unmodified preset and print its table."""
    request = {"dataset": upload_dataset(client, name), "model": preset, "targets": targets}
    result = client.wait_for_result(client.post("/v1/calibrations", request | {"recipe": preset}))
    version = client.get(f"/v1/models/{preset}/versions/{result['version']}")
    rows = [
        {
            "Target": target,
            "Bands": len(description["bands"]),
            "Tuning": format_scores(description["tuning"]),
            "Validation": format_scores(description["validation"]),
        }
        for target, description in version["targets"].items()
    ]
    print_table(f"{preset} on {name}", rows)


def compare(client, preset, name, targets, variants, validation):
    """Print a comparison of `variants`, which maps labels to stages that replace the preset's."""
    recipe = client.get("/v1/methods")["presets"][preset]["recipe"]
    recipes = [recipe | changes for changes in variants.values()]
    request = {
        "dataset": upload_dataset(client, name),
        "targets": targets,
        "validation": validation,
    }
    result = client.wait_for_result(client.post("/v1/comparisons", request | {"recipes": recipes}))
    rows, labels = client.get(f"/v1/comparisons/{result['comparison']}")["rows"], list(variants)
    print_table(
        f"Variants of {preset} on {name}",
        [format_row(labels[row["row"] % len(labels)], row) for row in rows],
    )


def format_row(label, row):
    if row["error"]:
        raise RuntimeError(f"{label}: {row['error']['detail']}")
    cells = {
        "Target": row["target"],
        "Split": row["validation"]["scheme"],
        "Model": label,
        "Bands": row["bands"],
        "Tuning": format_scores(row["tuning"]),
        "Validation": format_scores(row["validation"]),
        "Rank": f"{row['rank']}{'=' if row['tied_with_best'] else ''}",
    }
    if resamples := row["tuning"] and row["tuning"]["resamples"]:
        cells["Resampled R²"] = "{mean:.2f} ± {sd:.2f}".format(**resamples["r2"])
        cells["RMSE against all bands"] = f"{resamples['rmse_change_percent'] or 0:+.0f}%"
    return cells


def make_holdout(split, fraction):
    return {"method": "holdout", "split": split, "fraction": fraction}


def run_regional_library(calibrate, compare):
    calibrate("geeves", ["total_carbon", "clay"])
    compare("geeves", ["total_carbon", "clay"], {"all": {"select": None}, "cars": {}}, FOLDS)


def run_regional_pairs(_, compare):
    searches = [None, *({"method": name} for name in ("aco", "ga", "rfe", "frfs"))]
    plsr = PLSR | {"min_components": 2, "max_components": 30}
    regressor_selectors = [
        (plsr, [{"method": "cars"}, {"method": "vip", "threshold": 0.5}]),
        (CUBIST, []),
        (FOREST, [{"method": "boruta"}]),
    ]
    pairs = {
        f"{regress['method']}, {select['method'] if select else 'all'}": {
            "select": select,
            "regress": regress,
        }
        for regress, selectors in regressor_selectors
        for select in searches + selectors
    }
    compare("limesoda_sl125", ["SOM"], pairs, FOLDS | {"folds": 5})


def run_continental_local(calibrate, compare):
    calibrate("nirsoil", ["Ciso"])
    plsr = {"regress": PLSR | {"rule": "adjusted_r2_mean"}}
    variants = {
        "global, all": plsr | {"select": None},
        "global, ga": plsr,
        "local, all": {"select": None},
        "local, ga": {},
    }
    compare("nirsoil", ["Ciso"], variants, [make_holdout("kennard_stone", 0.7), FOLDS])


def run_field_multitask(calibrate, compare):
    targets = ["SOM", "pH", "Clay"]
    calibrate("limesoda_sp231", targets)
    variants = {"plsr": {"regress": PLSR}, "multitask": {}}
    compare("limesoda_sp231", targets, variants, [make_holdout("kennard_stone", 0.7), FOLDS])


def run_phosphorus_ga(calibrate, compare):
    calibrate("limesoda_sl125", ["pH"])
    variants = {"all": {"select": None}, "ise": {"select": {"method": "ise"}}, "ga": {}}
    bootstrap = {"method": "bootstrap", "repeats": 10_000, "fixed": True}
    compare("limesoda_sl125", ["pH"], variants, bootstrap)


def run_veris_pcr(calibrate, compare):
    calibrate("limesoda_ssp58", ["SOC"])
    variants = {"all": {"select": None}, "spa": {"select": {"method": "spa"}}, "ga": {}}
    splits = [make_holdout(split, 0.77) for split in ("random", "kennard_stone", "spxy")]
    compare("limesoda_ssp58", ["SOC"], variants, [*splits, FOLDS])


WORKFLOWS = {
    "regional-library": ("regional-library", run_regional_library),
    "pairs": ("regional-library", run_regional_pairs),
    "continental-local": ("continental-local", run_continental_local),
    "field-multitask": ("field-multitask", run_field_multitask),
    "phosphorus-ga": ("phosphorus-ga", run_phosphorus_ga),
    "veris-pcr": ("veris-pcr", run_veris_pcr),
}

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        Deployment(Path(directory), workers=1) as service,
    ):
        for preset, workflow in map(WORKFLOWS.get, sys.argv[1:] or WORKFLOWS):
            workflow(*(partial(step, service.client, preset) for step in (calibrate, compare)))
