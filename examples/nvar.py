"""NVAR: products of two lags, with no reservoir at all, forecast the Lorenz system."""

from statistics import median

from echowell import Forecaster
from echowell.datasets import lorenz

runs = [lorenz(6000, random_state=seed) for seed in range(5)]
for degree in 1, 2, 3:
    model = Forecaster(
        50, mode="closed_loop", reservoir="passthrough", lags=2, degree=degree, detrend=False, random_state=0
    )
    errors = [model.fit(run[:5000]).backtest(run, stride=25).rmse / run.std(axis=0).mean() for run in runs]
    spread = f"{min(errors):.2g} to {max(errors):.2g}"
    print(f"degree {degree}: NRMSE {median(errors):.2g} over 50 steps ({spread})")
