"""Batches that each hold a part of one simulated field."""

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import make_passes, offsets_to_degrees
from tests.support.batch_requests import submit_batch, wait_for_batch

SOILS = simulated.make_soil_table(30)
COORDINATES = offsets_to_degrees(make_passes(250, 200, 50, 50)).tolist()
WEST, EAST = range(15), range(15, 30)


def upload_rows(admin, model, rows, changes=None, headers=None, **options):
    """Upload those rows of the field with `changes` to each sample, and return the batch's id."""
    body = simulated.make_json_samples(SOILS[list(rows)])
    for row, sample in zip(rows, body["samples"], strict=True):
        sample |= dict(zip(("longitude", "latitude"), COORDINATES[row], strict=True))
        sample |= changes or {}
    response = submit_batch(admin, model, body | options, headers=headers)
    return wait_for_batch(admin, response).rpartition("/")[2]
