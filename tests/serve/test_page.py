"""The page at /, in headless Chromium. Set ECHOWELL_SCREENSHOTS to a folder to keep pictures of it."""

import os
import shutil
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}
QUIET = ("quic", "background-networking", "component-update", "sync", "gpu")


@pytest.fixture(scope="module")
def browser():
    if not (
        path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    ):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
        yield driver.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser, serving, request):
    """Opens a model's page. It must load nothing from elsewhere, raise no error, and fit on a phone."""
    page, addresses, faults = browser.new_page(viewport={"width": 900, "height": 740}), [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    expect.set_options(timeout=30_000)

    def open_page(model):
        page.goto(f"http://127.0.0.1:{serving(model).port}/")
        return page

    yield open_page
    for size, scheme in (page.viewport_size, "light"), (PHONE, "dark"):
        page.set_viewport_size(size)
        page.evaluate("new Promise(requestAnimationFrame)")
        if folder := os.getenv("ECHOWELL_SCREENSHOTS"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder, f"{request.node.name}-{size['width']}.png"), full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert not faults
    assert all(address.startswith(page.url) for address in addresses)
    page.close()


def test_a_text_by_keyboard_alone(visit, tickets):
    page, text = visit(tickets), f"the app crashes, refund {MARKUP} bug"
    expect(page.get_by_label("Type a text")).to_be_focused()
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_have_text(MARKUP)
    expect(page.locator(".share").first).to_have_text(f"{MARKUP}{tickets.predict_proba([text]).max():.1%}")
    expect(page.locator("#words")).to_have_text(text)
    assert page.locator("img").count() == 0
    for word, colour in ("crashes", "47, 127, 209"), ("refund", "224, 123, 26"):
        assert colour in page.locator("#words span", has_text=word).get_attribute("style")


def test_a_row_of_a_table(visit, stars):
    page, row = visit(stars), {"title": "good, good", "body": "it broke", MARKUP: "a", "price": "2"}
    for name, cell in row.items():
        page.get_by_label(name, exact=True).fill(cell)
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_have_text(f"{stars.predict([row])[0]:.4g}")
    expect(page.locator("#words")).to_contain_text("body: it broke")
    expect(page.locator("#words")).to_contain_text(f"{MARKUP}: a")
    assert page.locator("img").count() == 0


def test_it_asks_for_the_token(visit, tickets, monkeypatch):
    monkeypatch.setenv("ECHOWELL_TOKEN", "sesame")
    page = visit(tickets)
    for token in "wrong", "sesame":
        page.get_by_label("token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert", include_hidden=True)).to_have_text(
            "That is not the token." * (token == "wrong")
        )
    page.get_by_label("Type a text").fill("refund my card")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("h2")).to_have_text("billing")


@pytest.mark.parametrize(
    ("kind", "heading", "charts"),
    [
        ("SequenceClassifier", "fast", 1),
        ("SequenceRegressor", "0.", 1),
        ("ESNRegressor", "At the last step", 2),
        ("ESNClassifier", "At the last step: fast", 2),
        ("AnomalyDetector", "unusual stretch", 2),
        ("Forecaster", "The next 12", 1),
    ],
)
def test_a_pasted_series_is_plotted(visit, series_models, signal, kind, heading, charts):
    page = visit(series_models[kind])
    page.get_by_label("Paste a series").fill(signal[100:190].to_csv(index=False))
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("h2")).to_contain_text(heading)
    assert page.get_by_role("img").count() == charts
    assert "NaN" not in page.locator("#result").inner_html()


def test_a_chosen_file_and_a_mistake(visit, series_models, signal, tmp_path):
    page = visit(series_models["SequenceClassifier"])
    signal[:50].to_csv(tmp_path / "pump.csv", sep=";", decimal=",", index=False)
    page.get_by_label("choose a file").set_input_files(tmp_path / "pump.csv")
    expect(page.locator("h2")).to_have_text("slow")
    page.get_by_label("Paste a series").fill(f"flow,{MARKUP}\n1,2\n3,4")
    page.get_by_role("button", name="Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("heat")
    assert page.locator("img, h2").count() == 0
