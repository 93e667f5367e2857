"""Intrinsic plasticity: it rescues a reservoir whose input is scaled far too high."""

from statistics import median

from echowell import ESNRegressor, Reservoir
from echowell.datasets import narma

(train_inputs, train_outputs), (inputs, outputs) = (narma(4000, random_state=seed) for seed in (0, 1))
for input_scaling in 3.0, 0.1:
    for plasticity in None, 0.2:
        reservoir = Reservoir(
            200, spectral_radius=0.9, leak_rate=1, input_scaling=input_scaling, plasticity=plasticity
        )
        models = (
            ESNRegressor(reservoir=reservoir, random_state=seed).fit(train_inputs, train_outputs)
            for seed in range(5)
        )
        error = median((1 - model.score(inputs, outputs)) ** 0.5 for model in models)
        print(f"input scaling {input_scaling}, plasticity {plasticity}: NRMSE {error:.3f} on NARMA-10")
