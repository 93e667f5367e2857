"""Finding a pretrained model's files: in a folder, in the local cache, or on the Hugging Face hub."""

from pathlib import Path

from echowell import progress
from echowell.errors import EchowellError


class UnavailableError(EchowellError):
    """A model is not on this machine and could not be downloaded."""


def fetch(model: str, filename: str, revision: str | None) -> Path:
    """The local path of one file of a model. The hub is asked only if the cache does not have it."""
    if Path(model).is_absolute():
        path = Path(model, filename)
        if not path.is_file():
            raise EchowellError(
                f"the embedding folder {model} has no {filename}: restore it, or choose another"
            )
        return path

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(model, filename, revision=revision), str):
            return Path(cached)
        with progress.stage(f"Downloading {model}/{filename}"):
            return Path(hf_hub_download(model, filename, revision=revision))
    except errors.HFValidationError:
        raise EchowellError(
            f"embedding must be 'hash', a Hugging Face id or a folder; got {model!r}"
        ) from None
    except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
        # The client reports a refusal, such as a proxy's 403, as a lost connection that the refusal caused.
        answer = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        if isinstance(error, errors.RemoteEntryNotFoundError):
            cause = "the model has no such file, and only encoders exported to ONNX can be used"
        elif isinstance(answer, errors.HfHubHTTPError):
            cause = f"the hub answered {answer.response.status_code}; check the name and your access"
        else:
            cause = f"the hub is out of reach ({type(error).__name__}); check the connection"
        raise UnavailableError(
            f"cannot download {filename} of the embedding {model}: {cause}. "
            "A model trained with the embedding 'hash' needs no download"
        ) from error
