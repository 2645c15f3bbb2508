"""Storage of this release's compatibility fixtures: a home, a backup and an exported model.

    python -m tests.compatibility.make_home

A published release's directory never changes: the next release adds its own.
"""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import simulated, simulated_fields
from benchmarks.harness.servers import ROOT
from models_store.maintenance.backup import create_backup
from models_store.maintenance.blob_ownership import get_referenced_blobs
from models_store.maintenance.snapshot import open_snapshot
from models_store.settings import Settings
from models_store.store import Store
from service.server import run_embedded_service
from soilcal.methods.regression import AnyRegressor
from soilcal.recipes.catalogue import get_method_classes

RELEASES = Path(__file__).with_name("releases")
EXPORTED = "steps"
SMALL = {
    "cubist": {"committees": 2, "neighbors": 3},
    "random_forest": {"trees": 10, "mtry": 5},
    "local_plsr": {"neighbors": 15, "max_components": 4},
}
THINNED = [{"method": "resample", "spacing": 100}]
SCATTER = ["reflectance", "continuum_removal", "absorbance", "normalize"]
STEPS = ["trim_noise", "msc", "detrend", "snv", "standardize"]
RECIPES = {
    **{
        name: {"preprocess": THINNED, "regress": {"method": name, **SMALL.get(name, {})}}
        for name in (
            method.model_fields["method"].default for method in get_method_classes(AnyRegressor)
        )
    },
    "auto": "auto",
    "selector": {"select": {"method": "cars", "runs": 10}, "transform": "log"},
    "scatter": {"preprocess": [{"method": name} for name in SCATTER], "transform": "sqrt"},
    "steps": {"preprocess": [{"method": name} for name in STEPS]},
}
ADAPTERS = ["direct_standardisation", "weighted_refit", "slope_and_bias", "local_gaussian_process"]
MODELS = [*RECIPES, *(f"by-{method}" for method in ADAPTERS), "summing"]


def make_probe_request():
    """Return one ordinary spectrum, and one with a feature that no calibration soil has."""
    request = simulated.make_json_samples(simulated.make_soil_table(1, seed=1))
    [ordinary] = request["samples"]
    feature = 0.03 * np.exp(-(((simulated.WAVELENGTHS - 1650) / 80) ** 2))
    odd = {"id": "odd", "spectrum": (ordinary["spectrum"] + feature).tolist()}
    return request | {"samples": [ordinary | {"id": "ordinary"}, odd]}


def create_resources(client):
    """Create resources of every kind, and return the URL paths whose responses are recorded."""
    dataset = simulated.upload_dataset(client, simulated.make_soil_table(24), units='{"SOC": "%"}')
    folds = {"method": "kfold", "folds": 3}
    for name, recipe in RECIPES.items():
        targets = ["SOC", "clay"] if name == "multitask" else ["SOC"]
        simulated.calibrate_model(
            client, dataset, name, recipe=recipe, targets=targets, validation=folds
        )
    comparison = {"recipes": [RECIPES["plsr"], RECIPES["pcr"]], "validation": folds}
    job = client.post("/v1/comparisons", {"dataset": dataset, "targets": ["SOC"], **comparison})
    paths = [f"/v1/datasets/{dataset}", f"/v1/comparisons/{client.result(job)['comparison']}"]
    create_adaptations(client, dataset)
    summing_soils = simulated.make_soil_table(24).with_columns(
        rest=100 - pl.col("SOC") - pl.col("clay")
    )
    parts = {"targets": ["SOC", "clay", "rest"], "validation": folds}
    simulated.calibrate_model(
        client, simulated.upload_dataset(client, summing_soils), "summing", **parts
    )
    return [*paths, *create_lab_records(client, dataset), *create_field_map(client)]


def create_adaptations(client, dataset):
    rescans = simulated.make_soil_table(24)[:12].with_columns(pl.col("^[0-9]+$") + 0.0005)
    scans = {"parent": {"model": "plsr"}, "dataset": simulated.upload_dataset(client, rescans)}
    for method in ADAPTERS:
        request = scans | {"pairs": dataset, "method": method, "model": f"by-{method}"}
        client.result(client.post("/v1/adaptations", request))


def create_lab_records(client, dataset):
    """Create the records that a laboratory stores, and return their URL paths."""
    model, edits = "/v1/models/plsr", {"exclude": ["S001"], "reason": "Spilt"}
    derived = client.post("/v1/datasets/derived", edits | {"parents": [dataset]})["id"]
    test_soils = simulated.make_soil_table(24, seed=3).with_columns(
        sample_id="new-" + pl.col("sample_id")
    )
    job = client.post(
        f"{model}/versions/1/tests", {"dataset": simulated.upload_dataset(client, test_soils)}
    )
    test = client.result(job)["test"]
    client.request("PUT", f"{model}/policy", json={"require_reason": True})
    client.request("PUT", f"{model}/reporting", json={"SOC": {"decimals": 1, "lowest": 0.2}})
    client.request("PUT", "/v1/check-soils/odd")
    job = client.post(
        "/v1/batches", make_probe_request() | {"model": "plsr", "instrument": "bench"}
    )
    batch = client.result(job)["batch"]
    client.post("/v1/lab-values", {"samples": [{"id": "ordinary", "values": {"SOC": 3.1}}]})
    replay = client.result(client.post(f"{model}/versions/1/replays", {}))["replay"]
    paths = [
        f"datasets/{derived}",
        f"tests/{test}",
        f"batches/{batch}/results",
        f"replays/{replay}",
    ]
    paths += ["results", "control/scans", "models/plsr/policy", "models/plsr/reporting"]
    return [f"/v1/{path}" for path in [*paths, "audit?model=plsr"]]


def create_field_map(client):
    run = simulated_fields.upload_run(
        client,
        simulated_fields.make_veris_export(simulated_fields.make_passes(60, 40, 20, 10)),
        model="plsr",
    )
    field_map = simulated_fields.create_map(client, run, cell_size=10, zones=2)
    return [f"{run}/sites?count=5", f"{run}/points", field_map, f"{field_map}/zones"]


def record_responses(client, paths):
    request = make_probe_request()
    return {
        "request": request,
        "predictions": {
            name: client.post(f"/v1/models/{name}/predict", request, extrapolate=True)["results"]
            for name in MODELS
        },
        "kept": {path: client.request("GET", path).json() for path in paths},
    }


def copy_home(store, home):
    """Copy the store to `home`, without free database pages or task outputs."""
    with open_snapshot(store) as connection:
        for name in get_referenced_blobs(connection):
            copy = home / store.blobs.path(name).relative_to(store.settings.home)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(store.blobs.path(name), copy)
    with closing(sqlite3.connect(store.engine.url.database)) as database:
        database.execute("PRAGMA page_size = 1024")
        database.execute("VACUUM INTO ?", [str(home / "soilcal.db")])


def write_release_fixtures(directory):
    with TemporaryDirectory() as home:
        settings = Settings(
            home=home, database_url=None, broker_url=None, blob_dir=None, niceness=0
        )
        with run_embedded_service(settings, workers=1) as client:
            recorded = record_responses(client, create_resources(client))
            exported = client.request("GET", f"/v1/models/{EXPORTED}/versions/1/export").content
        shutil.rmtree(directory, ignore_errors=True)
        store = Store(settings)
        copy_home(store, Path(home, "copy"))
        shutil.make_archive(directory / "home", "zip", Path(home, "copy"))
        create_backup(store, directory / "backup.zip")
    (directory / f"{EXPORTED}.soilcal").write_bytes(exported)
    (directory / "recorded.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    write_release_fixtures(
        RELEASES / tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    )
