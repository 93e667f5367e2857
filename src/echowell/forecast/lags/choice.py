"""Whether a forecaster has a head of lags: only if it is asked for, or if the series is deterministic."""

from collections.abc import Callable

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.scaler import fit_scaler
from echowell.forecast.lags.fit import MOST_PANEL_STEPS, fit_head
from echowell.forecast.lags.head import LagHead
from echowell.forecast.lags.search import FREE_RUN_STEPS, FREE_RUNS, LagSettings, run_loss
from echowell.forecast.lags.trial import FOLDS, sample_origins
from echowell.forecast.timeline import Timeline, evenly

Rival = Callable[[Timeline, Integers, int], Floats]
"""Another head's (steps, horizon, channels) forecasts from these steps of a timeline."""
# Determinism is sought in up to this many series times channels, each of at least this many steps.
MOST_SERIES, FEWEST_STEPS = 64, 100
# The quick regression that finds it: its rows, lags and random `tanh` features.
SCREEN_STEPS, SCREEN_LAGS, SCREEN_UNITS = 1000, 4, 64
# That regression's median error in a step must be under this share of the series' mean change.
PREDICTABLE = 0.2
# The most loss that a loop may have, as a share of its rival's: over a few steps, and over a whole run.
FEW_STEPS, CLEAR_GAIN, TIE = 8, 0.85, 1.1
# A rival with no more loss than this, which is an error of 1%, needs no help.
SOLVED = 0.25


def fit_lags(
    settings: LagSettings, timeline: Timeline, observed: Timeline, rival: Rival | None
) -> tuple[LagHead | None, Floats]:
    """The head of lags, if it was asked for or clearly beats the `rival`; and its share in each channel."""
    shares, asked = np.zeros(timeline.values.channels), settings.are_given
    if not (deterministic := is_deterministic(observed)) and not asked:
        return None, shares
    if timeline.values.steps > MOST_PANEL_STEPS and len(timeline.values) > 1:
        timeline, observed = timeline.tail(MOST_PANEL_STEPS), observed.tail(MOST_PANEL_STEPS)
    columns = np.flatnonzero(np.ptp(timeline.values.values, axis=0).astype(bool) | asked)
    own, truth = timeline.select(columns), observed.select(columns)

    def loss(steps: Integers, forecasts: Floats) -> Floats:
        errors = forecasts - truth.targets(steps, forecasts.shape[1])
        return run_loss(errors / fit_scaler(own.values.values).spread)

    steps = sample_origins(truth, FREE_RUNS, FOLDS - 1)
    if rival and not asked and (loss(steps, rival(own, steps, FREE_RUN_STEPS)) < SOLVED).all():
        return None, shares
    head, steps, forecasts = fit_head(settings, timeline, observed, columns, deterministic)
    shares[columns] = 1
    if rival and len(chosen := evenly(len(steps), FOLDS * FREE_RUNS)):
        steps, ours = steps[chosen], forecasts[chosen, :FREE_RUN_STEPS]
        theirs = rival(own, steps, ours.shape[1])
        wins_early = loss(steps, ours[:, :FEW_STEPS]) < CLEAR_GAIN * loss(steps, theirs[:, :FEW_STEPS])
        shares[columns] = loss(steps, ours) < np.where(wins_early, TIE, asked) * loss(steps, theirs)
    return head if asked or shares.any() else None, shares


def is_deterministic(observed: Timeline) -> bool:
    """Whether the latest values all but fix the next change, in most channels. It takes milliseconds."""
    batch = observed.values
    if len(batch) * batch.channels > MOST_SERIES or np.median(batch.lengths) < FEWEST_STEPS:
        return False
    recent = observed.tail(SCREEN_STEPS)
    steps = np.flatnonzero(recent.values.times >= SCREEN_LAGS)
    windows = recent.behind(steps, SCREEN_LAGS + 1)
    windows = windows[np.isfinite(windows).all(axis=(1, 2))]
    if len(windows) < FEWEST_STEPS - SCREEN_LAGS:
        return False
    windows = fit_scaler(windows[:, -1]).apply(windows)
    changes, generator = windows[:, -1] - windows[:, -2], np.random.default_rng(0)
    lagged = np.column_stack([windows[:, :-1].reshape(len(windows), -1), np.ones(len(windows))])
    weights = generator.normal(0, 0.7 / np.sqrt(lagged.shape[1]), (lagged.shape[1], SCREEN_UNITS))
    features = np.hstack([lagged, np.tanh(lagged @ weights + generator.normal(size=SCREEN_UNITS))])
    held = np.arange(len(windows)) % 4 == 0
    errors = changes[held] - features[held] @ np.linalg.lstsq(features[~held], changes[~held])[0]
    departures = np.abs(changes - np.median(changes, axis=0))
    moves = np.median(departures, axis=0) > 1e-12
    ratios = np.median(np.abs(errors), axis=0)[moves] / departures.mean(axis=0)[moves]
    return bool(moves.any() and np.median(ratios) < PREDICTABLE)
