"""Finding a pretrained model's files: in a folder or a bundle, in the local cache, or on the hub."""

import errno
import hashlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

from echowell.errors import EchowellError
from echowell.runtime import devices, progress, unpacking

Loaded = TypeVar("Loaded")

EXPECTED = "'auto', 'hash', a Hugging Face id or a folder, 'static:' before either, or a file of word vectors"
# Exports to ONNX, and the models that hold the same weights for PyTorch.
ORIGINALS = {"Xenova/all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2"}
MODELS_IN_MEMORY = 3
RENEWAL_SECONDS = 3
CANNOT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENOSPC, errno.EDQUOT)
REPOINT = "name the copy with --embedding, or load(path, embedding=...)"

_loading = threading.RLock()


class UnavailableError(EchowellError):
    """A model's file is not on this machine and could not be downloaded."""


class NoSuchFileError(UnavailableError):
    """The model does not have the file, or the hub is switched off and the cache does not have it."""


def locate(model: str, filename: str = "config.json") -> tuple[str, str | None]:
    """A folder's absolute path and None, or an id and the commit at which `filename` was found.

    An id may end in "@" and a commit, tag or branch. The hub is asked where a branch is now, if in reach.
    """
    if Path(model).is_dir() or Path(model).is_absolute():
        return str(Path(model).resolve()), None
    model, _, pinned = model.partition("@")
    return model, fetch(model, filename, pinned or None, renew=True).parent.name


def fetch(model: str, filename: str, revision: str | None, renew: bool = False) -> Path:
    """The local path of one file of a model. The hub is asked only to `renew` it, or if it is not cached."""
    if Path(model).is_absolute():
        path = Path(model, filename)
        if not path.is_file():
            fault = f"folder {model} has no {filename}" if Path(model).is_dir() else f"{model} does not exist"
            raise NoSuchFileError(f"the embedding {fault}: restore it, or choose another")
        return path

    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    if "HF_HUB_DISABLE_TELEMETRY" not in os.environ:  # The client reads that only as it is imported.
        constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        cached = try_to_load_from_cache(model, filename, revision=revision)
        if renew and cached is not None:
            with suppress(Exception):  # The cache will do.
                cached = hf_hub_download(model, filename, revision=revision, etag_timeout=RENEWAL_SECONDS)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:  # The hub has said before that there is none.
            raise FileNotFoundError
        with progress.stage(f"Downloading {model}/{filename}"):
            return Path(hf_hub_download(model, filename, revision=revision))
    except errors.HFValidationError:
        raise EchowellError(f"embedding must be {EXPECTED}; got {model!r}") from None
    except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
        raise _download_error(model, filename, error) from error


def _download_error(model: str, filename: str, error: Exception) -> UnavailableError:
    from huggingface_hub import constants, errors

    # The client reports a refusal, such as a proxy's 403, as a lost connection that the refusal caused.
    answer = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
    status = answer.response.status_code if isinstance(answer, errors.HfHubHTTPError) else None
    is_absent = status == 404 or constants.HF_HUB_OFFLINE
    if isinstance(error, OSError) and error.errno in CANNOT_WRITE:
        cause = (
            f"cannot write to the cache {constants.HF_HUB_CACHE} ({error.strerror}); "
            "set HF_HOME, or HF_HUB_CACHE if you use it, to a folder that can be written"
        )
    elif isinstance(error, errors.RemoteEntryNotFoundError) or type(error) is FileNotFoundError:
        is_absent, cause = True, "the model has no such file"
    elif status:
        cause = f"the hub answered {status}; check the name, any revision and your access"
    else:
        cause = (
            f"the hub is out of reach ({type(error).__name__}); check the connection. "
            "With HF_HUB_OFFLINE=1, only the files that are already here are used"
        )
    return (NoSuchFileError if is_absent else UnavailableError)(
        f"cannot download {filename} of the embedding {model}: {cause}. "
        "A model trained with the embedding 'hash' needs no download"
    )


def once_for_files(files: Sequence[Path], load: Callable[..., Loaded], *arguments: Any) -> Loaded:
    """The result of `load(*arguments)`, which is kept in memory until one of the files changes."""
    stamps = tuple((path, (own := path.stat()).st_size, own.st_mtime_ns, own.st_ino) for path in files)
    with _loading:
        return cast(Loaded, _loaded(stamps, load, arguments))


@lru_cache(maxsize=MODELS_IN_MEMORY)
def _loaded(stamps: object, load: Callable[..., object], arguments: tuple[Any, ...]) -> object:
    return load(*arguments)


def digest(*files: Path) -> str:
    """The SHA-256 of the files' contents, one after another."""
    checksum = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: checksum)
    return checksum.hexdigest()


@dataclass(frozen=True)
class Pretrained(ABC, Generic[Loaded]):
    """An embedding that is read from files. Wherever the files are found, their checksum must agree."""

    location: str | None = field(default=None, kw_only=True, compare=False)
    """The path of a copy of the files, which is read instead of the origin while it exists."""

    @property
    def origin(self) -> tuple[str, str | None]:
        """The id and revision, or the path and None, from which the embedding was read in training."""
        fields = vars(self)
        return fields.get("model") or fields["name"], fields.get("revision")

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

    def _check_unchanged(self, saved: str, *found: str) -> None:
        if saved not in found:
            raise EchowellError(
                f"the embedding {self.source[0]} has changed since training, or is another one: its "
                "checksum differs. Restore it, or train again"
            )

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
