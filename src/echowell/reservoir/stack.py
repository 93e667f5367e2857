"""What an estimator's `reservoir` setting comes to: no reservoir, one, or a deep stack."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from echowell import checks
from echowell.engine import Network
from echowell.errors import EchowellError
from echowell.reservoir.reservoir import Reservoir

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
    def draw(cls, setting: Any, channels: int, seed: int, **defaults: Any) -> Self:
        """Fit copies of the reservoirs in `setting`, with the estimator's `defaults` for what is "auto"."""
        layers: list[Reservoir] = []
        for depth, template in enumerate(_templates(setting)):
            layer = template._with_defaults(**defaults)
            if layer.random_state is None:
                layer.random_state = (
                    seed if depth == 0 else int(np.random.default_rng([seed, depth]).integers(2**32))
                )
            if layers:
                layer._draw(layers[-1]._network.units, input_connections=LAYER_CONNECTIONS)
            else:
                layer._draw(channels)
            layers.append(layer)
            defaults = {**defaults, "input_scaling": LAYER_INPUT_SCALING}
        return cls(tuple(layers), channels)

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
