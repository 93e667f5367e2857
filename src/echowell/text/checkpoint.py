"""The slow pass so far, kept in a file so that an interrupted fit can go on from it."""

import os
import time
from pathlib import Path
from typing import Any

from echowell import modelfile
from echowell.core.fingerprint import fingerprint
from echowell.errors import EchowellError
from echowell.modelfile import codec, container, migrations
from echowell.modelfile.parts import SavedCheckpoint
from echowell.readout.row_summary import Summary
from echowell.runtime.files import check_writable
from echowell.text.features import TextFeatures
from echowell.text.model import TextModel

# It is written at most this often, and so seldom that writing takes at most this share of the time.
EVERY_SECONDS, TIME_SHARE = 10.0, 0.05


class Checkpoint:
    def __init__(
        self, path: str | os.PathLike[str], settings: dict[str, Any], model: TextModel | None, updates: bool
    ) -> None:
        """For a fit with these `settings`, which uses the features of any `model`, or `updates` it."""
        check_writable(path)
        self._path, self._due = Path(path), time.monotonic() + EVERY_SECONDS
        self._settings, self._model = settings, model
        self._earlier_labels = model.classes.labels if model and updates else None
        self._digest = fingerprint(codec.encode([settings, model is None, self._earlier_labels]))

    def resume(self, data: bytes) -> SavedCheckpoint | None:
        """What the file holds, if it exists. Raises unless it is of this fit. `data` is the rows' digest."""
        if not self._path.exists():
            return None
        try:
            saved = modelfile.from_bytes(content := container.content_of(self._path), self._path)
        except EchowellError as error:
            raise EchowellError(
                f"{self._path} is not a checkpoint, or is damaged: choose another name, or delete it"
            ) from error
        if not isinstance(saved, SavedCheckpoint):
            raise EchowellError(f"{self._path} is a model, not a checkpoint: choose another name")

        expected, (version, tree) = self._digest, container.unpack(content, self._path)
        if version < 3:
            like = self._model is not None and self._earlier_labels is None
            expected = migrations.version_2_digest(tree, self._settings, like, self._earlier_labels)
        features = {fingerprint(codec.encode(each.features)) for each in (saved, self._model or saved)}
        if (other_data := saved.data != data.hex()) or saved.settings != expected or len(features) > 1:
            raise EchowellError(
                f"the checkpoint {self._path} is of a fit with other {'data' if other_data else 'settings'}: "
                "repeat that fit, or delete it"
            )
        return saved

    def offer(self, data: bytes, features: TextFeatures, shards: int, summaries: tuple[Summary, ...]) -> None:
        """Write the summaries of the first `shards`, if a write is due."""
        if (started := time.monotonic()) >= self._due:
            modelfile.write(
                self._path, SavedCheckpoint(data.hex(), self._digest, features, shards, summaries)
            )
            self._due = started + max(EVERY_SECONDS, (time.monotonic() - started) / TIME_SHARE)
