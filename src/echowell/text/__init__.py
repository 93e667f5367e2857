"""Texts to sequences of token vectors."""

import os
from pathlib import Path
from typing import Any

from echowell import checks
from echowell.text.encoder import OnnxEncoder
from echowell.text.hashing import HashEmbedding

Embedding = HashEmbedding | OnnxEncoder
DEFAULT_EMBEDDING = "Xenova/all-MiniLM-L6-v2"


def open_embedding(name: Any) -> Embedding:
    if checks.is_auto(name):
        return OnnxEncoder.open(DEFAULT_EMBEDDING)
    if isinstance(name, str) and name == HashEmbedding.name:
        return HashEmbedding()
    expected = "'auto', 'hash', a Hugging Face id or a folder"
    if not (isinstance(name, str | os.PathLike) and name):
        raise checks.refuse("embedding", name, expected)
    if Path(name).is_file():
        raise checks.refuse("embedding", name, f"{expected}, not a file")
    return OnnxEncoder.open(os.fspath(name))
