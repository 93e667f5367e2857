"""Put a picture of the page, for a model of the example tickets, in docs/pictures. It needs Chromium."""

import shutil
import socket
import threading
from pathlib import Path

import uvicorn
from playwright.sync_api import sync_playwright

from echowell import TextClassifier
from echowell.serve import create_app

DOCS = Path(__file__).resolve().parent

app = create_app(TextClassifier(random_state=0).fit(DOCS.parent / "examples" / "tickets.csv"))
server, listener = (
    uvicorn.Server(uvicorn.Config(app, log_level="warning")),
    socket.create_server(("127.0.0.1", 0)),
)
threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 760, "height": 600})
    page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/")
    page.get_by_label("Type a text").fill("The courier never came, and you still charged me for the shipping")
    page.keyboard.press("Enter")
    page.wait_for_selector("#words")
    page.screenshot(path=DOCS / "pictures" / "page.png", full_page=True)
