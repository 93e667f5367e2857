"""The slow pass of a text fit so far, kept in a file so that an interrupted fit can resume."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from echowell import modelfile
from echowell.core.fingerprint import fingerprint, format_3_settings, other_settings, setting_digests
from echowell.errors import EchowellError
from echowell.modelfile import container
from echowell.modelfile.codec import decode, encode
from echowell.modelfile.parts import SavedCheckpoint
from echowell.readout.row_summary import Summary
from echowell.runtime.files import check_writable
from echowell.text.features import TextFeatures
from echowell.text.model import TextModel

# It is written at most this often, and so seldom that writing takes at most this share of the time.
EVERY_SECONDS, TIME_SHARE = 10.0, 0.05
START = "the model to start from"


class Checkpoint:
    def __init__(
        self, path: modelfile.AnyPath, estimator: Any, updatable: bool, model: TextModel | None, updates: bool
    ) -> None:
        """For a fit of `estimator` that uses the features of `model`, if there is one, or `updates` it."""
        check_writable(path)
        encode(estimator.get_params(deep=False))  # Refuse now any setting that a file cannot hold.
        self._path, self._due = Path(path), time.monotonic() + EVERY_SECONDS
        self._estimator, self._updatable, self._model = estimator, updatable, model
        self._labels = model.classes.labels if model and updates else None
        self._digests = setting_digests(estimator, {"updatable": updatable, START: [not model, self._labels]})

    def resume(self, data: bytes) -> SavedCheckpoint | None:
        """What the file holds, if it exists. Raises unless it is of this fit. `data` is the rows' digest."""
        if not self._path.exists():
            return None
        try:
            saved = modelfile.from_bytes(container.content_of(self._path), self._path)
        except EchowellError as error:
            raise EchowellError(
                f"{self._path} is not a checkpoint, or is damaged: choose another name, or delete it"
            ) from error
        if not isinstance(saved, SavedCheckpoint):
            raise EchowellError(f"{self._path} is a model, not a checkpoint: choose another name")
        if other := "data" if saved.data != data.hex() else self._other_settings(saved):
            raise EchowellError(
                f"the checkpoint {self._path} is of a fit with other {other}: repeat that fit, or delete it"
            )
        return saved

    def offer(self, data: bytes, features: TextFeatures, shards: int, summaries: tuple[Summary, ...]) -> None:
        """Write the summaries of the first `shards`, if a write is due."""
        if (started := time.monotonic()) >= self._due:
            saved = SavedCheckpoint(data.hex(), self._digests, features, shards, summaries)
            modelfile.write(self._path, saved)
            self._due = started + max(EVERY_SECONDS, (time.monotonic() - started) / TIME_SHARE)

    def _other_settings(self, saved: SavedCheckpoint) -> str | None:
        """How the file's settings differ from this fit's, in words, or None."""
        if self._model and fingerprint(encode(self._model.features)) != fingerprint(encode(saved.features)):
            return f"settings ({START})"
        if isinstance(saved.settings, str) and saved.settings == self._digest_of_format_2_or_3():
            return None
        return other_settings(saved.settings, self._digests, self._estimator)

    def _digest_of_format_2_or_3(self) -> str:
        """The one digest that the file would have, if its release had been given this fit."""
        version, tree = container.unpack(self._path.read_bytes(), self._path)
        settings = format_3_settings(self._estimator) | {"updatable": self._updatable}
        if version == 3:
            return fingerprint(_as_format(3, encode([settings, self._model is None, self._labels])))
        # Format 2 also covered the features of a model to start from, and its labels if it is updated.
        features, like, updated = tree["progress"]["fields"]["features"], None, None
        if self._labels is not None:
            updated = {"type": "tuple", "fields": {"items": [features, _as_format(2, encode(self._labels))]}}
        elif self._model:
            like = features
        covered = [*_as_format(2, encode(list(settings.items()))), like, updated]
        text = json.dumps(covered, default=lambda array: hashlib.sha256(array.tobytes()).hexdigest())
        return hashlib.sha256(text.encode()).hexdigest()


def _as_format(version: int, node: Any) -> Any:
    """The tree of some settings, as format 2 or 3 wrote it."""
    if not isinstance(node, dict):
        return [_as_format(version, item) for item in node] if isinstance(node, list) else node
    fields = dict(node)
    if node["part"] == "reservoir":
        fields["settings"] = encode(format_3_settings(decode(node)))
    if version == 3:
        return {name: _as_format(3, value) for name, value in fields.items()}
    if (tag := fields.pop("part")) == "reservoir":
        fields = dict(fields["settings"]["items"], _network=fields["network"])
    for name in fields.keys() & {"shape", "layer_sizes", "activations"}:
        fields[name] = {"part": "tuple", "items": fields[name]}
    kind = tag.title() if tag in ("reservoir", "network") else tag
    return {"type": kind, "fields": {name: _as_format(2, value) for name, value in fields.items()}}
