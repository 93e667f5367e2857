"""Read texts, with labels for training or without them for prediction, a few thousand rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from echowell.errors import EchowellError
from echowell.io.opening import Paths
from echowell.io.source import DEFAULTS, ReadOptions, quote
from echowell.io.table import Table
from echowell.io.texts.cells import BATCH_ROWS, NULL
from echowell.io.texts.column_choice import Wanted, pick_labelled, pick_text
from echowell.io.texts.formats import find_files, stream_tables
from echowell.io.texts.label_cells import Label, Spellings, read_labels, read_weight


@dataclass(frozen=True)
class LabelledTexts:
    """A label, or a tuple of labels, for each text, and the names of the columns that they came from."""

    texts: list[str]
    labels: list[Label]
    text_column: str
    label_column: str
    weights: list[float] | None = None
    groups: list[str] | None = None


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
) -> Iterator[LabelledTexts]:
    """Read files, patterns, a folder of classes or standard input ("-"), in pieces that are never empty.

    A column is given by name or by number from 1. Otherwise it is the one named in `preferred` (the text
    and label columns that a model was trained with), one with a usual name, or the evident one of two.
    """
    if label_separator == "":
        raise EchowellError("--label-separator is empty: give the mark between labels, such as '|'")
    wanted = Wanted(text_column, label_column, weight_column, group_column, preferred or (None, None))
    spellings, has_labels = Spellings(), False
    for path in find_files(paths):
        tables = stream_tables(path, wanted, options, may_be_plain=False)
        first = next(tables)
        text, label, weight, group = pick_labelled(first, wanted)
        wanted = _following(wanted, first.names[text], first.names[label])
        if not any(first.columns[text]):
            first.source.warn(f"every text in column {quote(first.names[text])} is empty", first.lines)
        for table in chain([first], tables):
            labels = read_labels(table, label, label_separator)
            spellings.add(table, labels)
            has_labels = has_labels or any(own is not None for own in labels)
            yield from _labelled_pieces(table, labels, text, label, weight, group)
    if not has_labels:
        raise first.source.error(
            f"no row has a label in column {quote(first.names[label])}. "
            "Add the labels, or pass another --label-column."
        )
    spellings.warn_of_slips()


def stream_texts(
    paths: Paths,
    text_column: str | None = None,
    *,
    preferred: tuple[str, str] | None = None,
    options: ReadOptions = DEFAULTS,
) -> Iterator[Texts]:
    """Read the formats of `stream_labelled_texts`, labelled or not, or plain text with one text a line."""
    wanted = Wanted(text_column, preferred=preferred or (None, None))
    for path in find_files(paths):
        text = None
        for table in stream_tables(path, wanted, options, may_be_plain=True):
            text = pick_text(table, wanted) if text is None else text
            for part in _parts(len(table.lines)):
                columns = [column[part] for column in table.columns]
                rows = replace(table, columns=columns, lines=table.lines[part])
                yield Texts(_plain(columns[text]), table.names[text], rows)


def _labelled_pieces(
    table: Table, labels: list[Label | None], text: int, label: int, weight: int | None, group: int | None
) -> Iterator[LabelledTexts]:
    missing = [row for row, own in enumerate(labels) if own is None]
    table.source.warn(
        f"rows with no label in column {quote(table.names[label])} were skipped",
        [table.lines[row] for row in missing if any(column[row] for column in table.columns)],
    )
    kept = [row for row, own in enumerate(labels) if own is not None]
    found, texts = [own for own in labels if own is not None], table.columns[text]
    table.source.warn(
        f"rows with no value in column {quote(table.names[text])} were read as empty texts",
        [table.lines[row] for row in kept if texts[row] is NULL],
    )
    for part in _parts(len(kept)):
        yield LabelledTexts(
            _plain([texts[row] for row in kept[part]]),
            found[part],
            table.names[text],
            table.names[label],
            None if weight is None else [read_weight(table, weight, row) for row in kept[part]],
            None if group is None else _plain([table.columns[group][row] for row in kept[part]]),
        )


def _following(wanted: Wanted, text: str, label: str) -> Wanted:
    """Later files prefer the first one's columns, where those have names."""
    if wanted.preferred[0] or text.isdigit() or label.isdigit():
        return wanted
    return replace(wanted, preferred=(text, label))


def _parts(rows: int) -> Iterator[slice]:
    """Slices of even size, so that no piece is left with a few rows."""
    count = -(-rows // BATCH_ROWS)
    return (slice(*ends) for ends in pairwise(rows * part // max(count, 1) for part in range(count + 1)))


def _plain(cells: list[str]) -> list[str]:
    """Without the values that typed cells carry."""
    return list(map(str, cells))
