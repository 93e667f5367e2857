"""Pick the columns of texts and labels from the first rows of a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from echowell.data.delimited import name_key, name_keys
from echowell.data.source import quote
from echowell.data.table import COUNTER_NAMES, Table

# The first of each wins over the rest, which are equals.
TEXT_NAMES = (
    *("text", "texts", "sentence", "review", "utterance", "question", "query", "message", "comment"),
    *("content", "body", "tweet", "document", "phrase", "review text", "comment text"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "category", "intent", "sentiment", "target", "topic", "tag"),
    *("polarity", "coarse", "coarse label"),
)
ANSWERS = {"accept", "reject", "ignore", ""}
# A column is taken for the texts only if it holds this many times as much distinct writing as the other.
TEXT_MARGIN = 2
# In more rows than this, a column whose values never repeat cannot be the labels.
MOST_ROWS_WITHOUT_REPEATS = 10

Taken = Collection[int | None]


@dataclass
class Wanted:
    """The columns that the user gave, and those of texts and labels to prefer to the usual names."""

    text: str | None = None
    label: str | None = None
    weight: str | None = None
    group: str | None = None
    preferred: tuple[str | None, str | None] = (None, None)
    is_labelled: bool = False
    passed_over: Sequence[str] = ()
    """The columns that the model was given and did not read. They cannot stand in for its texts."""

    @property
    def text_keys(self) -> set[str]:
        return name_keys(self.text, self.preferred[0], *TEXT_NAMES)

    @property
    def keys(self) -> set[str]:
        """Those of the names that mark a row as the header."""
        others = self.label, self.weight, self.group, self.preferred[1]
        return self.text_keys | name_keys(*others, *LABEL_NAMES)


def pick_text(table: Table, wanted: Wanted) -> int:
    if wanted.text is not None:
        return table.require(wanted.text)
    text = _named_column(table, wanted.preferred[0], TEXT_NAMES, ())
    if text is None:
        text = _guess_text_column(table, _named_column(table, wanted.preferred[1], LABEL_NAMES, ()), ())
    return _checked_text(table, text, wanted)


def _checked_text(table: Table, text: int, wanted: Wanted) -> int:
    if wanted.text is None and name_key(table.names[text]) in name_keys(*wanted.passed_over):
        table.needed("text")
    return text


def pick_labelled(table: Table, wanted: Wanted) -> tuple[int, int, int | None, int | None, int | None]:
    """The columns of texts, labels, weights, groups, and Prodigy's answers to the labels."""
    given = wanted.text, wanted.label, wanted.weight, wanted.group
    text, label, weight, group = (None if column is None else table.require(column) for column in given)
    if text is None:
        text = _named_column(table, wanted.preferred[0], TEXT_NAMES, [label, weight])
    if label is None:
        label = _named_column(table, wanted.preferred[1], LABEL_NAMES, [text, weight, group])
    answer = table.names.index("answer") if "answer" in table.names else None
    if answer is None or not {""} < {"", *table.columns[answer]} <= ANSWERS:
        answer = None
    elif label is None:
        label = table.find("accept")
    if text is None:
        text = _guess_text_column(table, label, [weight, group])
    if label is None:
        label = _guess_label_column(table, [text, weight, group])
    if text == label:
        raise table.source.error(
            f"{quote(table.names[text])} is given for both texts and labels. Choose among {table.listing()}."
        )
    answer = None if answer in (text, label) else answer
    return _checked_text(table, text, wanted), label, weight, group, answer


def _named_column(table: Table, preferred: str | None, usual: Sequence[str], taken: Taken) -> int | None:
    for names in ([preferred] if preferred else [], usual[:1], usual[1:]):
        found = {table.find(name) for name in names} - {None, *taken}
        if len(found) == 1:
            return found.pop()
    return None


def _candidates(table: Table, taken: Taken) -> list[int]:
    return [
        index
        for index, name in enumerate(table.names)
        if index not in taken and name_key(name) not in COUNTER_NAMES and any(table.columns[index])
    ]


def _guess_text_column(table: Table, label: int | None, taken: Taken) -> int:
    writing = {
        index: sum(len(cell) for cell in set(table.columns[index]) if any(map(str.isalpha, cell)))
        for index in _candidates(table, [label, *taken])
    }
    match sorted(filter(writing.get, writing), key=writing.__getitem__):
        case [only]:
            return only
        case [lesser, greater] if label is None and writing[greater] >= TEXT_MARGIN * writing[lesser]:
            return greater
    raise table.source.error(
        f"cannot tell which column holds the texts. Pass --text-column with one of {table.listing()}."
    )


def _guess_label_column(table: Table, taken: Taken) -> int:
    if not any(map(any, table.columns[1:])) and table.names[1:2] in ([], ["2"]):
        raise table.source.error(
            f"there is one column, which begins {quote(table.columns[0][0])}, and so no labels. "
            "Put each text and its label in two columns, split by a comma or a tab."
        )
    rows = len(table.lines)
    match _candidates(table, taken):
        case [only] if rows <= MOST_ROWS_WITHOUT_REPEATS or len(set(table.columns[only])) < rows:
            return only
    raise table.source.error(
        f"cannot tell which column holds the labels. Pass --label-column with one of {table.listing()}."
    )
