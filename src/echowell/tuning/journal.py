"""The trials so far, kept in a JSON file so that a search can resume."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from echowell import checks
from echowell.core.fingerprint import fingerprint, other_settings, setting_digests
from echowell.errors import EchowellError
from echowell.modelfile import AnyPath
from echowell.runtime.files import check_writable, write_atomically
from echowell.tuning.spaces import Point, Space

# The first format had one digest for all the settings.
FIRST_FORMAT, FORMAT = "echowell search 1", "echowell search 2"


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
    settings: dict[str, str]
    seed: int
    metric: str = ""
    seconds: float = 0.0
    anchors: dict[str, float] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def open(cls, path: AnyPath | None, data: list[Any], estimator: Any, space: Space) -> Self:
        """The journal at `path`, or a new one if there is none. Raises if it is of another search."""
        seed = checks.seed(estimator.random_state)
        if path is None:
            return cls("", {}, seed)
        check_writable(path)
        others = {"estimator": type(estimator).__name__, "space": space}
        new = cls(fingerprint(data), setting_digests(estimator, others), seed)
        if not Path(path).exists():
            return new
        try:
            fields = json.loads(Path(path).read_bytes())
            if (version := fields.pop("format")) == FIRST_FORMAT:
                if fields["settings"] == fingerprint([estimator, space]):
                    fields["settings"] = new.settings
                if any(fields["data"] == fingerprint(_as_arrays(data, fills)) for fills in (True, False)):
                    fields["data"] = new.data
            elif version != FORMAT:
                raise ValueError
            old = cls(**fields | {"entries": [Entry(**entry) for entry in fields["entries"]]})
            other = "data" if old.data != new.data else other_settings(old.settings, new.settings, estimator)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise EchowellError(f"{path} is not the checkpoint of a search: choose another name") from None
        if other:
            raise EchowellError(
                f"{path} holds a search with other {other}: repeat it, or choose another name"
            )
        return old

    def save(self, path: AnyPath | None) -> None:
        if path is not None:
            write_atomically(path, json.dumps({"format": FORMAT} | asdict(self), indent=1).encode())


def _as_arrays(data: Any, fills: bool) -> Any:
    """Frames as `echowell tune` gave them to the first format: numbers, with one series' gaps filled."""
    if isinstance(data, pd.DataFrame):
        numbers = data.select_dtypes("number").astype(float)
        return numbers.interpolate(limit_direction="both") if fills and numbers.size else numbers
    if isinstance(data, dict):
        return {name: _as_arrays(value, fills) for name, value in data.items()}
    return [_as_arrays(item, fills) for item in data] if isinstance(data, list | tuple) else data
