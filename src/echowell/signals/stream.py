"""Models at work on one series that arrives in pieces. The answers are those for the whole series.

A chunk is (time, channels), or one sample of shape (channels,), whose answer then has no axis for time. A
dictionary by channel name may hold either. NaN is a missing reading. A call that fails changes nothing.
"""

import os
from copy import copy
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from echowell import checks, modelfile
from echowell.arrays import Floats
from echowell.core.estimator import Estimator
from echowell.core.saving import as_saved
from echowell.core.series_input import agreed_names
from echowell.core.stack import extremes_of
from echowell.data.schema import Schema
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.modelfile.parts import SavedStream
from echowell.readout.recursive_least_squares import OnlineReadout
from echowell.readout.split_statistics import SplitStatistics
from echowell.reservoir.inputs import as_sequence
from echowell.signals.anomalies.model import AnomalyModel, Assessment
from echowell.signals.labels.model import StepClassModel
from echowell.signals.regression.model import StepModel
from echowell.signals.sensors import as_chunk, stream_times
from echowell.signals.state_file import bare, memories_of

Model = TypeVar("Model", StepModel, StepClassModel, AnomalyModel)


def kept_statistics(regressor: Estimator[StepModel]) -> SplitStatistics:
    if not isinstance(regressor._statistics, SplitStatistics):
        raise EchowellError("this model kept no statistics to learn further from: fit it with updatable=True")
    return regressor._statistics


def resumed(estimator: Any, saved: SavedStream) -> Any:
    """The stream of a file. Of several devices that a command followed, it is the first one's."""
    stream = estimator.stream()
    stream._memory = next(iter(memories_of(saved).values()), stream._memory)
    if isinstance(stream, Stream):
        stream._forgetting, stream._readout = saved.forgetting, saved.readout
    return stream


class _Stream(Generic[Model]):
    def __init__(self, model: Model, schema: Schema) -> None:
        self._model: Model = model
        self._schema = schema
        self.reset()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A release's pickle has no schema, and a regressor's has each part of its memory by name."""
        parts = tuple(map(state.get, ("_state", "_last_input", "_last_output", "_steps")))
        vars(self).update({"_schema": state["_model"].schema, "_memory": parts} | state)
        if isinstance(self._model, AnomalyModel) and (old := self._memory).drift is None:
            self.reset()
            for part, given in zip(self._memory, old[:6] if old.clock else (), strict=False):
                part[: np.size(given)] = given

    def reset(self) -> None:
        """Go back to rest, for a new series. Anything that has been learnt stays."""
        self._memory: Any = self._model.rest

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream with its model. `echowell.load` goes on from here."""
        modelfile.write(path, SavedStream(bare(self._model, self._schema), {"": self._memory}))

    def _next(self, chunk: ArrayLike, advance: bool, *options: Any) -> tuple[Any, bool]:
        """The model's answer for each step, and whether the chunk was one sample."""
        readings, single = as_chunk(chunk, self._schema)
        answer, memory = self._model.advance(readings, self._memory, *options)
        if advance:
            self._memory = memory
        return answer, single


class Stream(_Stream[StepModel]):
    """Made by `ESNRegressor.stream`. Feeding a series in pieces gives the same as feeding it whole.

    A chunk is (time, channels), or one sample of shape (channels,), and goes to either `predict` or `learn`.
    The regressor is never changed.
    """

    def __init__(self, regressor: Estimator[StepModel], forgetting: float) -> None:
        super().__init__(regressor._fitted, regressor.schema_)
        self._regressor, self._forgetting = copy(regressor), forgetting
        self._readout: OnlineReadout | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream with its model and what it has learnt. `echowell.load` goes on from here."""
        regressor = replace(as_saved(self._regressor, self._regressor.notes_), model=self._model)
        modelfile.write(path, SavedStream(regressor, {"": self._memory}, {}, self._forgetting, self._readout))

    def predict(self, chunk: ArrayLike, *, advance: bool = True) -> Any:
        """The outputs for the next steps. Where a reading is NaN, that channel's last one stands in.

        With `advance=False` the stream stays where it is, so that the same chunk can go to `learn` once its
        true outputs are known.
        """
        predicted, single = self._next(chunk, advance)
        return predicted[0] if single else predicted

    def learn(self, chunk: ArrayLike, outputs: ArrayLike) -> Any:
        """Take the next steps and update the readout by recursive least squares, once the washout is over.

        Returns what was predicted for each step just before learning from it. No value may be missing.
        """
        model, features = self._model, self._model.features
        readings, single = as_chunk(chunk, self._schema)
        inputs, wanted = Batch.of([checks.finite("chunk", readings)]), checks.finite("outputs", outputs)
        wanted = wanted.reshape(1, -1) if single else wanted
        targets = features.outputs.apply(as_sequence("outputs", wanted, features.outputs.channels))
        agreed_names("outputs", [outputs], features.output_names)
        if len(targets) != inputs.steps:
            raise EchowellError(f"chunk has {inputs.steps} steps and outputs has {len(targets)}: match them")
        readout = self._readout or OnlineReadout.resume(
            kept_statistics(self._regressor).total, model.ridge, self._forgetting
        )

        predictions, (state, _, last_output, elapsed) = [], self._memory
        drive = features.drive(inputs, targets, last_output)
        for steps, states in features.stack.sweep(drive, state=state[None]):
            rows = np.hstack([states, drive.values[steps]])
            washing = elapsed + steps < model.washout
            readout, predicted = readout.learn(rows[~washing], targets[steps[~washing]])
            predictions += [model.linear(rows[washing]), predicted]
            state = states[-1].astype(float)

        extremes = extremes_of(np.vstack([model.extremes, targets]))
        result = model.as_given(np.concatenate(predictions))
        self._model = replace(model, linear=readout.linear, extremes=extremes)
        self._memory = state, inputs.values[-1].copy(), targets[-1], elapsed + inputs.steps
        self._readout = readout
        return result[0] if single else result

    def to_regressor(self) -> Any:
        """A regressor with the readout as it is now, to predict with or save. It cannot learn further."""
        regressor = copy(self._regressor)
        regressor._model, regressor._statistics = self._model, None
        return regressor


class ClassifierStream(_Stream[StepClassModel]):
    """Made by `ESNClassifier.stream`. A chunk is (time, channels), or one sample of shape (channels,).

    Each call moves the stream on, unless it says `advance=False`.
    """

    def predict(self, chunk: ArrayLike, *, advance: bool = True) -> Any:
        """The likeliest label at each of the next steps."""
        scores, single = self._next(chunk, advance)
        return self._model.outputs.labels[scores.argmax() if single else scores.argmax(axis=1)]

    def predict_proba(self, chunk: ArrayLike, *, advance: bool = True) -> Floats:
        """The probability of each class at each of the next steps."""
        scores, single = self._next(chunk, advance)
        probabilities = self._model.outputs.probabilities(scores)
        return probabilities[0] if single else probabilities


class AnomalyStream(_Stream[AnomalyModel]):
    """Made by `AnomalyDetector.stream`. A chunk is (time, channels), or one sample of shape (channels,).

    Each call moves the stream on, unless it says `advance=False`. `times` are the steps' dates, for a
    detector that learnt from dated rows. By default they are the chunk's column of dates, or a frame's index.
    """

    def assess(self, chunk: ArrayLike, *, advance: bool = True, times: Any = None) -> Assessment:
        """The `scores`, the `alarms` and each channel's share of the `blame`, for the next steps."""
        return self._assess(chunk, advance, times, blames=True)

    def anomaly_score(self, chunk: ArrayLike, *, advance: bool = True, times: Any = None) -> Any:
        """How unusual each of the next steps is."""
        return self._assess(chunk, advance, times, blames=False).scores

    def predict(self, chunk: ArrayLike, *, advance: bool = True, times: Any = None) -> Any:
        """Whether each of the next steps raises an alarm."""
        return self._assess(chunk, advance, times, blames=False).alarms

    def _assess(self, chunk: ArrayLike, advance: bool, times: Any, blames: bool) -> Assessment:
        times = stream_times(chunk, times, self._model.step, self._schema) if self._model.step else None
        found, single = self._next(chunk, advance, blames, times)
        return Assessment(found.scores[0], found.alarms[0], found.blame[0]) if single else found
