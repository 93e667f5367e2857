"""The queue, the token, the log, and the command from start to stop."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor, as_completed
from copy import copy
from itertools import islice
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from servers import Client

from echowell import EchowellError, load
from echowell.serve import create_app
from echowell.serve.services import Batcher, Service

OLD_MODELS = Path(__file__).parents[1] / "fixtures" / "models"


@pytest.fixture
def held(tickets):
    """A model that notes its batches, waits to be released on the text "wait", and fails on two others."""
    model = copy(tickets)
    model.batches, model.busy, model.released = [], threading.Event(), threading.Event()

    def answer(texts, **options):
        model.batches.append(texts)
        if texts[0] == "wait":
            model.busy.set()
            model.released.wait(60)
        if "bad" in texts:
            raise EchowellError(f"texts[{texts.index('bad')}] is bad")
        if any(text.startswith("private") for text in texts):
            raise KeyError(texts)
        return tickets.answer(texts, **options)

    model.answer = answer
    yield model
    model.released.set()


def test_waiting_requests_share_a_batch_and_more_are_refused(serving, held, tickets):
    server, texts = serving(held, max_queue=4), ["refund", "parcel", "bug", "late", "card", "app"]
    with ThreadPoolExecutor(7) as pool:
        pool.submit(server.predict, texts=["wait"])
        assert held.busy.wait(60)
        asked = {pool.submit(server, "/predict", {"texts": [text]}): text for text in texts}
        assert [each.result()[0] for each in islice(as_completed(asked, 60), 2)] == [503, 503]
        assert server("/health")[0] == 200
        held.released.set()
    answers = {text: each.result()[1] for each, text in asked.items() if each.result()[0] == 200}
    assert sorted(held.batches[-1]) == sorted(answers)
    for text, answer in answers.items():
        assert_allclose(answer["probabilities"], tickets.predict_proba([text]), atol=1e-5)


def test_a_large_request_holds_up_no_small_one(serving, held):
    server = serving(held)
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(server.predict, texts=["wait", *["my parcel is late " * 10] * 200])
        assert held.busy.wait(60)
        assert server.predict(texts=["refund"])["predictions"] == ["billing"]
        assert not large.done()
        held.released.set()
    assert len(large.result()["predictions"]) == 201


def test_a_bad_request_spoils_no_other_in_its_batch(held):
    async def ask(service, batcher):
        requests = [service.request(texts=texts) for texts in (["refund"], ["late", "bad"], ["parcel"])]
        answers = (batcher.answer(service.predict, each, service.size(each), {}) for each in requests)
        return await asyncio.gather(*answers, return_exceptions=True)

    first, bad, last = asyncio.run(ask(Service(held), Batcher(9)))
    assert held.batches[0] == ["refund", "late", "bad", "parcel"]
    assert (first["predictions"], str(bad), last["predictions"]) == (
        ["billing"],
        "texts[1] is bad",
        ["delivery"],
    )


def test_requests_with_other_options_do_not_share_a_batch(held):
    async def ask(service, batcher):
        requests = [service.request(texts=["refund"], threshold=each) for each in (None, None, 1.0)]
        answers = (batcher.answer(service.predict, each, 1, service.options(each)) for each in requests)
        return await asyncio.gather(*answers)

    answers = asyncio.run(ask(Service(held), Batcher(9)))
    assert [each["predictions"] for each in answers] == [["billing"], ["billing"], [None]]
    assert held.batches == [["refund", "refund"], ["refund"]]


def test_a_failure_is_logged_without_the_text(serving, held, caplog):
    server = serving(held)
    assert server("/predict", {"texts": ["private words"]})[0] == 500
    assert "KeyError at" in caplog.text
    assert "private words" not in caplog.text


def test_the_token(serving, tickets, monkeypatch):
    monkeypatch.setenv("ECHOWELL_TOKEN", "sesame")
    server, body = serving(tickets), {"texts": ["refund"]}
    for wrong in {}, {"Authorization": "Bearer sésame"}, {"Authorization": "Basic sesame"}:
        assert {server(*call, **wrong)[0] for call in [("/predict", body), ["/info"], ["/openapi.json"]]} == {
            401
        }
    assert server("/predict", body, Authorization="Bearer sesame")[1]["predictions"] == ["billing"]
    assert server("/openapi.json", Authorization="Bearer sesame")[1]["security"] == [{"token": []}]
    assert server("/health")[0] == 200


def test_a_token_beyond_ascii(serving, tickets, monkeypatch):
    monkeypatch.setenv("ECHOWELL_TOKEN", "sésame")
    server = serving(tickets)
    for encoding, status in ("utf-8", 200), ("latin-1", 200), ("cp437", 401):
        assert server("/info", Authorization="Bearer sésame".encode(encoding))[0] == status


def test_an_empty_token_is_an_error(cli, tickets, monkeypatch):
    monkeypatch.setenv("ECHOWELL_TOKEN", "")
    assert "ECHOWELL_TOKEN is empty" in cli("serve missing.esn --port 0", fails=True).err
    with pytest.raises(EchowellError, match="ECHOWELL_TOKEN is empty"):
        create_app(tickets)


def test_without_a_token_only_this_machine_and_its_own_page_are_answered(serving, tickets, monkeypatch):
    server = serving(tickets)
    for host in "localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000":
        assert server("/info", Host=host)[0] == server("/info", Host=host, Origin=f"http://{host}")[0] == 200
    for host in "other.example", "localhost.other.example", "127.0.0.1.other.example:80", "":
        assert {server(path, Host=host)[0] for path in ("/", "/info", "/health")} == {403}
    for origin in "http://other.example", "null", "http://127.0.0.1:1":
        assert server("/predict", {"texts": ["refund"]}, Origin=origin)[0] == 403
    monkeypatch.setenv("ECHOWELL_TOKEN", "sesame")
    assert serving(tickets)("/info", Host="other.example", Authorization="Bearer sesame")[0] == 200


def test_an_application_without_a_token_refuses_a_connection_to_another_address(tickets):
    async def send(message):
        sent.append(message.get("status"))

    sent, scope = [], {"type": "http", "path": "/info", "headers": [(b"host", b"localhost")]}
    asyncio.run(create_app(tickets)(scope | {"server": ("192.0.2.1", 80)}, None, send))
    assert sent[0] == 403


def test_a_long_text_is_refused_on_every_route(serving, tickets, stars):
    text, server = "my parcel is late " * 1200, serving(tickets)
    row = dict.fromkeys(stars.columns_) | {"body": text}
    for status, answer in (
        server("/predict", {"texts": ["short", text]}),
        server.answer(f"text\n{text}\n".encode(), name="long.csv"),
        serving(stars)("/predict", {"texts": [row]}),
    ):
        assert (status, "limit of 20,000 characters" in answer["detail"]) == (422, True)
    assert serving(tickets, max_text=30_000).predict(texts=[text])["predictions"] == ["delivery"]


def test_a_port_in_use_is_named_and_an_open_address_needs_a_token(cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = cli("serve missing.esn --port", taken.getsockname()[1], fails=True).err
    assert "cannot listen on 127.0.0.1" in message
    # Without a model it ends before it listens.
    assert "anyone who can reach" in cli("serve missing.esn --port 0 --host 0.0.0.0", fails=True).err
    assert "anyone who can reach" not in cli("serve missing.esn --port 0", fails=True).err
    monkeypatch.setenv("ECHOWELL_TOKEN", "sesame")
    assert "anyone who can reach" not in cli("serve missing.esn --port 0 --host 0.0.0.0", fails=True).err


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
@pytest.mark.slow
def test_a_moved_bundle_is_served_from_an_empty_home_until_sigterm(minilm, tmp_path):
    model, texts = load(OLD_MODELS / "text_minilm.esn"), ["private words", "the dog barks"]
    model.save(tmp_path / "made.esn", bundle=True)
    (home := tmp_path / "home").mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(home), "TMPDIR": str(home), "HF_HUB_OFFLINE": "1"}
    command = [
        sys.executable,
        "-m",
        "echowell",
        "serve",
        (tmp_path / "made.esn").rename(tmp_path / "moved.esn"),
    ]
    with subprocess.Popen(
        [*command, "--port", "0"], env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            port = int(
                next(line for line in process.stderr if "http://127.0.0.1:" in line).rpartition(":")[2]
            )
            body = json.dumps({"texts": texts}).encode()
            head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            with socket.create_connection(("127.0.0.1", port), 60) as begun:
                begun.sendall(f"POST /predict HTTP/1.1\r\n{head}".encode() + body[:5])
                assert Client(port)("/health")[0] == 200
                process.send_signal(signal.SIGTERM)
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.4)
                begun.sendall(body[5:])
                answer = json.loads(begun.makefile("rb").read().partition(b"\r\n\r\n")[2])
            assert process.wait(60) == -signal.SIGTERM
            assert process.stderr.read() == ""
        finally:
            process.kill()
    assert_allclose(answer["probabilities"], model.predict_proba(texts), atol=1e-6)
    assert not list(home.glob("echowell-*"))


def test_the_extra_asks_for_a_pydantic_whose_validators_take_a_schema():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (wanted,) = (each for each in project["optional-dependencies"]["serve"] if each.startswith("pydantic"))
    assert tuple(map(int, wanted.removeprefix("pydantic>=").split("."))) >= (2, 9)
