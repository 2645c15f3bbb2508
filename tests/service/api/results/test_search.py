"""Searching results and batches, and reading a result's spectrum."""

import numpy as np
import pytest

from benchmarks.harness.simulated import make_json_samples, make_soil_table
from tests.support.batch_requests import submit_batch, wait_for_batch
from tests.support.quality_requests import make_prefixed_soils


@pytest.fixture(scope="module")
def count_matches(admin, model, key_for):
    """A function that counts the items that a query finds for a client with one batch."""
    body, headers = make_json_samples(make_soil_table(3)), key_for("predict", "finder")
    for sample, name in zip(body["samples"], ["North_1", "NorthX1", "south"], strict=True):
        sample["id"] = name
    body["samples"][1]["spectrum"] = [0.4]
    wait_for_batch(admin, submit_batch(admin, model, body | {"name": "100% done"}, headers=headers))
    return lambda path, **query: admin.http.get(path, params=query, headers=headers).json()["total"]


@pytest.mark.parametrize(("text", "expected"), [("north", 2), ("h_1", 1), ("%", 0)])
def test_results_are_found_by_part_of_their_id(count_matches, text, expected):
    assert count_matches("/v1/results", search=text) == expected


def test_results_are_filtered_by_status(count_matches):
    assert count_matches("/v1/results", search="north", status="invalid") == 1


@pytest.mark.parametrize(("text", "expected"), [("0% D", 1), ("x", 0)])
def test_batches_are_found_by_part_of_their_name(count_matches, text, expected):
    assert count_matches("/v1/batches", search=text) == expected


def test_spectrum_is_returned_as_submitted(admin, model, unique_name):
    body = make_json_samples(make_prefixed_soils(unique_name, 2)) | {"signal": "reflectance"}
    for sample in body["samples"]:
        sample["spectrum"] = (10 ** -np.array(sample["spectrum"])).tolist()
    batch = wait_for_batch(admin, submit_batch(admin, model, body))
    stored, submitted = admin.get(f"{batch}/spectra/1"), body["samples"][1]
    assert (stored["id"], stored["spectrum"]) == (submitted["id"], submitted["spectrum"])
