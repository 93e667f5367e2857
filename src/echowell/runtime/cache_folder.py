"""Where downloads and converted files are kept."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """A folder under `ECHOWELL_CACHE`, or else under the user's cache. All of it can be made again."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "echowell")
    folder = Path(os.environ.get("ECHOWELL_CACHE") or usual, name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
