"""Depth: the same 300 units as one reservoir, and as a stack of three."""

from statistics import median

from echowell import ESNRegressor, Reservoir
from echowell.datasets import narma

(train_inputs, train_outputs), (inputs, outputs) = (
    narma(4000, order=30, random_state=seed) for seed in (0, 1)
)
for depth in 1, 3:
    layers = [Reservoir(300 // depth, leak_rate=1, input_scaling=0.1) for _ in range(depth)]
    models = (
        ESNRegressor(reservoir=layers, random_state=seed).fit(train_inputs, train_outputs)
        for seed in range(5)
    )
    error = median((1 - model.score(inputs, outputs)) ** 0.5 for model in models)
    print(f"depth {depth}: NRMSE {error:.3f} on NARMA-30")
