"""An alarm for a signal that stops behaving as it did. `model` describes the method."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.core.estimator import SeriesEstimator, given_ridge, learnt
from echowell.core.scaler import Scaler, per_channel
from echowell.core.series_input import holds_many, labelled_series, with_frames
from echowell.core.settings import ReservoirSetting, draw_stack
from echowell.data.schema import Schema
from echowell.engine import Batch
from echowell.engine.filters import leaky_average
from echowell.errors import EchowellError, warn
from echowell.reservoir.inputs import interpolated
from echowell.runtime import devices, limits
from echowell.signals.anomalies.answers import Episode, find_episodes
from echowell.signals.anomalies.model import (
    SCORE_TIMESCALE,
    SIGNALS,
    STATE_TIMESCALE,
    AnomalyModel,
    Assessment,
    Distance,
    combined,
    compressed,
    signals,
)
from echowell.signals.cross_fitting import FOLDS, GRAM_MATRICES, UNUSED, cross_fit, stretches
from echowell.signals.sensors import as_readings, each_series, fit_sensors, recordings_of
from echowell.signals.stream import AnomalyStream

RESERVOIR = {"units": 100, "spectral_radius": 0.7, "bias_scaling": 0.3}
INPUT_SCALING = 0.3
LONGEST_WASHOUT = 30
FEWEST_STEPS = 20
# Correlations are trusted only this far, or chance ones in a short recording would raise alarms.
TRUSTED_CORRELATION = 0.98
# Nothing is taken to vary by less than this share of its usual size, even in a recording without noise.
LEAST_SPREAD = 0.01
# Each head's score is 1 where this share of the held-out normal steps lies below it.
UNIT_QUANTILE = 0.99
# Rounding alone must not raise an alarm on a signal that never varied.
LEAST_THRESHOLD = 0.01


@dataclass(eq=False, repr=False)
class AnomalyDetector(SeriesEstimator[AnomalyModel]):
    """Learns how a signal behaves in normal running, and scores each later step by how unusual it is.

    It finds shifts, spikes, stuck values, changes of rhythm and broken relations between channels. An array
    is one series of (time, channels), and a list of arrays is many. NaN is a missing reading.

    Args:
        false_alarm_rate: The share of normal steps that may raise an alarm.
        reservoir: The one that predicts the next step: "auto", a `Reservoir`, a list of them for a deep
            stack, or "passthrough" for none.
        ridge: The penalty on its readout's weights. "auto" chooses it on held-out stretches.
        device: "cpu", "cuda" or "cuda:N". It is not saved. Streams use the CPU.
        random_state: The seed, for a reservoir that has none.

    Attributes:
        threshold_: A score above this is an alarm.
    """

    _stack_path = "stack"

    false_alarm_rate: float = 0.01
    _: KW_ONLY
    reservoir: ReservoirSetting = "auto"
    ridge: float | str = "auto"
    device: str = "cpu"
    random_state: Any = None

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from normal running only: a few hundred steps at least, and every normal way of running.

        Returns the estimator. Raises `EchowellError` for a bad setting, infinity, or too few steps.
        """
        rate = checks.number("false_alarm_rate", self.false_alarm_rate, most=0.5, above=True)
        ridge, seed = given_ridge(self.ridge), checks.seed(self.random_state)
        X, _, schema = labelled_series(X, None, Schema("AnomalyDetector"))
        readings = as_readings(X)
        # A straight line across a gap disturbs the steps after it less than a held reading does.
        sensors, values = fit_sensors(X, readings, interpolated, mute_constants=False)
        limits.require_statistics_memory(SIGNALS * values.channels, 1, GRAM_MATRICES, "use fewer channels")
        washout = int(np.clip(np.median(values.lengths) // 10, 2, LONGEST_WASHOUT))
        counted = values.times >= washout
        complete = counted & ~np.isnan(readings.values).any(axis=1)
        if complete.sum() >= counted.sum() / 2:  # Filled-in steps are learnt from only if they are the rule.
            counted = complete
        _check_enough(int(counted.sum()), rate)
        folds = stretches(np.where(counted, 0, UNUSED))
        changes = Batch.of([sensors.changes(series, None) for series in values.sequences()])

        with devices.using(self.device):
            scaling = per_channel(INPUT_SCALING, changes.values)
            stack = draw_stack(self.reservoir, changes, seed, **RESERVOIR, input_scaling=scaling)
            following, weights = np.roll(changes.values, -1, axis=0), np.ones(values.steps)
            predictor = cross_fit(stack, changes, following, weights, np.roll(folds, -1), ridge)
        errors = changes.values - np.roll(predictor.held_out, 1, axis=0)
        error_distance, by_error = _fit_distance(replace(values, values=errors), folds, values.channels, 1)

        watched = signals(values.values, changes.values, errors)
        scaler = Scaler(watched[counted].mean(axis=0), watched[counted].std(axis=0).clip(LEAST_SPREAD))
        watched = compressed(scaler.apply(watched))
        watched[values.times < washout, values.channels :] = 0
        states = _averaged(replace(values, values=watched), STATE_TIMESCALE)
        state_distance, by_state = _fit_distance(states, folds, values.channels, SCORE_TIMESCALE)

        threshold = max(LEAST_THRESHOLD, float(np.quantile(combined(by_error, by_state), 1 - rate)))
        error_head = stack, predictor.linear, predictor.ridge, washout
        self._model = AnomalyModel(sensors, *error_head, scaler, error_distance, state_distance, threshold)
        self._schema = schema or with_frames(self._model.schema, X)
        return self

    def anomaly_score(self, X: Any) -> Any:
        """A number for each step, from that step and earlier ones. About 99% of normal steps are below 1."""
        return each_series(self, X, lambda series: self._assess(series).scores)

    def predict(self, X: Any) -> Any:
        """For each step, True if its score is above `threshold_`."""
        return each_series(self, X, lambda series: self._assess(series).alarms)

    def blame(self, X: Any) -> Any:
        """(steps, channels): each channel's share of what is unusual at each step."""
        return each_series(self, X, lambda series: self._assess(series, blames=True).blame)

    def episodes(self, X: Any) -> list[Episode]:
        """The runs of alarms in one series. Alarms at most 10 steps apart belong to the same run.

        A table's steps are counted in order of time.
        """
        series = [piece.inputs for piece in recordings_of(X, self.schema_)]
        if holds_many(X) or len(series) > 1:
            raise EchowellError("episodes takes one series: call it for each, or call answer")
        return find_episodes(self._assess(series[0], blames=True), self.threshold_, self._model.sensors.names)

    def stream(self) -> AnomalyStream:
        """A stream that starts from rest, and judges one sample or a few at a time."""
        return AnomalyStream(self._fitted, self.schema_)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"threshold": self.threshold_}

    threshold_ = learnt("threshold")
    n_features_in_ = learnt("sensors.scaler.channels")

    def _assess(self, series: Floats, *, blames: bool = False) -> Assessment:
        with devices.using(self.device):
            return self._model.advance(series, self._model.rest, blames)[0]


def _check_enough(steps: int, rate: float) -> None:
    if steps < FEWEST_STEPS:
        raise EchowellError(
            f"X has {steps} steps to learn from, after the first few of each series: give at least "
            f"{FEWEST_STEPS}, and better a few hundred"
        )
    if steps * rate < 1:
        warn(
            f"{steps:,} normal steps are too few to set false_alarm_rate={rate:g}, so expect more false "
            f"alarms than that: give at least {1 / rate:,.0f} steps after the first few of each series"
        )


def _averaged(batch: Batch, timescale: float) -> Batch:
    return Batch.of(
        [leaky_average(series, timescale, np.zeros(batch.channels)) for series in batch.sequences()]
    )


def _fit_distance(rows: Batch, folds: Integers, channels: int, timescale: float) -> tuple[Distance, Floats]:
    """The distance from these rows, and each step's from the other folds' rows, averaged over `timescale`."""

    def without(fold: int) -> Distance:
        known = rows.values[(folds != UNUSED) & (folds != fold)]
        covariance = np.atleast_2d(np.cov(known, rowvar=False))
        floor = np.diag((1 - TRUSTED_CORRELATION) * covariance.diagonal() + LEAST_SPREAD**2)
        return Distance(known.mean(axis=0), np.linalg.inv(TRUSTED_CORRELATION * covariance + floor), channels)

    distances = np.empty((rows.steps, 1))
    for fold in range(UNUSED, FOLDS):
        distances[folds == fold] = without(fold)(rows.values[folds == fold])
    held_out = _averaged(replace(rows, values=distances), timescale).values[folds != UNUSED, 0]
    unit = max(1.0, np.quantile(held_out, UNIT_QUANTILE))  # Below 1, the rows never really varied.
    whole = without(UNUSED)
    return replace(whole, precision=whole.precision / unit**2), held_out / unit
