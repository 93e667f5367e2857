"""The commands that take only saved models: `info`, `merge`, `export` and `serve`."""

import os
import socket
import warnings
from pathlib import Path
from typing import Any

import echowell
from echowell.cli import flags, report
from echowell.cli.flags import JSON, MODEL, Flag, Given, takes
from echowell.console import print_facts, print_json, print_message, stage
from echowell.errors import EchowellError, EchowellWarning, require

PARTS = Flag("MODELS...", list[Path], "Text models trained with --updatable or --like.", default=...)
SERVER = [
    Flag("--host ADDRESS", str, "Where to listen. 0.0.0.0 is every network.", default="127.0.0.1"),
    Flag("--port N", int, "The port, or 0 for any that is free.", 0, 65535, default=8000),
    Flag("--max-body BYTES", int, "Refuse a larger request.", 1, default=1_000_000),
    Flag("--max-queue N", int, "Refuse a request while N are waiting.", 1, default=256),
    Flag("--max-text N", int, "Refuse a text of over N characters.", 1, default=20_000),
]


@takes(MODEL, Flag("--card", bool, "Print a model card in Markdown instead."), flags.COVERAGE, JSON)
def info(given: Given) -> None:
    """Show a saved model's settings, labels and scores."""
    if given.card:
        given.refuse("json", "does not go with --card")
    model = given.saved_model()
    given.check_files("coverage")
    notes = {name: note for name, note in model.notes_.items() if note is not None}
    facts, held_out = model.describe() | {"bytes": given.model.stat().st_size}, model.held_out_scores()
    if given.coverage:
        if not held_out:
            raise EchowellError(f"{given.model} has no held-out report of classes: use `evaluate --coverage`")
        report.draw_coverage(held_out["held_out_coverage"], given.coverage)
    if given.card:
        print(report.card(given.model.name, model.schema_.kind, facts, held_out, notes))
    elif given.json:
        print_json(facts | held_out)
    else:
        print_facts(facts | {f"note {name}": note for name, note in notes.items()})
        report.print_held_out(held_out)


@takes(PARTS, flags.TO_MODEL._replace(default=...), JSON)
def merge(given: Given) -> None:
    """Join text models that each learnt a part of the data."""
    given.check_files("output")
    merged = echowell.merge(echowell.load(path, allow_stream=False) for path in given.models)
    merged.save(given.output)
    summary: dict[str, Any] = {"model": str(given.output), "train_rows": merged.n_samples_seen_}
    summary |= {"classes": merged.classes_.tolist()} | report.estimates(merged.describe())
    (print_json if given.json else print_facts)(summary)


@takes(MODEL, Flag("--output -o NAME.h", Path, "The header to write.", default=...))
def export(given: Given) -> None:
    """Write a detector or a --per-step model as one C header."""
    given.saved_model().export(given.output)


@takes(MODEL, *SERVER, *flags.OPENING)
def serve(given: Given) -> None:
    """Serve a saved model over HTTP, with a page to try it.

    It answers POST /predict and POST /answer. To require a token, set ECHOWELL_TOKEN.
    """
    uvicorn = require("uvicorn", extra="serve", purpose="serving a model")
    from echowell.serve.app import LOOPBACK, TOKEN_VARIABLE, create_app, server_token

    with _bound(given.host, given.port) as listener:
        address, port = listener.getsockname()[:2]
        if not (server_token() or LOOPBACK.fullmatch(address)):
            raise EchowellError(f"anyone who can reach {given.host} gets answers: set {TOKEN_VARIABLE}")
        warnings.simplefilter("ignore", EchowellWarning)  # They may quote a request.
        with stage("Warming up"):
            app = create_app(given.saved_model(whole=True), **given.of("max_body max_queue max_text"))
        listener.listen()
        shown = f"[{address}]" if ":" in address else address
        print_message(f"Serving {given.model} at http://{shown}:{port}")
        try:
            uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
        except KeyboardInterrupt:  # Uvicorn has answered its last request, and passes the signal on.
            return


def _bound(host: str, port: int) -> socket.socket:
    """Taken before the model is loaded, so that a port in use is known at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise EchowellError(f"cannot listen on {host}:{port} ({error}): change --host or --port") from error
    return listener
