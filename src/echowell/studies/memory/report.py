"""The report's 19 experiments: its settings, and its published results.

docs/memory.md lists where these depart from the printed text, and why.
"""

from functools import partial

from echowell.studies.memory.experiment import PATTERNS_OF_5_BITS, Experiment, Published

_memory5 = partial(
    Experiment,
    "memory5",
    spectral_radius=1,
    leak_rate=1,
    train_runs=PATTERNS_OF_5_BITS,
    test_runs=PATTERNS_OF_5_BITS,
)
_memory20 = partial(
    Experiment, "memory20", spectral_radius=1, leak_rate=1, train_runs=500, kept_waiting_steps=30
)
_SCALING_5, _SCALING_20 = (2e-4, 2e-6, 0.2), (1e-5, 1e-6, 1.0)

# fmt: off
REPORT = (
    # task, condition, length, units, spectral radius, input scaling, leak rate, training runs
    Experiment("addition", "blind", 10_000, 100, 3, (0.01,), 1e-4, 300,  # The table prints a leak of 1e-3.
               published=Published(98, 1.6e9, 1.6e-4, 2.5e-4, 0.0034, 0)),
    Experiment("multiplication", "blind", 200, 300, 10, (0.3,), 1e-4, 1000,
               published=Published(14, 1.1e9, 9.2e-5, 1.3e-4, 0.0020, 0)),
    Experiment("multiplication", "blind", 500, 1000, 12, (0.1,), 3e-4, 2000,
               published=Published(180, 9.7e8, 0.0015, 0.0024, 0.046, 0)),
    Experiment("multiplication", "basic", 200, 100, 12, (0.01, 1), 5e-5, 1000,
               published=Published(6.7, 2.4e11, 2.1e-4, 2.3e-4, 0.0034, 0)),
    Experiment("multiplication", "basic", 1000, 300, 12, (0.01, 1), 2e-5, 1000,
               published=Published(65, 2.0e11, 1.9e-4, 2.3e-4, 0.0042, 0)),
    Experiment("xor", "blind", 1000, 100, 2, (3,), 3e-5, 200,
               published=Published(7.1, 3.3e8, 7.8e-5, 8.5e-5, 0.00097, 0)),
    Experiment("order2", "blind", 200, 100, 0.1, (0.15,), 1e-4, 500,
               published=Published(3.7, 3.5e10, 2.8e-4, 3.6e-4, 0.011, 0)),
    Experiment("order2", "basic", 1000, 50, 0.8, (0.001, 1), 1e-3, 200,
               published=Published(5.2, 3.6e6, 2.9e-4, 3.9e-4, 0.0066, 0)),
    Experiment("order3", "blind", 200, 500, 1.3, (0.008,), 3e-3, 2000,
               published=Published(47, 7.2e10, 0.089, 0.12, 1.26, 0)),
    Experiment("order3", "basic", 1000, 100, 0.8, (0.001, 1), 1e-3, 200,
               published=Published(6.5, 9.4e8, 0.012, 0.024, 0.32, 0)),
    Experiment("permutation", "blind", 1000, 150, 0, (1,), 1e-6, 500,
               published=Published(24, 270, 3.2e-16, 3.6e-16, 1.2e-13, 0)),
    _memory5("blind", 200, 2000, input_scaling=(0.01,),
             published=Published(117, 8.0e4, 0.0050, 0.0050, 0.31, 0)),
    _memory5("basic", 200, 200, input_scaling=_SCALING_5, variant="k200",
             published=Published(1.2, 1.32e8, 0.0013, 0.0013, 0.80, 13)),
    _memory5("basic", 200, 500, input_scaling=_SCALING_5, variant="k500",
             published=Published(3.6, 2.2e7, 9.6e-5, 9.6e-5, 0.80, 1)),
    _memory5("smart", 200, 200, input_scaling=_SCALING_5, oscillators=20, period_range=(2, 8),
             printed_angle=True, published=Published(1.1, 2.1e5, 7.7e-5, 7.7e-5, 0.039, 0)),
    _memory5("smart", 1000, 500, input_scaling=_SCALING_5, oscillators=30, printed_angle=True,
             published=Published(17.3, 2.3e4, 8.7e-7, 8.7e-7, 0.00044, 0)),
    _memory20("blind", 200, 8000, input_scaling=(1e-7,), solver="eq4",
              published=Published(1700, 9.9e7, None, 0.0080, 0.45, 0)),
    _memory20("basic", 200, 2000, input_scaling=_SCALING_20,
              published=Published(313, 5.5e6, 0.0010, 0.00070, 1.13, 3)),
    _memory20("smart", 300, 2000, input_scaling=_SCALING_20, oscillators=50, printed_angle=True,
              bulk_radius=1, published=Published(121, 1.3e6, 1.4e-4, 1.0e-4, 0.038, 0)),
)
# fmt: on
