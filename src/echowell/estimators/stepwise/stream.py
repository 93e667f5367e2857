"""A regressor at work on one series that arrives in pieces."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from echowell.arrays import Floats
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.estimators.base import Estimator
from echowell.estimators.series_input import agreed_names
from echowell.models.step_model import StepModel
from echowell.readout.recursive_least_squares import OnlineReadout
from echowell.readout.split_statistics import SplitStatistics
from echowell.reservoir.inputs import as_sequence


def kept_statistics(regressor: Estimator[StepModel]) -> SplitStatistics:
    if not isinstance(regressor._statistics, SplitStatistics):
        raise EchowellError("this model kept no statistics to learn further from: fit it with updatable=True")
    return regressor._statistics


class Stream:
    """Made by `ESNRegressor.stream`. Feeding a series in pieces gives the same as feeding it whole.

    Every chunk is (time, channels) and goes to either `predict` or `learn`. The regressor is never changed.
    """

    def __init__(self, regressor: Estimator[StepModel], forgetting: float) -> None:
        self._regressor, self._model, self._forgetting = copy(regressor), regressor._fitted, forgetting
        self._readout: OnlineReadout | None = None
        self.reset()

    def reset(self) -> None:
        """Go back to rest, for a new series. What has been learnt stays."""
        self._state: Floats = np.zeros((1, self._model.features.stack.units))
        self._last_output: Floats = np.zeros(self._model.features.outputs.channels)
        self._steps = 0

    def predict(self, chunk: ArrayLike, *, advance: bool = True) -> Floats:
        """The outputs for the next steps. With `advance=False` the stream stays where it is, so that
        the same chunk can go to `learn` once its true outputs are known."""
        inputs = self._batch(chunk)
        outputs, state = self._model.run(inputs, self._state, self._last_output, self._steps)
        predicted = self._model.as_given(outputs)
        if advance:
            self._state, self._last_output, self._steps = state, outputs[-1], self._steps + inputs.steps
        return predicted

    def learn(self, chunk: ArrayLike, outputs: ArrayLike) -> Floats:
        """Take the next steps and update the readout by recursive least squares, once the washout is over.

        Returns what was predicted for each step just before learning from it.
        """
        model, features = self._model, self._model.features
        inputs = self._batch(chunk)
        targets = features.outputs.apply(as_sequence("outputs", outputs, features.outputs.channels))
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
        for steps, states in features.stack.sweep(drive, state=self._state):
            rows = np.hstack([states, drive.values[steps]])
            washing = self._steps + steps < model.washout
            readout, predicted = readout.learn(rows[~washing], targets[steps[~washing]])
            predictions += [model.linear(rows[washing]), predicted]
            state = states[-1:].astype(float)

        seen = np.vstack([model.extremes, targets])
        extremes = np.array([seen.min(axis=0), seen.max(axis=0)])
        result = model.as_given(np.concatenate(predictions))
        self._model = replace(model, linear=readout.linear, extremes=extremes)
        self._readout, self._state, self._last_output = readout, state, targets[-1]
        self._steps += inputs.steps
        return result

    def to_regressor(self) -> Any:
        """A regressor with the readout as it is now, to predict with or save. It cannot learn further."""
        regressor = copy(self._regressor)
        regressor._model, regressor._statistics = self._model, None
        return regressor

    def _batch(self, chunk: ArrayLike) -> Batch:
        values = as_sequence("chunk", chunk, self._model.features.inputs.channels)
        agreed_names("chunk", [chunk], self._model.features.input_names)
        return Batch.of_lengths(values, [len(values)])
