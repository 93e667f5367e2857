"""Output feedback: a switch that must hold its position for far longer than a reservoir remembers."""

from statistics import median

import numpy as np

from echowell import ESNRegressor, Reservoir

STEPS = 12_000
generator = np.random.default_rng(0)
# Rare pulses of +1 or -1; the output is the sign of the latest.
pulses = generator.choice([-1.0, 0.0, 1.0], STEPS, p=[0.003, 0.994, 0.003])
pulses[[0, STEPS // 2]] = 1
position = pulses[np.maximum.accumulate(np.where(pulses != 0, np.arange(STEPS), 0))]
train, test = slice(STEPS // 2), slice(STEPS // 2, None)

for feedback in False, True:
    reservoir = Reservoir(100, leak_rate=1, input_scaling=1, noise=0.01)
    shares = []
    for seed in range(5):
        model = ESNRegressor(
            reservoir=reservoir, feedback=feedback, standardize=False, washout=0, random_state=seed
        )
        predicted = model.fit(pulses[train], position[train]).predict(pulses[test])
        shares.append(np.mean(np.sign(predicted) == position[test]))
    print(f"feedback {feedback}: right at {median(shares):.1%} of steps")
