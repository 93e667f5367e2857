"""Forecasting in one call."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from echowell import checks
from echowell.core.estimator import Estimator, given_ridge, learnt
from echowell.core.settings import ReservoirSetting
from echowell.data.schema import Schema
from echowell.forecast import evaluation
from echowell.forecast.answers import Forecasts, Question, forecasts, interval, levels_of
from echowell.forecast.evaluation import Backtest
from echowell.forecast.fit import fit_forecaster
from echowell.forecast.lags.head import MODES
from echowell.forecast.lags.search import Settings
from echowell.forecast.model import ForecastModel
from echowell.forecast.panel import Panel, Wanted, read_panel
from echowell.forecast.smoothers.head import LONGEST_SEASON
from echowell.runtime import devices


@dataclass(eq=False, repr=False)
class Forecaster(Estimator[ForecastModel]):
    """Forecasts one series, or a panel of thousands, from their past.

    An array, a pandas or polars object, or a frame of `ds` and `y` is one series, with a channel in each
    column. A panel is a list or dict of those, a wide frame whose columns start at different rows, or a long
    frame with `unique_id`, `ds` and `y`, or with an index of (id, date). Forecasts come in the same layout.
    A `Path`, a `Data` or a frame with columns of text is read as the command line reads a file.

    A bank of smoothers and a wide network of memories vote, by their errors on recent steps. A deterministic
    series is forecast by lags in a closed loop. The settings from `mode` to `ridge` belong to the lags. If
    you give any, the lags are the only head, unless you also give `season` or `holidays`.

    Args:
        horizon: The steps to forecast, unless `forecast` is told otherwise.
        season: The steps in a season, such as 12; several, such as (24, 168); or 1 for none. "auto" takes
            them from the dates, or else from the data. Given one season, a longer weekly or yearly one is
            tried too.
        holidays: A country or region whose public holidays matter, such as "DE" or "DE-BY".
        past_inputs: The names or places of inputs that are not known in advance. You need not name an
            input that is blank at the coming steps while the others are filled in.
        absent: "zero" or "unknown": what a date without a row stands for. "auto" refuses it if in doubt.
        nonnegative: Keep forecasts and intervals at or above zero. "auto" does so for a series that has
            never been below zero, apart from a few returned items.
        mode: "direct" has a readout for each step ahead; "closed_loop" forecasts one step and feeds it back.
        reservoir: A `Reservoir`, a list of them for a deep stack, or "passthrough" for lags alone.
            "auto" uses one if it helps.
        lags: How many of the latest values the readout sees, beside the reservoir's state.
        degree: Above 1, it also sees products of up to this many lags, as in NVAR.
        detrend: Work relative to the mean of the latest lags, so that the level may drift.
        shared: Forecast each channel from its own past alone, with the same weights for all.
        square_root: Work on the square root of the height above the lowest value, for skewed channels.
        jitter: Also train on copies with this much noise, in standard deviations, to steady a closed loop.
        standardize: Standardise each channel for the lags, and each series if their sizes differ.
        ridge: The penalty on the readout's weights.
        device: "cpu", "cuda" or "cuda:N". It is not saved. A closed loop's own steps use the CPU.
        random_state: The seed, for the jitter and for a reservoir that has none.

    Attributes:
        season_: The season that is used, or a tuple of several. It is 1 if there is none.
        shares_: For "smoothers", "memories" and "lags", how much that head counts in each channel.
        n_inputs_: How many values are known in advance at each step.
        has_intervals_: Whether the training series was long enough to measure errors on.
        lags_: The number of lags in use, or 0 for none. `mode_`, `detrend_` and so on show the other choices.
    """

    horizon: int = 1
    _: KW_ONLY
    season: int | tuple[int, ...] | str = "auto"
    holidays: str | None = None
    past_inputs: tuple[str | int, ...] = ()
    absent: str = "auto"
    nonnegative: bool | str = "auto"
    mode: str = "auto"
    reservoir: ReservoirSetting = "auto"
    lags: int | str = "auto"
    degree: int = 1
    detrend: bool | str = "auto"
    shared: bool | str = "auto"
    square_root: bool | str = "auto"
    jitter: float | str = "auto"
    standardize: bool = True
    ridge: float | str = "auto"
    device: str = "cpu"
    random_state: Any = None

    def fit(self, series: Any, inputs: Any = None) -> Self:
        """Learn from a series, (time,) or (time, channels), or from a panel.

        `inputs` are values that are known in advance, such as promotions, in the layout of `series`, or one
        table for all series. They have a row for each step, and optionally more for `forecast` to use.
        Missing values and dates are unknown steps, and draw one warning. Other faults raise `EchowellError`.
        """
        settings = self._settings()
        panel = self._panel(series, inputs, settings.horizon)
        with devices.using(self.device):
            model = fit_forecaster(settings, panel)
        absent = None if checks.is_auto(self.absent) else replace(model.schema, absent=self.absent)
        self._model, self._schema = model, panel.schema or absent
        return self

    def forecast(self, history: Any = None, inputs: Any = None, *, horizon: int | None = None) -> Any:
        """The expected value of each coming step, in the layout in which the series came.

        It continues `history` if one is given, and else the training series. A history whose ids and dates
        go on from the training series is appended to them. `inputs` cover the steps to forecast, and also
        the history if there is one. `horizon` may be shorter or longer than the model's own.
        """
        found = self._forecasts(Question(history, inputs, horizon))
        return found.layout.to_user_format(found.values[0])

    def forecast_interval(
        self, coverage: float = 0.9, *, history: Any = None, inputs: Any = None, horizon: int | None = None
    ) -> tuple[Any, ...]:
        """Lower and upper limits, each laid out like `forecast`."""
        return self.forecast_with_interval(coverage, history=history, inputs=inputs, horizon=horizon)[1:]

    def forecast_with_interval(
        self, coverage: float = 0.9, *, history: Any = None, inputs: Any = None, horizon: int | None = None
    ) -> tuple[Any, ...]:
        """The forecast, its lower limits and its upper limits. It is faster than two separate calls."""
        found = self._forecasts(Question(history, inputs, horizon, interval(coverage)))
        return tuple(map(found.layout.to_user_format, found.values))

    def forecast_quantiles(
        self,
        quantiles: Any = (0.1, 0.5, 0.9),
        history: Any = None,
        inputs: Any = None,
        horizon: int | None = None,
        *,
        totals: bool = False,
    ) -> Any:
        """A long frame, by series and then by date: the ids, the date, "mean", and each quantile.

        Ids and dates that had no names are called `unique_id` and `ds`. Several channels are told apart by
        `column`. With `totals`, rows follow for the total of each id and of all, with "total" as their id.
        """
        levels = levels_of(quantiles)
        found = self._forecasts(Question(history, inputs, horizon, list(levels.values()), totals=totals))
        return found.frame(dict(zip(["mean", *levels], found.values, strict=True)))

    def explain(
        self, history: Any = None, inputs: Any = None, *, horizon: int | None = None, totals: bool = False
    ) -> Any:
        """A frame like that of `forecast_quantiles`, with parts that add up to `forecast`.

        They are "level", "season", "calendar", and one for each input. An input's part is how much the
        forecast differs from one with that input at its median, and the calendar's part likewise.
        """
        found = self._forecasts(Question(history, inputs, horizon, explain=True, totals=totals))
        return found.frame(found.parts)

    def forecast_arrays(
        self,
        history: Any = None,
        inputs: Any = None,
        *,
        horizon: int | None = None,
        coverage: float | None = None,
    ) -> dict[str, Any]:
        """As `forecast`, in one form whatever the layout of the series.

        Returns "predictions", and with a `coverage` "lower" and "upper". Each is (series, horizon), with a
        last axis if there are several channels. Series that have them also get "ids" and "dates", as text.
        """
        levels = () if coverage is None else interval(coverage)
        layout, _, parts, _ = self._forecasts(Question(history, inputs, horizon, levels))
        parts = parts[..., 0] if parts.shape[3] == 1 else parts
        found: dict[str, Any] = dict(zip(("predictions", "lower", "upper"), parts, strict=False))
        if layout.keys:
            found["ids"] = list(map(str, layout.keys))
        if layout.axes:
            times = layout.times(*np.indices(parts.shape[1:3]).reshape(2, -1))
            found["dates"] = np.reshape(times.astype(str), parts.shape[1:3])
        return found

    def backtest(
        self,
        series: Any,
        inputs: Any = None,
        *,
        start: int | None = None,
        stride: int = 1,
        coverage: float = 0.9,
    ) -> Backtest:
        """Forecast each series from many origins, using only the data before each, without refitting.

        `start` is the first step to forecast. By default each series must begin with its training data, and
        the backtest starts after that. A `start` inside the training data draws a warning.
        """
        start = None if start is None else checks.whole("start", start)
        stride = checks.whole("stride", stride)
        panel = read_panel("series", series, inputs, Wanted(self._fitted.horizon, self.schema_, self._fitted))
        with devices.using(self.device):
            return evaluation.backtest(self._fitted, panel, start, stride, coverage)

    def cross_validate(
        self,
        series: Any,
        inputs: Any = None,
        *,
        windows: int = 4,
        stride: int | None = None,
        coverage: float = 0.9,
        by_series: bool = False,
    ) -> Any:
        """Fit anew before each of the last `windows` stretches of the series, and forecast it.

        The stretches are a horizon long and `stride` apart, which is a horizon by default. A series needs
        three steps before a stretch to be in it. This forecaster is not changed, and need not be fitted.

        Returns a long frame: `unique_id` for a panel, `column` for several channels, `ds`, `cutoff` (the last
        date that was seen), `y`, `forecast`, `lower`, `upper`, `seasonal_naive`, `mase` and
        `seasonal_naive_mase`. The last two are absolute errors, divided by the seasonal naive's mean error
        before the cutoff, so their means are the MASE. They are NaN if that divisor is 0 or `y` is missing.

        With `by_series` the frame has a row for each series, and last a "total" row for all. Its columns are
        `mae`, `wape` (the absolute errors as a share of the sum of `y`), `bias` (the errors as such a share,
        above 0 if forecasts were too high), the two MASEs, and `coverage`.
        """
        settings, windows = self._settings(), checks.whole("windows", windows)
        stride = settings.horizon if stride is None else checks.whole("stride", stride)
        panel = self._panel(series, inputs, settings.horizon)
        with devices.using(self.device):
            table = evaluation.cross_validate(settings, panel, windows, stride, coverage)
        table = evaluation.scores(table) if checks.flag("by_series", by_series) else table
        return panel.layout.forms[0].native(table)

    def describe(self) -> dict[str, Any]:
        """The settings in use, with what each "auto" came to, and each head's mean share."""
        facts, model = super().describe(), self._fitted
        facts["nonnegative"] = bool((model.ending.limits[0] >= 0).all())
        facts["absent"] = self.schema_.absent or "unknown"
        past = model.inputs.past if model.inputs else ()
        facts["past_inputs"] = [model.input_names[at] if model.input_names else at for at in past]
        return facts | {f"share_of_{head}": float(each.mean()) for head, each in self.shares_.items()}

    @property
    def season_(self) -> int | tuple[int, ...]:
        seasons = self._fitted.seasons
        return seasons if len(seasons) > 1 else max(seasons, default=1)

    @property
    def shares_(self) -> dict[str, Any]:
        lags, memories = self._fitted.shares.copy(), self._fitted.votes[1]
        return {"smoothers": (1 - lags) * (1 - memories), "memories": (1 - lags) * memories, "lags": lags}

    n_inputs_ = learnt("ending.timeline.known.channels")
    has_intervals_ = learnt("has_intervals")
    mode_ = learnt("plan.mode")
    lags_ = learnt("plan.lags")
    detrend_ = learnt("plan.detrend")
    shared_ = learnt("plan.shared")
    square_root_ = learnt("plan.square_root")
    jitter_ = learnt("plan.jitter")
    _stack_path = "stack"

    def _settings(self) -> Settings:
        given = {}
        for name, check in CHECKS.items():
            if not checks.is_auto(value := getattr(self, name)):
                given[name] = check(name, value)
        return Settings(
            horizon=checks.whole("horizon", self.horizon),
            holidays=None if self.holidays is None else str(self.holidays),
            reservoir=self.reservoir,
            degree=checks.whole("degree", self.degree),
            standardize=checks.flag("standardize", self.standardize),
            ridge=given_ridge(self.ridge),
            seed=checks.seed(self.random_state),
            given=given,
        )

    def _panel(self, series: Any, inputs: Any, horizon: int) -> Panel:
        absent = checks.choice("absent", self.absent, ("auto", "zero", "unknown"))
        past = [self.past_inputs] if isinstance(self.past_inputs, str | int) else list(self.past_inputs or ())
        schema = Schema("Forecaster", absent=None if absent == "auto" else absent)
        return read_panel("series", series, inputs, Wanted(horizon, schema, past=past))

    def _forecasts(self, question: Question) -> Forecasts:
        with devices.using(self.device):
            return forecasts(self._fitted, self.schema_, question)


def _season(name: str, season: Any) -> int | tuple[int, ...]:
    if isinstance(season, list | tuple):
        return tuple(checks.whole(name, each, most=LONGEST_SEASON) for each in season)
    return checks.whole(name, season, most=LONGEST_SEASON)


# The check of each setting that may be "auto".
CHECKS: dict[str, Callable[..., Any]] = {"season": _season, "lags": checks.whole, "jitter": checks.number}
CHECKS |= dict.fromkeys(["nonnegative", "detrend", "shared", "square_root"], checks.flag)
CHECKS["mode"] = partial(checks.choice, options=("auto", *MODES))
