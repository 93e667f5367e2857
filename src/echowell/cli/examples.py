"""What the commands pass around: how to read a file, what a model needs of it, and a piece of it."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

from echowell.cli.results import Record, distinct
from echowell.data.source import DEFAULTS, ReadOptions
from echowell.data.table import Table

TEXTS, SCORES, STEPS, DETECTOR = "TextClassifier", "TextRegressor", "ESNClassifier", "AnomalyDetector"


@dataclass(frozen=True)
class Reading:
    """What the flags say about how to read the data."""

    text_column: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    weight_column: str | None = None
    group_column: str | None = None
    options: ReadOptions = DEFAULTS
    series: dict[str, Any] = field(default_factory=dict)
    """The flags for recordings that were given, by the names of the command's arguments."""
    more_texts: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    regression: bool = False

    def with_columns(self, texts: list[str] | None, features: list[str] | None) -> Self:
        first = texts[0] if texts else None
        return replace(
            self, text_column=first, more_texts=tuple(texts or ())[1:], features=tuple(features or ())
        )

    def settled(self) -> Self:
        """For further files, once a model or the first file has settled which columns are read."""
        return self.with_columns(None, None) if self.more_texts or self.features else self

    @property
    def has_columns(self) -> bool:
        return self.text_column is not None or self.label_column is not None or bool(self.features)


@dataclass(frozen=True)
class Needs:
    """What a model needs of a file."""

    kind: str
    """The name of its estimator."""
    columns: tuple[str, str] | None = None
    """For texts: the names of the text and label columns that it was trained on."""
    channels: int | None = None
    classes: list[Any] | None = None
    label_separator: str | None = None
    recordings: dict[str, Any] | None = None
    """For recordings: the columns that it was trained on, as the fields of `recordings.Roles`."""
    table: dict[str, Any] | None = None
    """For texts in several columns: what each column holds, as in `columns_`."""

    @property
    def reads_texts(self) -> bool:
        return self.kind in (TEXTS, SCORES)


@dataclass(frozen=True)
class Examples:
    """A piece of the data. If it was read for prediction it has no answers. Texts may have their `table`."""

    inputs: Any
    answers: Any
    needs: Needs
    """Those of a model that learns from these examples."""
    weights: list[float] | None = None
    groups: list[str] | None = None
    columns: list[tuple[str, str | None]] = field(default_factory=list)
    """As in `LabelledTexts`."""
    table: Table | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    """Why columns were left out, where the reader knows."""

    def record(self, row: int) -> Record:
        """All the row's cells. A line of plain text has only itself, and a case its label and any name."""
        if self.needs.reads_texts:
            return self._cells(row) or {"text": self.inputs[row]}
        return self._cells(row) | ({} if self.answers is None else {"label": str(self.answers[row])})

    def other_cells(self, row: int) -> Record:
        """Those that are neither the text nor the label."""
        used = {name for name, role in self.columns if role in ("text", "label", "category", "number")}
        return {name: cell for name, cell in self._cells(row).items() if name not in used}

    def _cells(self, row: int) -> Record:
        names, columns = (self.table.names, self.table.columns) if self.table else ([], [])
        return dict(zip(distinct(names), (column[row] for column in columns), strict=True))

    def fingerprint(self) -> str:
        """The same whenever the same rows are read, whatever the file is called."""
        digest = hashlib.sha256(repr(list(self.answers)).encode())
        for each in self.inputs:
            digest.update(each.encode() if isinstance(each, str) else each.tobytes())
        return digest.hexdigest()[:16]
