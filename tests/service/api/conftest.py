from uuid import uuid4

import pytest

from benchmarks.harness import simulated


@pytest.fixture(scope="session")
def new_model(admin):
    """Return a factory for models of SOC (%, by combustion) that have no results yet."""
    soils = simulated.upload_dataset(
        admin, simulated.make_soil_table(), units='{"SOC": "%"}', methods='{"SOC": "combustion"}'
    )
    simulated.calibrate_model(admin, soils, "quality")
    export = admin.request("GET", "/v1/models/quality/versions/1/export").content

    def import_model(name):
        admin.request("POST", f"/v1/models/{name}/versions", files={"file": ("m.soilcal", export)})
        return name

    return import_model


@pytest.fixture
def unique_name():
    """A name for a model, client or sample that no other test uses on the shared service."""
    return f"n{uuid4().hex[:12]}"
