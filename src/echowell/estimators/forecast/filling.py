"""Filling gaps: a straight line between their neighbours, with the series' usual season on top."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from echowell.arrays import Floats
from echowell.engine import Batch
from echowell.models.timeline import Timeline


def filled(timeline: Timeline, seasons: tuple[int, ...]) -> Timeline:
    """The timeline without NaN. Inputs get no season."""
    return Timeline(_filled_batch(timeline.values, seasons), _filled_batch(timeline.known, ()))


def _filled_batch(batch: Batch, seasons: tuple[int, ...]) -> Batch:
    gappy = np.argwhere(np.logical_or.reduceat(np.isnan(batch.values), batch.offsets[:-1]))
    values = batch.values.copy() if len(gappy) else batch.values
    for series, channel in gappy:
        _fill(values[batch.offsets[series] : batch.offsets[series + 1], channel], seasons)
    return replace(batch, values=values)


def _fill(values: Floats, seasons: tuple[int, ...]) -> None:
    steps, seen, season = np.arange(len(values)), ~np.isnan(values), np.zeros(len(values))
    if not seen.any():
        values[:] = 0
        return

    def bridged() -> Floats:
        return np.asarray(np.interp(steps, steps[seen], (values - season)[seen]))

    for period in (period for period in seasons if seen.sum() >= 2 * period):
        rest, phases = (bridged() - uniform_filter1d(bridged(), period))[seen], steps[seen] % period
        counts = np.maximum(np.bincount(phases, minlength=period), 1)
        season += (np.bincount(phases, rest, period) / counts)[steps % period]
    values[~seen] = np.clip(bridged() + season, values[seen].min(), values[seen].max())[~seen]
