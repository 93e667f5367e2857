"""Forecasting in one call."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.estimators.base import Estimator, given_ridge, learnt
from echowell.estimators.forecast.forecast_fitting import fit_forecaster
from echowell.estimators.forecast.plan_search import ForecastSettings
from echowell.estimators.series_input import as_series, holds_many, series_names
from echowell.estimators.stacking import ReservoirSetting
from echowell.models.forecast_design import MODES
from echowell.models.forecast_layout import Layout, check_same_dates
from echowell.models.forecast_model import Ending, ForecastModel, end_of, scales_of, standardised
from echowell.models.timeline import Timeline
from echowell.runtime import devices, progress


@dataclass(frozen=True)
class Backtest:
    """Forecasts from many origins, beside what happened. The arrays are (origins, horizon[, channels])."""

    origins: Integers
    """For each forecast, the steps that it had seen, which is the index of its first step."""
    forecasts: Floats
    actuals: Floats
    coverage: float | None
    """The share of actual values inside their intervals; None if the model has no intervals."""

    @property
    def mse(self) -> float:
        return float(np.square(self.forecasts - self.actuals).mean())

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.mse))

    @property
    def mae(self) -> float:
        return float(np.abs(self.forecasts - self.actuals).mean())


class Forecaster(Estimator[ForecastModel]):
    """Forecasts a series from its past. An array or pandas object is one series; a list of them is many.

    Every setting left at "auto" is chosen by cross-validation over contiguous stretches of the series.

    Args:
        horizon: The steps to forecast.
        mode: "direct" has a readout for each step ahead; "closed_loop" forecasts one step and feeds it back.
        reservoir: A `Reservoir`, a list of them for a deep stack, or "passthrough" for lags alone.
            "auto" uses one if it helps.
        lags: How many of the latest values the readout sees, beside the reservoir's state.
        degree: Above 1, it also sees products of up to this many lags, as in NVAR.
        detrend: Work relative to the mean of the latest lags, so that the level may drift.
        shared: Forecast each channel from its own past alone, with the same weights for all.
        square_root: Work on the square root of the height above the lowest value, for skewed channels.
        jitter: Also train on copies with this much noise, in standard deviations, to steady a closed loop.
        standardize: Standardise each channel over the training series.
        ridge: The penalty on the readout's weights.
        device: "cpu", "cuda" or "cuda:N". It is not saved. A closed loop's own steps use the CPU.
        random_state: The seed, for the jitter and for a reservoir that has none.
    """

    def __init__(
        self,
        horizon: int = 1,
        *,
        mode: str = "auto",
        reservoir: ReservoirSetting = "auto",
        lags: int | str = "auto",
        degree: int = 1,
        detrend: bool | str = "auto",
        shared: bool | str = "auto",
        square_root: bool | str = "auto",
        jitter: float | str = "auto",
        standardize: bool = True,
        ridge: float | str = "auto",
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        self.horizon = horizon
        self.mode = mode
        self.reservoir = reservoir
        self.lags = lags
        self.degree = degree
        self.detrend = detrend
        self.shared = shared
        self.square_root = square_root
        self.jitter = jitter
        self.standardize = standardize
        self.ridge = ridge
        self.device = device
        self.random_state = random_state

    def fit(self, series: Any, inputs: Any = None) -> Self:
        """Learn from `series`, (time,) or (time, channels).

        `inputs` are values that are known in advance, such as holidays: a row for each step of the
        series, and optionally `horizon` more for `forecast` to use.
        """
        timeline, settings = as_timeline("series", series, inputs), self._settings()
        _check_reach(settings, int(timeline.values.lengths.max()))
        layouts = _layouts("series", series, inputs, settings.horizon)
        names = series_names("series", series), series_names("inputs", inputs)
        with devices.using(self.device):
            self._model = fit_forecaster(settings, timeline, layouts, holds_many(series), names)
        return self

    def forecast(self, history: Any = None, inputs: Any = None) -> Any:
        """The `horizon` steps after the training series, or after `history`, in the form in which it came.

        `inputs` are those of the steps to forecast; with a history, those of the history and then those.
        """
        with devices.using(self.device):
            ending = self._ending(history, inputs)
            return self._dressed(self._fitted.forecast(ending.origins), ending)

    def forecast_interval(
        self, coverage: float = 0.9, *, history: Any = None, inputs: Any = None
    ) -> tuple[Any, Any]:
        """Lower and upper limits, each shaped like `forecast`, from rolling-origin errors in training."""
        with devices.using(self.device):
            margin, ending = self._fitted.margin(coverage), self._ending(history, inputs)
            forecasts, margin = self._fitted.forecast(ending.origins), margin * ending.scales
        return self._dressed(forecasts - margin, ending), self._dressed(forecasts + margin, ending)

    def backtest(
        self,
        series: Any,
        inputs: Any = None,
        *,
        start: int | None = None,
        stride: int = 1,
        coverage: float = 0.9,
    ) -> Backtest:
        """Forecast from origin after origin of one series, from what came before each, without refitting.

        `start` is the first step to forecast. By default `series` is the training series followed by
        later data, and the backtest begins with that later data.
        """
        model = self._fitted
        if holds_many(series):
            raise EchowellError("backtest takes one series, not a list: call it for each")
        raw = self._checked("series", series, inputs)
        horizon, steps = model.design.plan.horizon, raw.values.steps
        _layouts("series", series, inputs, horizon)
        timeline = standardised(raw, model.values, model.inputs)
        start = self._end_of_training(timeline) if start is None else checks.whole("start", start)
        origins = np.arange(start, steps - horizon + 1, checks.whole("stride", stride))
        if not len(origins):
            raise EchowellError(
                f"series has {steps} steps, too few to forecast {horizon} from step {start}: "
                "pass the training series followed by later data, or set start"
            )
        with devices.using(self.device), progress.stage("Backtesting"):
            warped = model.forecast(model.design.origins(timeline, origins - 1))
        forecasts, actuals, covered = model.in_units(warped), raw.ahead(origins - 1, horizon), None
        if model.margins is not None:
            before = replace(timeline, values=timeline.values.head(start))
            margin = model.margin(coverage) * scales_of(model.design, before, model.relative_margins)
            lower, upper = (model.in_units(warped + sign * margin) for sign in (-1, 1))
            covered = float(((lower <= actuals) & (actuals <= upper)).mean())
        shape = forecasts.shape[:2] if np.ndim(series) == 1 else forecasts.shape
        return Backtest(origins, forecasts.reshape(shape), actuals.reshape(shape), covered)

    mode_ = learnt("design.plan.mode")
    lags_ = learnt("design.plan.lags")
    detrend_ = learnt("design.plan.detrend")
    shared_ = learnt("design.plan.shared")
    square_root_ = learnt("design.plan.square_root")
    jitter_ = learnt("design.plan.jitter")
    _stack_path = "design.stack"

    def _settings(self) -> ForecastSettings:
        def unless_auto(name: str, check: Callable[..., Any], *limits: Any) -> Any:
            return None if checks.is_auto(value := getattr(self, name)) else check(name, value, *limits)

        return ForecastSettings(
            horizon=checks.whole("horizon", self.horizon),
            mode=unless_auto("mode", checks.choice, ("auto", *MODES)),
            reservoir=self.reservoir,
            lags=unless_auto("lags", checks.whole),
            degree=checks.whole("degree", self.degree),
            detrend=unless_auto("detrend", checks.flag),
            shared=unless_auto("shared", checks.flag),
            square_root=unless_auto("square_root", checks.flag),
            jitter=unless_auto("jitter", checks.number),
            standardize=checks.flag("standardize", self.standardize),
            ridge=given_ridge(self.ridge),
            seed=checks.seed(self.random_state),
        )

    def _end_of_training(self, timeline: Timeline) -> int:
        model = self._fitted
        steps, trained = model.trained_steps, model.ending.origins.recent
        if len(model.ending.layouts) == 1 and timeline.values.steps >= steps:
            recent = model.design.recent(timeline, np.array([steps - 1]))
            if np.allclose(recent, trained, atol=1e-4):
                return steps
        raise EchowellError(
            "series does not begin with the one series that the model was fitted on: "
            "pass that followed by later data, or set start to the first step to forecast"
        )

    def _checked(self, name: str, series: Any, inputs: Any) -> Timeline:
        """A series other than the training one, which it must resemble."""
        model = self._fitted
        self._check_inputs(inputs, needed=bool(model.design.inputs))
        series_names(name, series, model.names)
        return as_timeline(name, series, inputs, model.values.channels, model.design.inputs)

    def _check_inputs(self, inputs: Any, needed: bool) -> None:
        design = self._fitted.design
        if inputs is not None and not design.inputs:
            raise EchowellError("inputs were given, but the model was fitted without any: leave them out")
        series_names("inputs", inputs, self._fitted.input_names)
        if inputs is None and needed:
            raise EchowellError(
                f"the model was fitted with inputs: pass inputs for the next {design.plan.horizon} steps"
            )

    def _ending(self, history: Any, inputs: Any) -> Ending:
        model = self._fitted
        horizon, ending = model.design.plan.horizon, model.ending
        if history is not None:
            timeline = standardised(self._checked("history", history, inputs), model.values, model.inputs)
            layouts = _layouts("history", history, inputs, horizon)
            ending = end_of(model.design, timeline, layouts, holds_many(history), model.relative_margins)
            if not ending.future_known:
                raise EchowellError(
                    f"inputs must have a row for each step of history, and then {horizon} more"
                )
            return ending
        self._check_inputs(inputs, needed=not ending.future_known)
        if inputs is None:
            return ending
        future = as_series("inputs", inputs, model.design.inputs)
        if len(future) != len(ending.layouts) or (future.lengths != horizon).any():
            raise EchowellError(
                f"inputs must have {horizon} rows for each series, one for each step to forecast; "
                f"got {future.lengths.tolist()}"
            )
        for layout, each in zip(ending.layouts, _listed(inputs), strict=True):
            layout.check_future_dates(each)
        known = ending.origins.known.copy()
        known[:, 1:] = np.resize(model.inputs.apply(future.values), known[:, 1:].shape)
        return replace(ending, origins=replace(ending.origins, known=known))

    def _dressed(self, warped: Floats, ending: Ending) -> Any:
        values = self._fitted.in_units(warped)
        dressed = [layout.dress(each) for layout, each in zip(ending.layouts, values, strict=True)]
        return dressed if ending.many else dressed[0]


def _check_reach(settings: ForecastSettings, longest: int) -> None:
    """A closed loop may run far beyond its series, but the work grows with every step."""
    for name, value, most in ("horizon", settings.horizon, 100_000), ("lags", settings.lags or 0, 10_000):
        if value > max(most, longest):
            raise EchowellError(
                f"{name} is {value:,}, and series has {longest:,} steps: use at most {max(most, longest):,}"
            )


def _listed(series: Any) -> list[Any]:
    return list(series) if holds_many(series) else [series]


def _layouts(name: str, series: Any, inputs: Any, horizon: int) -> list[Layout]:
    if inputs is not None:
        for each, its_inputs in zip(_listed(series), _listed(inputs), strict=True):
            check_same_dates(getattr(each, "index", None), its_inputs)
    if not holds_many(series):
        return [Layout.of(series, name, horizon)]
    return [Layout.of(each, f"{name}[{index}]", horizon) for index, each in enumerate(series)]


def as_timeline(
    name: str, series: Any, inputs: Any, channels: int | None = None, input_channels: int | None = None
) -> Timeline:
    values = as_series(name, series, channels)
    if inputs is None:
        return Timeline(values, Batch(np.empty((values.steps, 0)), values.offsets))
    known = as_series("inputs", inputs, input_channels)
    if len(known) != len(values) or (known.lengths < values.lengths).any():
        raise EchowellError(
            f"inputs must have a row for each step of {name}; "
            f"got {known.lengths.tolist()} rows for {values.lengths.tolist()} steps"
        )
    return Timeline(values, known)
