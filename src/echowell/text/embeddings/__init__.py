"""Texts to sequences of token vectors, and to n-grams."""

import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.runtime import devices
from echowell.text.embeddings import hub, static_table
from echowell.text.embeddings.hub import Pretrained
from echowell.text.embeddings.onnx_encoder import CONFIG, GRAPH, OnnxEncoder
from echowell.text.embeddings.subwords import THE, Pieces
from echowell.text.embeddings.torch_encoder import PRECISIONS, TorchEncoder
from echowell.text.embeddings.word_vectors import WordVectors
from echowell.text.embeddings.words import HashEmbedding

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

    def typical_vectors(self) -> Floats:
        """A fixed sample of vectors, on which the automatic input scaling is measured."""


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
    quantised = checks.choice("precision", precision, (*PRECISIONS, "int8")) == "int8"
    needs_torch = precision == "bfloat16" or layer is not None
    if quantised and needs_torch:
        raise EchowellError(
            "precision='int8' runs an encoder's whole ONNX export: it does not go with a layer"
        )

    is_file = Path(name).is_file() or (name.endswith(VECTOR_SUFFIXES) and not Path(name).is_dir())
    if not (is_file or name == HashEmbedding.name or name.startswith(static_table.PREFIX)):
        if quantised or (not needs_torch and _is_exported(name)):
            return OnnxEncoder.open(name, with_middle, quantised)
        return TorchEncoder.open(hub.ORIGINALS.get(name, name), layer, precision, with_middle)
    if needs_torch or quantised:
        raise EchowellError(f"layer and precision are for encoders, and {name} is none: leave them out")
    if name == HashEmbedding.name:
        return HashEmbedding()
    if name.startswith(static_table.PREFIX):
        return static_table.StaticTable.open(name)
    if not Path(name).is_file():
        raise EchowellError(f"there is no file of word vectors {name}: check the path of the embedding")
    return WordVectors.open(name)


def english_pieces(embedding: Embedding) -> Pieces | None:
    """The embedding's tokenizer, if it is one for English alone."""
    pieces = getattr(embedding.loaded(), "pieces", None) if isinstance(embedding, Pretrained) else None
    return pieces if pieces and pieces.tokenizer.token_to_id("the") == THE else None


def _is_exported(name: str) -> bool:
    """Whether to run the model's ONNX export. A failed download is an error, never a reason for PyTorch."""
    model, revision = hub.locate(name)
    # The export of a model with a head, such as BertForMaskedLM, usually gives only what the head makes.
    has_head = WITH_HEAD.search(hub.fetch(model, CONFIG, revision).read_bytes())
    if has_head and devices.current() is not None:  # An export would run on the CPU.
        return False
    try:
        for filename in (POOLING, GRAPH) if has_head else (GRAPH,):
            hub.fetch(model, filename, revision)
    except hub.NoSuchFileError as error:
        if model in hub.ORIGINALS:
            raise
        if not has_head and find_spec("torch") is None:
            advice = "An encoder that is not exported to ONNX needs echowell's extra 'torch'"
            raise hub.UnavailableError(f"{error}. {advice}") from error
        return False
    return True
