"""The GPU's recurrence beside the CPU's, and a fit on TREC with BERT.

Times are medians after a first run. Both sides of a comparison start and end in NumPy.
The exit status is not 0 if there is no GPU.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from echowell import EchowellError, Reservoir, TextClassifier
from echowell.arrays import Floats
from echowell.console import print_table
from echowell.runtime import devices

# Units, sequences and steps.
SIZES = (100, 256, 1000), (1000, 256, 1000), (5000, 256, 1000)
LEAK, ROUNDS = 0.5, 5
BERT, TEXT_UNITS = "google-bert/bert-base-uncased", 5000


def medians(*runs: Callable[[], object]) -> Floats:
    """Every run ends by fetching its result, so the GPU has finished when the clock is read."""
    seconds = np.empty((ROUNDS, len(runs)))
    for turn in np.ndindex(seconds.shape):
        started = time.perf_counter()
        runs[turn[1]]()
        seconds[turn] = time.perf_counter() - started
    return np.median(seconds, axis=0)


def time_recurrence(device: Any, units: int, count: int, steps: int, dtype: str) -> Floats:
    """The seconds to each sequence's mean state: on the device, and on the CPU."""
    sequences = np.random.default_rng(0).random((count, steps, 2)).astype(dtype)
    reservoir = Reservoir(units, spectral_radius=0.9, leak_rate=LEAK, dtype=dtype, random_state=0)
    reservoir.fit(sequences)

    def on(where: Any) -> Floats:
        with devices.using(where):
            return reservoir.run(sequences, pooling="mean")

    np.testing.assert_allclose(on(device), on("cpu"), rtol=0, atol=1e-12 if dtype == "float64" else 1e-4)
    return medians(lambda: on(device), lambda: on("cpu"))


def read_trec(path: Path) -> tuple[list[str], list[str]]:
    rows = [line.split(" ", 1) for line in path.read_text("latin-1").split("\n") if line]
    return [question for _, question in rows], [label.partition(":")[0] for label, _ in rows]


def time_trec(device: Any, folder: Path, embedding: str, units: int) -> tuple[float, float]:
    """The seconds to fit and then predict the test set, and the accuracy."""
    train, (texts, labels) = (read_trec(folder / name) for name in ("train_5500.label", "TREC_10.label"))
    settings = {"embedding": embedding, "ngrams": False, "pooling": "mean", "ridge": 1.0, "device": device}
    template = Reservoir(
        units,
        connections=min(50, units // 10),
        spectral_radius=0.5,
        leak_rate=0.1,
        input_scaling=0.1,
        bias_scaling=0.0,
        dtype="float32",
    )
    first = TextClassifier(reservoir=template, random_state=0, **settings).fit(*train)
    accuracy, drawn = first.score(texts, labels), first.reservoir_
    given = Reservoir.from_weights(drawn.recurrent_weights_, drawn.input_weights_, leak_rate=0.1)
    [seconds] = medians(lambda: TextClassifier(reservoir=given, **settings).fit(*train).predict(texts))
    return seconds, accuracy


def report(device: Any, trec: Path, embedding: str) -> None:
    rows = []
    for size in SIZES:
        for dtype in "float32", "float64":
            gpu, cpu = time_recurrence(device, *size, dtype)
            rows.append([" x ".join(map(str, size)), dtype, f"{gpu * 1e3:.1f}", f"{cpu * 1e3:.1f}"])
    print_table(["units x sequences x steps", "dtype", "GPU, ms", "CPU, ms"], rows)
    seconds, accuracy = time_trec(device, trec, embedding, TEXT_UNITS)
    print(f"TREC, {embedding}, {TEXT_UNITS:,} units: {seconds:.2f} s, accuracy {accuracy:.3f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trec", type=Path, help="the folder of train_5500.label and TREC_10.label")
    parser.add_argument("--embedding", default=BERT, help="BERT's folder, where the hub is out of reach")
    arguments = parser.parse_args()
    try:
        with devices.using("cuda"):
            device = devices.current()
        print(f"{torch.cuda.get_device_name(device)}, PyTorch {torch.__version__}")
        report(device, arguments.trec, arguments.embedding)
    except (EchowellError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
