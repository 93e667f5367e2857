"""Drawing the recurrent head: a reservoir with many timescales, or the user's reservoir."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.core.scaler import fit_scaler, per_channel
from echowell.core.settings import ReservoirSetting, draw_stack, first_layer, planned_units
from echowell.engine import POOLINGS, Batch
from echowell.runtime import limits
from echowell.sequences.features import RecurrentFeatures, input_values

POOLING = ("mean", "max", "positive", "change")
RESERVOIR = {"topology": "multiscale", "spectral_radius": 1.3, "bias_scaling": 0.3, "dtype": "float32"}
INPUT_SCALING = 2.0
# The readout costs the cube of the fewer of rows and features, so many rows get fewer units.
UNITS, MANY_ROWS, UNITS_FOR_MANY_ROWS = 4000, 4000, 1000


class RecurrentSettings(NamedTuple):
    """The estimator's settings that describe this head."""

    reservoir: ReservoirSetting = "auto"
    pooling: str | list[str] = "auto"
    bidirectional: bool = False
    differences: bool | str = "auto"
    standardize: bool = True

    @property
    def are_given(self) -> bool:
        return (
            not all(map(checks.is_auto, (self.reservoir, self.pooling, self.differences)))
            or checks.flag("bidirectional", self.bidirectional)
            or not checks.flag("standardize", self.standardize)
        )


def draw_recurrent(
    settings: RecurrentSettings, batch: Batch, weights: Floats, seed: int, units: int = UNITS
) -> RecurrentFeatures:
    """The features for these weighted sequences. `units` replace "auto", except for many sequences."""
    reservoir, pooling, bidirectional, differences, standardize = settings
    poolings = POOLING if checks.is_auto(pooling) else checks.choices("pooling", pooling, POOLINGS)
    bidirectional = checks.flag("bidirectional", bidirectional)
    if checks.is_auto(differences):
        differences = (first := first_layer(reservoir)) is not None and not first._is_per_channel
    differences = checks.flag("differences", differences)

    units = (UNITS_FOR_MANY_ROWS if len(batch) > MANY_ROWS else units) // (1 + bidirectional)
    size = (planned_units(reservoir, units) or batch.channels) * len(poolings) * (1 + bidirectional)
    limits.require_readout_memory(len(batch), size)

    values = input_values(batch, differences)
    standardize, by_step = checks.flag("standardize", standardize), np.repeat(weights, batch.lengths)
    scaler = fit_scaler(values, standardize, mute_constants=True, weights=by_step)
    # The mean of the lower and the upper median, as `np.median` gives for repeated rows.
    lower, upper = (
        np.quantile(sign * batch.lengths, 0.5, weights=weights, method="inverted_cdf") * sign
        for sign in (1, -1)
    )
    inputs = replace(batch, values=scaler.apply(values))
    scaling, timescale = per_channel(INPUT_SCALING, inputs.values), max(1.0, float(lower + upper) / 4)
    stack = draw_stack(
        reservoir, inputs, seed, units=units, input_scaling=scaling, timescale=timescale, **RESERVOIR
    )
    return RecurrentFeatures(scaler, differences, stack, poolings, bidirectional)
