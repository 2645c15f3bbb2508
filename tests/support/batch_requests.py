"""Requests that the tests of batches and runs share."""

import csv
import io


def submit_batch(admin, model, body, **options):
    return admin.http.post("/v1/batches", json={"model": model, **body}, **options)


def wait_for_batch(admin, response):
    """Wait for the job that `response` accepted, and return the batch's URL path."""
    assert response.status_code == 202, response.text
    return f"/v1/batches/{admin.wait_for_result(response.json())['batch']}"


def parse_csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))
