"""`echowell serve`."""

import os
import socket
import warnings
from typing import Annotated

from typer import Option

from echowell.cli.options import Device, EmbeddingCopy, ModelPath
from echowell.console import print_message, stage
from echowell.errors import EchowellError, EchowellWarning, require


def serve(
    model_path: ModelPath,
    host: Annotated[str, Option(help="The address to listen on. 0.0.0.0 is every network.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    max_body: Annotated[int, Option(min=1, metavar="BYTES", help="Refuse a larger request.")] = 1_000_000,
    max_queue: Annotated[int, Option(min=1, metavar="N", help="Refuse a request if N are waiting.")] = 256,
    max_text: Annotated[int, Option(min=1, metavar="CHARACTERS", help="Refuse a longer text.")] = 20_000,
    embedding: EmbeddingCopy = None,
    device: Device = None,
) -> None:
    """Answer POST /predict and /answer over HTTP, with a page at /. Set ECHOWELL_TOKEN to require a token."""
    uvicorn = require("uvicorn", extra="serve", purpose="serving a model")
    from echowell import load
    from echowell.serve.app import create_app
    from echowell.serve.guard import LOOPBACK, TOKEN_VARIABLE, server_token

    with _bound(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not (server_token() or LOOPBACK.fullmatch(address)):
            raise EchowellError(f"anyone who can reach {host} could use this model: set {TOKEN_VARIABLE}")
        warnings.simplefilter("ignore", EchowellWarning)  # They may quote a request.
        with stage("Warming up"):
            model = load(model_path, embedding=embedding).set_params(device=device or "cpu")
            app = create_app(model, max_body=max_body, max_queue=max_queue, max_text=max_text)
        listener.listen()
        shown = f"[{address}]" if ":" in address else address
        print_message(f"Serving {model_path} at http://{shown}:{port}")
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
        raise EchowellError(
            f"cannot listen on {host}:{port} ({error}): choose another --host or --port"
        ) from error
    return listener
