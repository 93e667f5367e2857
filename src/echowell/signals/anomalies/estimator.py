"""An alarm for a signal that stops behaving as it did. `model` describes the method."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from echowell import checks
from echowell.core.estimator import SeriesEstimator, given_ridge, learnt
from echowell.core.series_input import holds_many, is_table, labelled_series, with_frames
from echowell.core.settings import ReservoirSetting, planned_units
from echowell.data.examples import Piece
from echowell.data.reader import read
from echowell.data.schema import Schema
from echowell.errors import EchowellError
from echowell.runtime import devices, limits
from echowell.signals.anomalies.episodes import Episode, Watch
from echowell.signals.anomalies.fit import PRESETS, Settings, fit_detector
from echowell.signals.anomalies.model import SIGNALS, AnomalyModel, Assessment
from echowell.signals.cross_fitting import GRAM_MATRICES
from echowell.signals.export.header import Exporting
from echowell.signals.sensors import as_readings, each_series, recordings_of
from echowell.signals.stream import AnomalyStream


@dataclass(eq=False, repr=False)
class AnomalyDetector(Exporting, SeriesEstimator[AnomalyModel]):
    """Learns how a signal behaves in normal running, and scores each later step by how unusual it is.

    It finds shifts, spikes, stuck values, odd shapes, broken relations and silent sensors. An array
    is one series of (time, channels), and a list of arrays is many. NaN is a missing reading.

    Args:
        false_alarm_rate: The share of normal steps that may raise an alarm.
        incident_share: At most this share of a channel's training readings is left out, as glitches or one
            incident, if they are far from all the others. 0 learns every reading.
        preset: "small" keeps a model of 8 channels within 64 KB when it is exported to C.
        reservoir: The one that predicts the next step: "auto", a `Reservoir`, a list of them for a deep
            stack, or "passthrough" for none.
        ridge: The penalty on its readout's weights. "auto" chooses it on held-out stretches.
        device: "cpu", "cuda" or "cuda:N". Only `fit` uses it, and it is not saved.
        random_state: The seed, for a reservoir that has none.

    Attributes:
        threshold_: A score above this is an alarm.
    """

    _stack_path = "stack"

    false_alarm_rate: float = 0.01
    _: KW_ONLY
    incident_share: float = 0.1
    preset: str = "default"
    reservoir: ReservoirSetting = "auto"
    ridge: float | str = "auto"
    device: str = "cpu"
    random_state: Any = None

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from normal running only: a few hundred steps at least, and every normal way of running.

        Returns the estimator. Raises `EchowellError` for a bad setting, infinity, or too few steps.
        """
        rate = checks.number("false_alarm_rate", self.false_alarm_rate, most=0.5, above=True)
        share = checks.number("incident_share", self.incident_share, most=0.45)
        sizes, seed = PRESETS[checks.choice("preset", self.preset, PRESETS)], checks.seed(self.random_state)
        settings = Settings(rate, share, self.reservoir, given_ridge(self.ridge), seed, sizes)
        schema = Schema("AnomalyDetector")
        data = read(X, schema, labelled=False).stored() if is_table(X, schema) else X
        X, _, found = labelled_series(data, None, schema)
        times = [piece.instants for piece in recordings_of(data, found or schema)]
        readings, units = as_readings(X), planned_units(self.reservoir, sizes.units)
        limits.require_statistics_memory(SIGNALS * readings.channels, 1, GRAM_MATRICES, "use fewer channels")
        limits.require_statistics_memory(units + readings.channels, readings.channels, GRAM_MATRICES)
        with devices.using(self.device):
            self._model = fit_detector(X, readings, times, settings)
        self._schema = found or with_frames(self._model.schema, X)
        return self

    def anomaly_score(self, X: Any, hindsight: bool = False) -> Any:
        """A number for each step, from that step and earlier ones. About 99% of normal steps are below 1.

        With `hindsight`, later steps count too, which ranks faults better.
        """
        return each_series(self, X, lambda piece: self._assess(piece, False, hindsight).scores)

    def predict(self, X: Any) -> Any:
        """For each step, True if its score is above `threshold_`."""
        return each_series(self, X, lambda piece: self._assess(piece, False).alarms)

    def blame(self, X: Any) -> Any:
        """(steps, channels): each channel's share of what is unusual at each step."""
        return each_series(self, X, lambda piece: self._assess(piece, True).blame)

    def episodes(
        self, X: Any, hindsight: bool = False, threshold: float | None = None, min_steps: int = 1
    ) -> list[Episode]:
        """The runs of alarms in one series. Alarms at most 10 steps apart belong to the same run.

        `hindsight` puts each run where its fault was. `threshold` stands in for `threshold_`, and a run of
        fewer than `min_steps` is left out. A table's steps are counted in order of time.
        """
        threshold = self.threshold_ if threshold is None else checks.number("threshold", threshold)
        piece, *others = recordings_of(X, self.schema_)
        if holds_many(X) or others:
            raise EchowellError("episodes takes one series: call it for each, or call answer")
        watch = Watch(threshold, checks.whole("min_steps", min_steps), self._model.sensors.names)
        return watch.episodes(self._assess(piece, True, hindsight, threshold), piece.inputs)

    def stream(self) -> AnomalyStream:
        """A stream that starts from rest, and judges one sample or a few at a time."""
        return AnomalyStream(self._fitted, self.schema_)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"threshold": self.threshold_}

    threshold_ = learnt("threshold")
    n_features_in_ = learnt("sensors.scaler.channels")

    def _assess(self, piece: Piece, blames: bool, hindsight: bool = False, level: Any = None) -> Assessment:
        model, hindsight = self._model, checks.flag("hindsight", hindsight)
        return model.advance(piece.inputs, model.rest, blames, piece.instants, hindsight, level)[0]
