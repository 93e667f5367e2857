"""Experiments by name, and changes to their settings."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from echowell.datasets import MEMORY_TASKS
from echowell.errors import EchowellError
from echowell.studies.memory.ablations import ABLATIONS
from echowell.studies.memory.experiment import Experiment
from echowell.studies.memory.long import LONG, long_experiment
from echowell.studies.memory.report import REPORT

QUICK_UNITS, QUICK_LENGTH = 500, 1000

GROUPS: dict[str, tuple[Experiment, ...]] = {
    "quick": tuple(each for each in REPORT if each.units <= QUICK_UNITS and each.length <= QUICK_LENGTH),
    "report": REPORT,
    "long": LONG,
    **ABLATIONS,
}
BY_NAME = {experiment.name: experiment for group in GROUPS.values() for experiment in group}


def select(names: Sequence[str], changes: dict[str, Any]) -> list[Experiment]:
    """The named experiments and groups, each once, with these settings changed."""
    originals = {_changed(each, changes): each for name in names for each in _find(name)}
    # Experiments that only their lengths told apart would now share a name, and so a figure.
    uses = Counter(changed.name for changed in originals)
    return [
        replace(changed, variant=f"from{original.length}") if uses[changed.name] > 1 else changed
        for changed, original in originals.items()
    ]


def _find(name: str) -> tuple[Experiment, ...]:
    if name in GROUPS:
        return GROUPS[name]
    if name in BY_NAME:
        return (BY_NAME[name],)
    if (match := re.fullmatch(r"(\w+)-long-(\d+)", name)) and match[1] in MEMORY_TASKS:
        return (long_experiment(match[1], int(match[2])),)
    close = difflib.get_close_matches(name, [*BY_NAME, *GROUPS])
    hint = f"Did you mean {' or '.join(close)}? " if close else ""
    raise EchowellError(f"there is no experiment {name!r}. {hint}--list shows them all")


def _changed(experiment: Experiment, changes: dict[str, Any]) -> Experiment:
    if experiment.condition == "long" and "length" in changes:
        experiment = long_experiment(experiment.task, changes["length"])
    changed = replace(experiment, **changes)
    # The report's figures stay beside another solver's, but not beside another problem's.
    same_problem = replace(changed, solver=experiment.solver) == experiment
    return changed if same_problem else replace(changed, published=None)
