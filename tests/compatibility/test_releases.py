"""What each release stored still opens, and gives the same responses."""

import json
import re
import shutil
from zipfile import ZipFile

import pytest

from models_store.maintenance.restore import restore_backup
from models_store.settings import Settings
from models_store.store import Store
from service.server import run_embedded_service
from soilcal.core.format_migrations import convert_slopes
from soilcal.core.serialization import SerializableRecord
from soilcal.methods.preprocessing.step import Operation
from soilcal.methods.regression.regressor import Regression
from tests.compatibility.make_home import EXPORTED, MODELS, RELEASES

RELEASE_DIRECTORIES = sorted(RELEASES.glob("*/"))
# Undocumented response fields that only repeated others.
REMOVED_FIELDS = {"parent"}


def read_home_bytes(release):
    with ZipFile(release / "home.zip") as archive:
        return b"".join(map(archive.read, archive.namelist()))


def assert_unchanged(recorded, actual, path=""):
    """Assert that `actual` contains `recorded`. Fields may be added, and messages reworded."""
    if isinstance(recorded, dict):
        for name in recorded.keys() - {"message"} - (REMOVED_FIELDS - actual.keys()):
            assert_unchanged(recorded[name], actual[name], f"{path}/{name}")
    elif isinstance(recorded, list):
        for number, pair in enumerate(zip(recorded, actual, strict=True)):
            assert_unchanged(*pair, f"{path}/{number}")
    elif isinstance(recorded, float):
        assert actual == pytest.approx(recorded, rel=1e-7, abs=1e-9), path
    else:
        assert actual == recorded, path


@pytest.fixture(scope="module", params=RELEASE_DIRECTORIES, ids=lambda directory: directory.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def recorded(release):
    return json.loads((release / "recorded.json").read_text())


@pytest.fixture(scope="module", params=["home", "backup on Postgres"])
def client(request, release, tmp_path_factory):
    home = tmp_path_factory.mktemp("opened")
    if request.param == "home":
        shutil.unpack_archive(release / "home.zip", home)
        settings = Settings(home=home)
    else:
        url = request.getfixturevalue("postgres").create_database()
        settings = Settings(home=home, database_url=url)
        restore_backup(Store(settings), release / "backup.zip")
    with run_embedded_service(settings, workers=0) as client:
        yield client


def predict_probes(client, model, recorded):
    path = f"/v1/models/{model}/predict"
    return client.post(path, recorded["request"], extrapolate=True)["results"]


def test_each_stored_model_predicts_as_recorded(client, recorded):
    for model, results in recorded["predictions"].items():
        in_domain, out_of_domain = (result["predictions"]["SOC"] for result in results)
        assert (
            in_domain["lower"] < in_domain["upper"]
            and in_domain["domain"]
            and out_of_domain["reasons"]
        )
        actual = predict_probes(client, model, recorded)
        assert_unchanged(results[0], actual[0], model)
        # An out-of-domain status may become stricter; `value` and `domain` must not change.
        assert_unchanged(
            {k: out_of_domain[k] for k in ("value", "domain")},
            actual[1]["predictions"]["SOC"],
            model,
        )
        assert actual[1]["status"] != "ok"


def test_stored_resources_open(client, release, recorded):
    for path, expected in recorded["kept"].items():
        expected = convert_slopes(expected) if release.name == "0.1.0" else expected
        assert_unchanged(expected, client.request("GET", path).json(), path)
    for model in recorded["predictions"]:
        assert "SOC" in client.request("GET", f"/v1/models/{model}/versions/1/report").text


def test_an_exported_model_is_imported(client, release, recorded):
    client.upload("/v1/models/imported/versions", [("file", release / f"{EXPORTED}.soilcal")])
    assert_unchanged(
        recorded["predictions"][EXPORTED][0],
        predict_probes(client, "imported", recorded)[0] | {"model": EXPORTED},
    )


def test_the_homes_hold_every_kind_of_model_and_operation():
    stored = b"".join(map(read_home_bytes, RELEASE_DIRECTORIES))
    kinds = {
        name
        for name, kind in SerializableRecord.registry.items()
        if issubclass(kind, Regression | Operation)
        and kind.__module__.startswith("soilcal.")
        and not kind.__subclasses__()
    }
    assert {name for name in kinds if f'"{name}"'.encode() not in stored} == set()
    recorded = [
        json.loads((directory / "recorded.json").read_text()) for directory in RELEASE_DIRECTORIES
    ]
    assert set(MODELS) <= {model for responses in recorded for model in responses["predictions"]}


def test_a_home_holds_no_path_and_no_secret(release):
    assert not re.search(
        rb"/(tmp|work|home|root|Users)/|soilcal_\w|whsec_", read_home_bytes(release)
    )
