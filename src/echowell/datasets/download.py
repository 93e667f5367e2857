"""Fetching a public file, and refusing it unless it is the expected one."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from echowell import __version__
from echowell.errors import EchowellError
from echowell.runtime import progress

TIMEOUT_SECONDS = 60
BLOCK_BYTES = 2**18
OTHERWISE = "or put the files in a folder and give that as data_dir (--data-dir)"


class Source(NamedTuple):
    url: str
    sha256: str


def download(source: Source, folder: Path) -> Path:
    """Write the file into `folder`, which the caller discards if this fails."""
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError
    from urllib.request import Request, urlopen

    target, digest = folder / source.url.rpartition("/")[2], hashlib.sha256()
    request = Request(source.url, headers={"User-Agent": f"echowell/{__version__}"})
    try:
        with urlopen(request, timeout=TIMEOUT_SECONDS) as answer, target.open("wb") as file:
            size = answer.length
            with progress.stage(f"Downloading {source.url}", size) as advance:
                while block := answer.read(BLOCK_BYTES):
                    file.write(block)
                    digest.update(block)
                    advance(len(block))
    except HTTPError as error:
        error.close()
        raise _failure(source, f"the server answered {error.code}") from error
    except (URLError, HTTPException, ConnectionError, TimeoutError) as error:
        raise _failure(source, f"the connection failed ({getattr(error, 'reason', error)})") from error
    if size is not None and (received := target.stat().st_size) < size:
        raise _failure(source, f"the connection broke after {received:,} of {size:,} bytes")
    if digest.hexdigest() != source.sha256:
        raise _failure(source, f"its SHA-256 is {digest.hexdigest()}, and should be {source.sha256}")
    return target


def _failure(source: Source, cause: str) -> EchowellError:
    return EchowellError(f"cannot download {source.url}: {cause}. Try again, {OTHERWISE}")
