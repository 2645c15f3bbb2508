"""Every method in `/v1/methods`, as a calibration over HTTP with two validation folds.

Memory is what the largest shape adds. A matrix of all its pairs would add 3.2 GB.
"""

import threading

import numpy as np

from benchmarks.data import TARGET, make_mixtures
from benchmarks.report import Check, Row, format_duration, format_gigabytes, measure_call
from benchmarks.scaling_table import get_shapes, make_legend_row, make_scaling_row
from benchmarks.service import (
    PLSR,
    TWO_FOLDS,
    MemoryMonitor,
    start_service,
    submit_calibration,
    upload_soils,
)
from service.client import ServiceError

TIMEOUT_SECONDS = 180
DERIVATIVE = {"preprocess": [{"method": "savgol", "derivative": 1}]}

# Required parameters, variants, and smaller settings where the defaults would take minutes.
VARIANTS = {
    "trim": [{"start": 500, "end": 2400}],
    "exclude": [{"windows": [[1350, 1420]]}],
    "splice": [{"joins": [1000, 1800]}],
    "resample": [{"spacing": 20}],
    "boxplot": [{"properties": [TARGET]}],
    "holdout": [{"split": split} for split in ("random", "kennard_stone", "spxy")],
    "bootstrap": [{"repeats": 10}, {"repeats": 100, "fixed": True}],
    "column": [{"column": "fold"}],
    "spa": [{"starts": 10}],
    "boruta": [{"trees": 20, "rounds": 5}],
    "ga": [
        *({"coding": coding, "generations": 10} for coding in ("binary", "interval", "real")),
        {"coding": "leardi", "runs": 10, "selections": 1},
    ],
    "aco": [{"iterations": 10}],
    "frfs": [
        {"max_bands": 10},
        {"engine": "pcr", "max_bands": 2},
        {"engine": "random_forest", "max_bands": 2},
    ],
    "rfe": [{}, {"engine": "cubist", "drop": 0.5}],
    "cubist": [{"committees": 1, "neighbors": 5}],
    "random_forest": [{"trees": 20, "mtry": 10}],
}


def _generate_variants(catalogue, stage):
    for entry in catalogue[stage]:
        for parameters in VARIANTS.get(entry["method"], [{}]):
            parameter_texts = (f"{name} {value}" for name, value in parameters.items())
            yield (
                ", ".join([entry["method"], *parameter_texts]),
                {"method": entry["method"], **parameters},
            )


def _calibrate(client, dataset, test_dataset, recipe, validation=TWO_FOLDS):
    if validation["method"] == "dataset":
        validation = validation | {"dataset": test_dataset}
    # Leaving out single samples costs their square by definition, so whole groups are left out.
    group_by = "fold" if validation["method"] == "loo" else None
    job = submit_calibration(
        client, dataset, "swept", recipe, validation=validation, group_by=group_by
    )
    cancel = threading.Timer(TIMEOUT_SECONDS, client.post, [f"/v1/jobs/{job['id']}/cancel"])
    cancel.start()
    try:
        client.wait_for_result(job)
    finally:
        cancel.cancel()


def _upload_mixtures(service, samples, bands, seed=0):
    soils = make_mixtures(samples, bands, seed=seed)
    soils.properties["fold"] = np.arange(samples) % 3
    return upload_soils(service, soils)


def _run_sweep(quick, title, cases):
    """Time each case. `cases` maps the catalogue to (label, recipe[, validation]) tuples."""
    yield make_legend_row(title, quick)
    with start_service() as service:
        client = service.client
        pairs = [
            (_upload_mixtures(service, *shape), _upload_mixtures(service, 30, shape[1], seed=1))
            for shape in get_shapes(quick)
        ]
        for label, *request in cases(client.get("/v1/methods")):
            times = []
            try:
                _calibrate(client, *pairs[0], *request)  # loads the method's code
                for datasets in pairs:
                    with MemoryMonitor(service.api) as memory:
                        times.append(measure_call(_calibrate, client, *datasets, *request)[0])
            except ServiceError as error:
                reason = f"over {TIMEOUT_SECONDS} s" if error.code == "cancelled" else error.detail
                # A method may state a limit of its own.
                check = Check(f"then: {reason}", passed=error.code == "too_many_samples")
                yield Row(label, "; ".join(map(format_duration, times)), check=check)
            else:
                yield make_scaling_row(
                    label, times, f"+{format_gigabytes(memory.peak - memory.start)}"
                )


def measure_stages(quick):
    def generate_cases(catalogue):
        for label, step in _generate_variants(catalogue, "preprocess"):
            yield label, PLSR | {"preprocess": [step]}
        for stage in ("transform", "outliers"):
            for label, method in _generate_variants(catalogue, stage):
                yield label, PLSR | {stage: method}
        for label, scheme in _generate_variants(catalogue, "validation"):
            yield label, PLSR, scheme

    return _run_sweep(quick, "Stages around PLSR", generate_cases)


def _make_stage_cases(stage):
    return lambda catalogue: (
        (label, DERIVATIVE | {stage: method})
        for label, method in _generate_variants(catalogue, stage)
    )


def measure_selectors(quick):
    return _run_sweep(quick, "Selectors", _make_stage_cases("select"))


def measure_regressors(quick):
    return _run_sweep(quick, "Regressors", _make_stage_cases("regress"))


def measure_presets(quick):
    """Time each preset, with its GA limited to ten generations or runs."""

    def generate_cases(catalogue):
        yield "auto", "auto"
        for name, preset in catalogue["presets"].items():
            recipe = preset["recipe"]
            if recipe.get("select", {}).get("method") == "ga":
                recipe["select"] |= {"generations": 10, "runs": 10, "selections": 1}
            yield name, recipe

    return _run_sweep(quick, "Presets", generate_cases)
