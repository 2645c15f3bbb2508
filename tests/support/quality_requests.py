"""Requests that the quality control tests share."""

import polars as pl

from benchmarks.harness import simulated
from tests.support.batch_requests import submit_batch, wait_for_batch


def make_prefixed_soils(prefix, count, seed=3):
    return simulated.make_soil_table(count, seed).with_columns(
        sample_id=prefix + pl.col("sample_id")
    )


def store_batch(admin, model, table, headers=None, **options):
    """Predict `table` as a batch, and return the finished batch's id."""
    body = simulated.make_json_samples(table) | options
    return wait_for_batch(admin, submit_batch(admin, model, body, headers=headers)).split("/")[-1]


def make_lab_values(table, *names):
    rows = table.iter_rows(named=True)
    return [{"id": row["sample_id"], "values": {name: row[name] for name in names}} for row in rows]


def post_lab_values(admin, samples, headers=None, **options):
    return admin.http.post("/v1/lab-values", json={"samples": samples, **options}, headers=headers)


def get_stored_lab_values(admin, sample, name="SOC"):
    """Return the laboratory value of each result with the id `sample`, newest first."""
    results = admin.get("/v1/results", sample_id=sample)["items"]
    return [result["lab_values"].get(name, {}).get("value") for result in results]


def get_monitoring(admin, model, **query):
    return admin.get(f"/v1/models/{model}/versions/champion/monitoring", **query)["targets"]["SOC"]


def offset_absorbance(table, offset):
    """Add `offset` to every absorbance, as a different white reference would."""
    return table.with_columns(pl.col(r"^\d+$") + offset)


def count_exclusions(left_out):
    return {cause: exclusion["count"] for cause, exclusion in left_out.items()}
