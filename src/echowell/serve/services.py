"""What each kind of model is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from echowell import metrics
from echowell.arrays import Floats
from echowell.errors import EchowellError
from echowell.runtime import devices
from echowell.serve import messages
from echowell.serve.batching import BATCH_SIZE
from echowell.text.columns import Row

Json = dict[str, Any]
# An explanation holds every state of the reservoir, so it needs far more memory than a prediction.
MOST_EXPLAINED = 10_000
# A batch's size counts a long text or series as several, so that short requests do not wait behind many.
LONG = 1_000
MOST_FORECAST = 1_000_000
WARM_UP_STEPS = 64


class Service:
    """A fitted estimator that answers requests."""

    request: type[messages.Request] = messages.Sequences
    field: ClassVar[str] = "sequences"
    channel_paths: ClassVar[tuple[str, str]] = "features.channels", "names"
    """Where the frozen model has the number of its channels, and their names."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.classes = model.classes_.tolist() if hasattr(model, "classes_") else None

    @cached_property
    def reads(self) -> Json:
        """What a request must hold."""
        channels, names = attrgetter(*self.channel_paths)(self.model._fitted)
        explains = "explain" in self.request.model_fields
        return {"reads": self.field, "explains": explains, "channels": channels, "channel_names": names}

    def _lists(self, items: list[Any]) -> Json:
        """Lists with an entry for each of these texts or series."""
        return {"predictions": self.model.predict(items)}

    def size(self, request: Any) -> int:
        return sum(1 + len(item) // LONG for item in getattr(request, self.field))

    def answers(self, requests: Sequence[Any]) -> list[Json]:
        """The requests' items go through the model together."""
        items = [self._items(request) for request in requests]
        lists = self._lists([item for own in items for item in own])
        bounds = pairwise(accumulate(map(len, items), initial=0))
        answers = [{name: each[start:stop] for name, each in lists.items()} for start, stop in bounds]
        for request, own, answer in zip(requests, items, answers, strict=True):
            if self.classes is not None:
                answer["classes"] = self.classes
            if getattr(request, "explain", False):
                answer["explanations"] = self._explanations(own)
        return answers

    def warm_up(self) -> None:
        """Load the encoder and compile the kernels, for one item and for a batch."""
        for count in 1, BATCH_SIZE // 4:
            self.answers([self.request.model_validate({self.field: [self._example()] * count})])

    def _example(self) -> Any:
        return np.zeros((WARM_UP_STEPS, self.reads["channels"])).tolist()

    def _items(self, request: Any) -> list[Any]:
        return _arrays("sequences", request.sequences, self.reads["channels"])

    def _explanations(self, items: list[Any]) -> list[Any]:
        if sum(map(len, items)) > MOST_EXPLAINED:
            unit = "characters" if self.field == "texts" else "steps"
            raise EchowellError(f"explain is for at most {MOST_EXPLAINED:,} {unit} in a request: send fewer")
        return [self.model.explain(item) for item in items]


class Rows(Service):
    """A label, a set of labels, or numbers for each whole item."""

    def _lists(self, items: list[Any]) -> Json:
        if self.classes is None:
            return super()._lists(items)
        table, multilabel = self.model.predict_proba(items), getattr(self.model, "multilabel_", False)
        decided = metrics.decide(table, multilabel, None, getattr(self.model, "threshold_", 0.5))
        chosen = [self.model.classes_[row].tolist() for row in decided]
        return {
            "predictions": chosen if multilabel else [label for (label,) in chosen],
            "probabilities": table,
        }


class Texts(Rows):
    field = "texts"

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.request = messages.TableRows if model.columns_ else messages.Texts

    @cached_property
    def reads(self) -> Json:
        return {"reads": self.field, "explains": True, "columns": self.model.columns_}

    def size(self, request: Any) -> int:
        return sum(1 + len(text) // LONG for text in self._items(request))

    def _example(self) -> Any:
        text, columns = "The parcel came two weeks late.", self.model.columns_
        return {name: text if kind == "text" else None for name, kind in columns.items()} if columns else text

    def _items(self, request: Any) -> list[Any]:
        return [text if isinstance(text, str) else Row.of(text) for text in request.texts]


class WholeSeries(Rows):
    request = messages.ExplainableSequences


class StepNumbers(Service):
    channel_paths = "features.inputs.channels", "features.input_names"


class StepLabels(Service):
    channel_paths = "sensors.scaler.channels", "sensors.names"

    def _lists(self, items: list[Any]) -> Json:
        tables = self.model.predict_proba(items)
        labels = [self.model.classes_[table.argmax(axis=1)] for table in tables]
        return {"predictions": labels, "probabilities": tables}


class Anomalies(Service):
    channel_paths = StepLabels.channel_paths

    def _lists(self, items: list[Any]) -> Json:
        scores = self.model.anomaly_score(items)
        alarms = [each > self.model.threshold_ for each in scores]
        episodes = [
            list(map(asdict, self.model.episodes(item))) if raised.any() else []
            for item, raised in zip(items, alarms, strict=True)
        ]
        return {"predictions": alarms, "scores": scores, "episodes": episodes}


class Forecasts(Service):
    """Each request has its own horizon, so it runs alone."""

    request = messages.Histories

    @cached_property
    def reads(self) -> Json:
        model = self.model._fitted
        return {
            "reads": self.field,
            "explains": False,
            "channels": len(model.shares),
            "channel_names": model.names,
            "inputs": model.ending.timeline.known.channels,
            "input_names": model.input_names,
            "has_intervals": model.has_intervals,
        }

    def size(self, request: Any) -> int:
        return BATCH_SIZE

    def answers(self, requests: Sequence[Any]) -> list[Json]:
        return list(map(self._answer, requests))

    def warm_up(self) -> None:
        inputs = (
            [np.zeros((WARM_UP_STEPS + 1, self.reads["inputs"])).tolist()] if self.reads["inputs"] else None
        )
        body = {"sequences": [self._example()], "inputs": inputs, "horizon": 1}
        self._answer(messages.Histories.model_validate(body))

    def _answer(self, request: messages.Histories) -> Json:
        model = self.model._fitted
        history = request.sequences and self._items(request)
        inputs = request.inputs and _arrays("inputs", request.inputs, self.reads["inputs"])
        horizon = request.horizon or model.horizon
        if request.horizon and horizon * len(history or model.layout) * len(model.shares) > MOST_FORECAST:
            raise EchowellError(f"horizon: a request may ask for {MOST_FORECAST:,} values; shorten it")
        # `forecast` would give them in the training data's layout, which may be any of a dozen.
        with devices.using(self.model.device):
            starts, layout = self.model._starts(history, inputs, horizon)
            parts = model.predict(starts, horizon, request.coverage)
        answer = dict(
            zip(
                ("predictions", "lower", "upper"),
                parts[..., 0] if parts.shape[3] == 1 else parts,
                strict=False,
            )
        )
        if layout.keys:
            answer["ids"] = list(map(str, layout.keys))
        if layout.axes:
            series, steps = np.divmod(np.arange(len(layout) * horizon), horizon)
            answer["dates"] = np.reshape(layout.times(series, steps).astype(str), (-1, horizon))
        return answer


SERVICES: dict[str, type[Service]] = {
    "TextClassifier": Texts,
    "TextRegressor": Texts,
    "SequenceClassifier": WholeSeries,
    "SequenceRegressor": WholeSeries,
    "ESNRegressor": StepNumbers,
    "ESNClassifier": StepLabels,
    "AnomalyDetector": Anomalies,
    "Forecaster": Forecasts,
}


def _arrays(name: str, sequences: list[list[list[float | None]]], channels: int) -> list[Floats]:
    """Each series as (steps, channels), with NaN for null."""
    for index, steps in enumerate(sequences):
        for place, step in enumerate(steps):
            if len(step) != channels:
                raise EchowellError(
                    f"{name}[{index}][{place}] has {len(step)} value(s), and the model reads {channels}"
                )
    return [np.array(steps, float) for steps in sequences]
