"""What the embeddings that are read from files share: they can be found elsewhere, and bundled."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

from echowell.errors import EchowellError
from echowell.runtime import devices, unpacking
from echowell.text.embeddings.hub import MODELS_IN_MEMORY, UnavailableError

Loaded = TypeVar("Loaded")
REPOINT = "name the copy with --embedding, or load(path, embedding=...)"


@dataclass(frozen=True)
class Pretrained(ABC, Generic[Loaded]):
    """An embedding that is read from files. Wherever the files are found, their checksum must agree."""

    location: str | None = field(default=None, kw_only=True, compare=False)
    """The path of a copy of the files, which is read instead of the origin while it exists."""

    @property
    @abstractmethod
    def origin(self) -> tuple[str, str | None]:
        """The id and revision, or the path and None, from which the embedding was read in training."""

    @property
    def source(self) -> tuple[str, str | None]:
        """The id and revision, or the path and None, from which the embedding is read now."""
        return (self.location, None) if self.location and Path(self.location).exists() else self.origin

    @property
    def is_bundled(self) -> bool:
        return self.location is not None and unpacking.is_unpacked(self.location)

    @abstractmethod
    def _open(self) -> Loaded:
        """Load the files at `source`. Raises `EchowellError` unless their checksum agrees."""

    @abstractmethod
    def bundled(self) -> tuple[Self, dict[str, bytes]]:
        """The embedding to save in a bundle, and the files that make a folder a copy of it."""

    def loaded(self) -> Loaded:
        if self.is_bundled:
            return cast(Loaded, _kept(self, self.location, devices.current()))
        try:
            return self._open()
        except UnavailableError as error:
            raise type(error)(f"{error}. {self.what_to_copy()}. Or save the model with --bundle") from error

    def at(self, path: Path) -> Self:
        """The same embedding, read from this copy. Raises `EchowellError` if it is not a true copy."""
        if not path.exists():
            raise EchowellError(f"there is no embedding at {path}: check the path")
        moved = replace(self, location=str(path.resolve()))
        moved._open()
        return moved

    def describe(self) -> dict[str, Any]:
        fields = vars(self)
        facts = {
            "embedding_revision": self.origin[1],
            "embedding_checksum": fields.get("checksum") or fields["digest"],
            "embedding_location": None if self.is_bundled else self.location,
            "bundled": self.is_bundled,
        }
        return {name: fact for name, fact in facts.items() if fact is not None}

    def what_to_copy(self) -> str:
        name, revision = self.origin
        place = f"~/.cache/huggingface/hub/models--{name.replace('/', '--')}/snapshots/{revision}"
        what = f"{place} (following its links)" if revision else name
        return f"Copy {what} from the machine that trained the model, and {REPOINT}"


@lru_cache(maxsize=MODELS_IN_MEMORY)
def _kept(embedding: Pretrained[Any], location: str, device: Any) -> Any:
    """A bundle's files are read only once, since the system may clear them away under an old process."""
    return embedding._open()
