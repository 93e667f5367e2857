"""An encoder that is exported to ONNX, which needs no PyTorch."""

import ctypes
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.embeddings.encoder import Encoder, batches
from echowell.embeddings.hub import ORIGINALS, digest, fetch, locate, once_for_files
from echowell.embeddings.subwords import Pieces
from echowell.embeddings.torch_encoder import TorchEncoder
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.runtime import devices, forks, threads

FILES = ("config.json", "tokenizer.json", "onnx/model.onnx")
# Attention costs the square of this, and sentence encoders were not trained on longer texts.
WINDOW_TOKENS = 256
# Few enough that a layer's activations stay in the cache.
BATCH_TOKENS = 512


@dataclass(frozen=True)
class OnnxEncoder(Encoder):
    @classmethod
    def open(cls, name: str) -> Self:
        name, revision = locate(name)
        runtime = _runtime(name, revision)
        return cls(name, revision, runtime.digest, runtime.width, min(WINDOW_TOKENS, runtime.positions))

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        if devices.current() is not None and self.name in ORIGINALS:
            original = TorchEncoder.open(ORIGINALS[self.name], None, "float32")
            return replace(original, window=self.window).embed(texts, max_tokens)
        return super().embed(texts, max_tokens)

    def _load(self) -> "_Runtime":
        return _runtime(self.name, self.revision)


class _Runtime:
    def __init__(self, config: Path, tokenizer: Path, model: Path) -> None:
        # ONNX Runtime reads this as it is imported. Without it, it reports its use to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads.available()
        # Threads that spin between calls would take the cores from the reservoir.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._open = partial(
            onnxruntime.InferenceSession, str(model), options, providers=["CPUExecutionProvider"]
        )
        self._session = self._open()
        forks.in_child(self._abandon_session)
        if self.session.get_outputs()[0].name.endswith("logits"):
            raise ValueError("it gives a task's logits, not vectors; set layer, to run it in PyTorch instead")
        self.pieces = Pieces(Tokenizer.from_file(str(tokenizer)))
        self.positions = int(json.loads(config.read_bytes()).get("max_position_embeddings", WINDOW_TOKENS))
        self.digest = digest(tokenizer, model)
        _, self.width = self.encode(self.pieces.windows(["a"], WINDOW_TOKENS, None)[0])[0].shape

    @property
    def session(self) -> Any:
        if self._session is None:
            self._session = self._open()
        return self._session

    def _abandon_session(self) -> None:
        """A forked child has none of the session's threads, and destroying it would wait for them."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None

    def encode(self, windows: list[Integers]) -> list[Floats]:
        vectors: dict[int, Floats] = {}
        with devices.using("cpu"):
            for batch in batches(windows, BATCH_TOKENS):
                outputs = self._run(np.array([windows[index] for index in batch]))
                vectors.update(zip(batch, outputs, strict=True))
        return [vectors[index] for index in range(len(windows))]

    def _run(self, ids: Integers) -> Floats:
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        feed = {wanted.name: offered[wanted.name] for wanted in self.session.get_inputs()}
        return np.asarray(self.session.run(None, feed)[0], np.float32)


def _runtime(name: str, revision: str | None) -> _Runtime:
    paths = [fetch(name, filename, revision) for filename in FILES]
    try:
        return once_for_files(paths, _Runtime, *paths)
    except Exception as error:  # Neither library's errors have a narrower base.
        raise EchowellError(f"the embedding {name} is not a usable ONNX text encoder: {error}") from error
