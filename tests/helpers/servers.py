"""Real servers on loopback, and a real browser to visit them."""

import http.client
import json
import shutil
import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

import pytest
import uvicorn

from echowell.serve import create_app

QUIET = ("quic", "background-networking", "component-update", "sync", "gpu")


@dataclass
class Client:
    port: int

    def __call__(self, path, body=None, **headers):
        """The status, and the JSON or CSV, of a GET or, given a body, of a POST."""
        content = json.dumps(body).encode() if isinstance(body, dict | list) else body
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            headers = {"Content-Type": "application/json"} | headers
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            is_csv = response.headers.get_content_type() == "text/csv"
            return response.status, (bytes.decode if is_csv else json.loads)(response.read())

    def predict(self, **body):
        status, answer = self("/predict", body)
        assert status == 200, answer
        return answer

    def answer(self, content, accept="*/*", **query):
        return self(f"/answer?{urlencode(query, doseq=True)}", content, Accept=accept)


@contextmanager
def servers():
    """Gives a function that starts a server in a thread, and returns its client."""
    started = []

    def start(model, **limits):
        app = create_app(model, **limits)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        listener = socket.create_server(("127.0.0.1", 0))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        started.append((server, thread))
        return Client(listener.getsockname()[1])

    try:
        yield start
    finally:
        for server, _ in started:
            server.should_exit = True
        for _, thread in started:
            thread.join()


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (
        path := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    ):
        pytest.skip("needs chromium on the PATH")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
        yield driver.chromium.launch(executable_path=path, args=flags)


def choose(page, path):
    """Choose a file, and wait for its answer or its refusal."""
    page.wait_for_selector("#ask")
    page.get_by_label("choose a file").set_input_files(path)
    page.wait_for_selector("#result table, #error:not(:empty)")


def shown(page):
    """The cells of the page's table, with its header."""
    return page.locator("tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
