"""The slow pass so far, kept in a file so that an interrupted fit can go on from it."""

import hashlib
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from echowell.errors import EchowellError
from echowell.estimators.text.text_features import TextFeatures
from echowell.estimators.text.text_statistics import Summary
from echowell.io.atomic import check_writable
from echowell.modelfile.container import damaged, read_tree, write_tree
from echowell.modelfile.schema import FAULTS, decode, encode

# It is written at most this often, and so seldom that writing takes at most this share of the time.
EVERY_SECONDS, TIME_SHARE = 10.0, 0.05


@dataclass(frozen=True)
class Progress:
    features: TextFeatures
    shards: int = 0
    summaries: tuple[Summary, ...] = ()


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], data: bytes, settings: Any) -> None:
        """`data` is a digest of the rows. The file is only for these rows and these settings."""
        check_writable(path)
        described = json.dumps(
            encode(settings), default=lambda array: hashlib.sha256(array.tobytes()).hexdigest()
        )
        self._identity = {"data": data.hex(), "settings": hashlib.sha256(described.encode()).hexdigest()}
        self._path, self._due = Path(path), time.monotonic() + EVERY_SECONDS

    def read(self) -> Progress | None:
        from echowell.estimators.loading import SAVED_CLASSES

        if not self._path.exists():
            return None
        try:
            tree = read_tree(self._path)
        except EchowellError as error:
            raise EchowellError(
                f"{self._path} is not a checkpoint, or is damaged: choose another name, or delete it"
            ) from error
        if not (isinstance(tree, dict) and "progress" in tree):
            raise EchowellError(f"{self._path} is a model, not a checkpoint: choose another name")
        for name, expected in self._identity.items():
            if tree.get(name) != expected:
                raise EchowellError(
                    f"the checkpoint {self._path} is of a fit with other {name}: "
                    "repeat that fit, or delete it"
                )
        try:
            progress: Progress = decode(
                tree["progress"], {kind.__name__: kind for kind in (*SAVED_CLASSES, Progress)}
            )
        except FAULTS as error:
            raise damaged(self._path, f"it is inconsistent ({error})") from error
        return progress

    def offer(self, progress: Progress) -> None:
        if (started := time.monotonic()) >= self._due:
            write_tree(self._path, {"progress": encode(progress), **self._identity})
            self._due = started + max(EVERY_SECONDS, (time.monotonic() - started) / TIME_SHARE)
