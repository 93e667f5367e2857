"""Texts to sequences of token vectors, and to n-grams."""

import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from scipy.sparse import csr_array

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.runtime import devices
from echowell.text.embeddings import hub, onnx_encoder, torch_encoder, words
from echowell.text.embeddings.encoder import in_memory as in_memory
from echowell.text.embeddings.subwords import PREFIX, THE, Pieces, StaticTable

TINY = 1e-30
DEFAULT_EMBEDDING = "Xenova/all-MiniLM-L6-v2"
VECTOR_SUFFIXES = (".txt", ".vec", ".bin", ".gz")
WITH_HEAD = re.compile(rb'"architectures":\s*\[\s*"\w+(For[A-Z]|LMHead)')
# Only a sentence-transformers model has this file. It exports the encoder alone, whatever its config names.
POOLING = "1_Pooling/config.json"


@runtime_checkable
class Embedding(Protocol):
    """Turns texts into vectors. It is a frozen dataclass that names their source, which a model saves.

    A field added later needs a default under which a model saved without it predicts what it did.
    """

    contextual: ClassVar[bool]
    """Whether a token's vector depends on its neighbours, and so takes a pass of an encoder."""

    @property
    def name(self) -> str: ...

    @property
    def width(self) -> int: ...

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        """A vector for each token, and at least one for each text."""

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        """For each vector of `embed`, where its token starts in the text, or -1 for a special token."""


def open_embedding(
    name: Any, *, layer: int | None = None, precision: str = "float32", with_middle: bool = False
) -> Embedding:
    """The embedding that a `TextClassifier`'s settings name, downloaded and loaded if need be.

    An encoder `with_middle` gives the vectors of some middle layers after its top layer's.
    """
    if not (isinstance(name, str | os.PathLike) and name):
        raise checks.refuse("embedding", name, hub.EXPECTED)
    name = DEFAULT_EMBEDDING if checks.is_auto(name) else os.fspath(name)
    layer = None if layer is None else checks.whole("layer", layer)
    checks.choice("precision", precision, (*torch_encoder.PRECISIONS, "int8"))
    is_usual = precision == "float32" and layer is None
    is_file = Path(name).is_file() or (name.endswith(VECTOR_SUFFIXES) and not Path(name).is_dir())
    if is_file or name == words.HashEmbedding.name or name.startswith(PREFIX):
        if not is_usual:
            raise EchowellError(f"layer and precision are for encoders, and {name} is none: leave them out")
        if name == words.HashEmbedding.name:
            return words.HashEmbedding()
        return StaticTable.open(name) if name.startswith(PREFIX) else words.WordVectors.open(name)
    if precision == "int8" and layer is not None:
        raise EchowellError("precision='int8' runs all of an encoder's layers: leave out layer")
    if precision == "int8" or (is_usual and _is_exported(name)):
        return onnx_encoder.OnnxEncoder.open(name, with_middle, quantised=precision == "int8")
    return torch_encoder.TorchEncoder.open(hub.ORIGINALS.get(name, name), layer, precision, with_middle)


def english_pieces(embedding: Embedding) -> Pieces | None:
    """The embedding's tokenizer, if it is one for English alone."""
    pieces = getattr(embedding.loaded(), "pieces", None) if isinstance(embedding, hub.Pretrained) else None
    return pieces if pieces and pieces.tokenizer.token_to_id("the") == THE else None


def are_foreign(embedding: Embedding, texts: Sequence[str]) -> bool:
    """Whether the texts seem to be in a language that the embedding does not know."""
    if isinstance(embedding, words.WordVectors):
        return embedding.unknown_share(texts) > 0.5
    return bool((pieces := english_pieces(embedding)) and pieces.seem_foreign(texts))


def unit_means(tokens: Batch, width: int) -> Floats:
    """(texts, layers, width): the mean of each text's vectors, at length 1."""
    sums, lengths = _sums(tokens, width)
    return np.asarray(sums / lengths)


def parts_of_means(tokens: Batch, width: int) -> Floats:
    """(tokens, layers, width): each token's part of its text's `unit_means`."""
    steps = in_memory(tokens.values)[tokens.rows(np.arange(tokens.steps))].astype(float)
    lengths = _sums(tokens, width)[1].repeat(tokens.lengths, axis=0)
    return np.asarray(steps.reshape(tokens.steps, -1, width) / lengths)


def _sums(tokens: Batch, width: int) -> tuple[Floats, Floats]:
    """The sum of each text's vectors in each layer, and its length."""
    values = in_memory(tokens.values)
    columns, ones = tokens.rows(np.arange(tokens.steps)), np.ones(tokens.steps, values.dtype)
    sums = csr_array((ones, columns, tokens.offsets), (len(tokens), len(values))) @ values
    sums = sums.reshape(len(tokens), -1, width)
    return sums, np.maximum(np.linalg.norm(sums, axis=2, keepdims=True), TINY)


def _is_exported(name: str) -> bool:
    """Whether to run the model's ONNX export. A failed download is an error, never a reason for PyTorch."""
    model, revision = hub.locate(name)
    # The export of a model with a head, such as BertForMaskedLM, usually gives only what the head makes.
    has_head = WITH_HEAD.search(hub.fetch(model, onnx_encoder.CONFIG, revision).read_bytes())
    if has_head and devices.current() is not None:  # An export would run on the CPU.
        return False
    try:
        for filename in (POOLING, onnx_encoder.GRAPH) if has_head else (onnx_encoder.GRAPH,):
            hub.fetch(model, filename, revision)
    except hub.NoSuchFileError as error:
        if model in hub.ORIGINALS:
            raise
        if not has_head and find_spec("torch") is None:
            advice = "An encoder that is not exported to ONNX needs echowell's extra 'torch'"
            raise hub.UnavailableError(f"{error}. {advice}") from error
        return False
    return True
