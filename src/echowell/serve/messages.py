"""Requests and answers, from which the OpenAPI schema is made."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from echowell import Data

# An explanation holds every state of the reservoir, so it needs far more memory than a prediction.
MOST_ITEMS, MOST_HORIZON, MOST_FORECAST, MOST_EXPLAINED = 1_000, 1_000, 1_000_000, 10_000
STRICT = ConfigDict(extra="forbid", strict=True)
SERIES = "Each is a list of steps. A step is a number, or a list with one for each channel; null is missing."
Json = dict[str, Any]
Reading = Annotated[float, Field(allow_inf_nan=False)] | None
AS_LIST = BeforeValidator(lambda step: step if isinstance(step, list) else [step], list[Reading] | Reading)
Series = Annotated[list[Annotated[list[Reading], AS_LIST]], Field(min_length=1)]


class Histories(BaseModel):
    """Without `sequences`, the training series go on. `inputs` are for their steps and then the horizon."""

    model_config = STRICT
    sequences: list[Series] | None = Field(None, min_length=1, max_length=MOST_ITEMS, description=SERIES)
    inputs: list[Series] | None = Field(None, max_length=MOST_ITEMS)
    horizon: int | None = Field(None, ge=1, le=MOST_HORIZON, description="By default, the model's own.")
    coverage: float | None = Field(None, gt=0, le=1, description="Add an interval of this probability.")


class Csv(BaseModel):
    model_config = STRICT
    csv: str = Field(description="A table of one series, with a row for each step.")


class Answer(BaseModel):
    """Each list but `classes` has an entry for each text or series."""

    predictions: list[Any] = Field(description="Labels or numbers. A model of steps gives a list of them.")
    classes: list[Any] | None = Field(None, description="The labels, in the order of the probabilities.")
    probabilities: list[list[Any]] | None = Field(None, description="Of each class, or each step's.")
    top: list[list[Any]] | None = Field(None, description="The likeliest [label, probability] pairs.")
    best_guesses: list[Any] | None = Field(None, description="The likeliest labels, even if unsure.")
    novelty: list[float] | None = Field(None, description="From 0 to 1: how unlike the training data.")
    explanations: list[list[Any]] | None = Field(None, description="[word, weight] pairs, or steps' weights.")
    lower: list[list[Any]] | None = Field(None, description="The lower limits of the forecasts.")
    upper: list[list[Any]] | None = Field(None, description="The upper limits of the forecasts.")
    ids: list[str] | None = Field(None, description="The names of the training series that were forecast.")
    dates: list[list[str]] | None = Field(None, description="The dates of their forecasts.")
    scores: list[list[float]] | None = Field(None, description="How unusual each step is.")
    episodes: list[list[Json]] | None = Field(None, description="The runs of alarms.")


class FileAnswer(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    notes: list[str] = Field(description="The warnings, and how the file was read.")


class Table(BaseModel):
    names: list[str] = Field(description="The columns that were read, in the model's order.")
    sequence: list[list[float | None]]
    inputs: list[list[float | None]] | None
    notes: list[str]


class Refusal(BaseModel):
    detail: str = Field(description="What was wrong, beginning with the field if there is one.")


def request_for(model: Any, field: str) -> type[BaseModel]:
    """The body of `POST /predict`: texts or sequences, and the options that this model takes."""
    text = dict[str, str | bool | Reading] if getattr(model, "columns_", None) else str
    item, meaning = (text, None) if field == "texts" else (Series, SERIES)
    items = list[item], Field(min_length=1, max_length=MOST_ITEMS, description=meaning)  # type: ignore[valid-type]
    fields: Json = {field: items} | ({"explain": (bool, False)} if hasattr(model, "explain") else {})
    for name, kind in model.answer_options().items():
        fields |= {name: (kind, None)} if name in ("top", "threshold", "max_novelty") else {}
    return create_model(field.title(), __config__=STRICT, **fields)


def query(options: Json, **fields: Any) -> type[BaseModel]:
    """Query parameters: the settings of `Data`, these options of `answer`, and further pydantic fields."""
    kinds: Json = Data.SETTINGS | options
    for name, kind in kinds.items():
        fields[name] = kind | None, Field(None, le=MOST_HORIZON if name == "horizon" else None)
    return create_model("Query", __config__=ConfigDict(extra="forbid"), **fields)


def spell(name: str, value: str | None) -> str:
    """A setting as its query parameter."""
    return name if value is None else f"{name}=" + ("true" if value == "True" else value.strip("'"))
