"""A saved model behind HTTP. It needs the extra `serve`."""

from echowell.errors import require

require("fastapi", extra="serve", purpose="serving a model")

from echowell.serve.app import create_app  # noqa: E402

__all__ = ["create_app"]
