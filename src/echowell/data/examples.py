"""Texts or recordings in pieces, and the account of what was read."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np

from echowell.arrays import Array, Integers
from echowell.data.cells import spelling_key, undressed
from echowell.data.delimited import name_key
from echowell.data.schema import Schema
from echowell.data.source import Notes, quote, some
from echowell.data.table import COUNTER_NAMES, Table
from echowell.errors import EchowellError, tell, warn
from echowell.runtime.limits import MOST_CLASSES
from echowell.runtime.shards import OnDisk

Cell = str | float | None
Kind = Literal["text", "category", "number"]

# A model remembers this many pieces of its data, of up to 4,096 rows each, to know them again.
MOST_CHECKSUMS = 1000
# More different sets of labels than this are not counted, as they would fill the memory.
MOST_LABELS = 100_000
# Ratings from 1 to 10 are commonly learnt as classes.
MOST_RATINGS = 10
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
SEPARATORS = "#|;,+/"
SKIPPED, NOT_CHOSEN = " were skipped", "not chosen for the texts or the labels"


class Row(str):
    """A row of a text model's table. It is a string, so that it is hashed and sharded as any text is."""

    cells: Mapping[str, Cell]
    kinds: Mapping[str, Kind]
    """The kinds of the columns that the user has stated."""

    @classmethod
    def of(cls, cells: Mapping[str, Cell], kinds: Mapping[str, Kind] | None = None) -> Self:
        row = cls(" | ".join(spelt(cells[name]) for name in sorted(cells)))
        row.cells, row.kinds = cells, kinds or {}
        return row


def spelt(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    return "" if cell is None else f"{cell:.15g}"


@dataclass(frozen=True)
class Piece:
    """Some texts, some whole recordings, or the steps of one recording. The lists have an entry for each."""

    schema: Schema
    inputs: Any
    labels: Any = None
    """None if the data was read for prediction. A step that has no label has None."""
    table: Table | None = None
    """The rows of the texts, the names of the recordings, or the whole file that the steps are from."""
    weights: list[float] | None = None
    groups: list[str] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    """Why columns were left out, where the reader knows."""
    skipped: list[str] | None = None
    """The first cell of each line of a UCR table that was read for prediction."""

    name: str = ""
    """The name of the recording that these steps are from. Pieces of the same name continue each other."""
    times: Sequence[str] | None = None
    instants: Any = None
    """The times as numbers or dates, if they are in a known form."""
    rows: Integers = field(default_factory=lambda: np.zeros(1, int))
    """Where the steps are in `table`."""

    def checksum(self) -> str:
        """The same whenever the same rows are read, whatever the file is called."""
        digest = hashlib.sha256(repr(list(self.labels)).encode())
        for each in self.inputs:
            digest.update(each.encode() if isinstance(each, str) else each.tobytes())
        return digest.hexdigest()[:16]

    def hashes(self) -> list[int]:
        """For each text or recording, a hash that its copies and near copies share within this process."""
        return [hash(undressed(each) if isinstance(each, str) else each.tobytes()) for each in self.inputs]


def in_file_order(pieces: Iterable[Piece], answer: Callable[[Piece], Array]) -> Iterator[tuple[Piece, Array]]:
    """For each file, its first recording and the answers for the steps of all, in the order of its rows."""
    for first in (pieces := iter(pieces)):
        group, rows = [first], len(first.table.lines) if first.table else 0
        left = rows - len(first.inputs)
        while left > 0:
            group.append(next(pieces))
            left -= len(group[-1].inputs)
        answers = np.concatenate(list(map(answer, group)))
        if rows > 1:
            answers = answers[np.argsort(np.concatenate([piece.rows for piece in group]))]
        yield first, answers


class Examples:
    """Texts or recordings, as `Data.read` gives them. They are read as they are used, and so only once.

    Attributes:
        schema: What the data holds.
        rows: How many texts, recordings or steps have been read so far.
    """

    def __init__(self, pieces: Iterator[Piece], files: list[str], notes: Notes) -> None:
        first = next(pieces)
        self.schema, self.rows = first.schema, 0
        self._files, self._notes = files, notes
        self._roles: dict[str, str] = {}
        self._left_out: dict[str, str] = {}
        self._labels = Counter[Any]()
        self._usual: dict[str, str] = {}
        self._pieces: Iterable[Piece] = self._counted(map(self._respelt, chain([first], pieces)))

    def __iter__(self) -> Iterator[Piece]:
        return iter(self._pieces)

    def stored(self) -> Self:
        """Read it all now, so that any fault shows, and keep it to be used again. Texts go to disk."""
        if isinstance(self._pieces, Iterator):
            self._pieces = (OnDisk if self.schema.reads_texts else list)(self._pieces)
        return self

    def beginnings(self, steps: float) -> "Examples":
        """The first steps of each recording: this many, or below 1 this share of them."""

        def cut(piece: Piece) -> Piece:
            count = steps * len(piece.inputs) if steps < 1 else steps
            return replace(piece, inputs=piece.inputs[: round(count)])

        return Examples(map(cut, self), self._files, Notes())

    def for_training(self, is_new: bool = True) -> Iterator[Piece]:
        """The pieces. After the last, they are accounted for, and a new model's doubtful labels refused."""
        yield from self
        self._announce()
        if is_new and "labels" not in self.schema.literal and (doubt := self._doubt_of_labels()):
            raise EchowellError(f"{doubt}. To learn the labels as they are written, pass --literal 'labels'")

    def joined(self, announce: bool = True) -> tuple[list[Any], list[Any]]:
        """All the inputs and their labels. For a model of steps, each entry is one recording's."""
        pieces = list(self.for_training() if announce else self)
        if self.schema.reads_steps:
            return [piece.inputs for piece in pieces], [piece.labels for piece in pieces]
        labels = [each for piece in pieces if piece.labels is not None for each in piece.labels]
        return [each for piece in pieces for each in piece.inputs], labels

    def summary(self) -> dict[str, Any]:
        """How the data was read, as `train --json` shows it under "understood"."""
        counts = self._notes.counts()
        is_multilabel = any(isinstance(each, frozenset) for each in self._labels)
        return {
            "files": self._files,
            "columns": self._roles,
            "columns_left_out": self._left_out,
            "rows": self.rows,
            "rows_skipped": {rule.removesuffix(SKIPPED): counts[rule] for rule in counts if SKIPPED in rule},
        } | ({"multilabel": is_multilabel, "classes": len(self._classes())} if self._labels else {})

    def warn_if_unlearnt(self, accuracy: float | None) -> None:
        """Warn if a held-out accuracy is no better than that of always giving the commonest label."""
        if accuracy is not None and self._labels:
            share = max(self._labels.values()) / self._labels.total()
            if accuracy <= share + 1e-6:
                warn(
                    f"the held-out accuracy, {accuracy:.1%}, is no better than the {share:.1%} of always "
                    "giving the commonest label. Check the columns and the labels, or add rows"
                )

    def _respelt(self, piece: Piece) -> Piece:
        """With each label in the commonest spelling of its first piece. Python's own values stay exact."""
        is_exact = not piece.table or piece.table.source.is_frame or "spellings" in piece.schema.literal
        if is_exact or not piece.labels or self.schema.learns_numbers:
            return piece
        names = Counter(chain(*(own if isinstance(own, tuple) else [own] for own in piece.labels if own)))
        usual = {name: self._usual.setdefault(spelling_key(name), name) for name, _ in names.most_common()}
        sets = {own: tuple(dict.fromkeys(map(usual.get, own))) for own in piece.labels if type(own) is tuple}
        return replace(piece, labels=[sets.get(each, usual.get(each)) for each in piece.labels])

    def _counted(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        for piece in pieces:
            self.rows += len(piece.inputs)
            for each in piece.schema.fields:
                if each.role == "unused":
                    why = "numbers the rows" if name_key(each.name) in COUNTER_NAMES else NOT_CHOSEN
                    self._left_out[each.name] = piece.left_out.get(each.name) or why
                else:
                    shown = {"value": "channel", "feature": each.type}
                    self._roles[each.name] = shown.get(each.role, each.role)
            if piece.labels is not None:
                self._count_labels(piece)
            yield piece

    def _count_labels(self, piece: Piece) -> None:
        if len(self.schema.checksums) < MOST_CHECKSUMS:
            self.schema = replace(self.schema, checksums=(*self.schema.checksums, piece.checksum()))
        if not self.schema.learns_numbers and len(self._labels) < MOST_LABELS:
            given = (each for each in piece.labels if each is not None)
            self._labels.update(frozenset(each) if isinstance(each, tuple) else str(each) for each in given)
            if len(self._labels) > MOST_CLASSES < len(self._classes()):
                problem = f"there are over {MOST_CLASSES:,} different labels, which is the limit"
                raise EchowellError(f"{problem}. If they are ids or amounts, pass another --label-column")

    def _classes(self) -> Counter[str]:
        classes = Counter[str]()
        for label, count in self._labels.items():
            classes.update(dict.fromkeys([label] if isinstance(label, str) else sorted(label), count))
        return classes

    def _announce(self) -> None:
        summary, left_out = self.summary(), self._left_out
        for why in dict.fromkeys(left_out.values()):
            tell(f"Left out {some(quote(name) for name in left_out if left_out[name] == why)}: {why}")
        rows, skipped = _count(self.rows, "row", "rows"), sum(summary["rows_skipped"].values())
        tell(f"Read {rows} from {some(self._files)}, and skipped {skipped:,}")
        if self._labels:
            classes = [f"{quote(name)} ({count:,})" for name, count in self._classes().most_common()]
            each = "Any number of labels" if summary["multilabel"] else "One label"
            none = f"; {count:,} rows have none" if (count := self._labels[frozenset()]) else ""
            tell(f"{each} for each row, of {_count(len(classes), 'class', 'classes')}: {some(classes)}{none}")

    def _doubt_of_labels(self) -> str | None:
        classes, empty = self._classes(), self._labels[frozenset()]
        if empty and all(isinstance(answer, str) or len(answer) < 2 for answer in self._labels):
            problem = f"{empty:,} of {self.rows:,} rows have an empty list, yet no row has two labels"
            return f"{problem}. If they are not labelled yet, pass --skip-unlabelled"
        if _look_like_scores(classes):
            problem = f"the labels are {len(classes):,} different numbers, such as {quote(min(classes))}"
            return f"{problem}. If they are scores, pass --regression"
        for name, mark in _joined_sets(classes):
            return f"the label {quote(name)} looks like several. If it is, pass --label-separator '{mark}'"
        return None


def _count(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


def _look_like_scores(classes: Counter[str]) -> bool:
    """Whether the classes are many numbers, with decimals or else both rare and far apart, as prices are."""
    if len(classes) <= MOST_RATINGS or not all(map(NUMBER.fullmatch, classes)):
        return False
    if not all(name.lstrip("+-").isdigit() for name in classes):
        return True
    is_mostly_rare = sum(count <= 2 for count in classes.values()) > len(classes) / 2
    return is_mostly_rare and bool(np.ptp(list(map(float, classes))) > 2 * len(classes))


def _joined_sets(classes: Counter[str]) -> Iterator[tuple[str, str]]:
    """Each class whose parts are all classes themselves, or also come in another order; and its separator."""
    for mark in SEPARATORS:
        parts = {name: frozenset(map(str.strip, name.split(mark))) for name in classes if mark in name}
        spellings = Counter(parts.values())
        for name, own in parts.items():
            if len(own - {""}) > 1 and (own <= classes.keys() or spellings[own] > 1):
                yield name, mark
