"""What a model answers on each route."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from echowell import Data, EchowellError
from echowell.errors import collect_notes
from echowell.serve.batching import BATCH_SIZE
from echowell.serve.messages import MOST_EXPLAINED, Histories, Json, request_for, spell

# A batch's size counts a long text or series as several, so that short requests do not wait behind many.
LONG = 1_000
WARM_UP_STEPS = 64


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
        answers = [dict(zip(lists, own, strict=True)) for own in parts]
        for request, own, answer in zip(requests, items, answers, strict=True):
            if hasattr(self.model, "classes_"):
                answer["classes"] = self.model.classes_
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
            alarms = [each > level for each in scores]
            runs = [self.model.episodes(each, threshold=level) for each in items]
            return {"predictions": alarms, "scores": scores, "episodes": runs}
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
