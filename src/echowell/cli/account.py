"""What `train` understood of its data, and warnings where that may not be what was meant."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from echowell.cli.examples import Examples
from echowell.cli.output import print_message
from echowell.data.delimited import name_key
from echowell.data.opening import Paths, name_of
from echowell.data.source import Notes, quote
from echowell.data.table import COUNTER_NAMES
from echowell.data.texts.folders import find_files
from echowell.errors import warn

ITEMS_SHOWN = 8
# A model remembers this many pieces of its data, of up to 4,096 rows each, to know them again.
MOST_FINGERPRINTS = 1000
# More different labels than this are not counted, as they would fill the memory.
MOST_LABELS = 100_000
# Ratings from 1 to 10 are commonly learnt as classes.
MOST_RATINGS = 10
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
SEPARATORS = "#|;,+/"
SKIPPED = " were skipped"


class Account:
    """Counts the training data as it passes through `follow`."""

    def __init__(self, paths: Paths) -> None:
        self.files = [name_of(file) for file, _ in find_files(paths)] if paths else []
        self.notes = Notes()
        self.rows = 0
        self.fingerprints: list[str] = []
        self._columns: dict[tuple[str, str | None], None] = {}
        self._reasons: dict[str, str] = {}
        self._answers: Counter[str | frozenset[str]] = Counter()

    def follow(self, pieces: Iterable[Examples]) -> Iterator[Examples]:
        """The same pieces. After the last, the account is printed, which is before the fit begins."""
        for piece in pieces:
            self.rows += len(piece.inputs)
            self._columns |= dict.fromkeys(piece.columns)
            self._reasons |= piece.reasons
            if len(self.fingerprints) < MOST_FINGERPRINTS:
                self.fingerprints.append(piece.fingerprint())
            if not piece.needs.kind.endswith("Regressor") and len(self._answers) < MOST_LABELS:
                self._answers.update(
                    frozenset(own) if isinstance(own, tuple) else own
                    for own in piece.answers
                    if own is not None
                )
            yield piece
        self._print()
        self._warn_of_labels()

    def facts(self) -> dict[str, Any]:
        """The account for `--json`."""
        skipped = Counter[str]()
        for (_, _, rule), (count, _) in self.notes.items():
            if rule.endswith(SKIPPED):
                skipped[rule.removesuffix(SKIPPED)] += count
        return {
            "files": self.files,
            "columns": {name: role for name, role in self._columns if role},
            "columns_left_out": {name: _why_left_out(name) for name, role in self._columns if not role}
            | self._reasons,
            "rows": self.rows,
            "rows_skipped": dict(skipped),
        } | ({"multilabel": self._is_multilabel(), "classes": len(self._classes())} if self._answers else {})

    def warn_if_unlearnt(self, accuracy: float | None) -> None:
        """Warn if a held-out accuracy is no better than that of always giving the commonest answer."""
        if accuracy is not None and self._answers:
            share = max(self._answers.values()) / self._answers.total()
            if accuracy <= share + 1e-6:
                warn(
                    f"the held-out accuracy, {accuracy:.1%}, is no better than the {share:.1%} of always "
                    "giving the commonest label. Check the columns and the labels, or add rows"
                )

    def _is_multilabel(self) -> bool:
        return not all(isinstance(answer, str) for answer in self._answers)

    def _classes(self) -> Counter[str]:
        classes = Counter[str]()
        for answer, count in self._answers.items():
            classes.update(dict.fromkeys([answer] if isinstance(answer, str) else sorted(answer), count))
        return classes

    def _print(self) -> None:
        facts = self.facts()
        left_out = facts["columns_left_out"]
        for why in dict.fromkeys(left_out.values()):
            print_message(
                f"Left out {_some([quote(name) for name in left_out if left_out[name] == why])}: {why}"
            )
        skipped = sum(facts["rows_skipped"].values())
        rows = _counted(self.rows, "row", "rows")
        print_message(f"Read {rows} from {_some(self.files)}, and skipped {skipped:,}")
        if self._answers:
            classes = [f"{quote(name)} ({count:,})" for name, count in self._classes().most_common()]
            each = "Any number of labels" if facts["multilabel"] else "One label"
            none = f"; {count:,} rows have none" if (count := self._answers[frozenset()]) else ""
            total = _counted(len(classes), "class", "classes")
            print_message(f"{each} for each row, of {total}: {_some(classes)}{none}")

    def _warn_of_labels(self) -> None:
        classes, empty = self._classes(), self._answers[frozenset()]
        if empty and all(isinstance(answer, str) or len(answer) < 2 for answer in self._answers):
            warn(
                f"{empty:,} of {self.rows:,} rows have an empty list, which is learnt as 'no label applies', "
                "yet no row has two labels. If they are not labelled yet, pass --skip-unlabelled"
            )
        if _look_like_scores(classes):
            warn(
                f"the labels are {len(classes):,} different numbers, such as {quote(next(iter(classes)))}, "
                "and look like scores. Each is learnt as a class of its own: pass --regression, group them, "
                "or pass another --label-column"
            )
        elif found := next(_joined_sets(classes), None):
            warn(
                f"the label {quote(found[0])} looks like several, and is learnt as one class. "
                f"If it is several, pass --label-separator '{found[1]}'"
            )


def _why_left_out(name: str) -> str:
    return "numbers the rows" if name_key(name) in COUNTER_NAMES else "not chosen for the texts or the labels"


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


def _some(items: list[str]) -> str:
    more = f" and {len(items) - ITEMS_SHOWN:,} more" if len(items) > ITEMS_SHOWN else ""
    return ", ".join(items[:ITEMS_SHOWN]) + more


def _look_like_scores(classes: Counter[str]) -> bool:
    """Whether the classes are many numbers, either with decimals or mostly rare."""
    if len(classes) <= MOST_RATINGS or not all(map(NUMBER.fullmatch, classes)):
        return False
    is_mostly_rare = sum(count <= 2 for count in classes.values()) > len(classes) / 2
    return is_mostly_rare or not all(name.lstrip("+-").isdigit() for name in classes)


def _joined_sets(classes: Counter[str]) -> Iterator[tuple[str, str]]:
    """Each class whose parts are all classes themselves, or also come in another order; and its separator."""
    for mark in SEPARATORS:
        parts = {name: frozenset(map(str.strip, name.split(mark))) for name in classes if mark in name}
        spellings = Counter(parts.values())
        for name, own in parts.items():
            if len(own) > 1 and (own <= classes.keys() or spellings[own] > 1):
                yield name, mark
