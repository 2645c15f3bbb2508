"""One resource of each kind, for the tests that visit every route."""

import re
from itertools import product

import polars as pl

from benchmarks.harness.simulated import (
    PLSR,
    calibrate_model,
    make_csv_form,
    make_soil_table,
    upload_dataset,
)

PARAMETER = re.compile(r"{(\w+)(?::path)?}")
MODEL, OWNER = "furnished", "owner"
CALIBRATION_SOILS = make_soil_table(seed=11).with_columns(
    sample_id="library-" + pl.col("sample_id")
)
# An outlier, so that the version has a sample to name.
CALIBRATION_SOILS[0, "SOC"] = 40
PRIVATE_SOILS = make_soil_table(36, seed=12).with_columns(
    sample_id="private-" + pl.col("sample_id"),
    longitude=-97.6 + pl.int_range(36) // 6 / 5000,
    latitude=38.8 + pl.int_range(36) % 6 / 5000,
)


def create_resources(admin):
    """Create the resources and return their ids by kind. `OWNER` owns the batch, run and map."""
    dataset = upload_dataset(admin, CALIBRATION_SOILS)
    recipe = {
        "outliers": {"method": "boxplot", "properties": ["SOC"]},
        "regress": {"method": "local_plsr"},
    }
    calibrate_model(admin, dataset, MODEL, recipe=recipe)
    request = {"dataset": dataset, "targets": ["SOC"], "recipes": [PLSR]}
    ids = {"dataset": dataset} | admin.wait_for_result(admin.post("/v1/comparisons", request))
    key = admin.post("/v1/keys", {"client": OWNER, "role": "predict"})
    owner_headers = {"Authorization": f"Bearer {key['key']}"}
    for path in ("/v1/batches", "/v1/veris/runs"):
        job = admin.request(
            "POST", path, headers=owner_headers, **make_csv_form(PRIVATE_SOILS, model=MODEL)
        ).json()
        ids |= admin.wait_for_result(job) | {"job": job["id"]}
    job = admin.request("POST", f"/v1/veris/runs/{ids['run']}/maps", headers=owner_headers, json={})
    ids |= admin.wait_for_result(job.json())
    version = f"/v1/models/{MODEL}/versions/1"
    ids |= admin.wait_for_result(admin.post(f"{version}/tests", {"dataset": dataset}))
    ids |= admin.wait_for_result(admin.post(f"{version}/replays", {}))
    return ids | {"key": key["id"]}


def get_path_values(ids):
    """Map each path parameter's name to a value that exists."""
    names = {
        "name": MODEL,
        "ref": "1",
        "alias": "champion",
        "row": "1",
        "position": "0",
        "instrument": "spare",
        "sample_id": "check-1",
    }
    return names | {f"{kind}_id": value for kind, value in ids.items()}


def iter_get_urls(client, ids):
    """Yield each GET URL in each format. An unknown path parameter is tried with every id."""
    path_values = get_path_values(ids)
    for path, operations in client.get("/openapi.json")["paths"].items():
        if "get" not in operations:
            continue
        parameters = [
            parameter
            for parameter in operations["get"].get("parameters", [])
            if parameter["in"] == "query"
        ]
        required = "".join(
            f"{parameter['name']}=3&" for parameter in parameters if parameter["required"]
        )
        queries = [
            f"{parameter['name']}={choice}"
            for parameter in parameters
            for choice in parameter["schema"].get("enum", [])
        ]
        choices = [
            [path_values[name]] if name in path_values else ids.values()
            for name in PARAMETER.findall(path)
        ]
        for values, query in product(product(*choices), ["", *queries]):
            yield f"{PARAMETER.sub('{}', path).format(*values)}?{required}{query}"
