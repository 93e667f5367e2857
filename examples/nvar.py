"""NVAR: products of two lags, with no reservoir at all, forecast the Lorenz system."""

from echowell import Forecaster
from echowell.datasets import lorenz

series = lorenz(6000, random_state=0)
for degree in 1, 2, 3:
    model = Forecaster(
        50, mode="closed_loop", reservoir="passthrough", lags=2, degree=degree, detrend=False, random_state=0
    )
    test = model.fit(series[:5000]).backtest(series, stride=25)
    print(f"degree {degree}: NRMSE {test.rmse / series.std(axis=0).mean():.2g} over 50 steps")
