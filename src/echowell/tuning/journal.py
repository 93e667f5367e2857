"""The trials so far, kept in a JSON file so that a search can resume."""

import json
import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from echowell.core.fingerprint import fingerprint
from echowell.errors import EchowellError
from echowell.runtime.files import check_writable, write_atomically
from echowell.tuning.proposals import Point

FORMAT = "echowell search 1"


@dataclass(frozen=True)
class Entry:
    number: int
    point: Point
    """Empty for the defaults."""
    seconds: float
    score: float | None = None
    loss: float | None = None
    error: str | None = None

    @property
    def rank(self) -> tuple[float, int]:
        return math.inf if self.loss is None else self.loss, self.number


@dataclass
class Journal:
    data: str
    settings: str
    seed: int
    metric: str = ""
    seconds: float = 0.0
    anchors: dict[str, float] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def open(cls, path: str | os.PathLike[str] | None, data: Any, settings: Any, seed: int) -> Self:
        """What `path` holds, if it is of this very search; otherwise a new one."""
        if path is None:
            return cls("", "", seed)
        check_writable(path)
        new = cls(fingerprint(data), fingerprint(settings), seed)
        if not Path(path).exists():
            return new
        try:
            fields = json.loads(Path(path).read_bytes())
            if fields.pop("format") != FORMAT:
                raise ValueError
            old = cls(**fields | {"entries": [Entry(**entry) for entry in fields["entries"]]})
        except (ValueError, TypeError, KeyError, AttributeError):
            raise EchowellError(f"{path} is not the checkpoint of a search: choose another name") from None
        for part in "data", "settings":
            if getattr(old, part) != getattr(new, part):
                raise EchowellError(
                    f"{path} holds a search with other {part}: give the same {part}, or another checkpoint"
                )
        return old

    def save(self, path: str | os.PathLike[str] | None) -> None:
        if path is not None:
            write_atomically(path, json.dumps({"format": FORMAT} | asdict(self), indent=1).encode())
