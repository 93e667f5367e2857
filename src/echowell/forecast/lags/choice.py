"""Whether a forecaster has a head of lags: only if it is asked for, or if the series is deterministic."""

from collections.abc import Callable

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.core.scaler import fit_scaler
from echowell.forecast.lags.fit import MOST_PANEL_STEPS, fit_head
from echowell.forecast.lags.head import LagHead
from echowell.forecast.lags.search import FREE_RUN_STEPS, LagSettings, run_loss
from echowell.forecast.timeline import Timeline, evenly

Rival = Callable[[Timeline, Integers, int], Floats]
"""Another head's (steps, horizon, channels) forecasts from these steps of a timeline."""
# Determinism is sought in up to this many series times channels, each of at least this many steps.
MOST_SERIES, FEWEST_STEPS = 64, 100
# The quick regression that finds it: its rows, lags and random `tanh` features.
SCREEN_STEPS, SCREEN_LAGS, SCREEN_UNITS = 1000, 4, 64
# Its median error must be under this share of the mean error of repeating the best season up to this length.
PREDICTABLE, LONGEST_SEASON = 0.25, 168
# A channel is noise if the errors are this share of its spread, and its size changes by this many times the
# size's spread. It follows events, such as refills, if it runs dead straight in this share of its steps.
UNEXPLAINED, PERSISTENT, STRAIGHT = 0.85, 1.25, 0.25
# The most loss that a loop may have, as a share of its rival's: over a few steps, and over a whole run.
# A rival with a loss under `EXACT` stays, as on steady growth, where a loop would soon meet its bounds.
FEW_STEPS, CLEAR_GAIN, TIE, COMPARED_RUNS, EXACT = 8, 0.85, 1.1, 64, 0.005


def fit_lags(
    settings: LagSettings, timeline: Timeline, observed: Timeline, rival: Rival | None
) -> tuple[LagHead | None, Floats]:
    """The head of lags, if it was asked for or clearly beats the `rival`; and its share in each channel."""
    shares, asked = np.zeros(timeline.values.channels), settings.are_given
    if not (found := deterministic_channels(observed)).any() and not asked:
        return None, shares
    if timeline.values.steps > MOST_PANEL_STEPS and len(timeline.values) > 1:
        timeline, observed = timeline.tail(MOST_PANEL_STEPS), observed.tail(MOST_PANEL_STEPS)
    columns = np.flatnonzero(found & np.ptp(timeline.values.values, axis=0).astype(bool) | asked)
    head, steps, forecasts = fit_head(settings, timeline, observed, columns, found[columns].mean() > 0.5)
    shares[columns] = 1
    if rival and len(chosen := evenly(len(steps), COMPARED_RUNS)):
        timeline, steps, ours = timeline.select(columns), steps[chosen], forecasts[chosen, :FREE_RUN_STEPS]
        theirs, actuals = rival(timeline, steps, ours.shape[1]), observed.targets(steps, ours.shape[1])
        own, other = ([ours, theirs] - actuals[..., columns]) / fit_scaler(timeline.values.values).spread
        wins_early = run_loss(own[:, :FEW_STEPS]) < CLEAR_GAIN * run_loss(other[:, :FEW_STEPS])
        wins_early &= run_loss(other) > EXACT
        shares[columns] = run_loss(own) < np.where(wins_early, TIE, asked) * run_loss(other)
    return head if asked or shares.any() else None, shares


def deterministic_channels(observed: Timeline) -> Booleans:
    """All, if the latest values all but fix the next change in most. Failing that, it tries without noise."""
    batch, found = observed.values, np.zeros(observed.values.channels, bool)
    if len(batch) * batch.channels > MOST_SERIES or np.median(batch.lengths) < FEWEST_STEPS:
        return found
    recent = observed.tail(SCREEN_STEPS)
    steps = np.flatnonzero(recent.values.times >= SCREEN_LAGS)
    steps = steps[np.isfinite(recent.behind(steps, SCREEN_LAGS + 1)).all(axis=(1, 2))]
    if len(steps) < FEWEST_STEPS - SCREEN_LAGS:
        return found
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
    if moves.any() and np.median(np.median(np.abs(errors), axis=0)[moves] / seasonal[moves]) < PREDICTABLE:
        return ~found
    persists = np.diff(np.abs(windows), axis=1).std(axis=(0, 1)) <= PERSISTENT * abs(windows).std(axis=(0, 1))
    if 0 < len(signal := np.flatnonzero(persists | (errors.std(axis=0) < UNEXPLAINED))) < len(found):
        found[signal] = deterministic_channels(observed.select(signal))
    return found
