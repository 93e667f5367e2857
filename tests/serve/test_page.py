"""The page at /, in headless Chromium. Set ECHOWELL_SCREENSHOTS to a folder to keep pictures of it."""

import os
from pathlib import Path

import pandas as pd
import pytest
from servers import choose, chromium, shown

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, serving, request):
    """Opens a model's page. It must load nothing from elsewhere, raise no error, and fit on a phone."""
    page, addresses, faults = browser.new_page(viewport={"width": 900, "height": 740}), [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))

    homes = []

    def open_page(model, **limits):
        homes.append(f"http://127.0.0.1:{serving(model, **limits).port}/")
        page.goto(homes[-1])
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
    assert all(address.removeprefix("blob:").startswith(tuple(homes)) for address in addresses)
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
    page, row = (
        visit(stars),
        {"title": "good, good", "body": "it  broke.\nIt's bad", MARKUP: "a", "price": "2"},
    )
    for name, cell in row.items():
        page.get_by_label(name, exact=True).fill(cell)
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_have_text(f"{stars.predict([row])[0]:.4g}")
    expect(page.locator("#words")).to_contain_text("title: good, good")
    assert f"body: {row['body']}\n" in page.locator("#words").text_content()
    assert page.locator("textarea").evaluate_all("boxes => boxes.map(box => box.name)") == ["body"]
    expect(page.locator("#words")).to_contain_text(f"{MARKUP}: a")
    assert page.locator("img").count() == 0


def test_it_asks_for_the_token(visit, tickets, monkeypatch):
    monkeypatch.setenv("ECHOWELL_TOKEN", "sésame-芝麻")
    page = visit(tickets)
    for token in "wrong", "sésame-芝麻":
        page.get_by_label("token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert", include_hidden=True)).to_have_text(
            "That is not the token." * (token == "wrong")
        )
    page.get_by_label("Type a text").fill("refund my card")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("h2")).to_have_text("billing")
    with page.expect_popup() as schema:
        page.get_by_role("link", name="the schema").click()
    expect(schema.value.locator("body")).to_contain_text('"/answer"')


def test_an_empty_form_and_a_long_text(visit, tickets, stars):
    page = visit(tickets)
    page.get_by_label("Type a text").fill("refund my card " * 1000)
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_have_text("billing")
    page.get_by_label("Type a text").fill(" ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Fill in the form")
    page = visit(stars)
    page.get_by_role("button", name="Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("Fill in the form")
    page.get_by_label("body").fill("it broke " * 2000)
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_contain_text("too long to colour")
    assert page.locator("h2").count() == 1


def test_a_long_file_of_texts(visit, tickets, tmp_path):
    page, texts = visit(tickets), ["refund my card", f"{MARKUP} the app crashes"] * 600
    pd.DataFrame({"text": texts}).to_excel(path := tmp_path / "new.xlsx", index=False)
    choose(page, path)
    assert shown(page) == [["text", "prediction"], *[[texts[0], "billing"], [texts[1], MARKUP]] * 250]
    expect(page.locator("#result")).to_contain_text("Only the first 500 of 1,200 rows")
    assert page.locator("img").count() == 0
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert pd.read_csv(download.value.path()).text.tolist() == texts


@pytest.mark.parametrize(
    ("kind", "heading", "charts"),
    [
        ("SequenceClassifier", "fast", 2),
        ("SequenceRegressor", "0.", 2),
        ("ESNRegressor", "The answer", 3),
        ("ESNClassifier", "The answer", 2),
        ("AnomalyDetector", "1 episode", 3),
        ("Forecaster", "The forecast", 2),
    ],
)
@pytest.mark.slow
def test_a_pasted_series_is_plotted(visit, series_models, signal, kind, heading, charts):
    page = visit(series_models[kind])
    page.get_by_label("Paste a series").fill(signal[100:190].to_csv(index=False))
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("h2")).to_contain_text(heading)
    assert page.get_by_role("img").count() == charts
    assert "NaN" not in page.locator("#result").inner_html()


def test_each_channel_has_its_own_scale_and_dates(visit, series_models, signal, tmp_path):
    page, days = (
        visit(series_models["AnomalyDetector"]),
        pd.date_range("2024-01-01", periods=100, name="date"),
    )
    signal[:100].assign(heat=signal.heat * 1000).set_axis(days).to_csv(path := tmp_path / "pump.csv")
    choose(page, path)
    flow, heat = (page.get_by_role("img", name=name).locator("text").all_text_contents() for name in signal)
    assert {"0.5", "2024-01-01", "2024-04-09"} <= set(flow)
    assert ("1,000" in heat, "1,000" in flow) == (True, False)


def test_a_refused_file_is_corrected_and_chosen_again(visit, series_models, signal, tmp_path):
    page, path = visit(series_models["SequenceClassifier"], max_body=5000), tmp_path / "pump.csv"
    signal[:50].to_csv(path, sep=";", decimal=",", index=False)
    choose(page, path)
    expect(page.locator("h2")).to_have_text("slow")
    for faulty, cause in (
        (signal, "at most 5,000 bytes"),
        (signal[:50].set_axis(["flow", MARKUP], axis=1), "heat"),
    ):
        faulty.to_csv(path, index=False)
        choose(page, path)
        page.get_by_role("button", name="Predict").click()
        expect(page.get_by_role("alert")).to_contain_text(cause)
        assert page.locator("img, h2, table").count() == 0
    signal[100:150].to_csv(path, index=False)
    choose(page, path)
    expect(page.locator("h2")).to_have_text("fast")


def test_the_advice_of_a_refusal_can_be_followed(visit, series_models, signal):
    page = visit(series_models["SequenceClassifier"])
    page.get_by_label("Paste a series").fill(signal[:50].set_axis(["a", "b"], axis=1).to_csv(index=False))
    expect(page.locator("[name=column]")).to_be_hidden()
    page.get_by_role("button", name="Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("choose with column")
    page.locator("[name=column]").fill("a; b")
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_have_text("slow")


def test_it_shows_that_it_works_and_drops_an_old_answer(visit, tickets):
    page, held = visit(tickets), []
    page.get_by_label("Type a text").fill("refund my card")
    page.keyboard.press("Enter")
    expect(page.locator("h2")).to_have_text("billing")
    page.get_by_label("Type a text").fill("the parcel is late")
    assert page.locator("h2").count() == 0
    page.route("**/predict", lambda route: held.append(route))
    with page.expect_request("**/predict"):
        page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Working…")
    page.get_by_label("Type a text").fill("another text")
    with page.expect_request_finished():
        held[0].continue_()
    page.wait_for_timeout(200)
    assert page.locator("h2").count() == 0
