"""What leaky units remember of each series and input, and the row that they give for one step of a forecast.

A row belongs to a window, an origin and a number of steps ahead. It reads the series up to the origin only.
It holds simple forecasts of that step, which are its "guesses"; recent surprises; and a context, such as the
hour, the inputs and how wrong each guess has been of late.
"""

from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.scaler import Scaler
from echowell.forecast.timeline import Shard

Clock = Literal["day", "week", "year"]
# The timescales of the memories of a season, in cycles.
CYCLES, SHAPE_CYCLES, PHASE_CYCLES = (1, 3, 10), 8, 6
# A guess is weighed by its recent error to the minus this power.
CHOOSINESS = 4
MOST_INPUT = 5
DATES_IN_YEAR = 12 * 31


@dataclass(frozen=True)
class Recipe:
    """Which features a row has. A shard's columns are the marks, the inputs, and then others.

    The others are not known in advance, or never change within a series.
    """

    seasons: tuple[int, ...]
    reach: int
    """The steps ahead that are learnt."""
    clocks: tuple[Clock, ...]
    has_zeros: bool
    marks: int
    inputs: int
    columns: Scaler
    """It divides the marks and the inputs by how much they vary within a series."""
    within: Floats
    """(marks + inputs,): that variation, as a share of the variation over the whole panel."""

    @property
    def cycle(self) -> int:
        return min(self.seasons, default=7)

    @property
    def slow(self) -> int:
        """The timescale of a series' usual level and errors."""
        return max(8 * self.cycle, 4 * self.reach)

    @property
    def window(self) -> int:
        """The latest steps of a series that a forecast reads."""
        longest = max(self.seasons, default=1)
        return max(6 * self.slow, min(20 * longest, max(2200, 6 * longest)))


class Rows(NamedTuple):
    """Values are less the series' `centres`, and divided by their `sizes`."""

    guesses: Floats
    """(rows, guesses)."""
    surprises: Floats
    context: Floats
    bases: Floats
    """(rows, 2): the slow level; and the guesses, weighed by their recent errors."""
    scales: Floats
    """(rows, 2): how far the series has lain from each of those. They are NaN if it has been constant."""
    ahead: Floats
    """(rows, 1)."""
    targets: Floats
    """(rows,): the value of the step itself, or NaN if it is not known."""
    floors: Floats
    """(rows,): zero, if the series has never been below that, and else minus infinity."""
    centres: Floats
    sizes: Floats

    def take(self, places: Integers | slice) -> "Rows":
        return Rows(*(each[places] for each in self))

    def in_own_units(self, values: Floats) -> Floats:
        """For (rows, columns), the values in the units that the series came in."""
        return self.centres[:, None] + self.sizes[:, None] * values


def _earlier(values: Floats, steps: int) -> Floats:
    return np.pad(values, ((0, 0), (steps, 0)), constant_values=np.nan)[:, : values.shape[1]]


class Memories:
    """The states of all units at every step of a shard, as (windows, steps + horizon) in float32."""

    def __init__(self, shard: Shard, recipe: Recipe) -> None:
        from echowell.engine.fading import fading_means  # Numba is slow to import.

        self.recipe, self._fade, self._days = recipe, fading_means, shard.days
        windows, cycle, slow = shard.windows, recipe.cycle, recipe.slow
        least, most = np.fmin.reduce(windows, axis=1), np.fmax.reduce(windows, axis=1)
        centres, sizes = least / 2 + most / 2, np.where(most > least, most / 2 - least / 2, np.nan)
        self._units = np.array([np.where(least >= 0, -centres / sizes, -np.inf), centres, sizes])
        windows = np.c_[windows, np.full(shard.days[:, windows.shape[1] :].shape, np.nan)]
        self.values = values = ((windows - centres[:, None]) / sizes[:, None]).astype(np.float32)

        self._recent = [fading_means(values, each) for each in (1, 2, max(4, cycle // 4), 3 * cycle, slow)]
        self._level = fading_means(values, cycle)
        self._seasons = [self._of_season(period) for period in recipe.seasons]
        self._surprise = self._unexpected(values)[0]
        self._remember_errors()
        zeros = np.where(np.isnan(windows), np.nan, windows == 0)
        units = [(cycle, 1), (slow, 1), *((PHASE_CYCLES, period) for period in recipe.seasons)]
        self._zeros = [(fading_means(zeros, *unit), unit[1]) for unit in units if recipe.has_zeros]

        has_begun = np.logical_or.accumulate(np.isfinite(windows), axis=1)
        columns = np.where(has_begun[..., None], recipe.columns.apply(shard.known), np.nan)
        columns = np.moveaxis(columns, 2, 0).astype(np.float32, order="C")
        self._inputs, self._others = np.split(columns, [recipe.marks + recipe.inputs])

    def _of_season(self, period: int) -> dict[str, list[Floats]]:
        """Memories of the values at each place in the season, of its shape, and of departures from these."""
        values, fade, cycle = self.values, self._fade, self.recipe.cycle
        means, height = [fade(values, cycles, period) for cycles in CYCLES], values - _earlier(self._level, 1)
        shape, quick = fade(height, SHAPE_CYCLES, period), max(3, cycle // 6)
        surprises = [fade(values - _earlier(means[1], period), each) for each in (1, quick, cycle)]
        surprises.append(fade(values - _earlier(means[0], period), 1))
        surprises += [fade(height - _earlier(shape, period), each) for each in (1, quick)]
        return {"means": means, "shape": [shape], "surprises": surprises}

    def _unexpected(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The departures from a recent level and the shape of the shortest cycle; that level and shape."""
        level = self._fade(values, self.recipe.cycle)
        height = values - _earlier(level, 1)
        shape = self._fade(height, SHAPE_CYCLES, self.recipe.cycle) * bool(self.recipe.seasons)
        return height - _earlier(shape, self.recipe.cycle), level, shape

    def _remember_errors(self) -> None:
        """How wrong the main guesses have been half a horizon ahead, and how rough the series is."""
        values, fade, cycle, slow = self.values, self._fade, self.recipe.cycle, self.recipe.slow
        lead = max(1, self.recipe.reach // 2)
        guesses, self._roughness = [_earlier(each, lead) for each in (self._recent[0], self._level)], []
        for period, own in zip(self.recipe.seasons, self._seasons, strict=True):
            far = -(-lead // period) * period
            last, usual, shape = (_earlier(each, far) for each in (*own["means"][:2], *own["shape"]))
            guesses += [usual, last, guesses[1] + shape, usual + _earlier(own["surprises"][0], lead)]
            errors = np.abs(values - _earlier(own["means"][1], period))
            self._roughness.append((fade(errors, PHASE_CYCLES, period), period))
        self._errors = [fade(np.abs(values - each), slow) for each in guesses]
        change, surprise = np.abs(values - _earlier(self._recent[0], 1)), np.abs(self._surprise)
        units = (change, 4), (change, cycle), (change, slow), (surprise, 4), (surprise, cycle)
        self._roughness += [(fade(*unit), 1) for unit in units]
        spread = fade(np.abs(values - self._recent[-1]), 2 * slow)
        self._spread = spread + 0.1 * fade(spread, self.recipe.window / 2)
        self._spread[self._spread < 1e-5] = np.nan
        self._scale = np.fmin.reduce([*self._errors, 2 * spread]) + 0.02 * self._spread

    def rows(self, windows: Integers, origins: Integers, ahead: Integers) -> Rows:
        """`origins` are columns of `values`."""
        places, recipe = _Places(self.values.shape[1], windows, origins, ahead), self.recipe
        now, like = places.at_origin, places.last_like
        recent, level, scale = list(map(now, self._recent)), now(self._level), now(self._scale)
        floors, centres, sizes = self._units[:, windows]
        zero = (-centres / sizes).astype(np.float32)
        main, guesses, surprises = [recent[0], level], recent[1:], list[Floats]()
        for period, own in zip(recipe.seasons, self._seasons, strict=True):
            last, usual, steady = (like(each, period) for each in own["means"])
            off = list(map(now, own["surprises"]))
            main += [usual, last, level + like(own["shape"][0], period), usual + off[0]]
            in_proportion = zero + (usual - zero) * np.clip((level - zero) / (level - zero - off[2]), 0.5, 2)
            beside = [like(own["means"][1], period, shift) for shift in (-1, 1)]
            guesses, surprises = [*guesses, steady, usual + off[2], in_proportion, *beside], surprises + off
        errors, spread = np.array(list(map(now, self._errors))), now(self._spread)
        weights = np.nan_to_num((scale / (errors + 0.05 * scale)) ** CHOOSINESS) * np.isfinite(main)
        weights[1] += 1e-6
        base = (weights * np.nan_to_num(main)).sum(axis=0) / weights.sum(axis=0)

        steps = np.minimum(ahead, recipe.reach).astype(np.float32)
        context = [2 * np.log(steps) / np.log(recipe.reach + 1) - 1, 2 * steps / recipe.reach - 1]
        context += [np.tanh((level - zero) / spread / 3), np.log(spread / scale) / 2]
        context += [np.arcsinh((each - recent[-1]) / spread) for each in (base, recent[0], level)]
        context += [np.log(each / scale + 0.1) - 0.3 for each in errors]
        context += [0.7 * np.log(like(*each) / scale + 0.1) for each in self._roughness]
        context += [2.5 * like(*each) for each in self._zeros] + self._calendar(places)
        effects, of_inputs = self._of_inputs(places)
        context += of_inputs + self._of_others(places)
        tables = main + guesses, surprises + effects, context, [recent[-1], base], [spread, scale], [steps]
        arrays = (np.array(each, np.float32).reshape(len(each), len(steps)).T for each in tables)
        found = Rows._make([*arrays, places.at_target(self.values), floors, centres, sizes])
        return found._replace(context=np.nan_to_num(found.context, posinf=0, neginf=0))

    def _calendar(self, places: "_Places") -> list[Floats]:
        """The time of day, the weekday, the time of year, and what was odd on this date in earlier years."""
        days, clocks, features = places.at_target(self._days), self.recipe.clocks, list[Floats]()
        turns = {"day": [(days, 1), (2 * days, 0.7)], "week": [], "year": [(days / 365.25, 0.7)]}
        for phase, size in (each for clock in clocks for each in turns[clock]):
            features += [size * np.sin(2 * np.pi * phase), size * np.cos(2 * np.pi * phase)]
        if "week" in clocks:
            weekdays = (np.floor(days) + 3) % 7
            features += [(weekdays == day) * (1.5 if day > 4 else 0.8) for day in range(7)]
        if "day" not in clocks and {"week", "year"} <= set(clocks):
            odd, year = self._surprise / self._scale, max(self.recipe.seasons, default=1)
            dates = np.nan_to_num(self._days).astype(int).astype("M8[D]")
            slots = 31 * dates.astype("M8[M]").astype(int) + (dates - dates.astype("M8[M]")).astype(int)
            slots = np.maximum(slots - slots[:, -1:] + 2 * slots.shape[1], 0)
            by_date = np.full((len(slots), slots.max() + 1), np.nan, np.float32)
            np.put_along_axis(by_date, slots, odd, axis=1)
            before = _earlier(self._fade(by_date, PHASE_CYCLES, DATES_IN_YEAR), DATES_IN_YEAR)
            features.append(np.arcsinh(places.at_target(np.take_along_axis(before, slots, axis=1))))
            features.append(np.arcsinh(places.last_like(self._fade(odd, PHASE_CYCLES, year), year)))
        return features

    def _of_inputs(self, places: "_Places") -> tuple[list[Floats], list[Floats]]:
        """Each input's effect, by a fading regression of the series' own surprises; and its context."""
        recipe, fade, effects, context = self.recipe, self._fade, list[Floats](), list[Floats]()
        now, then, like = places.at_origin, places.at_target, places.last_like
        for column, values in enumerate(self._inputs):
            surprise, level, shape = self._unexpected(values)
            together = now(fade(surprise * self._surprise, 4 * recipe.slow))
            alone = now(fade(np.where(np.isnan(self.values), np.nan, surprise**2), 4 * recipe.slow))
            coming = then(values) - now(level) - like(shape, recipe.cycle)
            effects.append(together / (alone + 0.05) * coming)
            context.append(then(values) * recipe.within[column])
            if column >= recipe.marks:
                usual, following = now(fade(values, recipe.slow)), np.c_[values[:, 1:], values[:, -1:]]
                around = values, fade(values, 4), level, following, _earlier(values, 1)
                context += [then(each) - usual for each in around]
                context += [now(values) - usual, now(level) - usual, usual]
                for period, cycles in product(recipe.seasons, CYCLES[:2]):
                    context.append(then(values) - like(fade(values, cycles, period), period))
        gain = max(1, len(effects) / 3) ** -0.5
        return effects, [gain * np.clip(each, -MOST_INPUT, MOST_INPUT) for each in context]

    def _of_others(self, places: "_Places") -> list[Floats]:
        """Each other column's value if it is fixed, and else its latest departures, which fade further ahead.

        A slow feature of a column that moves would only tell the network which stretch of time a row is from.
        """
        fade, now, context = self._fade, places.at_origin, []
        for values in self._others:
            usual = fade(values, max(self.recipe.cycle, 8))
            size = now(fade(np.abs(values - usual), self.recipe.slow))
            context.append(now(usual) * (size < 1e-6))
            for timescale in 1, 3:
                departure = np.arcsinh((now(fade(values, timescale)) - now(usual)) / (size + 1e-3))
                context.append(departure / np.sqrt(places.ahead))
        return context


class _Places(NamedTuple):
    """Reads an array of (windows, `width`) at each row's steps."""

    width: int
    windows: Integers
    origins: Integers
    ahead: Integers

    def at_origin(self, states: Floats) -> Floats:
        return states.take(self.windows * self.width + self.origins)

    def at_target(self, states: Floats) -> Floats:
        return states.take(self.windows * self.width + self.origins + self.ahead)

    def last_like(self, states: Floats, period: int, shift: int = 0) -> Floats:
        """At the latest step up to the origin that has the place in the cycle of the target, plus `shift`."""
        steps = self.origins - -(self.ahead + shift) % period
        return np.where(steps >= 0, states.take(self.windows * self.width + np.maximum(steps, 0)), np.nan)
