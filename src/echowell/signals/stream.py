"""Models at work on one series that arrives in pieces. The answers are those for the whole series.

A chunk is (time, channels), or one sample of shape (channels,), whose answer then has no axis for time. A
dictionary by channel name may hold either. NaN is a missing reading. A call that fails changes nothing.
"""

import os
from copy import copy
from dataclasses import replace
from functools import cached_property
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
from echowell.signals.regression.model import Memory, StepModel
from echowell.signals.sensors import as_chunk, as_sample, stream_times
from echowell.signals.state_file import bare, memories_of

Model = TypeVar("Model", StepClassModel, AnomalyModel)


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


class Stream:
    """Made by `ESNRegressor.stream`. Feeding a series in pieces gives the same as feeding it whole.

    A chunk is (time, channels), or one sample of shape (channels,), and goes to either `predict` or `learn`.
    The regressor is never changed.
    """

    def __init__(self, regressor: Estimator[StepModel], forgetting: float) -> None:
        self._regressor, self._model, self._forgetting = copy(regressor), regressor._fitted, forgetting
        self._readout: OnlineReadout | None = None
        self.reset()

    def reset(self) -> None:
        """Go back to rest, for a new series. What has been learnt stays."""
        self._memory = self._model.rest

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream with its model and what it has learnt. `echowell.load` goes on from here."""
        regressor = replace(as_saved(self._regressor, self._regressor.notes_), model=self._model)
        modelfile.write(path, SavedStream(regressor, {"": self._memory}, {}, self._forgetting, self._readout))

    @cached_property
    def _schema(self) -> Schema:
        return self._regressor.schema_

    @property
    def _memory(self) -> Memory:
        return self._state, self._last_input, self._last_output, self._steps

    @_memory.setter
    def _memory(self, memory: Memory) -> None:
        self._state, self._last_input, self._last_output, self._steps = memory

    def predict(self, chunk: ArrayLike, *, advance: bool = True) -> Any:
        """The outputs for the next steps. Where a reading is NaN, that channel's last one stands in.

        With `advance=False` the stream stays where it is, so that the same chunk can go to `learn` once its
        true outputs are known.
        """
        reading, memory = as_sample(chunk, self._schema), self._memory
        if reading is None or not (answered := self._model.sampler(reading, memory)):
            readings, single = as_chunk(chunk, self._schema)
            predicted, memory = self._model.advance(readings, memory)
            answered = predicted[0] if single else predicted, memory
        if advance:
            self._memory = answered[1]
        return answered[0]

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
            raise EchowellError(
                f"chunk has {inputs.steps} steps and outputs has {len(targets)}: give one for each"
            )
        readout = self._readout or OnlineReadout.resume(
            kept_statistics(self._regressor).total, model.ridge, self._forgetting
        )

        predictions, state = [], self._state
        drive = features.drive(inputs, targets, self._last_output)
        for steps, states in features.stack.sweep(drive, state=self._state[None]):
            rows = np.hstack([states, drive.values[steps]])
            washing = self._steps + steps < model.washout
            readout, predicted = readout.learn(rows[~washing], targets[steps[~washing]])
            predictions += [model.linear(rows[washing]), predicted]
            state = states[-1].astype(float)

        extremes = extremes_of(np.vstack([model.extremes, targets]))
        result = model.as_given(np.concatenate(predictions))
        self._model = replace(model, linear=readout.linear, extremes=extremes)
        self._readout, self._state, self._last_output = readout, state, targets[-1]
        self._last_input, self._steps = inputs.values[-1], self._steps + inputs.steps
        return result[0] if single else result

    def to_regressor(self) -> Any:
        """A regressor with the readout as it is now, to predict with or save. It cannot learn further."""
        regressor = copy(self._regressor)
        regressor._model, regressor._statistics = self._model, None
        return regressor


class _FixedStream(Generic[Model]):
    """A stream of a model that does not learn."""

    _schema: Schema | None = None

    def __init__(self, model: Model, schema: Schema) -> None:
        self._model: Model = model
        self._schema = schema
        self.reset()

    def reset(self) -> None:
        """Go back to rest, for a new series."""
        self._memory: Any = self._model.rest

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream with its model. `echowell.load` goes on from here."""
        estimator = bare(self._model, self._schema or self._model.schema)
        modelfile.write(path, SavedStream(estimator, {"": self._memory}))

    def _next(self, chunk: ArrayLike, advance: bool, *options: Any) -> tuple[Any, bool]:
        """The model's answer for each step, and whether the chunk was one sample."""
        model, single = self._model, True
        reading = as_sample(chunk, schema := self._schema or model.schema)
        if reading is None or not (answered := model.sampler(reading, self._memory, *options)):
            readings, single = as_chunk(chunk, schema)
            answered = model.advance(readings, self._memory, *options)
        if advance:
            self._memory = answered[1]
        return answered[0], single


class ClassifierStream(_FixedStream[StepClassModel]):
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


class AnomalyStream(_FixedStream[AnomalyModel]):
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
        step, schema = self._model.step, self._schema
        times = stream_times(chunk, times, step, schema) if step and schema else None
        assessment, single = self._next(chunk, advance, blames, times)
        has_axis = single and assessment.scores.ndim  # The compiled step gives none.
        return Assessment(*(part[0] for part in assessment)) if has_axis else assessment
