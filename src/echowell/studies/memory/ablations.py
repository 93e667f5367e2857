"""The report's side claims about the 5-bit task, each as a set of experiments that tests it."""

from dataclasses import replace
from functools import partial

from echowell.studies.memory.report import REPORT

_by_name = {experiment.name: experiment for experiment in REPORT}
_basic = partial(replace, _by_name["memory5-basic-200-k200"], published=None)
_smart = partial(replace, _by_name["memory5-smart-200"], published=None)

ABLATIONS = {
    # Performance peaks where the spectral radius and the leak are both 1.
    "peak": (
        *(
            _basic(spectral_radius=radius, variant=f"radius{radius}")
            for radius in (0.8, 0.9, 0.95, 1, 1.05, 1.1)
        ),
        *(_basic(leak_rate=leak, variant=f"leak{leak}") for leak in (0.5, 0.8, 0.95)),
    ),
    # Linear reservoirs fail.
    "linear": (
        _basic(activation="identity", variant="linear"),
        _smart(activation="identity", variant="linear"),
    ),
    # Oscillators with no bulk to mix them fail.
    "no-bulk": (_smart(oscillators=100, variant="no-bulk"),),
    # Larger reservoirs vary less from trial to trial.
    "size": tuple(_basic(units=units, variant=f"units{units}") for units in (200, 400, 800, 1600)),
}
