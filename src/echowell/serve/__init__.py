"""A saved model behind HTTP. It needs the extra `serve`."""

from echowell.runtime.extras import require

require("fastapi", extra="serve", purpose="serving a model")

from echowell.serve.app import create_app  # noqa: E402

__all__ = ["create_app"]
