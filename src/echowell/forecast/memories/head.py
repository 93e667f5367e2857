"""The head of memories: two networks forecast the quantiles of every step, and their quantiles are averaged.

    quantile = base + scale · unsquash(W [max(0, V x + b), x] + size(x) · c)

x is a row's features, in units of the scale. One network takes the series' slow level as its base, and suits
inputs with a large effect. The other takes the guesses that have done best of late. V and b are drawn at
random. W and c are the readout, and size(x) is a second readout, of how large the error will be.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit

from echowell.arrays import Floats, Integers
from echowell.forecast.memories.features import Memories, Recipe, Rows
from echowell.forecast.timeline import Shard, Timeline
from echowell.readout.linear import Linear

# The levels that the readout learns, and those at which held-out errors correct it.
LEARNT = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
KNOTS = expit(np.arange(-12, 13) / 2)
# Departures beyond this many scales are squashed, and none is forecast beyond that many squashed units.
BENDS, MOST_SQUASHED = (2.0, 4.0), 4.0
# How strongly each network's random layer reads the guesses and surprises, beside the context.
GAINS = 1.0, 0.5
BLOCK_ROWS = 2048


def squashed(values: Floats, rows: Rows, kind: int) -> Floats:
    """(rows, columns) in the units that the network of this kind works in."""
    departures = (values - rows.bases[:, kind, None]) / rows.scales[:, kind, None]
    return np.asarray(BENDS[kind] * np.arcsinh(departures / BENDS[kind]))


def unsquashed(values: Floats, rows: Rows, kind: int) -> Floats:
    departures = BENDS[kind] * np.sinh(np.clip(values / BENDS[kind], -MOST_SQUASHED, MOST_SQUASHED))
    return np.asarray(rows.bases[:, kind, None] + rows.scales[:, kind, None] * departures)


def features_of(rows: Rows, kind: int, reach: int) -> tuple[Floats, Floats, Floats]:
    """What the random layer reads; what the readout reads beside that layer; and what tells the size."""
    own = np.hstack([rows.guesses, rows.surprises + rows.bases[:, kind, None]])
    own, context = np.nan_to_num(squashed(own, rows, kind), posinf=0, neginf=0), rows.context
    faded = own * (2 / np.sqrt(rows.ahead))
    linear = np.hstack([own, faded, own * (2 / rows.ahead), own * (rows.ahead / reach), context])
    return np.hstack([GAINS[kind] * own, context]), linear, np.hstack([np.abs(own), np.abs(faded), context])


def between(levels: Floats, known: Floats) -> Floats:
    """The (known, levels) matrix that interpolates quantiles at the `known` levels."""
    return np.array([np.interp(logit(levels), logit(known), each) for each in np.eye(len(known))])


def median_and_skew(knots: Floats, floors: Floats) -> tuple[Floats, Floats]:
    """For (rows, KNOTS) quantiles that are raised to each row's floor: the median, and the mean less that."""
    knots, chances = np.maximum(knots, floors[:, None]), np.diff(np.r_[0, expit(logit(KNOTS[:-1]) + 0.25), 1])
    return (medians := knots[:, len(KNOTS) // 2]), knots @ chances - medians


@dataclass(frozen=True)
class Network:
    layer: Linear
    readout: Linear
    """From the layer's units and then the linear features, to the quantiles at `LEARNT`."""
    size: Linear
    """To the log of the error's size."""
    size_limits: Floats
    offsets: Floats
    """For each of `KNOTS`, what is added to that quantile, in widths of the interval."""
    least_width: float

    def quantiles(self, rows: Rows, kind: int, reach: int) -> Floats:
        """(rows, KNOTS)."""
        narrow, linear, rough = features_of(rows, kind, reach)
        sizes = np.exp(np.clip(self.size(rough), *self.size_limits))
        units = self.layer(narrow)
        of_units, of_linear = np.split(self.readout.weights, [units.shape[1]])
        learnt = (np.maximum(units, 0, out=units) @ of_units + linear @ of_linear) / sizes
        return unsquashed(sizes * self.corrected(learnt + self.readout.intercept), rows, kind)

    def corrected(self, learnt: Floats) -> Floats:
        """The quantiles at `KNOTS`, which never cross, from those at `LEARNT`."""
        widths = np.ptp(learnt, axis=1, keepdims=True) + self.least_width
        return np.sort(np.sort(learnt, axis=1) @ between(KNOTS, LEARNT) + widths * self.offsets, axis=1)


@dataclass(frozen=True)
class MemoryHead:
    recipe: Recipe
    limits: Floats
    """(2, features): the range of the context in training, beyond which nothing is extrapolated."""
    networks: list[Network]
    least_steps: int
    """A series with fewer values is not forecast."""
    skew: float
    """The share of the way from the median to the quantiles' mean at which the held-out mean lay."""

    def predict(self, timeline: Timeline, steps: Integers, horizon: int, levels: Floats) -> Floats:
        """(1 + levels, steps, horizon, channels): the mean, and the quantiles. NaN where it cannot say."""
        work = partial(self._predicted, levels)
        return np.array(timeline.over_shards(work, steps, self.recipe.window, horizon, 0))

    def fits_its_recipe(self) -> bool:
        """Whether the weights suit the features. It may also raise `ValueError` if they do not."""
        shard = Shard(np.arange(2.0)[None], np.zeros((1, 3, self.recipe.columns.channels)), np.zeros((1, 3)))
        return self._predicted(LEARNT, shard).shape == (1 + len(LEARNT), 1, 1)

    @np.errstate(all="ignore")
    def _predicted(self, levels: Floats, shard: Shard) -> Floats:
        count, width = shard.windows.shape
        windows, ahead = np.indices((count, shard.days.shape[1] - width)).reshape(2, -1)
        rows = Memories(shard, self.recipe).rows(windows, np.full(len(windows), width - 1), ahead + 1)
        rows = rows._replace(context=np.clip(rows.context, *self.limits))
        knots = np.zeros((len(windows), len(KNOTS)))
        for block in (slice(at, at + BLOCK_ROWS) for at in range(0, len(windows), BLOCK_ROWS)):
            for kind, network in enumerate(self.networks):
                knots[block] += network.quantiles(rows.take(block), kind, self.recipe.reach) / 2
        is_dated = np.isfinite(shard.days[:, -1]) | (not self.recipe.clocks)
        knots[~(is_dated & (np.isfinite(shard.windows).sum(axis=1) >= self.least_steps))[windows]] = np.nan
        medians, skews = median_and_skew(knots, rows.floors)
        parts = rows.in_own_units(np.c_[medians + self.skew * skews, knots @ between(levels, KNOTS)])
        return np.asarray(parts.T.reshape(1 + len(levels), count, -1))
