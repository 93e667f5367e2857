"""Files with one text a line: TREC's, fastText's and plain text."""

import re

from echowell.data.delimited import SAMPLE_ROWS
from echowell.data.source import Source, quote
from echowell.data.table import Table
from echowell.data.texts.cells import as_cell

TREC_LINE = re.compile(r"(?P<fine>(?P<coarse>[A-Z]+):[a-z_]+)(?:[^\S\t]+(?P<text>[^\t]*))?")
TREC_COLUMNS = ["text", "coarse", "fine"]
TREC_CLASSES = ("ABBR:", "DESC:", "ENTY:", "HUM:", "LOC:", "NUM:")
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?!\S)\s*")
# With a delimiter in it, as in __label__a,"some text", the word is rather two cells of a table.
CLEAR_FASTTEXT_LABEL = re.compile(r'(?<!\S)__label__[^\s,;|"]+(,?)(?!\S)')


def is_trec(source: Source) -> bool:
    """Whether most lines read `COARSE:fine question`."""
    sample = _sample(source)
    # A lone "URGENT:call me" is a text, not a pattern.
    if len(sample) == 1 and not sample[0].startswith(TREC_CLASSES):
        return False
    return sum(bool(TREC_LINE.fullmatch(line)) for line in sample) > len(sample) / 2


def is_fasttext(source: Source, commas: bool) -> bool:
    """Whether most lines hold a word `__label__name`, which may end in a comma if `commas` is set."""
    found = [CLEAR_FASTTEXT_LABEL.findall(line) for line in _sample(source)]
    return sum(bool(ends) if commas else "" in ends for ends in found) >= max(1, len(found) / 2)


def trec_table(block: Source) -> Table:
    rows = {}
    for number, line in block.numbered():
        if match := TREC_LINE.fullmatch(line.strip()):
            rows[number] = [match[name] or "" for name in TREC_COLUMNS]
        elif line.strip():
            raise block.error(f"{quote(line)} has no label. Write it as 'COARSE:fine question'.", number)
    return Table.of_rows(block, TREC_COLUMNS, rows, delimiter=None)


def fasttext_table(block: Source) -> Table:
    rows = {}
    for number, line in block.numbered():
        parts = FASTTEXT_LABEL.split(line)
        own = list(dict.fromkeys(parts[1::2]))
        rows[number] = ["".join(parts[::2]).strip(), as_cell(own) if len(own) > 1 else "".join(own)]
    return Table.of_rows(block, ["text", "label"], rows, delimiter=None)


def plain_table(block: Source) -> Table:
    if block.first_line == 1 and all("\t" in line for line in block.lines):
        block.warn("every line holds a tab but was read as one text; --text-column picks a column", [1])
    return Table.of_rows(
        block, ["text"], {at: [line.strip()] for at, line in block.numbered()}, delimiter=None
    )


def _sample(source: Source) -> list[str]:
    return [line.strip() for line in source.lines[:SAMPLE_ROWS] if line.strip()]
