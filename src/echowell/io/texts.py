"""Read texts, with labels for training or without them for prediction."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from echowell.io.rows import name_key, name_keys
from echowell.io.source import Source, quote, read_source
from echowell.io.table import COUNTER_NAMES, Table
from echowell.io.text_table import is_trec, read_text_table, starts_with_header

# The first of each wins over the rest, which are equals.
TEXT_NAMES = (
    *("text", "texts", "sentence", "review", "utterance", "question", "query", "message", "comment"),
    *("content", "body", "tweet", "document", "phrase", "review text", "comment text"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "category", "intent", "sentiment", "target", "topic", "tag"),
    *("polarity", "coarse", "coarse label"),
)
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
# A column is taken for the texts only if it holds this many times as much distinct writing as the other.
TEXT_MARGIN = 2
# In more rows than this, a column whose values never repeat cannot be the labels.
MOST_ROWS_WITHOUT_REPEATS = 10


@dataclass(frozen=True)
class LabelledTexts:
    """One label for each text, and the names of the columns that they came from."""

    texts: list[str]
    labels: list[str]
    text_column: str
    label_column: str


def read_labelled_texts(
    path: str | Path,
    text_column: str | None = None,
    label_column: str | None = None,
    *,
    preferred: tuple[str, str] | None = None,
) -> LabelledTexts:
    """Read a CSV, TSV or TREC file, or standard input for "-".

    A column is given by name or by number from 1. Otherwise it is the one named in `preferred` (the text
    and label columns that a model was trained with), one with a usual name, or the evident one of two.
    """
    preferred_text, preferred_label = preferred or (None, None)
    names = name_keys(text_column, label_column, preferred_text, preferred_label, *TEXT_NAMES, *LABEL_NAMES)
    table = read_text_table(read_source(path), names)
    text = None if text_column is None else table.require(text_column)
    label = None if label_column is None else table.require(label_column)
    if text is None:
        text = _named_column(table, preferred_text, TEXT_NAMES, taken=label)
    if label is None:
        label = _named_column(table, preferred_label, LABEL_NAMES, taken=text)
    if text is None:
        text = _guess_text_column(table, label)
    if label is None:
        label = _guess_label_column(table, text)
    if text == label:
        raise table.source.error(
            f"{quote(table.names[text])} is given for both texts and labels. Choose among {table.listing()}."
        )
    _check_labels(table, label, text)
    if not any(table.columns[text]):
        table.source.warn(f"every text in column {quote(table.names[text])} is empty", table.lines)
    return LabelledTexts(table.columns[text], table.columns[label], table.names[text], table.names[label])


def read_texts(
    path: str | Path, text_column: str | None = None, *, preferred: tuple[str, str] | None = None
) -> list[str]:
    """Read the formats of `read_labelled_texts`, labelled or not, or plain text with one text a line."""
    source = read_source(path)
    preferred_text, preferred_label = preferred or (None, None)
    text_names = name_keys(text_column, preferred_text, *TEXT_NAMES)
    is_table = source.suffix in TABLE_SUFFIXES or starts_with_header(source, text_names) or is_trec(source)
    if text_column is None and not is_table:
        return _plain_texts(source)
    table = read_text_table(source, text_names | name_keys(preferred_label, *LABEL_NAMES))
    if text_column is not None:
        return table.columns[table.require(text_column)]
    text = _named_column(table, preferred_text, TEXT_NAMES, taken=None)
    if text is None:
        text = _guess_text_column(table, _named_column(table, preferred_label, LABEL_NAMES, taken=None))
    return table.columns[text]


def _plain_texts(source: Source) -> list[str]:
    if all("\t" in line for line in source.lines):
        rule = "every line holds a tab but was read as one text; pass --text-column to pick a column"
        source.warn(rule, range(1, len(source.lines) + 1))
    return [line.strip() for line in source.lines]


def _named_column(table: Table, preferred: str | None, usual: Sequence[str], taken: int | None) -> int | None:
    for names in ([preferred] if preferred else [], usual[:1], usual[1:]):
        found = {table.find(name) for name in names} - {None, taken}
        if len(found) == 1:
            return found.pop()
    return None


def _candidates(table: Table, taken: int | None) -> list[int]:
    return [
        index
        for index, name in enumerate(table.names)
        if index != taken and name_key(name) not in COUNTER_NAMES and any(table.columns[index])
    ]


def _guess_text_column(table: Table, label: int | None) -> int:
    writing = {
        index: sum(len(cell) for cell in set(table.columns[index]) if any(map(str.isalpha, cell)))
        for index in _candidates(table, label)
    }
    match sorted(filter(writing.get, writing), key=writing.__getitem__):
        case [only]:
            return only
        case [lesser, greater] if label is None and writing[greater] >= TEXT_MARGIN * writing[lesser]:
            return greater
    raise table.source.error(
        f"cannot tell which column holds the texts. Pass --text-column with one of {table.listing()}."
    )


def _guess_label_column(table: Table, text: int) -> int:
    if len(table.names) == 1:
        raise table.source.error(
            f"there is one column, which begins {quote(table.columns[0][0])}, and so no labels. "
            "Put each text and its label in two columns, split by a comma or a tab."
        )
    rows = len(table.lines)
    match _candidates(table, text):
        case [only] if rows <= MOST_ROWS_WITHOUT_REPEATS or len(set(table.columns[only])) < rows:
            return only
    raise table.source.error(
        f"cannot tell which column holds the labels. Pass --label-column with one of {table.listing()}."
    )


def _check_labels(table: Table, label: int, text: int) -> None:
    """Refuse a missing label, and point out labels that look like slips of the pen."""
    labels = table.columns[label]
    if "" in labels:
        row = labels.index("")
        raise table.source.error(
            f"{quote(table.columns[text][row])} has no label in column {quote(table.names[label])}. "
            "Add one or delete the row.",
            table.lines[row],
        )
    commonest: dict[str, str] = {}
    slips = {}
    for spelling, _ in Counter(labels).most_common():
        usual = commonest.setdefault(unicodedata.normalize("NFKC", spelling).casefold().rstrip("."), spelling)
        if usual != spelling:
            slips[spelling] = f"{quote(spelling)} and {quote(usual)}"
    table.source.warn(
        f"labels that differ only in spelling were kept apart: {'; '.join(slips.values())}",
        [line for line, spelling in zip(table.lines, labels, strict=True) if spelling in slips],
    )
