import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.harness.servers import find_program

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    chromium = find_program("chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """A browser page that accepts dialogs, and records its `errors` and requested `urls`."""
    page = browser.new_page()
    page.set_default_timeout(TIMEOUT_MS)
    page.errors, page.urls = [], []
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.urls.append(request.url))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    page.close()
