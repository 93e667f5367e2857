"""Finding a pretrained model's files: in a folder, in the local cache, or on the Hugging Face hub."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from echowell.errors import EchowellError
from echowell.runtime import progress

Loaded = TypeVar("Loaded")

EXPECTED = "'auto', 'hash', a Hugging Face id or a folder, 'static:' before either, or a file of word vectors"
# Exports to ONNX, and the models that hold the same weights for PyTorch.
ORIGINALS = {"Xenova/all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2"}
MODELS_IN_MEMORY = 3

_loading = threading.RLock()


class UnavailableError(EchowellError):
    """A model's file is not on this machine and could not be downloaded."""


def locate(model: str, filename: str = "config.json") -> tuple[str, str | None]:
    """A folder's absolute path and None, or an id and its revision."""
    if Path(model).is_dir() or Path(model).is_absolute():
        return str(Path(model).resolve()), None
    return model, fetch(model, filename, None).parent.name


def fetch(model: str, filename: str, revision: str | None) -> Path:
    """The local path of one file of a model. The hub is asked only if the cache does not have it."""
    if Path(model).is_absolute():
        path = Path(model, filename)
        if not path.is_file():
            fault = f"folder {model} has no {filename}" if Path(model).is_dir() else f"{model} does not exist"
            raise UnavailableError(f"the embedding {fault}: restore it, or choose another")
        return path

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, filename, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:  # The hub has said before that there is none.
            raise FileNotFoundError
        with progress.stage(f"Downloading {model}/{filename}"):
            return Path(hf_hub_download(model, filename, revision=revision))
    except errors.HFValidationError:
        raise EchowellError(f"embedding must be {EXPECTED}; got {model!r}") from None
    except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
        # The client reports a refusal, such as a proxy's 403, as a lost connection that the refusal caused.
        answer = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        if isinstance(error, errors.RemoteEntryNotFoundError) or type(error) is FileNotFoundError:
            cause = "the model has no such file"
        elif isinstance(answer, errors.HfHubHTTPError):
            cause = f"the hub answered {answer.response.status_code}; check the name and your access"
        else:
            cause = f"the hub is out of reach ({type(error).__name__}); check the connection"
        raise UnavailableError(
            f"cannot download {filename} of the embedding {model}: {cause}. "
            "A model trained with the embedding 'hash' needs no download"
        ) from error


def once_for_files(files: Sequence[Path], load: Callable[..., Loaded], *arguments: Any) -> Loaded:
    """`load(*arguments)`, which is called again only once one of the files has changed."""
    stamps = tuple(
        (path, (status := path.stat()).st_size, status.st_mtime_ns, status.st_ino) for path in files
    )
    with _loading:
        return cast(Loaded, _loaded(stamps, load, arguments))


@lru_cache(maxsize=MODELS_IN_MEMORY)
def _loaded(stamps: object, load: Callable[..., object], arguments: tuple[Any, ...]) -> object:
    return load(*arguments)


def digest(*files: Path) -> str:
    checksum = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(2**20):
                checksum.update(block)
    return checksum.hexdigest()


def check_unchanged(name: str, found: str, expected: str) -> None:
    if found != expected:
        raise EchowellError(f"the embedding {name} has changed since training: restore it, or train again")
