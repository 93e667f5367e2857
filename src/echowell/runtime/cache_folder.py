"""Where downloads and converted files are kept."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from echowell.errors import EchowellError


def cache_folder(name: str) -> Path:
    """The path of a folder under `ECHOWELL_CACHE`, or else under the user's cache. It may not exist yet."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "echowell")
    return Path(os.environ.get("ECHOWELL_CACHE") or usual, name)


def is_filled(folder: Path) -> bool:
    """Whether the cache has this folder. Unlike `Path.is_dir`, it does not raise where it may not look."""
    return os.access(folder, os.R_OK)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, which then becomes `folder`, whole or not at all.

    Files put beside the one yielded are deleted. If another process fills `folder` first, its files stay.
    Raises an `EchowellError` if the cache cannot be written.
    """
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".", dir=folder.parent)
    except OSError as error:
        raise _unwritable(folder, error) from error
    with scratch:
        try:
            (staged := Path(scratch.name, folder.name)).mkdir()
            yield staged
            staged.rename(folder)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _unwritable(folder, error) from error
            if not folder.is_dir():
                raise


def _unwritable(folder: Path, error: OSError) -> EchowellError:
    return EchowellError(
        f"cannot write to the cache {folder.parent} ({error.strerror}): "
        "set ECHOWELL_CACHE to a folder that can be written"
    )
