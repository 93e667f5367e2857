"""Fitting the head of lags: standardise, choose its settings, measure its errors, and solve."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler, fit_scaler
from echowell.errors import EchowellError
from echowell.forecast.lags.design import DIRECT
from echowell.forecast.lags.head import QUANTILES, LagHead, Scaling, consensus, margin_scales
from echowell.forecast.lags.search import LagSettings, Search
from echowell.forecast.lags.trial import FOLDS, sample_origins
from echowell.forecast.timeline import Timeline
from echowell.runtime import progress

FEWEST_STEPS, FEWEST_RESIDUALS = 12, 5
# Settings are chosen on the latest steps. The readout learns from all, or from a large panel's sample.
SEARCH_STEPS, MOST_PANEL_STEPS = 5000, 1_000_000
# Errors are measured on about this many forecast values in each fold.
RESIDUAL_VALUES, FEWEST_ORIGINS = 15_000, 16
# A forecast from lags with this share of gaps says little about the errors of other forecasts.
MOSTLY_FILLED = 0.25
# The errors of a deterministic series grow fast and then level off, so they are measured at least this far.
MEASURED_STEPS = 200
# A deterministic series is forecast by a committee: at this many of the best ridges, the readout of all
# folds and the readouts that leave one fold out. Where chaos makes a forecast uncertain, they part.
BEST_RIDGES = 3
# Runs of one system keep a common scale, since its dynamics depend on the values themselves. Series get
# their own if their spreads differ by this factor, or their means by more than the least spread.
UNLIKE = 1.5


def fit_head(
    settings: LagSettings, raw: Timeline, observed: Timeline, columns: Integers, deterministic: bool
) -> tuple[LagHead, Integers, Floats]:
    """The head for these columns; and some origins in `raw`, with the head's held-out forecasts from them."""
    longest, is_panel = int(raw.values.lengths.max()), len(raw.values) > 1
    if longest < FEWEST_STEPS:
        raise EchowellError(f"series has {longest} steps, and a forecaster needs at least {FEWEST_STEPS}")
    if settings.mode == DIRECT and 2 * settings.horizon > longest:
        raise EchowellError(
            f"series has {longest} steps, and direct mode needs twice the horizon of {settings.horizon}: "
            "shorten the horizon, or use mode='closed_loop'"
        )
    scaling = _scaling(raw, columns, settings.standardize)
    own = scaling.own_scales(raw)
    timeline, observed = scaling.apply(raw, own), scaling.apply(observed, own)
    search = Search(settings, timeline.tail(SEARCH_STEPS), observed.tail(SEARCH_STEPS), deterministic)
    with progress.stage("Choosing settings"):
        candidate, best_ridges = search.best()
    with progress.stage("Fitting"):
        trial = replace(search, timeline=timeline, observed=observed).trial(candidate)
    if not trial.rows:
        raise EchowellError(
            f"series has no {candidate.reach + 1} steps in a row without a gap for the lags to learn "
            "from: use mode='closed_loop' and shared=True, or leave the lags' settings at 'auto'"
        )
    design, ridges = trial.design, search.ridges(trial, best_ridges[: BEST_RIDGES if deterministic else 1])

    horizon = max(1, min(max(settings.horizon, deterministic * MEASURED_STEPS), longest // 2))
    count = max(FEWEST_ORIGINS, RESIDUAL_VALUES // (horizon * len(columns)))
    steps = sample_origins(observed, count, 0 if deterministic else FOLDS // 2)
    forecasts, series = consensus(trial.held_out(steps, horizon, ridges)), raw.locate(steps)[0]
    residuals = design.warp.apply(observed.targets(steps, horizon)) - design.warp.apply(forecasts)
    residuals[np.isnan(observed.behind(steps, candidate.lags)).mean(axis=(1, 2)) > MOSTLY_FILLED] = np.nan
    margins = _margins(residuals / margin_scales(design, timeline, is_panel)[series])
    left_out = [None, *range(FOLDS)] if len(ridges) > 1 else [None]
    committee = [readout for fold in left_out for readout in trial.readouts(ridges, fold)]
    head = LagHead(scaling, design, committee, ridges[0], trial.bounds, margins, is_panel)
    return head, steps, scaling.undo(forecasts, own[:, series])


def _scaling(raw: Timeline, columns: Integers, standardize: bool) -> Scaling:
    values, inputs = (Scaler(np.zeros(count), np.ones(count)) for count in (len(columns), raw.known.channels))
    scaling = Scaling(columns, standardize and len(raw.values) > 1, values, inputs)
    means, spreads = scaling.own_scales(raw)[..., : len(columns)]
    least = spreads.min(axis=0)
    unlike = (spreads.max(axis=0) > UNLIKE * least) | (np.ptp(means, axis=0) > least)
    scaling = replace(scaling, own=bool(unlike.any()))
    own = scaling.apply(raw, scaling.own_scales(raw))
    values = fit_scaler(own.values.values, standardize)
    inputs = fit_scaler(own.known.values, standardize, mute_constants=True)
    return replace(scaling, values=values, inputs=inputs)


def _margins(residuals: Floats) -> Floats | None:
    """`LagHead.margins`, for the steps ahead with enough residuals. Margins never shrink further ahead."""
    ordered, counts = np.sort(np.abs(residuals), axis=0), np.isfinite(residuals).sum(axis=0)
    if not (enough := counts.min(axis=1) >= FEWEST_RESIDUALS).any():
        return None
    # Weibull's plotting positions give the promised coverage of a new residual, even from a few residuals.
    ranks = np.clip(np.multiply.outer(np.linspace(0, 1, QUANTILES), counts + 1).round(), 1, counts)
    margins = np.take_along_axis(ordered, ranks.astype(int) - 1, axis=0)[:, enough]
    return np.apply_along_axis(lambda margin: isotonic_regression(margin).x, 1, margins)
