"""Encoders' outputs, kept on disk so that the next reservoir does not pay for them again.

They are rows of one SQLite file, which any number of threads and processes can share.
"""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.errors import EchowellError, warn
from echowell.runtime import holding

WAIT_SECONDS = 120
CHECKSUM_BYTES = 4
# The vectors have a table of their own, so that noting a use does not write them again.
SCHEMA = """
    CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB);
    CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, time REAL, bytes INTEGER) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_time ON uses (time, bytes);
"""

CURRENT: ContextVar["Cache | None"] = ContextVar("cache", default=None)


@contextmanager
def embedding_cache(folder: str | os.PathLike[str], gigabytes: float = 20.0) -> Iterator[None]:
    """Inside the `with` block, cache encoders' outputs in `folder`.

    Beyond `gigabytes`, the least recently used are dropped. The cache does not change any result.
    """
    size = int(checks.number("gigabytes", gigabytes, above=True) * 1e9)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "it is a file" if Path(folder).is_file() else error.strerror
        raise EchowellError(f"cannot keep the embedding cache in {folder}: {cause}; give a folder") from error
    with holding(CURRENT, Cache(Path(folder).resolve() / "embeddings.sqlite", size)):
        yield


@dataclass(frozen=True)
class Cache:
    path: Path
    most_bytes: int

    def encoded(
        self, encoder: str, windows: Sequence[Integers], encode: Callable[[list[Integers]], Iterable[Floats]]
    ) -> list[Floats]:
        """The vectors of each window of token ids. `encode` is called for the windows not cached."""
        keys = [hashlib.sha256(encoder.encode() + window.tobytes()).digest()[:16] for window in windows]
        found: dict[bytes, bytes] = {}

        def look_up(database: sqlite3.Connection) -> None:
            for key in keys:
                for (data,) in database.execute("SELECT data FROM vectors WHERE key = ?", [key]):
                    if isinstance(data, bytes) and data == _sealed(data[CHECKSUM_BYTES:]):
                        found[key] = data

        self._transact(look_up)
        missing = {key: window for key, window in zip(keys, windows, strict=True) if key not in found}
        made = encode(list(missing.values())) if missing else []
        new = {key: _sealed(vectors.tobytes()) for key, vectors in zip(missing, made, strict=True)}
        self._transact(lambda database: self._store(database, found, new))
        found |= new
        return [
            np.frombuffer(found[key], np.float32, offset=CHECKSUM_BYTES).reshape(len(window), -1)
            for key, window in zip(keys, windows, strict=True)
        ]

    def _store(self, database: sqlite3.Connection, used: dict[bytes, bytes], new: dict[bytes, bytes]) -> None:
        """Note the use of `used`, add `new`, and drop the longest unused rows until the file fits."""
        now = time.time()
        database.executemany("UPDATE uses SET time = ? WHERE key = ?", [(now, key) for key in used])
        database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", new.items())
        sizes = [(key, now, len(data)) for key, data in new.items()]
        database.executemany("INSERT OR REPLACE INTO uses VALUES (?, ?, ?)", sizes)
        used_bytes = "(page_count - freelist_count) * page_size"
        query = f"SELECT {used_bytes} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        excess, dropped = database.execute(query).fetchone()[0] - self.most_bytes, []
        for key, size in database.execute("SELECT key, bytes FROM uses ORDER BY time"):
            if excess <= 0:
                break
            excess -= size
            dropped.append([key])
        for table in "vectors", "uses":
            database.executemany(f"DELETE FROM {table} WHERE key = ?", dropped)

    def _transact(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """Do `work` in one transaction. A failure only warns, since the vectors can be computed again."""
        try:
            with closing(sqlite3.connect(self.path, timeout=WAIT_SECONDS)) as database, database:
                if not self.path.stat().st_size:  # Without this, dropping rows never shrinks the file.
                    database.execute("PRAGMA auto_vacuum = FULL")
                database.executescript(SCHEMA)
                work(database)
        except (sqlite3.Error, OSError) as error:
            advice = "make its folder writable, make room, or delete it"
            warn(f"the embedding cache {self.path} was not used ({error}): {advice}")


def _sealed(data: bytes) -> bytes:
    """The data with its checksum in front. SQLite does not notice damage to what it stores."""
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES) + data
