"""Import of model files that have a valid checksum but inconsistent arrays."""

import hashlib
import json
from functools import partial
from operator import itemgetter

import numpy as np
import pytest

from benchmarks.harness.simulated import WAVELENGTHS, calibrate_model, make_soil_table
from models_store.blobs.blob_store import BlobStore
from models_store.registry.model_file import import_model_file
from soilcal.core import serialization
from soilcal.core.errors import CorruptFileError
from soilcal.core.spectra import Spectra
from soilcal.model.calibration import Calibration
from soilcal.prediction.predict import PredictionOptions, predict_results

STEPS = ["msc", "standardize", "detrend"]
RECIPES = [
    {"preprocess": [{"method": step} for step in STEPS], "select": {"method": "vip"}},
    {"preprocess": [{"method": "splice", "joins": [1500]}, {"method": "savgol", "window": 5}]},
    {"preprocess": [{"method": "continuum_removal"}]},
    {"regress": {"method": "local_plsr"}},
    {"regress": {"method": "gaussian_process"}},
    {"regress": {"method": "gaussian_process", "components": 5}},
    {"regress": {"method": "random_forest", "trees": 10, "mtry": 5}},
    {"regress": {"method": "cubist", "committees": 2, "neighbors": 3}},
]


@pytest.fixture(scope="module", params=range(len(RECIPES)))
def model_file(request, admin, dataset):
    name = f"tampered-{request.param}"
    calibrate_model(
        admin, dataset, name, recipe=RECIPES[request.param], validation={"method": "holdout"}
    )
    return admin.request("GET", f"/v1/models/{name}/versions/1/export").content


def pad_to_alignment(data):
    return data + bytes(-len(data) % serialization.ALIGNMENT)


def find_array_entries(node, path=""):
    if isinstance(node, dict) and "array" in node:
        yield path, node
    elif isinstance(node, dict | list):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from find_array_entries(child, path if name == "fields" else f"{path}.{name}")


def replace_last_element(value, array):
    changed = array.copy()
    changed.flat[-1] = value
    return changed


SHAPE_MUTATIONS = {
    "shorter": lambda array: array[:-1],
    "narrower": lambda array: array[..., :-1],
    "wrapped": lambda array: array[None],
}
VALUE_MUTATIONS = {
    "i": {
        "far": partial(replace_last_element, 10**12),
        "negative": partial(replace_last_element, -(10**12)),
    },
    "f": {"nan": partial(replace_last_element, np.nan)},
    "b": {},
}


def generate_mutated_files(content):
    """Yield (label, content) with one array mutated at a time, and the checksum recomputed."""
    header_end = serialization.PREAMBLE.size + serialization.PREAMBLE.unpack_from(content)[2]
    document = json.loads(content[serialization.PREAMBLE.size : header_end])
    array_bytes = content[len(pad_to_alignment(content[:header_end])) : -serialization.DIGEST_BYTES]
    for path, entry in find_array_entries(document):
        original_entry = dict(entry)
        array = np.ndarray(entry["shape"], entry["array"], array_bytes, entry["at"])
        for name, mutate in (SHAPE_MUTATIONS | VALUE_MUTATIONS[array.dtype.kind]).items():
            if array.size:
                entry.update(shape=mutate(array).shape, at=len(array_bytes))
                text = json.dumps(document).encode()
                header = (
                    serialization.PREAMBLE.pack(
                        serialization.MAGIC, serialization.FORMAT_VERSION, len(text)
                    )
                    + text
                )
                body = (
                    pad_to_alignment(header)
                    + array_bytes
                    + pad_to_alignment(mutate(array).tobytes())
                )
                yield f"{path} {name}", body + hashlib.sha256(body).digest()
        entry.update(original_entry)


def test_mutated_array_is_rejected_unless_predictions_are_unchanged(model_file, tmp_path):
    blobs, new_soils = BlobStore(tmp_path), make_soil_table(5, seed=5)
    # Off the model's grid, so that resampling is tried too.
    spectra = Spectra.from_arrays(new_soils[:, 3:].to_numpy(), WAVELENGTHS + 0.01, "absorbance")

    def import_and_predict(content):
        with blobs.open_scratch_directory() as directory:
            (directory / "model").write_bytes(content)
            try:
                blob, *_ = import_model_file(blobs, directory / "model")
            except CorruptFileError:
                return None
        results = predict_results(
            blobs.load_record(blob, Calibration),
            new_soils["sample_id"],
            spectra,
            PredictionOptions(),
        )
        return [
            itemgetter("value", "lower", "upper")(result["predictions"]["SOC"])
            for result in results
        ]

    expected = import_and_predict(model_file)
    outcomes = {
        name: import_and_predict(content) for name, content in generate_mutated_files(model_file)
    }

    assert expected and len(outcomes) > 50
    assert [name for name, outcome in outcomes.items() if outcome not in (None, expected)] == []
