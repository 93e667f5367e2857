"""Forecasting: a `Plan` says how, `choosing` finds it by `validation`, and a `Design` carries it out."""
