"""Read texts, with labels for training or without them for prediction, a few thousand rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from echowell.data.opening import Paths
from echowell.data.source import DEFAULTS, Notes, ReadOptions, quote
from echowell.data.table import Table
from echowell.data.texts.cells import BATCH_ROWS, NULL
from echowell.data.texts.column_choice import Wanted, pick_labelled, pick_text
from echowell.data.texts.formats import stream_tables
from echowell.data.texts.label_cells import Label, note_slips, read_labels, read_weight
from echowell.errors import EchowellError


@dataclass(frozen=True)
class LabelledTexts:
    """A label, or a tuple of labels, for each text, and the names of the columns that they came from."""

    texts: list[str]
    labels: list[Label]
    text_column: str
    label_column: str
    weights: list[float] | None = None
    groups: list[str] | None = None
    columns: list[tuple[str, str | None]] = field(default_factory=list, compare=False)
    """Every column of the file with its role: text, label, weight, group, answer, or None if left out."""
    table: Table | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Texts:
    """Texts, and the rows of the input that they stand in."""

    texts: list[str]
    text_column: str
    table: Table


def stream_labelled_texts(
    paths: Paths,
    text_column: str | None = None,
    label_column: str | None = None,
    *,
    preferred: tuple[str, str] | None = None,
    label_separator: str | None = None,
    weight_column: str | None = None,
    group_column: str | None = None,
    options: ReadOptions = DEFAULTS,
    notes: Notes | None = None,
) -> Iterator[LabelledTexts]:
    """Read files, patterns, a folder of classes or standard input ("-"), in pieces that are never empty.

    A column is given by name or by number from 1. Otherwise it is the one named in `preferred` (the text
    and label columns that a model was trained with), one with a usual name, or the evident one of two.
    The rules that gave warnings, such as those that skipped rows, are also left in `notes`.
    """
    if label_separator == "":
        raise EchowellError("--label-separator is empty: give the mark between labels, such as '|'")
    wanted = Wanted(text_column, label_column, weight_column, group_column, preferred or (None, None), True)
    spellings, has_labels = dict[str, str](), False
    for table, is_first in stream_tables(paths, wanted, options, Notes() if notes is None else notes):
        if is_first:
            text, label, weight, group, answer = pick_labelled(table, wanted)
            names = table.names[text], table.names[label]
            roles = {answer: "answer", group: "group", weight: "weight", label: "label", text: "text"}
            if not (wanted.preferred[0] or any(map(str.isdigit, names))):
                wanted.preferred = names  # For the later files.
            if not any(table.columns[text]):
                table.source.warn(f"every text in column {quote(names[0])} is empty", table.lines)
        if answer is not None:
            is_accepted = [cell == "accept" for cell in table.columns[answer]]
            table = table.only(is_accepted, "rows without 'accept' in column 'answer' were skipped")
        table, labels = read_labels(table, label, label_separator)
        note_slips(table, labels, spellings)
        nulls = [line for line, cell in zip(table.lines, table.columns[text], strict=True) if cell is NULL]
        table.source.warn(f"rows with no value in column {quote(names[0])} were read as empty texts", nulls)
        for part in _parts(len(labels)):
            has_labels = True
            yield LabelledTexts(
                [str(table.columns[text][row]) for row in part],
                [labels[row] for row in part],
                *names,
                None if weight is None else [read_weight(table, weight, row) for row in part],
                None if group is None else [str(table.columns[group][row]) for row in part],
                [(name, roles.get(index)) for index, name in enumerate(table.names)],
                replace(table.take(part), source=replace(table.source, text="")),
            )
    if not has_labels:
        raise table.source.error(
            f"no row has a label in column {quote(names[1])}. Add the labels, or pass another --label-column."
        )


def stream_texts(
    paths: Paths,
    text_column: str | None = None,
    *,
    preferred: tuple[str, str] | None = None,
    options: ReadOptions = DEFAULTS,
) -> Iterator[Texts]:
    """Read the formats of `stream_labelled_texts`, labelled or not, or plain text with one text a line."""
    wanted = Wanted(text_column, preferred=preferred or (None, None))
    for table, is_first in stream_tables(paths, wanted, options, Notes()):
        if is_first:
            text = pick_text(table, wanted)
        for rows in map(table.take, _parts(len(table.lines))):
            yield Texts(list(map(str, rows.columns[text])), table.names[text], rows)


def _parts(rows: int) -> Iterator[range]:
    """Ranges of even size, so that no piece is left with a few rows."""
    count = -(-rows // BATCH_ROWS)
    return (range(*ends) for ends in pairwise(rows * part // max(count, 1) for part in range(count + 1)))
