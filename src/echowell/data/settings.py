"""What a user can say about how to read a table."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from echowell.data.schema import Field, Schema
from echowell.errors import EchowellError

ORDERS, MARKS = ("dmy", "mdy", "ymd"), (".", ",")
REMEMBERED = ("missing", "label_separator", "ignore_dates", "absent", "repeats", "literal")
CHOICES = {"date_order": ORDERS, "absent": ("zero", "unknown"), "repeats": ("add", "drop")}
CHOICES |= {"decimal": MARKS, "literal": ("codes", "bounds", "quotes", "spellings", "labels")}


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

    @property
    def series_columns(self) -> list[str]:
        """The columns that were given for a table of series."""
        return [*self.column, *self.input_column, *self.date_column, *self.id_column]

    def following(self, schema: Schema) -> Self:
        """With the settings that a model remembers from its training data."""
        return replace(
            self,
            schema=schema,
            missing=list(dict.fromkeys([*schema.missing, *self.missing])),
            label_separator=self.label_separator or schema.label_separator,
            ignore_dates=self.ignore_dates or schema.ignore_dates,
            absent=self.absent or schema.absent,
            repeats=self.repeats or schema.repeats,
            literal=list(dict.fromkeys([*schema.literal, *self.literal])),
        )

    def has(self, names: Sequence[str]) -> bool:
        """Whether one of these settings was given."""
        return any(getattr(self, name) for name in names)

    def refuse(self, names: Sequence[str], because: str) -> None:
        """Raise if one of these settings was given."""
        for name in (name for name in names if getattr(self, name)):
            raise EchowellError(f"--{name.replace('_', '-')} {because}: leave it out")

    def found(self, fields: Sequence[Field], **facts: Any) -> Schema:
        """The schema of a table that was read with these settings."""
        kept = {name: getattr(self, name) for name in REMEMBERED}
        return Schema(self.schema.kind, tuple(fields), **kept, **facts)
