"""Bayesian search over an estimator's open settings. `search.tune` is the way in."""
