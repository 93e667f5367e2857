"""The requests and answers of each route, what a model answers to them, and the queue in which they wait."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from fastapi import HTTPException
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from echowell import Data, EchowellError
from echowell.errors import collect_notes

# An explanation holds every state of the reservoir, so it needs far more memory than a prediction.
MOST_ITEMS, MOST_HORIZON, MOST_FORECAST, MOST_EXPLAINED = 1_000, 1_000, 1_000_000, 10_000
# Beyond this many texts or series a batch is no more efficient, and only delays its first request.
BATCH_SIZE = 256
# A batch's size counts a long text or series as several, so that short requests do not wait behind many.
LONG = 1_000
WARM_UP_STEPS = 64
SERIES = "Each is a list of steps. A step is a number, or a list with one for each channel; null is missing."
Json = dict[str, Any]
Work = Callable[[Sequence[Any]], Sequence[Any]]
"""Gives an answer for each request."""
Reading = Annotated[float, Field(allow_inf_nan=False)] | None


def _in_lists(steps: Any) -> Any:
    return [own if isinstance(own, list) else [own] for own in steps] if isinstance(steps, list) else steps


IN_LISTS = BeforeValidator(_in_lists, Annotated[list[list[Reading] | Reading], Field(min_length=1)])
Series = Annotated[list[list[Reading]], Field(min_length=1), IN_LISTS]


class Histories(BaseModel, extra="forbid", strict=True):
    """Without `sequences`, the training series go on. `inputs` are for their steps and then the horizon."""

    sequences: list[Series] | None = Field(None, min_length=1, max_length=MOST_ITEMS, description=SERIES)
    inputs: list[Series] | None = Field(None, max_length=MOST_ITEMS)
    horizon: int | None = Field(None, ge=1, le=MOST_HORIZON, description="By default, the model's own.")
    coverage: float | None = Field(None, gt=0, le=1, description="Add an interval of this probability.")


class Csv(BaseModel, extra="forbid", strict=True):
    csv: str = Field(description="A table of one series, with a row for each step.")


def request_for(model: Any, field: str) -> type[BaseModel]:
    """The body of `POST /predict`: texts or sequences, and the options that this model takes."""
    text = dict[str, str | bool | Reading] if getattr(model, "columns_", None) else str
    item, meaning = (text, None) if field == "texts" else (Series, SERIES)
    items = list[item], Field(min_length=1, max_length=MOST_ITEMS, description=meaning)  # type: ignore[valid-type]
    fields: Json = {field: items} | ({"explain": (bool, False)} if hasattr(model, "explain") else {})
    options = model.answer_options()
    fields |= {name: (options[name], None) for name in ("top", "threshold", "max_novelty") if name in options}
    return create_model(field.title(), __config__=ConfigDict(extra="forbid", strict=True), **fields)


def query(options: Json, **fields: Any) -> type[BaseModel]:
    """Query parameters: the settings of `Data`, these options of `answer`, and further pydantic fields."""
    kinds: Json = Data.SETTINGS | options
    for name, kind in kinds.items():
        fields[name] = kind | None, Field(None, le=MOST_HORIZON if name == "horizon" else None)
    return create_model("Query", __config__=ConfigDict(extra="forbid"), **fields)


def spell(name: str, value: str | None) -> str:
    """A setting as its query parameter."""
    return name if value is None else f"{name}=" + ("true" if value == "True" else value.strip("'"))


class Service:
    """A fitted estimator that answers requests. `reads` says what they must hold."""

    def __init__(self, model: Any) -> None:
        self.model, self.schema, self.forecasts = model, model.schema_, model.schema_.kind == "Forecaster"
        self.field = "texts" if self.schema.reads_texts else "sequences"
        self.request = Histories if self.forecasts else request_for(model, self.field)
        self.reads: Json = {"reads": self.field, "explains": "explain" in self.request.model_fields}
        channels = {"channels": self.schema.channels, "channel_names": self.schema.names("value") or None}
        self.reads |= {"columns": model.columns_} if self.schema.reads_texts else channels
        if self.forecasts:
            self.reads |= {"inputs": model.n_inputs_, "input_names": self.schema.names("input") or None}
            self.reads["has_intervals"] = model.has_intervals_

    def warm_up(self) -> None:
        """Load the encoder and compile the kernels, for one item and for a batch."""
        item: Any = np.zeros((WARM_UP_STEPS, self.schema.channels or 1)).tolist()
        if self.schema.reads_texts:
            text, columns = "The parcel came two weeks late.", self.model.columns_ or {}
            item = {name: text if kind == "text" else None for name, kind in columns.items()} or text
        for count in 1, BATCH_SIZE // 4:
            body: Json = {self.field: [item] * count} | ({"horizon": 1} if self.forecasts else {})
            if inputs := self.reads.get("inputs"):
                body["inputs"] = np.zeros((count, WARM_UP_STEPS + 1, inputs)).tolist()
            self.predict([self.request.model_validate(body)])

    def size(self, request: Any) -> int:
        """How much of a batch it fills. A forecast has its own horizon, so it runs alone."""
        items = getattr(request, self.field) or ()
        sizes = (len(str(item) if isinstance(item, dict) else item) for item in items)
        return BATCH_SIZE if self.forecasts else sum(1 + size // LONG for size in sizes)

    def options(self, request: Any) -> Json:
        return dict(request.model_dump(exclude={self.field, "inputs", "explain"}))

    @collect_notes()
    def predict(self, requests: Sequence[Any]) -> list[Json]:
        """The requests have the same options, and their items go through the model together."""
        items, options = list(map(self._items, requests)), self.options(requests[0])
        if self.forecasts:
            inputs = _arrays("inputs", requests[0].inputs, self.model.n_inputs_)
            return [self.model.forecast_arrays(items[0], inputs, **options)]
        lists = self._lists([item for own in items for item in own], options)
        parts = zip(*(_split(each, items) for each in lists.values()), strict=True)
        shared = {"classes": self.model.classes_} if hasattr(self.model, "classes_") else {}
        answers = [dict(zip(lists, own, strict=True)) | shared for own in parts]
        for request, own, answer in zip(requests, items, answers, strict=True):
            if getattr(request, "explain", False):
                if sum(map(len, own)) > MOST_EXPLAINED:
                    most = f"{MOST_EXPLAINED:,} {'characters' if self.field == 'texts' else 'steps'}"
                    raise EchowellError(f"explain is for at most {most} in a request: send fewer")
                answer["explanations"] = list(map(self.model.explain, own))
        return answers

    def answer(self, content: bytes, as_csv: bool, view: bool, **settings: Any) -> Json | str:
        options = {key: own for key in self.model.answer_options() if (own := settings.pop(key)) is not None}
        with collect_notes() as notes:
            found = self.model.answer(Data(content, **settings), **options)
            if as_csv:
                return str(found.csv())
            table = {"columns": next(found.rows()), "rows": [list(row.values()) for row in found.records()]}
            if view:
                curves = [replace(own, times=pd.Index(own.times).astype(str)) for own in found.curves()]
                table |= {"cells": list(found.rows())[1:], "csv": found.csv(), "curves": curves}
        return table | {"notes": [note.spelt(spell) for note in notes]}

    def table(self, text: str, **settings: Any) -> Json:
        data = Data(text.encode(errors="replace"), name="csv", **settings | {"encoding": "utf-8"})
        with collect_notes() as notes:
            read, inputs = data.read(self.schema, labelled=False), []
            if self.forecasts:
                values, *inputs = (frame.to_numpy() for frame in read.on_even_steps())
                self.model.forecast(read, horizon=1)  # It refuses dates that contradict the model.
            else:
                values, *others = read.joined(announce=False)[0]
                if others:
                    raise EchowellError("csv: the table holds several recordings: send it to /answer")
        found = {"names": read.schema.names("value"), "sequence": values, "inputs": next(iter(inputs), None)}
        return found | {"notes": [note.spelt(spell) for note in notes]}

    def _items(self, request: Any) -> Any:
        if self.field == "sequences":
            return _arrays("sequences", request.sequences, self.schema.channels)
        if not self.model.columns_:
            return request.texts
        # Each request's rows are read alone, so that another's cannot change how they are read.
        return Data(request.texts, name="texts").read(self.schema, labelled=False).joined(announce=False)[0]

    def _lists(self, items: list[Any], options: Json) -> Json:
        """Lists with an entry for each of these texts or series."""
        if self.schema.learns_numbers:
            return {"predictions": self.model.predict(items)}
        if self.schema.kind == "AnomalyDetector":
            scores, given = self.model.anomaly_score(items), options.get("threshold")
            level = self.model.threshold_ if given is None else given
            runs = [self.model.episodes(each, threshold=level) for each in items]
            return {"predictions": [each > level for each in scores], "scores": scores, "episodes": runs}
        lists: Json = self.model.answer(items, probabilities=True, **options).json()
        del lists["classes"]
        return {name: _split(own, items) if self.schema.reads_steps else own for name, own in lists.items()}


def _split(entries: Any, groups: list[Any]) -> list[Any]:
    """The entries in runs that are as long as the groups."""
    return [entries[start:stop] for start, stop in pairwise(accumulate(map(len, groups), initial=0))]


def _arrays(name: str, sequences: list[list[list[float | None]]] | None, channels: int) -> Any:
    """Each series as (steps, channels), with NaN for null."""
    for index, steps in enumerate(sequences or ()):
        for place in (place for place, step in enumerate(steps) if len(step) != channels):
            fault = f"has {len(steps[place])} value(s), and the model reads {channels}"
            raise EchowellError(f"{name}[{index}][{place}] {fault}")
    return sequences and [np.array(steps, float) for steps in sequences]


class _Job(NamedTuple):
    work: Work
    request: Any
    size: int
    options: Any
    answer: Future[Any]


class Batcher:
    """A queue whose own thread runs the model. Requests that arrive while it is busy go through together."""

    def __init__(self, most_waiting: int) -> None:
        self._most_waiting, self._thread = most_waiting, ThreadPoolExecutor(1, "echowell-model")
        self._waiting: deque[_Job] = deque()

    async def alone(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return await self.answer(lambda _: [work(*arguments, **keywords)], None, BATCH_SIZE, None)

    async def answer(self, work: Work, request: Any, size: int, options: Any) -> Any:
        """What `work` gives or raises for a request of `size` items. A batch has one set of `options`."""
        if len(self._waiting) >= self._most_waiting:
            raise HTTPException(503, "too many requests are waiting: try again", {"Retry-After": "1"})
        self._waiting.append(job := _Job(work, request, size, options, Future()))
        # Requests that arrived together all join the queue before the thread looks at it.
        asyncio.get_running_loop().call_soon(self._thread.submit, self._run_batch)
        return await asyncio.wrap_future(job.answer)

    def _run_batch(self) -> None:
        if not self._waiting:  # An earlier batch took this call's job.
            return
        jobs = [self._waiting.popleft()]
        room, options = BATCH_SIZE - jobs[0].size, jobs[0].options
        while self._waiting and self._waiting[0].options == options and self._waiting[0].size <= room:
            jobs.append(self._waiting.popleft())
            room -= jobs[-1].size
        for job, outcome in zip(jobs, _outcomes(jobs), strict=True):
            settle = job.answer.set_exception if isinstance(outcome, Exception) else job.answer.set_result
            if job.answer.set_running_or_notify_cancel():
                settle(outcome)


def _outcomes(jobs: list[_Job]) -> Sequence[Any]:
    """Each job's answer or error. A batch that fails is run again singly, so that only the culprit fails."""
    try:
        return jobs[0].work([job.request for job in jobs])
    except Exception as error:
        return [error] if len(jobs) == 1 else [_outcomes([job])[0] for job in jobs]
