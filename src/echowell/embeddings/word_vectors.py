"""Word vectors from a file, which is converted once and memory-mapped from then on."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.embeddings import words
from echowell.embeddings.hub import NoSuchFileError, check_unchanged, digest, failing_as, once_for_files
from echowell.embeddings.pretrained import Pretrained
from echowell.embeddings.static_table import evenly_spaced
from echowell.embeddings.vector_files import read_vectors
from echowell.engine import Batch
from echowell.runtime import progress
from echowell.runtime.cache_folder import cache_folder, filling, is_filled
from echowell.runtime.unpacking import is_unpacked

KEY_BYTES = 8
CONVERTED = ("digest", "keys.npy", "order.npy", "vectors")


@dataclass(frozen=True)
class WordVectors(Pretrained["_Table"]):
    """A word is looked up as written, then in lower case. An unknown one, or an empty text, is zeros."""

    contextual: ClassVar[bool] = False
    name: str
    """The file's absolute path."""
    digest: str
    width: int

    @classmethod
    def open(cls, name: str) -> Self:
        path = Path(name).absolute()
        table = once_for_files([path], _Table, path)
        return cls(str(path), table.digest, table.vectors.shape[1])

    @property
    def origin(self) -> tuple[str, None]:
        return self.name, None

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        table, vocabulary = self.loaded(), dict[str, int]()
        tokens = (words.split(text, keep_case=True)[:max_tokens] or [""] for text in texts)
        ids = [[vocabulary.setdefault(token, len(vocabulary)) for token in row] for row in tokens]
        rows = table.rows(list(vocabulary))
        values = np.where(rows[:, None] >= 0, table.vectors[rows], 0)
        return Batch.of_lengths(values, [len(row) for row in ids], np.concatenate(ids))

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        found = words.starts(text, keep_case=True)[:max_tokens]
        return found if len(found) else np.array([-1])

    def typical_vectors(self) -> Floats:
        return evenly_spaced(self.loaded().vectors)

    def unknown_share(self, texts: Sequence[str]) -> float:
        tokens = [token for text in texts for token in words.split(text, keep_case=True) if token.isalpha()]
        return float((self.loaded().rows(tokens) < 0).mean()) if tokens else 0.0

    def bundled(self) -> tuple[Self, dict[str, bytes]]:
        """The vectors go as they were converted."""
        folder = self.loaded().folder
        return self, {name: (folder / name).read_bytes() for name in CONVERTED}

    def _open(self) -> "_Table":
        path = Path(self.source[0])
        if path.is_dir() and not self.is_bundled:
            path /= Path(self.name).name
        if not (path.is_file() or self.is_bundled):
            raise NoSuchFileError(f"the embedding {path} has gone since training")
        table = once_for_files([path], _Table, path)
        check_unchanged(str(path), self.digest, table.digest)
        return table


class _Table:
    """The memory-mapped vectors. Words are found by their sorted hashes, so no vocabulary is loaded."""

    def __init__(self, path: Path) -> None:
        if is_unpacked(str(path)):
            with failing_as("the bundled vectors are not usable"):
                self._map(path)
            return
        folder = _converted(path)
        try:
            self._map(folder)
        except (FileNotFoundError, EOFError, ValueError):
            # Part of the cache was cleared, or lost in a crash.
            shutil.rmtree(folder, ignore_errors=True)
            self._map(_converted(path))

    def _map(self, folder: Path) -> None:
        self.folder = folder
        self.digest, width = (folder / "digest").read_text().split()
        self.keys, self.order = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("keys", "order"))
        self.vectors = np.memmap(folder / "vectors", np.float32, "r").reshape(len(self.keys), int(width))

    def rows(self, tokens: list[str]) -> Integers:
        """Each token's row, as written or else in lower case, or -1 if it is unknown."""
        exact, lower = (
            self._find([token.encode(errors="replace") for token in spellings])
            for spellings in (tokens, map(str.lower, tokens))
        )
        return np.where(exact >= 0, exact, lower)

    def _find(self, tokens: list[bytes]) -> Integers:
        keys = np.frombuffer(b"".join(map(_key, tokens)), "<u8")
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.order[places], -1)


def _key(word: bytes) -> bytes:
    return hashlib.blake2b(word, digest_size=KEY_BYTES).digest()


def _converted(path: Path) -> Path:
    """The cache's folder of this file's arrays, made if need be. Those of its older versions are deleted."""
    status, stem = path.stat(), _key(bytes(path)).hex()
    folder = cache_folder("vectors") / f"{stem}-{status.st_size}-{status.st_mtime_ns}"
    if is_filled(folder):
        return folder
    hashes = bytearray()
    with filling(folder) as made, progress.stage("Converting word vectors"):
        with (made / "vectors").open("wb") as file:
            for word, vector in read_vectors(path):
                hashes += _key(word)
                file.write(vector.tobytes())
        keys = np.frombuffer(hashes, "<u8")
        order = np.argsort(keys, kind="stable")  # Of a word that comes twice, the first is found.
        np.save(made / "keys.npy", keys[order])
        np.save(made / "order.npy", order)
        (made / "digest").write_text(f"{digest(path)} {len(vector)}")
    for outdated in set(folder.parent.glob(f"{stem}-*")) - {folder}:
        shutil.rmtree(outdated, ignore_errors=True)
    return folder
