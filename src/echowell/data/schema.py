"""How a table is read: the `Schema` that `fit` works out and a model keeps, and the user's `Settings`."""

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import numpy as np

from echowell.arrays import Floats
from echowell.errors import EchowellError

TextRole = Literal["text", "feature", "weight", "group", "answer"]
SeriesRole = Literal["value", "series", "input", "time", "id"]
Role = Literal[TextRole, SeriesRole, "label", "unused"]
Type = Literal["text", "category", "number", "date"]

# Steps that differ by less than this factor are the same: months differ in length, and clocks jitter.
SAME_STEP = 1.15
FEWEST_STEPS = 5
NUMERIC_CODE = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?")
SECONDS = {"year": 31_557_600, "month": 2_629_800, "week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
ORDERS, MARKS = ("dmy", "mdy", "ymd"), (".", ",")
REMEMBERED = ("missing", "label_separator", "ignore_dates", "absent", "repeats", "literal")
CHOICES = {"date_order": ORDERS, "absent": ("zero", "unknown"), "repeats": ("add", "drop")}
CHOICES |= {"decimal": MARKS, "literal": ("codes", "bounds", "quotes", "spellings", "labels")}


@dataclass(frozen=True)
class Field:
    """One column of a table.

    Attributes:
        role: "value" is a channel of a recording or of a series to forecast. "series" is a column of a wide
            table, in which each column is a series of its own. "input" is known in advance. "feature" is a
            category or a number beside a text.
        unit: What followed or preceded every number in training, such as "kg", or "" for nothing.
    """

    name: str
    role: Role
    type: Type = "number"
    unit: str = ""


@dataclass(frozen=True)
class Step:
    """The usual time from one row to the next: in seconds if `is_dated`, else as the times count."""

    size: float
    is_dated: bool = True

    @classmethod
    def of(cls, times: Any) -> Self | None:
        """The step of a recording with these numbers or dates, or None unless most of its steps are alike."""
        if times is None or len(times) <= FEWEST_STEPS:
            return None
        is_dated, gaps = times.dtype.kind in "Mm", np.diff(times)
        gaps = gaps / np.timedelta64(1, "s") if is_dated else gaps
        usual = float(np.median(gaps))
        # A clock that repeats its times is too coarse to tell the rate.
        is_regular = np.mean(np.abs(gaps - usual) < usual / 4) > 0.6 and np.mean(gaps == 0) < 0.1
        return cls(usual, is_dated) if is_regular else None

    @classmethod
    def shared(cls, steps: Iterable[Self | None]) -> Self | None:
        """The step that several series agree on, if there is one."""
        known = list(filter(None, steps))
        return known[0] if known and not any(map(known[0].contradicts, known)) else None

    def __str__(self) -> str:
        if not self.is_dated:
            return f"{self.size:.4g}"
        if self.size < 1:
            return f"{self.size:.3g} seconds ({1 / self.size:.3g} Hz)"
        unit = next((unit for unit, length in SECONDS.items() if self.size > 0.9 * length), "second")
        count = self.size / SECONDS.get(unit, 1)
        count = round(count) if unit in ("year", "month") else float(f"{count:.3g}")
        return f"1 {unit}" if count == 1 else f"{count:g} {unit}s"

    def contradicts(self, other: Self) -> bool:
        return self.is_dated == other.is_dated and not 1 / SAME_STEP < self.size / other.size < SAME_STEP


@dataclass(frozen=True)
class Schema:
    """What a model reads, as its `schema_` shows it.

    Attributes:
        kind: The name of the estimator.
        fields: The columns of the training table. A model of arrays or of a list has none.
        channels: For a model of series, how many values each step has.
        step: The time between rows, if the training data had regular times.
        missing: The codes that stand for a missing value.
        decimal: The decimal mark of the training file. It settles numbers such as 1.512 in later files.
        date_order: "dmy", "mdy" or "ymd". It settles dates such as 01/02/2024 in later files.
        label_separator: What stands between the labels of a text that has several.
        ignore_dates: Whether rows are taken in order, whatever their times.
        absent, repeats, literal: The settings of `Data` that settled doubtful rows and cells in training.
        header: The training table's names in its own order, for later files that have no header.
        checksums: One for each piece of up to 4,096 training rows, to recognise the training file.
    """

    kind: str
    fields: tuple[Field, ...] = ()
    channels: int | None = None
    step: Step | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    label_separator: str | None = None
    ignore_dates: bool = False
    header: tuple[str, ...] = field(default=(), repr=False)
    checksums: tuple[str, ...] = field(default=(), repr=False)
    absent: str | None = None
    repeats: str | None = None
    literal: tuple[str, ...] = ()

    @classmethod
    def of_channels(cls, kind: str, channels: int, names: tuple[str, ...] | None) -> Self:
        return cls(kind, tuple(Field(name, "value") for name in names or ()), channels)

    def names(self, *roles: Role) -> list[str]:
        """The names of the columns that have one of these roles."""
        return [each.name for each in self.fields if each.role in roles]

    def name(self, role: Role) -> str | None:
        """The name of the first column that has this role."""
        return next(iter(self.names(role)), None)

    def with_label(self, y: Any) -> Self:
        """With the name of the column that the labels `y` came in, so that it is found in a later table."""
        name = getattr(y, "name", None)
        kept = tuple(each for each in self.fields if (each.name, each.role) != (name, "unused"))
        is_new = isinstance(name, str) and all(each.name != name and each.role != "label" for each in kept)
        return replace(self, fields=(*kept, label_field(str(name), self))) if kept and is_new else self

    @property
    def reads_texts(self) -> bool:
        return self.kind.startswith("Text")

    @property
    def reads_steps(self) -> bool:
        """Whether the model answers at every step of a recording."""
        return self.kind in ("ESNClassifier", "ESNRegressor", "AnomalyDetector")

    @property
    def learns_numbers(self) -> bool:
        return self.kind.endswith("Regressor")

    @property
    def numeric_codes(self) -> list[float]:
        """The codes for missing that are numbers."""
        return [float(code.replace(",", ".")) for code in self.missing if NUMERIC_CODE.fullmatch(code)]

    def masked(self, values: Floats) -> Floats:
        """The values, with NaN in place of the codes for missing."""
        codes = self.numeric_codes
        return np.where(np.isin(values, np.array(codes, values.dtype)), np.nan, values) if codes else values

    def check_step(self, step: Step | None, name: str) -> None:
        """Raise if the data called `name` has another step of time than the training data had."""
        if step and self.step and step.contradicts(self.step):
            raise EchowellError(
                f"{name} has steps of {step}, and the model was fitted on steps of {self.step}. Resample it, "
                "fit a model on it, or pass --ignore-dates if its times are wrong."
            )


def label_field(name: str, schema: Schema) -> Field:
    """The column of labels, for a model with this schema."""
    return Field(name, "label", "number" if schema.learns_numbers else "category")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`Data` explains each setting. `schema` is that of the model for which the table is read."""

    text_column: Sequence[str] = ()
    feature_column: Sequence[str] = ()
    label_column: str | None = None
    label_separator: str | None = None
    weight_column: str | None = None
    group_column: str | None = None
    skip_unlabelled: bool = False
    column: Sequence[str] = ()
    input_column: Sequence[str] = ()
    id_column: Sequence[str] = ()
    date_column: Sequence[str] = ()
    date_order: str | None = None
    ignore_dates: bool = False
    decimal: str | None = None
    missing: Sequence[str] = ()
    absent: str | None = None
    repeats: str | None = None
    literal: Sequence[str] = ()
    header_row: Sequence[int] = ()
    encoding: str | None = None
    sheet: str | None = None
    schema: Schema = field(default=Schema(""), repr=False)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, kind = getattr(self, each.name), int if each.name == "header_row" else str
            if each.default == ():
                listed = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, each.name, () if value is None else tuple(map(kind, listed)))
            elif each.default is None and value is not None:
                object.__setattr__(self, each.name, str(value))
        for name, (*others, last) in CHOICES.items():
            given = self.literal if name == "literal" else [getattr(self, name)]
            for wrong in set(given) - {None, *others, last}:
                fix = f"Pass {', '.join(map(repr, others))} or {last!r}."
                raise EchowellError(f"--{name.replace('_', '-')} is {wrong!r}. {fix}")
        if self.label_separator == "":
            raise EchowellError("--label-separator is empty: give the mark between labels, such as '|'")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise EchowellError(f"--encoding is {self.encoding!r}, which is not known. Try cp1252.") from None

    def following(self, schema: Schema) -> Self:
        """With the settings that a model remembers from its training data. Lists are joined."""
        kept: dict[str, Any] = {}
        for name in REMEMBERED:
            own, usual = getattr(self, name), getattr(schema, name)
            kept[name] = list(dict.fromkeys([*usual, *own])) if isinstance(own, tuple) else own or usual
        return replace(self, schema=schema, **kept)

    def has(self, names: Sequence[str]) -> bool:
        """Whether one of these settings was given."""
        return any(getattr(self, name) for name in names)

    def refuse(self, names: Sequence[str], because: str) -> None:
        """Raise if one of these settings was given."""
        for name in filter(vars(self).get, names):
            raise EchowellError(f"--{name.replace('_', '-')} {because}: leave it out")

    def found(self, fields: Sequence[Field], **facts: Any) -> Schema:
        """The schema of a table that was read with these settings."""
        kept = {name: getattr(self, name) for name in REMEMBERED}
        return Schema(self.schema.kind, tuple(fields), **kept, **facts)
