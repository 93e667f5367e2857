"""Run each tutorial, print what it prints, and put the pictures that it draws in docs/pictures."""

import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

DOCS = Path(__file__).resolve().parent

with tempfile.TemporaryDirectory() as folder, chdir(folder):
    shutil.copytree(DOCS.parent / "examples", "examples")
    for page in sorted(DOCS.glob("tutorials/*.md")):
        print(f"\n{page.name}")
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)), {})
    for picture in Path().glob("*.png"):
        shutil.copy(picture, DOCS / "pictures")
