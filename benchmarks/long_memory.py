"""Jaeger's tasks with no settings: the share of test runs that the default estimators get right."""

import argparse
import time

from echowell import ESNRegressor, SequenceRegressor, tune
from echowell.datasets import MemoryTask, narma

ONE_ANSWER = ("addition", "multiplication", "xor", "order2", "order3", "permutation")
# The task, its length, and the runs to train and to test on.
RECALLS = (("memory5", 200, 32, 32), ("memory5", 1000, 32, 32), ("memory20", 200, 400, 300))
TRAINING_RUNS, TEST_RUNS = 600, 300


def report(task: MemoryTask, training_runs: int, test_runs: int, seed: int) -> None:
    started, kind = time.perf_counter(), ESNRegressor if task.pattern_steps else SequenceRegressor
    model = kind(random_state=seed).fit(*task.generate(training_runs, random_state=2 * seed))
    seconds, (inputs, targets) = time.perf_counter() - started, task.generate(test_runs, 2 * seed + 1)
    right = task.successes(model.predict(inputs), targets).sum()
    print(
        f"{task.name}, {task.length:,} steps: {right} of {test_runs}; fitted in {seconds:.1f} s", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", nargs="*", type=int, default=[1000, 10_000])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for length in arguments.lengths:
        for name in ONE_ANSWER if length <= 1000 else ONE_ANSWER[:-1]:  # Permutation's runs would take 5 GB.
            report(MemoryTask(name, length), TRAINING_RUNS, TEST_RUNS, arguments.seed)
    for name, length, *runs in RECALLS:
        report(MemoryTask(name, length), *runs, arguments.seed)

    u, y = narma(7000, 30, random_state=0)
    for seed in range(5):
        plain = ESNRegressor(random_state=seed)
        models = tune(plain, u[:5000], y[:5000], trials=25), plain.fit(u[:5000], y[:5000])
        tuned, default = (model.score(u[5000:], y[5000:]) for model in models)
        print(f"NARMA-30, seed {seed}: R² {default:.3f}, and {tuned:.3f} after tune", flush=True)


if __name__ == "__main__":
    main()
