"""Which columns the head of lags reads. One of plain noise would spoil the settings for its neighbours."""

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.models.timeline import Timeline

LAGS, STEPS, MOST_COLUMNS = 8, 5000, 32
# A regression must cut the squared error to this share, beyond what its free numbers explain.
WORTHWHILE = 0.9


def learnable_columns(timeline: Timeline) -> Integers:
    """All but the constant columns, and the noise and random walks that tell nothing of the others."""
    recent = timeline.tail(STEPS)
    varied, steps = np.flatnonzero(np.ptp(recent.values.values, axis=0)), np.arange(recent.values.steps)
    steps = steps[recent.values.times >= LAGS]
    if not 1 < len(varied) <= MOST_COLUMNS or len(steps) < 5 * LAGS:
        return varied
    windows = recent.behind(steps, LAGS + 1)[..., varied].transpose(2, 0, 1)
    windows = windows - windows.mean(axis=(1, 2), keepdims=True)
    windows /= np.abs(windows).max(axis=(1, 2), keepdims=True) + np.finfo(float).tiny
    pasts, targets = np.dstack([windows[..., :-1], windows[..., -2:-1] ** 2]), windows[..., -1]
    inputs = recent.inputs(steps, 0)[:, 0]
    errors = np.array([_error(target, past, inputs) for past, target in zip(pasts, targets, strict=True)])
    learnable = errors < WORTHWHILE * np.minimum(
        targets.var(axis=1), (targets - windows[..., -2]).var(axis=1)
    )
    leads = [
        learnable[column]
        or any(
            _error(targets[other], pasts[other], inputs, pasts[column]) < WORTHWHILE * errors[other]
            for other in range(len(varied))
        )
        for column in range(len(varied))
    ]
    return varied[leads] if any(leads) else varied


def _error(targets: Floats, *features: Floats) -> float:
    """The mean squared error that a regression would have on new rows, by generalised cross-validation."""
    rows = np.column_stack([*features, np.ones(len(targets))])
    residuals = targets - rows @ np.linalg.lstsq(rows, targets)[0]
    return float(np.square(residuals).mean() / max(1 - rows.shape[1] / len(rows), 0.01) ** 2) + 1e-20
