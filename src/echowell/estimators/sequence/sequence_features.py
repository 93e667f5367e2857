"""Drawing the features of whole sequences, and making the table of them to train on."""

from dataclasses import replace

import numpy as np

from echowell import checks
from echowell.arrays import Floats
from echowell.engine import POOLINGS, Batch
from echowell.estimators.scaling import fit_scaler, per_channel
from echowell.estimators.stacking import ReservoirSetting, draw_stack, first_layer, planned_units
from echowell.models.sequence_model import SequenceFeatures, input_values
from echowell.runtime import limits

POOLING = ("mean", "max", "positive", "change")
RESERVOIR = {"topology": "multiscale", "spectral_radius": 1.3, "bias_scaling": 0.3, "dtype": "float32"}
INPUT_SCALING = 2.0
# The readout costs the cube of the fewer of rows and features, so many rows get fewer units.
UNITS, MANY_ROWS, UNITS_FOR_MANY_ROWS = 4000, 4000, 1000
# This share of its pooling's mean variance is added to each feature's. Among a few sequences some features
# barely vary by chance, and would swamp the rest once scaled up.
VARIANCE_FLOOR = 0.1
# A feature that varies by less than this share of its mean holds only rounding: do not magnify it.
ROUNDING = 1e-6


def draw_features(
    batch: Batch,
    weights: Floats,
    reservoir: ReservoirSetting,
    pooling: str | list[str],
    bidirectional: bool,
    differences: bool | str,
    standardize: bool,
    seed: int,
) -> SequenceFeatures:
    """The features for these weighted sequences. The other arguments are the estimator's settings."""
    poolings = POOLING if checks.is_auto(pooling) else checks.choices("pooling", pooling, POOLINGS)
    bidirectional = checks.flag("bidirectional", bidirectional)
    if checks.is_auto(differences):
        differences = (first := first_layer(reservoir)) is not None and not first._is_per_channel
    differences = checks.flag("differences", differences)

    units = (UNITS_FOR_MANY_ROWS if len(batch) > MANY_ROWS else UNITS) // (1 + bidirectional)
    size = (planned_units(reservoir, units) or batch.channels) * len(poolings) * (1 + bidirectional)
    limits.require_readout_memory(len(batch), size, keeps_rows=True)

    values = input_values(batch, differences)
    standardize, by_step = checks.flag("standardize", standardize), np.repeat(weights, batch.lengths)
    scaler = fit_scaler(values, standardize, mute_constants=True, weights=by_step)
    # The mean of the lower and the upper median, as `np.median` gives for repeated rows.
    lower, upper = (
        np.quantile(sign * batch.lengths, 0.5, weights=weights, method="inverted_cdf") * sign
        for sign in (1, -1)
    )
    inputs = replace(batch, values=scaler.apply(values))
    stack = draw_stack(
        reservoir,
        inputs,
        seed,
        units=units,
        input_scaling=per_channel(INPUT_SCALING, inputs.values),
        timescale=max(1.0, float(lower + upper) / 4),
        **RESERVOIR,
    )
    return SequenceFeatures(scaler, differences, stack, poolings, bidirectional)


def training_table(
    features: SequenceFeatures, batch: Batch, weights: Floats, standardize: bool
) -> tuple[Floats, Floats]:
    """(sequences, features), and what each feature has been divided by."""
    table = np.concatenate(list(features.blocks(batch, noisy=True)), dtype=float)
    if not standardize:
        return table, np.ones(features.size)
    shares = weights / weights.sum()
    mean = shares @ table
    variances = (shares @ np.square(table - mean)).reshape(-1, features.stack.network.units)
    if features.stack.layers:
        variances += VARIANCE_FLOOR * variances.mean(axis=1, keepdims=True)
    spread = np.sqrt(variances.ravel())
    spread[spread <= ROUNDING * np.abs(mean)] = 1
    table /= spread
    return table, spread
