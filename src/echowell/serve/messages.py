"""The JSON of requests and answers, from which the OpenAPI schema is made."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MOST_ITEMS, MOST_HORIZON = 1_000, 1_000
Label = str | bool | int | float
Reading = Annotated[float, Field(allow_inf_nan=False)] | None


def _as_list(step: Any) -> Any:
    return step if isinstance(step, list) else [step]


Step = Annotated[list[Reading], BeforeValidator(_as_list, json_schema_input_type=list[Reading] | Reading)]
Series = Annotated[list[Step], Field(min_length=1)]
SERIES = "Each is a list of steps. A step is a number, or a list with one for each channel; null is missing."


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Texts(Request):
    texts: list[str] = Field(min_length=1, max_length=MOST_ITEMS)
    explain: bool = Field(False, description="Add each word's contribution to the likeliest label's score.")


class TableRows(Request):
    texts: list[dict[str, str | Reading]] = Field(
        min_length=1, max_length=MOST_ITEMS, description="Each is an object with a value for each column."
    )
    explain: bool = Field(False, description="Add the contribution of each word and of each other cell.")


class Sequences(Request):
    sequences: list[Series] = Field(min_length=1, max_length=MOST_ITEMS, description=SERIES)


class ExplainableSequences(Sequences):
    explain: bool = Field(False, description="Add each step's contribution to the prediction's score.")


class Histories(Request):
    sequences: list[Series] | None = Field(
        None, min_length=1, max_length=MOST_ITEMS, description=f"By default, the training series. {SERIES}"
    )
    inputs: list[Series] | None = Field(
        None,
        max_length=MOST_ITEMS,
        description="If the model has inputs: for each series, those of its steps and then of the horizon.",
    )
    horizon: int | None = Field(None, ge=1, le=MOST_HORIZON, description="By default, the model's own.")
    coverage: float | None = Field(None, gt=0, le=1, description="Add an interval of this probability.")


class Csv(Request):
    csv: str = Field(description="A table of one series, with a row for each step.")


class Answer(BaseModel):
    """Each list but `classes` has an entry for each text or series."""

    predictions: list[Any] = Field(description="Labels or numbers. A model of steps gives a list of them.")
    classes: list[Label] | None = Field(None, description="The labels, in the order of the probabilities.")
    probabilities: list[list[Any]] | None = Field(
        None, description="Of each class, at each step if it has steps."
    )
    explanations: list[list[Any]] | None = Field(
        None, description="[word, contribution] pairs, or steps' weights."
    )
    lower: list[list[Any]] | None = Field(None, description="The lower limits of the forecasts.")
    upper: list[list[Any]] | None = Field(None, description="The upper limits of the forecasts.")
    ids: list[str] | None = Field(None, description="The names of the training series that were forecast.")
    dates: list[list[str]] | None = Field(None, description="The dates of their forecasts.")
    scores: list[list[float]] | None = Field(None, description="How unusual each step is.")
    episodes: list[list[dict[str, Any]]] | None = Field(None, description="The runs of alarms.")


class Table(BaseModel):
    names: list[str] = Field(description="The columns that were read, in the model's order.")
    sequence: list[list[float]]
    inputs: list[list[float]] | None
    notes: list[str] = Field(description="What was repaired or left out.")


class Refusal(BaseModel):
    detail: str = Field(description="What was wrong, beginning with the field if there is one.")
