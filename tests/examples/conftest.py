"""Fixtures that run the example field app in Chromium, on another origin than its API."""

import subprocess

import pytest

from benchmarks.harness import simulated
from benchmarks.harness.servers import find_program
from models_store.settings import Settings
from service.server import run_embedded_service
from tests.examples.field_app import (
    APP_DIRECTORY,
    POSITION,
    FieldApp,
    create_offline_model,
    require_app_packages,
)
from tests.examples.http_servers import FaultyProxy, StaticServer, run_server
from tests.service.console.conftest import TIMEOUT_MS, browser  # noqa: F401


@pytest.fixture(scope="module")
def app_server(tmp_path_factory):
    """A static server of a fresh bundle of the app."""
    node, output_directory = find_program("node"), tmp_path_factory.mktemp("field-app")
    require_app_packages()
    subprocess.run([node, APP_DIRECTORY / "build.ts", output_directory], check=True)
    with run_server(StaticServer(output_directory)) as server:
        yield server


@pytest.fixture(scope="module")
def api(app_server, tmp_path_factory):
    """An admin client of a service that allows the app's origin, with the offline model `soil`."""
    settings = Settings(home=tmp_path_factory.mktemp("home"), cors_origins=(app_server.url,))
    with run_embedded_service(settings, workers=1) as client:
        table = simulated.make_soil_table()
        client.home = settings.home
        client.dataset = simulated.upload_dataset(client, table, units='{"SOC": "%", "clay": "%"}')
        create_offline_model(client, "soil")
        yield client


@pytest.fixture
def app(browser, app_server, api):  # noqa: F811
    """The app in a new browser profile of phone size, with a `predict` key of a new client."""
    context = browser.new_context(
        viewport={"width": 360, "height": 740},
        locale="en-GB",
        geolocation=POSITION,
        permissions=["geolocation"],
    )
    context.set_default_timeout(TIMEOUT_MS)
    with run_server(FaultyProxy(api.http.base_url.port)) as proxy, context:
        app = FieldApp(context.new_page(), app_server, proxy, api)
        yield app
        assert app.script_errors == []
