"""User actions and assertions for browser tests of the console."""

from playwright.sync_api import expect


def sign_in(page, client, headers=None, path=""):
    key = (headers or client.http.headers)["Authorization"].removeprefix("Bearer ")
    page.goto(f"{client.http.base_url}#/{path}")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(key)
    page.keyboard.press("Enter")
    return key


def press_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.press("Enter")


def get_field(page, label):
    return page.get_by_label(label, exact=True)


def wait_for_page(page, title):
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def open_section(page, section):
    page.get_by_role("navigation").get_by_role("link", name=section).press("Enter")
    wait_for_page(page, section)


def open_tab(page, name):
    tab = page.get_by_role("group", name="This model").get_by_role("link", name=name)
    tab.click()
    expect(tab).to_have_attribute("aria-current", "page")


def release_version(page, button_name, reason):
    press_button(page, button_name)
    page.get_by_role("dialog").get_by_label("Reason").fill(reason)
    press_button(page, "Release")
    expect(page.get_by_role("dialog")).to_have_count(0)


def attach_table(page, label, table, name="soils.csv"):
    file = {"name": name, "mimeType": "text/csv", "buffer": table.write_csv().encode()}
    get_field(page, label).first.set_input_files(file)


def submit_spectra(page, label, table, button_name, name="soils.csv"):
    attach_table(page, label, table, name)
    get_field(page, "Signal").select_option("absorbance")
    press_button(page, button_name)


def download_file(page, button_name):
    with page.expect_download() as download:
        press_button(page, button_name)
    return download.value.path()


def assert_page_is_valid(page):
    """Assert that the page has loaded without alerts, escapes user HTML, and fits a phone."""
    expect(page.get_by_text("Loading…")).to_have_count(0)
    assert page.get_by_role("alert").all_inner_texts() == []
    assert page.locator("main img, main i:not([class])").count() == 0
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
