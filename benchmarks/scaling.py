"""How `echowell train --preset fast` grows with the rows, and whether files and Dask cost accuracy.

The short texts are spliced from AG News. The accuracy is on its test set.

The manual's estimate for 100 million texts is arithmetic, not a measurement. It takes texts of 75 characters
and 20 tokens, which make 7,500 shards; the default preset, with about 4,000 features; and a core that does
50 billion operations a second.

    embedding   21 million operations a token                              230 core-hours
    reservoir   788 operations a unit and token                             18 core-hours
    sums        the square of the features, in float64 at half the speed    18 core-hours

With the handling of the text, that is about 300 core-hours. Each shard's sums take 160 MB, so up to 1.2 TB
crosses the network; larger partitions cut that. The n-grams set aside about 90 GB, and their fit scans 40 GB
some tens of times. An updatable model only counts its n-grams, and needs no such scans. The preset "fast"
needs under a core-hour each for the reservoir and the sums, so it is bound by handling the text.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from echowell.datasets import load_texts
from echowell.datasets.text_benchmarks import Split

PHRASE_WORDS, WARM_UP_ROWS = 6, 3000
# This share of the texts gets a word made of two halves, so that the vocabulary never stops growing.
NEW_WORD_SHARE = 0.2
WORKERS, PARTITION_ROWS = 2, 5000


def short_texts(source: Split, rows: int) -> Iterator[tuple[str, Any]]:
    """Each is a phrase from each of two articles of one class."""
    rng, by_label = random.Random(0), dict[Any, list[str]]()
    for text, label in zip(source.texts, source.labels, strict=True):
        by_label.setdefault(label, []).append(text)
    for _ in range(rows):
        label, words = rng.choice(sorted(by_label)), []
        for article in map(str.split, rng.choices(by_label[label], k=2)):
            start = rng.randrange(max(1, len(article) - PHRASE_WORDS))
            words += article[start : start + PHRASE_WORDS]
        if rng.random() < NEW_WORD_SHARE:
            words.append(rng.choice(words)[:4] + rng.choice(words)[-4:])
        yield " ".join(words), label


def write(path: Path, rows: Iterable[tuple[str, Any]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        writer.writerows(rows)
    return path


def train(data: Path, *flags: Any) -> dict[str, Any]:
    """The command's own report, with its time and peak memory as seen from outside."""
    command = ["train", data, "-o", data.with_suffix(".esn"), "--preset", "fast", "--json", *flags]
    started = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, "-m", "echowell", *map(str, command)], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"echowell train ended with status {process.returncode}")
        output.seek(0)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return json.load(output) | {"seconds": time.perf_counter() - started, "mebibytes": peak / 2**20}


def growth(source: Split, sizes: list[int], folder: Path) -> None:
    train(write(folder / "short.csv", short_texts(source, WARM_UP_ROWS)))  # To download and compile.
    runs = [train(write(folder / "short.csv", short_texts(source, rows))) for rows in sizes]
    print("| Short texts | Seconds | Against the first | Peak MiB | Against the first |")
    print("| --- | --- | --- | --- | --- |")
    for rows, run in zip(sizes, runs, strict=True):
        cells = (f"{run[name]:,.0f} | {run[name] / runs[0][name]:.2f}" for name in ("seconds", "mebibytes"))
        print(f"| {rows:,} | {' | '.join(cells)} |", flush=True)


def agreement(training: Split, test: Split, folder: Path) -> None:
    import dask.dataframe
    import pandas as pd
    from distributed import Client, LocalCluster

    from echowell import TextClassifier

    table = pd.DataFrame({"text": training.texts, "label": training.labels})
    data = write(folder / "train.csv", zip(*training, strict=True))
    testing = "--test", write(folder / "test.csv", zip(*test, strict=True))

    def in_python(rows: Any) -> dict[str, float]:
        started = time.perf_counter()
        model = TextClassifier(preset="fast", random_state=0).fit(rows)
        return {"seconds": time.perf_counter() - started, "accuracy": model.score(*test)}

    runs = {"In memory": in_python(table), "From a file": train(data, *testing)}
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options) as cluster, Client(cluster):
        runs["From a file, with --scheduler"] = train(
            data, *testing, "--scheduler", cluster.scheduler_address
        )
        runs["A Dask DataFrame"] = in_python(dask.dataframe.from_pandas(table, chunksize=PARTITION_ROWS))
    print(f"\n| AG News, {len(table):,} rows | Test accuracy | Seconds |\n| --- | --- | --- |")
    for name, run in runs.items():
        print(f"| {name} | {run['accuracy']:.2%} | {run['seconds']:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", help="The folder that holds ag_news. Without it, that is downloaded.")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000], metavar="ROWS")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="For accuracy, use every Nth row.")
    parser.add_argument("--only", choices=["growth", "agreement"])
    arguments = parser.parse_args()
    news = load_texts("ag_news", arguments.data_dir)
    with tempfile.TemporaryDirectory() as folder:
        # Growth goes first: a child's peak starts from the size of this process.
        if arguments.only != "agreement":
            growth(news.train, arguments.sizes, Path(folder))
        if arguments.only != "growth":
            splits = (
                Split(*(column[:: arguments.every] for column in each)) for each in (news.train, news.test)
            )
            agreement(*splits, Path(folder))


if __name__ == "__main__":
    main()
