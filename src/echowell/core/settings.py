"""Turning an estimator's settings into reservoirs, and searching for the best "auto" settings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from echowell import checks, engine
from echowell.core.scaler import per_channel
from echowell.core.stack import Layer, Stack
from echowell.engine import Batch, Request
from echowell.errors import EchowellError
from echowell.reservoir.plasticity import SAMPLE_STEPS
from echowell.reservoir.reservoir import PLAIN_VALUES, Reservoir
from echowell.runtime.limits import MOST_UNITS

ReservoirSetting = Reservoir | Sequence[Reservoir] | str
Candidate = TypeVar("Candidate")

PASSTHROUGH = "passthrough"
# A unit of a deeper layer reads this many units of the layer below. All of them would cost units squared.
LAYER_CONNECTIONS = 10
LAYER_INPUT_SCALING = 0.5
DESCRIBED = ("units", "topology", "spectral_radius", "leak_rate", "input_scaling", "bias_scaling", "dtype")
# A change of a setting must cut the validation loss by this share. Smaller gains are mostly chance.
MARGIN = 0.005


def draw_stack(setting: ReservoirSetting, sample: Batch, seed: int, **defaults: Any) -> Stack:
    """Draw the reservoirs of `setting` for input like `sample`, with `defaults` in place of "auto"."""
    stack, listed = Stack((), sample.channels), templates(setting)
    seeds = [seed, *np.random.SeedSequence(seed).generate_state(len(listed))]
    plain = PLAIN_VALUES | ({"topology": "random"} if listed[1:] else {})  # Runs make small layers worse.
    for template, spare_seed in zip(listed, seeds, strict=False):
        own = {"input_scaling": LAYER_INPUT_SCALING} if stack.layers else {}
        reservoir = template._with_defaults(**plain | defaults | own)
        own_seed = reservoir.random_state
        reservoir.random_state = checks.seed(spare_seed if own_seed is None else own_seed)
        if stack.layers:
            head = sample.head(SAMPLE_STEPS)
            states = engine.run(stack.network, head, Request(keep=np.ones(head.steps, bool))).kept
            below = Batch(states[:, -stack.layers[-1].network.units :], head.offsets)
            reservoir._fit(below, LAYER_CONNECTIONS)
        else:
            reservoir._fit(sample)
        settings = reservoir.get_params(deep=False)
        layer = Layer(reservoir._network, float(reservoir.noise), reservoir.random_state, settings)
        stack = Stack((*stack.layers, layer), sample.channels)
    return stack


def describe_reservoirs(stack: Stack) -> dict[str, Any]:
    """The main settings of the layers, for people to read. With several layers, each is a list."""
    if not stack.layers:
        return {"reservoir": PASSTHROUGH}
    facts = {name: [_shown(each, name) for each in stack.layers] for name in (*DESCRIBED, "random_state")}
    return {name: values if len(values) > 1 else values[0] for name, values in facts.items()}


def _shown(layer: Layer, name: str) -> Any:
    drawn = {"leak_rate": layer.network.leak, "dtype": layer.network.dtype.name, "random_state": layer.seed}
    value: Any = (layer.settings | drawn)[name]
    if np.ndim(value) == 0:
        return "as supplied" if value == "auto" else value  # Fitting settles all that it draws.
    least, most = float(np.min(value)), float(np.max(value))
    return float(f"{least:.6g}") if least == most else f"{least:.3g} to {most:.3g}"


def first_layer(setting: ReservoirSetting) -> Reservoir | None:
    return next(iter(templates(setting)), None)


def planned_units(setting: ReservoirSetting, default: int) -> int:
    """The units that the setting asks for, known before anything is drawn."""
    units = (layer._with_defaults(units=default).units for layer in templates(setting))
    return sum(checks.whole("units", each, most=MOST_UNITS) for each in units)


def leaves_open(setting: ReservoirSetting, name: str) -> bool:
    """Whether an estimator's choice for this setting of the reservoir would make any difference."""
    if (first := first_layer(setting)) is None or not checks.is_auto(getattr(first, name)):
        return False
    return name != "input_scaling" or first.input_weights is None


def templates(setting: ReservoirSetting) -> list[Reservoir]:
    """The reservoirs that the setting names, which are none for "passthrough"."""
    if isinstance(setting, str) and setting in ("auto", PASSTHROUGH):
        return [] if setting == PASSTHROUGH else [Reservoir()]
    listed: list[Any] = list(setting) if isinstance(setting, list | tuple) else [setting]
    if not listed or not all(isinstance(template, Reservoir) for template in listed):
        raise checks.refuse("reservoir", setting, f"'auto', {PASSTHROUGH!r}, a Reservoir or a list of them")
    if any(type(template).run is not Reservoir.run for template in listed):
        raise EchowellError("estimators never call a subclass's run: use Reservoir.from_function")
    return listed


def descend(
    start: Candidate, options: Iterable[tuple[str, Sequence[Any]]], loss: Callable[[Candidate], float]
) -> Candidate:
    """Try each field's values in turn, keeping the best. `start` is a dataclass; `loss` should cache."""
    best = start
    for name, values in options:
        for candidate in [replace(best, **{name: value}) for value in values]:  # type: ignore[type-var]
            if candidate != best and loss(candidate) < (1 - MARGIN) * loss(best):
                best = candidate
    return best


@dataclass(frozen=True)
class Dynamics:
    """The two settings of a reservoir that a fit chooses. The scaling is that of all channels together."""

    leak_rate: float
    input_scaling: float

    def draw(self, setting: ReservoirSetting, sample: Batch, seed: int, **defaults: Any) -> Stack:
        scaling = per_channel(self.input_scaling, sample.values)
        return draw_stack(setting, sample, seed, leak_rate=self.leak_rate, input_scaling=scaling, **defaults)
