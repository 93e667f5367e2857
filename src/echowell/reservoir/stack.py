"""What an estimator's `reservoir` setting comes to: no reservoir, one, or a deep stack."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from echowell import checks, engine
from echowell.arrays import Floats
from echowell.engine import Batch, Network, Noise, Request
from echowell.errors import EchowellError
from echowell.reservoir.plasticity import SAMPLE_STEPS
from echowell.reservoir.reservoir import PLAIN_VALUES, Reservoir
from echowell.runtime.limits import MOST_UNITS

PASSTHROUGH = "passthrough"
# A unit of a deeper layer reads this many units of the layer below. All of them would cost units squared.
LAYER_CONNECTIONS = 10
LAYER_INPUT_SCALING = 0.5


@dataclass(frozen=True)
class Stack:
    """Fitted reservoirs, each driven by the one before. The features are the states of them all."""

    layers: tuple[Reservoir, ...]
    channels: int

    def __post_init__(self) -> None:
        widths = [self.channels, *(layer._network.units for layer in self.layers)]
        if [layer._network.channels for layer in self.layers] != widths[:-1]:
            raise EchowellError("the reservoirs do not fit their inputs")

    @classmethod
    def draw(cls, setting: Any, sample: Batch, seed: int, **defaults: Any) -> Self:
        """Fit copies of the reservoirs in `setting` to a sample of input, with `defaults` for "auto"."""
        layers: list[Reservoir] = []
        seeds = itertools.chain([seed], np.random.SeedSequence(seed).generate_state(len(_templates(setting))))
        for template, layer_seed in zip(_templates(setting), seeds, strict=False):
            own = {"input_scaling": LAYER_INPUT_SCALING} if layers else {}
            layer = template._with_defaults(**PLAIN_VALUES | defaults | own)
            layer.random_state = checks.seed(layer_seed if layer.random_state is None else layer.random_state)
            if layers:
                below = cls(tuple(layers), sample.channels)._top_states(sample.head(SAMPLE_STEPS))
                layers.append(layer._fit(below, LAYER_CONNECTIONS))
            else:
                layers.append(layer._fit(sample))
        return cls(tuple(layers), sample.channels)

    def _top_states(self, batch: Batch) -> Batch:
        states = engine.run(self.network, batch, Request(keep=np.ones(batch.steps, bool))).kept
        return Batch(states[:, -self.network.layer_sizes[-1] :], batch.offsets)

    @property
    def units(self) -> int:
        """The units of the reservoirs, which are none for "passthrough"."""
        return sum(layer._network.units for layer in self.layers)

    def padded(self, columns: Floats) -> Floats:
        """Columns that begin with those of `units`, made to fit `network`: zeros for a copied input."""
        return columns if self.layers else np.pad(columns, ((0, 0), (self.channels, 0)))

    def noise(self, salt: int) -> Noise | None:
        """The noise to train with. Each piece of the work has its own salt, so that no noise repeats."""
        scales = [np.full(layer._network.units, float(layer.noise)) for layer in self.layers]
        if not any(scale.any() for scale in scales):
            return None
        return Noise(np.concatenate(scales), (self.layers[0].random_state, salt))

    @property
    def as_setting(self) -> Reservoir | list[Reservoir] | str:
        """The fitted reservoirs, in the form in which the setting gives them."""
        return self.layers[0] if len(self.layers) == 1 else list(self.layers) or PASSTHROUGH

    @cached_property
    def network(self) -> Network:
        """One network for the whole stack. With no layers, its state is a copy of the input."""
        networks = [layer._network for layer in self.layers]
        if len(networks) <= 1:
            return networks[0] if networks else _copier(self.channels)
        dtype = np.result_type(*(network.dtype for network in networks))
        blocks: list[list[Any]] = [[None] * len(networks) for _ in networks]
        for depth, network in enumerate(networks):
            blocks[depth][depth] = network.recurrent
            if depth:
                blocks[depth][depth - 1] = csr_array(network.input_weights)
        deeper_units = sum(network.units for network in networks[1:])
        return Network(
            recurrent=scipy.sparse.block_array(blocks, format="csr", dtype=dtype),
            input_weights=np.pad(networks[0].input_weights.astype(dtype), ((0, deeper_units), (0, 0))),
            bias=np.concatenate([network.bias for network in networks]),
            leak=np.concatenate([network.leak for network in networks]),
            layer_sizes=tuple(network.units for network in networks),
            activations=tuple(network.activations[0] for network in networks),
        )


def first_layer(setting: Any) -> Reservoir | None:
    return next(iter(_templates(setting)), None)


def planned_units(setting: Any, default: int) -> int:
    """The units that the setting asks for, known before anything is drawn."""
    units = (layer._with_defaults(units=default).units for layer in _templates(setting))
    return sum(checks.whole("units", each, most=MOST_UNITS) for each in units)


def leaves_open(setting: Any, name: str) -> bool:
    """Whether an estimator's choice for this setting of the reservoir would make any difference."""
    first = first_layer(setting)
    return (
        first is not None
        and checks.is_auto(getattr(first, name))
        and not (name == "input_scaling" and first.input_weights is not None)
    )


def _templates(setting: Any) -> list[Reservoir]:
    if isinstance(setting, str) and setting in ("auto", PASSTHROUGH):
        return [] if setting == PASSTHROUGH else [Reservoir()]
    templates = list(setting) if isinstance(setting, list | tuple) else [setting]
    if not templates or not all(isinstance(template, Reservoir) for template in templates):
        raise checks.refuse("reservoir", setting, f"'auto', {PASSTHROUGH!r}, a Reservoir or a list of them")
    return templates


def _copier(channels: int) -> Network:
    return Network(
        csr_array((channels, channels)),
        np.eye(channels),
        np.zeros(channels),
        np.ones(channels),
        (channels,),
        ("identity",),
    )
