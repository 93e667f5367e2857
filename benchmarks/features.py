"""Every feature through Python, the command line and HTTP, at a usual size and at ten times that.

    python benchmarks/features.py [--features text forecast:fit] [--cpu] [--embedding auto]

Python's time is for a warm call on data in memory. A command's time is for a new process that reads a file
and prints the answer. A request goes to a warm server on localhost: a file to /answer, or JSON to /predict.
Each door shows its time, that time as a multiple of Python's, and the peak memory of its process.
The inputs are generated. It needs Linux and the extra `serve`.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from deploying import serving, usage

import echowell
from echowell.console import print_table

SCALES, DOORS = (1, 10), ("Python", "command", "/answer", "/predict")
# A child inherits its parent's `ru_maxrss`, so it reports its own peak as it ends.
REPORTING = """import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))"""
COMMAND = "from echowell.cli import main; main()"
MODEL, ITEMS_A_REQUEST, QUICK_SECONDS = "model.esn", 1000, 0.5

Measurement = tuple[float, float]
"""Seconds, and peak megabytes."""


@dataclass
class Feature:
    """One feature, and how each door is asked for it. A door that lacks the feature has nothing."""

    name: str
    size: str
    python: Callable[[], Any]
    command: str = ""
    stdin: str = os.devnull
    answer: tuple[str, list[bytes]] | None = None
    """The query, and the files to send."""
    predict: list[dict[str, Any]] | None = None


def text(scale: int, embedding: str) -> Iterator[Feature]:
    """Each label favours its own tenth of a vocabulary whose frequencies follow Zipf's law."""
    rng, rows = np.random.default_rng(scale), 1000 * scale
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), rng.integers(2, 9))) for _ in range(5000)])
    labels = rng.integers(5, size=rows)
    texts = []
    for label in labels:
        ranks = rng.zipf(1.3, rng.integers(5, 40)) % len(words)
        texts.append(" ".join(words[np.where(rng.random(len(ranks)) < 0.3, ranks // 10 * 10 + label, ranks)]))
    table = pd.DataFrame({"text": texts, "label": [f"topic {label}" for label in labels]})
    model, few = echowell.TextClassifier(embedding=embedding, random_state=0), texts[: rows // 50]
    _write(all=table, few=table[: len(few)])

    train = f"train all.csv -o trained.esn --embedding {embedding}"
    yield Feature("fit", f"{rows:,} texts", partial(model.fit, table.text, table.label), train)
    yield from _saving(model)
    yield Feature(
        "predict",
        f"{rows:,} texts",
        partial(model.predict, texts),
        f"predict {MODEL} all.csv",
        answer=_sent("", "all.csv"),
        predict=[{"texts": part} for part in _parts(texts, ITEMS_A_REQUEST)],
    )
    yield Feature("evaluate", f"{rows:,} texts", partial(model.evaluate, table), f"evaluate {MODEL} all.csv")
    yield Feature(
        "explain",
        f"{len(few):,} texts",
        lambda: list(map(model.explain, few)),
        f"predict {MODEL} few.csv --explain",
        answer=("explain=true", ["\n".join(["text", *part]).encode() for part in _parts(few, 20)]),
        predict=[{"texts": part, "explain": True} for part in _parts(few, 20)],
    )


def forecast(scale: int, _: str) -> Iterator[Feature]:
    """Daily counts, with a weekly season and a wandering level."""
    rng, series, days = np.random.default_rng(scale), 10 * scale, 365
    levels = rng.uniform(2, 5, (series, 1)) + rng.normal(0, 0.01, (series, days)).cumsum(axis=1)
    sales = rng.poisson(np.exp(levels + rng.normal(0, 0.2, (series, 7))[:, np.arange(days) % 7]))
    ids, dates = [f"shop {at}" for at in range(series)], pd.date_range("2023-01-01", periods=days)
    table = pd.DataFrame({"unique_id": np.repeat(ids, days), "ds": np.tile(dates, series)})
    table["y"] = sales.ravel()
    _write(sales=table)
    model, size = echowell.Forecaster(14, random_state=0), f"{series} × {days} days"

    fit = "forecast sales.csv --horizon 14 --save trained.esn"
    yield Feature("fit", size, partial(model.fit, table), fit)
    yield from _saving(model)
    use = f"forecast sales.csv --model {MODEL}"
    body = {"sequences": sales.tolist(), "coverage": 0.9}
    with_interval = partial(model.forecast_with_interval, history=table)
    yield Feature("forecast", size, with_interval, use, answer=_sent("", "sales.csv"), predict=[body])
    quantiles = partial(model.forecast_quantiles, history=table)
    sent = _sent("quantiles=0.1,0.5,0.9", "sales.csv")
    yield Feature("quantiles", size, quantiles, f"{use} --quantiles 0.1,0.5,0.9", answer=sent)
    sent = _sent("explain=true", "sales.csv")
    yield Feature("explain", size, partial(model.explain, table), f"{use} --explain", answer=sent)


def anomalies(scale: int, _: str) -> Iterator[Feature]:
    normal, readings = _sensors(2000 * scale, 0), _sensors(10_000 * scale, 1)
    readings.iloc[5000:5100] += 3
    live = readings[: 500 * scale]
    _write(normal=normal, new=readings, live=live)
    model, size = echowell.AnomalyDetector(random_state=0), f"{len(readings):,} steps"

    learn = "detect --normal normal.csv --save trained.esn"
    yield Feature("fit", f"{len(normal):,} steps", partial(model.fit, normal), learn)
    yield from _saving(model)
    use, body = f"detect new.csv --model {MODEL}", {"sequences": [readings.to_numpy().tolist()]}
    score, sent = partial(model.anomaly_score, readings), _sent("per_step=true", "new.csv")
    yield Feature("score", size, score, f"{use} --per-step", answer=sent, predict=[body])
    episodes, sent = partial(model.episodes, readings, hindsight=True), _sent("hindsight=true", "new.csv")
    yield Feature("hindsight", size, episodes, f"{use} --hindsight", answer=sent)
    follow = f"detect - --model {MODEL}"
    yield Feature("stream", f"{len(live):,} steps", partial(_stream, model, live), follow, "live.csv")


def steps(kind: str, scale: int, _: str) -> Iterator[Feature]:
    """The target is a running mean of one channel, or whether that is positive."""
    training, readings = _sensors(2000 * scale, 0), _sensors(10_000 * scale, 1)
    means = training.flow.rolling(10, min_periods=1).mean()
    targets = means.round(4) if kind == "ESNRegressor" else np.where(means > 0, "high", "low")
    live = readings[: 500 * scale]
    _write(train=training.assign(target=targets), new=readings, live=live)
    model, size = getattr(echowell, kind)(random_state=0), f"{len(training):,} steps"

    train = "train train.csv -o trained.esn --per-step --label-column target"
    train += " --regression" if kind == "ESNRegressor" else ""
    yield Feature("fit", size, partial(model.fit, training, pd.Series(targets, name="target")), train)
    yield from _saving(model)
    yield Feature(
        "predict",
        f"{len(readings):,} steps",
        partial(model.predict, readings),
        f"predict {MODEL} new.csv",
        answer=_sent("", "new.csv"),
        predict=[{"sequences": [readings.to_numpy().tolist()]}],
    )
    evaluate = partial(model.evaluate, training.assign(target=targets))
    yield Feature("evaluate", size, evaluate, f"evaluate {MODEL} train.csv")
    follow = f"predict {MODEL} -"
    yield Feature("stream", f"{len(live):,} steps", partial(_stream, model, live), follow, "live.csv")
    yield Feature("export", size, partial(model.export, "python.h"), f"export {MODEL} -o command.h")


def sequences(scale: int, _: str) -> Iterator[Feature]:
    """Noisy waves, whose label is their frequency."""
    rng, count = np.random.default_rng(scale), 100 * scale
    labels = rng.integers(1, 4, count)
    cases = np.sin(0.1 * labels[:, None] * np.arange(100) + rng.uniform(0, 7, (count, 1)))
    cases = (cases + rng.normal(0, 1, cases.shape)).round(4)
    pd.DataFrame(cases, labels).to_csv("cases.tsv", sep="\t", header=False)
    model, size = echowell.SequenceClassifier(random_state=0), f"{count:,} × 100 steps"
    few = cases[: 2 * scale]

    yield Feature("fit", size, partial(model.fit, cases, labels), "train cases.tsv -o trained.esn")
    yield from _saving(model)
    predict, sent = partial(model.predict, cases), _sent("name=cases.tsv", "cases.tsv")
    yield Feature(
        "predict",
        size,
        predict,
        f"predict {MODEL} cases.tsv",
        answer=sent,
        predict=[{"sequences": cases.tolist()}],
    )
    body = {"sequences": few.tolist(), "explain": True}
    yield Feature("explain", f"{len(few)} × 100 steps", lambda: list(map(model.explain, few)), predict=[body])


JOBS = {
    "text": text,
    "forecast": forecast,
    "anomalies": anomalies,
    "labels": partial(steps, "ESNClassifier"),
    "regression": partial(steps, "ESNRegressor"),
    "sequences": sequences,
}


def _sensors(count: int, seed: int) -> pd.DataFrame:
    waves = np.sin(np.arange(count)[:, None] / [7, 19, 43, 97])
    noise = np.random.default_rng(seed).normal(0, 0.1, waves.shape)
    return pd.DataFrame((waves + noise).round(4), columns=["flow", "heat", "pressure", "current"])


def _stream(model: Any, readings: pd.DataFrame) -> None:
    stream = model.stream()
    for sample in readings.to_numpy():
        stream.predict(sample)


def _saving(model: Any) -> Iterator[Feature]:
    """The command `info` does little but load, so its time is that of a command's start."""
    model.save(MODEL)
    size = f"{Path(MODEL).stat().st_size / 1e6:.1f} MB"
    yield Feature("save", size, partial(model.save, MODEL))
    yield Feature("load", size, partial(echowell.load, MODEL), f"info {MODEL}")


def _write(**tables: pd.DataFrame) -> None:
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


def _sent(query: str, name: str) -> tuple[str, list[bytes]]:
    return query, [Path(name).read_bytes()]


def _parts(items: list[str], size: int) -> list[list[str]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _peak(status: str) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[-1]) / 1024


def in_warm_process(call: Callable[[], Any], process: int, cpu: bool, warm_up: bool) -> Measurement:
    """The time of a call whose work is done in this process or the server. Quick calls are repeated."""
    own_clock = time.process_time if process == os.getpid() else lambda: usage(process)[0]
    clock, calls = own_clock if cpu else time.perf_counter, 0
    if warm_up:
        call()
    Path(f"/proc/{process}/clear_refs").write_text("5")  # This resets the peak.
    started, due = clock(), time.perf_counter() + QUICK_SECONDS
    while not calls or time.perf_counter() < due:
        call()
        calls += 1
    return (clock() - started) / calls, _peak(Path(f"/proc/{process}/status").read_text())


def in_new_process(code: str, arguments: str, stdin: str, cpu: bool) -> Measurement:
    command = [sys.executable, "-c", f"{REPORTING}\n{code}", *arguments.split()]
    clock = (lambda: sum(os.times()[2:4])) if cpu else time.perf_counter
    with Path(stdin).open("rb") as source:
        started = clock()
        run = subprocess.run(
            command, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
    if run.returncode:
        raise SystemExit(f"echowell {arguments} failed: {run.stderr.partition('Name:')[0]}")
    return clock() - started, _peak(run.stderr)


def post(port: int, route: str, bodies: list[bytes]) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    for body in bodies:
        connection.request("POST", route, body, {"Accept": "text/csv", "Content-Type": "application/json"})
        content = (response := connection.getresponse()).read()
        if response.status != 200:
            raise SystemExit(f"POST {route} failed: {content!r}")
    connection.close()


def run_job(job: str, chosen: set[str], options: argparse.Namespace) -> list[list[str]]:
    """The table's rows for the `chosen` features of one job, or for all of them."""
    warnings.simplefilter("ignore", echowell.EchowellWarning)
    rows: dict[str, list[list[str]]] = {}
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
            server = None
            for feature in JOBS[job](scale, options.embedding):
                if chosen and feature.name not in chosen:
                    if feature.name == "fit":
                        feature.python()
                    continue
                if not server and (feature.answer or feature.predict):
                    server = stack.enter_context(serving(Path(MODEL), "--max-body", str(10**9)))
                row = [job, feature.name, feature.size, *_cells(feature, server, options.cpu, scale == 1)]
                rows.setdefault(feature.name, []).append(row)
                print(*filter(None, row), sep="  ", file=sys.stderr)
    return [row for own in rows.values() for row in own]


def _cells(feature: Feature, server: Any, cpu: bool, warm_up: bool) -> list[str]:
    found = {"Python": in_warm_process(feature.python, os.getpid(), cpu, warm_up)}
    if feature.command:
        found["command"] = in_new_process(COMMAND, feature.command, feature.stdin, cpu)
    if feature.answer:
        send = partial(post, server[0], f"/answer?{feature.answer[0]}", feature.answer[1])
        found["/answer"] = in_warm_process(send, server[1], cpu, warm_up=True)
    if feature.predict:
        send = partial(post, server[0], "/predict", [json.dumps(body).encode() for body in feature.predict])
        found["/predict"] = in_warm_process(send, server[1], cpu, warm_up=True)
    cells = []
    for door in DOORS:
        seconds, peak = found.get(door, (0, 0))
        own = [f"{seconds:.3f}", f"{seconds / found['Python'][0]:.1f}", f"{peak:.0f}"]
        cells += own[::2] if door == "Python" else own if door in found else [""] * 3
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--features", nargs="+", default=JOBS, help=f"JOB or JOB:FEATURE, of {', '.join(JOBS)}"
    )
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds, as on a busy machine")
    parser.add_argument("--embedding", default="hash", help="for texts; the default needs no download")
    options, chosen, rows = parser.parse_args(), {}, []
    for job, _, feature in (each.partition(":") for each in options.features):
        if job not in JOBS:
            parser.error(f"{job!r} is not one of {', '.join(JOBS)}")
        chosen.setdefault(job, set()).update([feature] if feature else [])
    for job, features in chosen.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # So that its peak memory is its own.
            rows += pool.submit(run_job, job, features, options).result()
    header = ["job", "feature", "size", "Python s", "MB"]
    print_table(header + [name for door in DOORS[1:] for name in (f"{door} s", "×", "MB")], rows, (0, 1, 2))
    seconds, peak = in_new_process("import sklearn.base", "", os.devnull, options.cpu)
    print(
        f"\nFor comparison, a process that only imports sklearn.base takes {seconds:.3f} s and {peak:.0f} MB."
    )


if __name__ == "__main__":
    main()
