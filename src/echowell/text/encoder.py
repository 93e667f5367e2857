"""A pretrained transformer encoder, run by ONNX Runtime: a vector for each token, in its context."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from echowell import threads
from echowell.arrays import Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.text.hub import fetch

FILES = ("config.json", "tokenizer.json", "onnx/model.onnx")
# Attention costs the square of this, and sentence encoders were not trained on longer texts.
WINDOW_TOKENS = 256
# Few enough that a layer's activations stay in the cache.
BATCH_TOKENS = 512


@dataclass(frozen=True)
class OnnxEncoder:
    """The identity of an encoder, which is all that a saved model holds of it."""

    name: str
    """A Hugging Face id, or the absolute path of a folder."""
    revision: str | None
    digest: str
    width: int
    window: int

    @classmethod
    def open(cls, name: str) -> Self:
        if Path(name).is_dir():
            name, revision = str(Path(name).resolve()), None
        else:
            revision = fetch(name, FILES[0], None).parent.name
        runtime = _runtime(name, revision)
        return cls(name, revision, runtime.digest, runtime.width, min(WINDOW_TOKENS, runtime.positions))

    def embed(self, texts: Sequence[str]) -> Batch:
        """Every token's vector. A text longer than the window is read in full, a window at a time."""
        runtime = _runtime(self.name, self.revision)
        if runtime.digest != self.digest:
            raise EchowellError(
                f"the embedding {self.name} has changed since training: restore it, or train again"
            )
        windows_of_texts = runtime.windows(texts, self.window)
        windows = [window for windows in windows_of_texts for window in windows]
        lengths = [sum(map(len, windows)) for windows in windows_of_texts]
        return Batch.of_lengths(np.concatenate(runtime.encode(windows)), lengths)


class _Runtime:
    def __init__(self, config: Path, tokenizer: Path, model: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads.available()
        # Threads that spin between calls would take the cores from the reservoir.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_file(str(tokenizer))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.positions = int(json.loads(config.read_bytes()).get("max_position_embeddings", WINDOW_TOKENS))
        self.digest = hashlib.sha256(tokenizer.read_bytes() + model.read_bytes()).hexdigest()

        probe = self.tokenizer.encode("a")
        words = np.flatnonzero(np.array(probe.special_tokens_mask) == 0)
        self.opening, self.closing = probe.ids[: words[0]], probe.ids[words[-1] + 1 :]
        _, self.width = self.encode([np.array(probe.ids)])[0].shape

    def windows(self, texts: Sequence[str], size: int) -> list[list[Integers]]:
        """Each text's token ids, in windows of even length with the encoder's own marks around each."""
        room = size - len(self.opening) - len(self.closing)
        # The tokenizer refuses a lone surrogate, which a Python string may hold.
        valid = [text.encode(errors="replace").decode() for text in texts]
        return [
            [
                np.array([*self.opening, *piece, *self.closing] or [0], np.int64)
                for piece in np.array_split(encoding.ids, max(1, math.ceil(len(encoding.ids) / room)))
            ]
            for encoding in self.tokenizer.encode_batch_fast(valid, add_special_tokens=False)
        ]

    def encode(self, windows: list[Integers]) -> list[Floats]:
        """Only windows of one length share a batch, so no work goes into padding."""
        by_length = defaultdict(list)
        for index, window in enumerate(windows):
            by_length[len(window)].append(index)
        vectors: dict[int, Floats] = {}
        for length, indices in by_length.items():
            size = max(1, BATCH_TOKENS // length)
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                vectors.update(
                    zip(batch, self._run(np.array([windows[index] for index in batch])), strict=True)
                )
        return [vectors[index] for index in range(len(windows))]

    def _run(self, ids: Integers) -> Floats:
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        feed = {wanted.name: offered[wanted.name] for wanted in self.session.get_inputs()}
        return np.asarray(self.session.run(None, feed)[0], np.float32)


@lru_cache(maxsize=2)
def _runtime(name: str, revision: str | None) -> _Runtime:
    paths = [fetch(name, filename, revision) for filename in FILES]
    try:
        return _Runtime(*paths)
    except Exception as error:  # Neither library's errors have a narrower base.
        raise EchowellError(f"the embedding {name} is not a usable ONNX text encoder: {error}") from error
