"""Whether a forecaster has a head of lags, and how much that head counts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.settings import PASSTHROUGH
from echowell.forecast.lags.fit import LagTrial, learnable_columns
from echowell.forecast.lags.head import LagHead
from echowell.forecast.lags.search import LagSettings
from echowell.forecast.timeline import Timeline, evenly
from echowell.readout.voting import vote

Rival = Callable[[Timeline, Integers, int], Floats]
"""Another head's (steps, horizon, channels) forecasts from these steps of a timeline."""
# Lags are tried on a few series of two dozen steps or more, and on many series if they are long.
FEWEST_STEPS, MANY_SERIES, LONG_SERIES = 24, 32, 200
# The state of a reservoir is kept for every series, which for more than this many would fill the file.
MOST_SERIES_WITH_RESERVOIR = 2000
VOTING_WINDOWS, FEWEST_VOTING_ORIGINS, LONGEST_VOTE = 1000, 8, 256
# The usual logits of the smoothers and the lags, and how far from them the vote is expected to go.
USUAL_VOTE, VOTE_SPREAD = (0.0, -1.0), 3.0
# A head with a smaller share of the vote is left out.
LEAST_SHARE = 0.1


def fit_lags(
    settings: LagSettings, timeline: Timeline, observed: Timeline, rival: Rival | None
) -> tuple[LagHead | None, Floats]:
    """The head of lags, if it was asked for or wins a share, and its share in each channel."""
    seen, shares = np.isfinite(observed.values.values).any(axis=1), np.zeros(timeline.values.channels)
    lengths = np.add.reduceat(seen, observed.values.offsets[:-1], dtype=int)
    count, trials = len(lengths) * len(shares), [settings]
    columns = np.arange(len(shares)) if settings.are_given else learnable_columns(timeline, observed)
    if not settings.are_given:
        if not len(columns) or np.median(lengths) < (FEWEST_STEPS if count <= MANY_SERIES else LONG_SERIES):
            return None, shares
        if count > MANY_SERIES:  # Tuning a reservoir is slow, and seldom pays where plain lags lose.
            plain = replace(settings, reservoir=PASSTHROUGH)
            trials = [plain, settings] if count <= MOST_SERIES_WITH_RESERVOIR else [plain]
    for each in trials:
        trial = LagTrial(each, timeline, observed, columns)
        shares[columns] = _shares(rival, trial) if rival else 1
        if shares.mean() < 0.5:
            break
    return trial.solved() if settings.are_given or shares.any() else None, shares


def _shares(rival: Rival, trial: LagTrial) -> Floats:
    """The share of the lags in each of their columns, from both heads' forecasts of later stretches."""
    columns = trial.head.scaling.columns
    if trial.head.margins is None:
        return np.zeros(len(columns))
    horizon, recent = min(trial.head.margins.shape[1], LONGEST_VOTE), trial.recent.select(columns)
    chosen = evenly(len(trial.steps), max(FEWEST_VOTING_ORIGINS, VOTING_WINDOWS // len(columns)))
    steps, by_lags = trial.steps[chosen], trial.forecasts[chosen, :horizon]
    smoothed = rival(recent, steps, horizon)
    actuals = trial.observed.select(columns).targets(steps, horizon)
    errors = np.array([smoothed - actuals, by_lags - actuals])
    # Each series counts alike, whatever its size.
    sizes = np.nansum(np.abs(errors), axis=(0, 2)) / np.maximum(np.isfinite(errors).sum(axis=(0, 2)), 1)
    series = recent.locate(steps)[0]
    totals = np.array([np.bincount(series, each)[series] for each in sizes.T]).T
    errors /= np.where(totals > 0, totals, np.inf)[:, None] / np.bincount(series)[series, None, None]
    # Forecasts that overlap share their errors, so only the stretches that they cover count as evidence.
    stretches = len(np.unique(steps[:, None] + np.arange(horizon))) / horizon
    spread = VOTE_SPREAD * np.sqrt(stretches / len(steps))
    by_column = np.nan_to_num(errors).transpose(3, 0, 1, 2)
    shares = np.array([vote(list(each), _ErrorByStep(), USUAL_VOTE, spread)[1] for each in by_column])
    return np.where(np.minimum(shares, 1 - shares) < LEAST_SHARE, shares.round(), shares)


class _ErrorByStep:
    """The log of the mean absolute error of each step ahead, averaged. It is given the errors themselves.

    Every step counts alike. Otherwise a chaotic series' far steps, which no head can forecast, would rule.
    """

    ignores_scale = False

    def __call__(self, errors: Floats) -> float:
        return self.with_slopes(errors)[0]

    def with_slopes(self, errors: Floats) -> tuple[float, Floats]:
        means = np.abs(errors).mean(axis=0) + 1e-12
        return float(np.log(means).mean()), np.sign(errors) / means / errors.size
