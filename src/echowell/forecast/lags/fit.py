"""Fitting the head of lags. A forecaster has one only if it is asked for, or its series is deterministic."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler, fit_scaler
from echowell.errors import EchowellError
from echowell.forecast.lags.head import DIRECT, QUANTILES, LagHead, Scaling, consensus, margin_scales
from echowell.forecast.lags.search import FOLDS, FREE_RUN_STEPS, Search, Settings, Trial, run_loss
from echowell.forecast.smoothers.head import SmootherHead
from echowell.forecast.timeline import Timeline, evenly, filled
from echowell.runtime import progress

# Determinism is sought in up to this many series times channels, each of at least this many steps.
MOST_SERIES, FEWEST_SCREENED = 64, 100
# The quick regression that finds it: its rows, lags and random `tanh` features.
SCREEN_STEPS, SCREEN_LAGS, SCREEN_UNITS = 1000, 4, 64
# Its median error must be under this share of the mean error of repeating the best season up to this length.
PREDICTABLE, LONGEST_SEASON = 0.25, 168
# A channel follows events, such as refills, if it runs dead straight in this share of its steps.
STRAIGHT = 0.25
# The most loss that a loop may have, as a share of its rival's: over a few steps, and over a whole run.
# A rival with a loss under `EXACT` stays, as on steady growth, where a loop would soon meet its bounds.
FEW_STEPS, CLEAR_GAIN, TIE, COMPARED_RUNS, EXACT = 8, 0.85, 1.1, 64, 0.005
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


def fit_lags(
    settings: Settings, observed: Timeline, rival: SmootherHead | None
) -> tuple[LagHead | None, Floats]:
    """The head of lags, if it was asked for or clearly beats the `rival`; and its share in each channel."""
    shares, asked = np.zeros(observed.values.channels), settings.ask_for_lags
    if not (deterministic := _is_deterministic(observed)) and not asked:
        return None, shares
    timeline = filled(observed, rival.seasons if rival else ())
    if timeline.values.steps > MOST_PANEL_STEPS and len(timeline.values) > 1:
        timeline, observed = timeline.tail(MOST_PANEL_STEPS), observed.tail(MOST_PANEL_STEPS)
    columns = np.flatnonzero((np.ptp(timeline.values.values, axis=0) > 0) | asked)
    head, steps, forecasts = fit_head(settings, timeline, observed, columns, deterministic)
    shares[columns] = 1
    if rival and len(chosen := evenly(len(steps), COMPARED_RUNS)):
        timeline, steps, ours = timeline.select(columns), steps[chosen], forecasts[chosen, :FREE_RUN_STEPS]
        theirs = rival.predict(timeline, steps, ours.shape[1], np.array([0.5]))[1]
        actuals = observed.targets(steps, ours.shape[1])[..., columns]
        own, other = ([ours, theirs] - actuals) / fit_scaler(timeline.values.values).spread
        wins_early = run_loss(own[:, :FEW_STEPS]) < CLEAR_GAIN * run_loss(other[:, :FEW_STEPS])
        wins_early &= run_loss(other) > EXACT
        shares[columns] = run_loss(own) < np.where(wins_early, TIE, asked) * run_loss(other)
    return head if asked or shares.any() else None, shares


def _is_deterministic(observed: Timeline) -> bool:
    """Whether the latest values all but fix the next change, in most channels."""
    batch = observed.values
    if len(batch) * batch.channels > MOST_SERIES or np.median(batch.lengths) < FEWEST_SCREENED:
        return False
    recent = observed.tail(SCREEN_STEPS)
    steps = np.flatnonzero(recent.values.times >= SCREEN_LAGS)
    steps = steps[np.isfinite(recent.behind(steps, SCREEN_LAGS + 1)).all(axis=(1, 2))]
    if len(steps) < FEWEST_SCREENED - SCREEN_LAGS:
        return False
    recent = recent.with_values(fit_scaler(recent.values.values[steps]).apply(recent.values.values))
    windows, generator = recent.behind(steps, SCREEN_LAGS + 1), np.random.default_rng(0)
    lagged = np.column_stack([windows[:, :-1].reshape(len(steps), -1), np.ones(len(steps))])
    weights = generator.normal(0, 0.7 / np.sqrt(lagged.shape[1]), (lagged.shape[1], SCREEN_UNITS))
    features = np.hstack([lagged, np.tanh(lagged @ weights + generator.normal(size=SCREEN_UNITS))])
    changes, held = windows[:, -1] - windows[:, -2], np.arange(len(steps)) % 4 == 0
    errors = changes[held] - features[held] @ np.linalg.lstsq(features[~held], changes[~held])[0]
    repeats = recent.ahead(steps[held], min(LONGEST_SEASON, len(steps) // 4)) - windows[held, -1:]
    seasonal = abs(np.ma.masked_invalid(repeats).anom(axis=0)).mean(axis=0).min(axis=0).filled(0)
    straight = (np.abs(np.diff(windows, 2, axis=1)) < 1e-12).all(axis=1).mean(axis=0)
    moves = (np.median(np.abs(changes), axis=0) > 0) & (seasonal > 1e-9) & (straight < STRAIGHT)
    shares = np.median(np.abs(errors), axis=0)[moves] / seasonal[moves]
    return bool(moves.any() and np.median(shares) < PREDICTABLE)


def fit_head(
    settings: Settings, raw: Timeline, observed: Timeline, columns: Integers, deterministic: bool
) -> tuple[LagHead, Integers, Floats]:
    """The head for these columns; and some origins in `raw`, with the head's held-out forecasts from them."""
    longest, is_panel = int(raw.lengths.max()), len(raw.values) > 1
    if longest < FEWEST_STEPS:
        raise EchowellError(f"series has {longest} steps, and a forecaster needs at least {FEWEST_STEPS}")
    if settings.given.get("mode") == DIRECT and 2 * settings.horizon > longest:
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
        search = replace(search, timeline=timeline, observed=observed)
        trial = Trial(search, candidate)
    if not trial.rows:
        raise EchowellError(
            f"series has no {candidate.reach + 1} steps in a row without a gap for the lags to learn "
            "from: use mode='closed_loop' and shared=True, or leave the lags' settings at 'auto'"
        )
    design, ridges = trial.design, trial.ridges(best_ridges[: BEST_RIDGES if deterministic else 1])

    horizon = max(1, min(max(settings.horizon, deterministic * MEASURED_STEPS), longest // 2))
    count = max(FEWEST_ORIGINS, RESIDUAL_VALUES // (horizon * len(columns)))
    steps = search.origins(count, 0 if deterministic else FOLDS // 2)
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
