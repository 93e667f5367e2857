"""An experiment's trials, boiled down to the rows of the report's tables."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean, stdev
from typing import Any

import numpy as np

from echowell.studies.memory.experiment import Experiment
from echowell.studies.memory.trial import Trial


def summarise(experiment: Experiment, trials: Sequence[Trial]) -> dict[str, Any]:
    settings = asdict(experiment)
    del settings["published"]
    log_errors = np.log2([max(trial.max_abs_test_error, np.finfo(float).tiny) for trial in trials]).tolist()
    return {
        "name": experiment.name,
        "trials": len(trials),
        "failed_trials": sum(trial.failed for trial in trials),
        "failed_trials_argmax": sum(trial.failed_argmax for trial in trials),
        "mean_abs_train_error": fmean(trial.mean_abs_train_error for trial in trials),
        "mean_abs_test_error": fmean(trial.mean_abs_test_error for trial in trials),
        "max_abs_test_error": max(trial.max_abs_test_error for trial in trials),
        "log2_max_error_spread": stdev(log_errors) if len(trials) > 1 else None,
        "mean_abs_output_weight": fmean(trial.mean_abs_output_weight for trial in trials),
        "seconds": fmean(trial.seconds for trial in trials),
        "settings": settings,
        "report": experiment.published._asdict() if experiment.published else None,
    }
