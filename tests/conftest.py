"""Fixtures for stores and running services. They import lazily, since most tests need none."""

import os
import re
import shutil

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# No test may reach the installation of whoever runs it.
for name in [name for name in os.environ if re.match("SOILCAL_(?!TEST_)", name)]:
    del os.environ[name]
# Otherwise jobs would yield the CPU to the tests that run beside them.
os.environ["SOILCAL_NICENESS"] = "0"

pytest_plugins = [
    "tests.support.command_line",
    "tests.support.stores",
    "tests.support.webhook_receiver",
]


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="Fail if a test is skipped, unless it needs ../shared and that is absent.",
    )
    parser.addoption("--faults", type=int, help="Faults per mode. By default, one of each kind.")
    parser.addoption("--fault-seed", type=int, default=0, help="Sets their order and timing.")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if not (reporter and session.config.getoption("--no-skips")):
        return
    from benchmarks.harness.reference_data import MISSING_DATA_REASON

    if any(
        MISSING_DATA_REASON not in skip.longreprtext for skip in reporter.stats.get("skipped", ())
    ):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def postgres():
    from benchmarks.harness.servers import Postgres

    server = Postgres().start()
    yield server
    server.stop()
    shutil.rmtree(server.directory)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """An empty store, on each database."""
    from models_store.maintenance.migration import migrate_database
    from models_store.settings import Settings
    from models_store.store import Store

    url = (
        request.getfixturevalue("postgres").create_database() if request.param != "sqlite" else None
    )
    store = Store(Settings(home=tmp_path, database_url=url, lease_seconds=2, max_attempts=2))
    migrate_database(store)
    yield store
    store.engine.dispose()


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    """The settings of the shared service."""
    from models_store.settings import Settings

    return Settings(home=tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def admin(settings):
    """An admin client of the embedded service that tests share. Use unique model names."""
    from service.server import run_embedded_service

    with run_embedded_service(settings, workers=1) as client:
        yield client


@pytest.fixture(scope="session")
def key_for(admin):
    """A function that creates a key and returns its Authorization header."""

    def create_key_headers(role, client="app"):
        key = admin.post("/v1/keys", {"client": client, "role": role})["key"]
        return {"Authorization": f"Bearer {key}"}

    return create_key_headers


@pytest.fixture(scope="session")
def dataset(admin):
    """The id of `make_soil_table()` in the shared service."""
    from benchmarks.harness import simulated

    return simulated.upload_dataset(admin, simulated.make_soil_table(), units='{"SOC": "%"}')


@pytest.fixture(scope="session")
def model(admin, dataset):
    """The name of a PLSR model of that dataset's SOC. Leave it unchanged."""
    from benchmarks.harness import simulated

    return simulated.calibrate_model(admin, dataset, "shared")["model"]


@pytest.fixture(scope="session")
def ids(admin):
    """The id of one resource of each kind in the shared service."""
    from tests.support.resource_fixtures import create_resources

    return create_resources(admin)
