"""Texts to sequences of token vectors."""

from typing import Any

from echowell import checks
from echowell.text.encoder import OnnxEncoder
from echowell.text.hashing import HashEmbedding

Embedding = HashEmbedding | OnnxEncoder
DEFAULT_EMBEDDING = "Xenova/all-MiniLM-L6-v2"


def open_embedding(name: Any) -> Embedding:
    if checks.is_auto(name):
        return OnnxEncoder.open(DEFAULT_EMBEDDING)
    if not (isinstance(name, str) or hasattr(name, "__fspath__")):
        raise checks.refuse("embedding", name, "'auto', 'hash', a Hugging Face id or a folder")
    return HashEmbedding() if name == HashEmbedding.name else OnnxEncoder.open(str(name))
