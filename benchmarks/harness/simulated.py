"""Simulated soils as tables, and HTTP requests built from them."""

import numpy as np
import polars as pl

WAVELENGTHS = np.arange(1000, 2200, 20)
PLSR = {"regress": {"method": "plsr", "components": 2}}


def make_soil_table(count=40, seed=0):
    """Return ids, two properties, and absorbance spectra with one feature per property."""
    random = np.random.default_rng(seed)
    carbon, clay = random.uniform(1, 5, count), random.uniform(10, 40, count)
    features = np.exp(-(((WAVELENGTHS - np.array([[1400], [1900]])) / 80) ** 2))
    spectra = 0.4 + np.c_[carbon / 50, clay / 400] @ features
    spectra += random.normal(0, 0.001, spectra.shape)
    columns = {"sample_id": [f"S{row:03}" for row in range(count)], "SOC": carbon, "clay": clay}
    return pl.DataFrame(columns | dict(zip(map(str, WAVELENGTHS), spectra.T, strict=True)))


def make_csv_form(table, **fields):
    """Return the httpx arguments that upload `table` as a CSV file."""
    file = ("soils.csv", table.write_csv().encode())
    return {"files": {"file": file}, "data": {"signal": "absorbance", **fields}}


def make_json_samples(table):
    bands = [name for name in table.columns if name[0].isdigit()]
    rows = zip(table["sample_id"].cast(str), table[bands].rows(), strict=True)
    return {
        "wavelengths": [float(band) for band in bands],
        "signal": "absorbance",
        "samples": [{"id": sample, "spectrum": list(spectrum)} for sample, spectrum in rows],
    }


def upload_dataset(client, table, **fields):
    return client.request("POST", "/v1/datasets", **make_csv_form(table, **fields)).json()["id"]


def make_calibration_request(dataset, model, **changes):
    request = {"dataset": dataset, "model": model, "targets": ["SOC"], "recipe": PLSR}
    return request | {"validation": {"method": "kfold", "folds": 4}} | changes


def calibrate_model(client, dataset, model, **changes):
    return client.wait_for_result(
        client.post("/v1/calibrations", make_calibration_request(dataset, model, **changes))
    )


def get_predicted_values(response, target="SOC"):
    return [result["predictions"][target]["value"] for result in response["results"]]
