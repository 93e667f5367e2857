"""Test accuracy, calibration and cost of the text classifier's presets, beside its peers.

Every run is kept in --out as soon as it is done, and is not run again. With --cache the encoders' outputs
are reused, so those runs give no time. SST-2's dev set is its validation data.
"""

import argparse
import json
import tempfile
import time
import warnings
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from text_peers import PEERS

from echowell import TextClassifier, embedding_cache
from echowell.arrays import Floats
from echowell.datasets import load_texts
from echowell.datasets.text_benchmarks import Split
from echowell.runtime.files import write_atomically

SETS = {"trec6": "TREC-6", "trec50": "TREC-50", "sst2": "SST-2", "imdb": "IMDb", "ag_news": "AG News"}
OURS: dict[str, dict[str, Any]] = {
    "fast": {"preset": "fast"},
    "default": {},
    "accurate": {"preset": "accurate"},
    "accurate-bfloat16": {"preset": "accurate", "precision": "bfloat16"},
    "no-reservoir": {"reservoir": "passthrough"},
    "no-ngrams": {"ngrams": False},
    "updatable": {"updatable": True},
    "fast-updatable": {"preset": "fast", "updatable": True},
}
MEASURES = {
    "accuracy": "{:.1%}",
    "seconds": "{:.1f}",
    "calibration_error": "{:.3f}",
    "megabytes": "{:.0f}",
    "milliseconds_for_one": "{:.1f}",
}
CALIBRATION_BINS, TIMED_TEXTS, SHORT_TEXT = 15, 50, "How far is it from here to the nearest station?"


def calibration_error(confidence: Floats, right: Floats) -> float:
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def run(method: str, train: Split, validation: Split | None, test: Split, seed: int) -> dict[str, float]:
    started = time.perf_counter()
    if method in PEERS:
        predict = PEERS[method](train, validation, seed)
        return {
            "seconds": time.perf_counter() - started,
            "accuracy": np.mean(predict(test.texts) == test.labels),
        }
    model = TextClassifier(random_state=seed, **OURS[method]).fit(
        *train, validation_data=validation and tuple(validation)
    )
    seconds = time.perf_counter() - started
    probabilities = model.predict_proba(test.texts)
    right = model.classes_[probabilities.argmax(axis=1)] == test.labels
    latencies = []
    for _ in range(TIMED_TEXTS):
        started = time.perf_counter()
        model.predict([SHORT_TEXT])
        latencies.append(time.perf_counter() - started)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        size = path.stat().st_size
    return {
        "accuracy": right.mean(),
        "seconds": seconds,
        "calibration_error": calibration_error(probabilities.max(axis=1), right),
        "megabytes": size / 1e6,
        "milliseconds_for_one": 1000 * float(np.median(latencies)),
    }


def some(split: Split, seed: int, rows: int | None = None, per_class: int | None = None) -> Split:
    """A random part, of so many rows or of so many for each class."""
    order, seen = np.random.default_rng(seed).permutation(len(split.texts)), defaultdict(list)
    for row in order[:rows]:
        seen[split.labels[row]].append(row)
    chosen = sorted(row for own in seen.values() for row in own[:per_class])
    return Split([split.texts[row] for row in chosen], [split.labels[row] for row in chosen])


def print_tables(folder: Path) -> None:
    runs = defaultdict(list)
    for path in sorted(folder.glob("*.json")):
        record = json.loads(path.read_text())
        runs[record["part"], record["method"], record["set"]].append(record)
    for part in sorted({part for part, _, _ in runs}):
        for measure, form in MEASURES.items():
            rows = []
            for method in *OURS, *PEERS:
                values = [
                    [run[measure] for run in runs[part, method, name] if measure in run] for name in SETS
                ]
                cells = [f"{form.format(np.mean(own))} ({len(own)})" if own else "" for own in values]
                rows += [[method, *cells]] if any(cells) else []
            if rows:
                print(f"\n{measure.replace('_', ' ')}, {part}; in brackets, the number of seeds\n")
                for row in ["", *SETS.values()], ["---"] * (len(SETS) + 1), *rows:
                    print("|", " | ".join(row), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=list(SETS))
    parser.add_argument("--methods", nargs="*", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, help="train on, and test on, at most this many rows")
    parser.add_argument("--per-class", type=int, help="train on this many rows a class, drawn by the seed")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/text-benchmark"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    sizes = {"rows": options.rows, "a class": options.per_class}
    part = " and ".join(f"{count} {name}" for name, count in sizes.items() if count) or "all rows"

    warnings.simplefilter("ignore", FutureWarning)
    for name in options.sets:
        data = load_texts(name, options.data_dir)
        for seed, method in ((seed, method) for seed in range(options.seeds) for method in options.methods):
            path = options.out / f"{name} {part} {method} {seed}.json".replace(" ", "-")
            if path.exists():
                continue
            train, test = some(data.train, 0, options.rows), some(data.test, 0, options.rows)
            validation = None if options.per_class else data.validation
            with embedding_cache(options.cache, 100) if options.cache else nullcontext():
                if method in OURS:  # Loading and compiling are paid once in a process, and are not timed.
                    TextClassifier(**OURS[method]).fit(SHORT_TEXT.split() * 8, [0, 1] * 40).predict(
                        [SHORT_TEXT]
                    )
                result = run(method, some(train, seed, per_class=options.per_class), validation, test, seed)
            if options.cache:
                result = {key: value for key, value in result.items() if "seconds" not in key}
            write_atomically(
                path, json.dumps({"set": name, "part": part, "method": method} | result).encode()
            )
            print(path.stem, *(f"{key} {value:.4g}" for key, value in result.items()), flush=True)
    print_tables(options.out)


if __name__ == "__main__":
    main()
