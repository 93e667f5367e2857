"""Keep users' text inert in what we write: no formula for a spreadsheet, no command for a terminal."""

import re
from collections.abc import Iterable, Sequence

SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"
# A text's own apostrophes get one more, so that reading can take exactly one away.
FORMULA = re.compile(rf"'*\s*{SIGN}")
# A spreadsheet may split a line at semicolons or tabs, whatever its delimiter is.
INNER_FORMULA = re.compile(rf"([;\t])('* *{SIGN})")
INNER_ESCAPE = re.compile(rf"([;\t])'('* *{SIGN})")
ESCAPE = re.compile(rf"'\s*{SIGN}")
# Signs alone and plain numbers are not calculated.
HARMLESS = re.compile(r"[-+]+|[-+](?:\d[\d.,]*|\.\d+)(?:[eE][-+]?\d+)?%?")
# In cells with a NUL on either side: one that begins with a sign, and is no plain negative number.
SUSPECT = re.compile(rf"\0(?!-\d[\d.]*\0){FORMULA.pattern}")
# The other C1 controls start no sequence, and are common in text that was once Windows-1252.
SEQUENCE_STARTS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\x90\x98\x9b\x9d-\x9f]")
# With the marks that reorder or break a line.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def no_formula(cell: str) -> str:
    """With an apostrophe before what a spreadsheet would calculate."""
    cell = INNER_FORMULA.sub(r"\1'\2", cell) if ";" in cell or "\t" in cell else cell
    return "'" + cell if FORMULA.match(cell) and not HARMLESS.fullmatch(cell) else cell


def no_formulas(cells: Sequence[str]) -> Iterable[str]:
    """`no_formula` for a column. Most columns have nothing to escape, which one search shows."""
    text = "\0".join(["", *cells, ""])
    return map(no_formula, cells) if ";" in text or "\t" in text or SUSPECT.search(text) else cells


def restored(cell: str) -> str:
    """The cell as it was before `no_formula`."""
    is_escaped = cell.startswith("'") and FORMULA.match(cell) and not HARMLESS.fullmatch(cell[1:])
    return INNER_ESCAPE.sub(r"\1\2", cell[1:] if is_escaped else cell)


def no_sequences(text: str) -> str:
    """With what a terminal would obey spelled out, as in `\\x1b`. Tabs and line feeds stay."""
    return SEQUENCE_STARTS.sub(_spelled, text)


def printable(text: str) -> str:
    """On one line, with every control character spelled out."""
    return CONTROLS.sub(_spelled, text)


def _spelled(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]
