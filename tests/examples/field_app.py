"""A page object for the example field app."""

import polars as pl
import pytest
from playwright.sync_api import expect

from benchmarks.harness import simulated
from benchmarks.harness.servers import ROOT, wait_until
from models_store.tables.base import generate_id

APP_DIRECTORY = ROOT / "examples/field-app"
POSITION = {"longitude": 9.5, "latitude": 48.1}

READ_CARDS = """cards => cards.map(card => ({
    id: card.querySelector("h3").textContent,
    predictions: [...card.querySelectorAll(".prediction")].map(element => ({
        target: element.querySelector("span").textContent,
        status: element.querySelector(".badge").textContent,
        numbers: [...element.querySelectorAll("data")].map(data => Number(data.value)),
        reason: element.querySelector(".reason").textContent,
    })),
}))"""


def require_app_packages():
    if not (APP_DIRECTORY / "node_modules").exists():
        pytest.skip("the example app's packages are not installed: run `make example`")


def create_offline_model(api, name, **changes):
    simulated.calibrate_model(api, api.dataset, name, **{"targets": ["SOC", "clay"]} | changes)
    api.request("PUT", f"/v1/models/{name}/offline", json={"enabled": True})


def make_scans(*sample_ids, seed=1):
    table = simulated.make_soil_table(len(sample_ids), seed).drop("SOC", "clay")
    return table.with_columns(sample_id=pl.Series(sample_ids))


class FieldApp:
    """The open app, which reaches `api` through `proxy`."""

    def __init__(self, page, app_server, proxy, api):
        self.page, self.app_server, self.proxy, self.api = page, app_server, proxy, api
        self.key = api.post("/v1/keys", {"client": generate_id(), "role": "predict"})["key"]
        self.script_errors = []
        page.on("pageerror", lambda error: self.script_errors.append(str(error)))
        self.set_online(True)
        page.goto(app_server.url)
        expect(page.get_by_text("Works offline")).to_be_visible()

    def set_online(self, is_online):
        """Switch the browser's network, and both servers, which a service worker might reach."""
        self.app_server.is_reachable = self.proxy.is_reachable = is_online
        self.page.context.set_offline(not is_online)

    def wait_for_form(self, form):
        """Wait until `form` is idle, and return its error message."""
        expect(self.page.locator(f"#{form}-form button")).to_be_enabled()
        return self.page.locator(f"#{form}-form [role=alert]").text_content()

    def start_download(self, model="soil"):
        # The app shows one of these once it has restored its state.
        expect(self.page.locator("#model-form:visible, #scan-form:visible").first).to_be_visible()
        if not self.page.get_by_label("Server URL").is_visible():
            self.page.locator("summary").click()
        self.page.get_by_label("Server URL").fill(self.proxy.url)
        self.page.get_by_label("API key").fill(self.key)
        self.page.get_by_label("Model name").fill(model)
        self.page.get_by_role("button", name="Download model").click()

    def download_model(self, model="soil"):
        self.start_download(model)
        assert self.wait_for_form("model") == ""

    def submit_file(self, content, signal="absorbance"):
        """Submit a scan file, wait for the upload attempt, and return the form's error message."""
        file = {"name": "scan.csv", "mimeType": "text/csv", "buffer": content}
        self.page.get_by_label("Scan file").set_input_files(file)
        self.page.get_by_label("Signal").select_option(signal)
        self.page.get_by_role("button", name="Predict").click()
        error = self.wait_for_form("scan")
        self.wait_for_form("sync")
        return error

    def predict_scans(self, table, signal="absorbance"):
        assert self.submit_file(table.write_csv().encode(), signal) == ""

    def upload_queue(self):
        """Press the upload button, and return the error message."""
        self.page.get_by_role("button", name="Upload now").click()
        return self.wait_for_form("sync")

    def expect_queue(self, text):
        expect(self.page.locator("#queue-summary")).to_have_text(text)

    def read_cards(self):
        """Return the displayed scans, oldest first."""
        return self.page.locator("article").evaluate_all(READ_CARDS)[::-1]

    def list_items(self, path):
        """Return the API's list at `path`, as the app's client sees it."""
        headers = {"Authorization": f"Bearer {self.key}"}
        return self.api.request("GET", path, headers=headers).json()["items"]

    def list_stored_results(self):
        """Return this client's stored results, once none of its jobs can add another."""
        wait_until(lambda: all(job["finished_at"] for job in self.list_items("/v1/jobs")))
        return self.list_items("/v1/results")

    def list_stored_ids(self):
        return sorted(result["id"] for result in self.list_stored_results())
