"""SequenceClassifier's presets beside MiniRocket and MultiRocket, on sets of the UCR and UEA archives.

make bench-classify                                             # Accuracy, on every set.
make bench-classify ARGS="--peers --sets GunPoint OSULeaf"      # Times too, beside aeon's.

An interrupted run goes on from the results in --out. docs/results/series.md has the protocol.
"""

import argparse
import csv
import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from echowell import Data, SequenceClassifier
from echowell.arrays import Array, Floats
from echowell.console import print_table
from echowell.engine import Batch

FIVE = ("JapaneseVowels", "BasicMotions", "GunPoint", "ItalyPowerDemand", "OSULeaf")
RAGGED = ("GestureMidAirD1", "GesturePebbleZ1", "PickupGestureWiimoteZ", "ShakeGestureWiimoteZ")
PUBLISHED = ("MiniRocket", "MultiRocket", "HC2")
# A set whose accuracy differs from MiniRocket's by this many points is named in the picture.
NAMED_GAP = 4.5


class Split(NamedTuple):
    cases: list[Floats]
    labels: Array


Method = Callable[[Split, Split, int], tuple[Array, Any]]
"""From the training and test splits and a seed, to the predicted labels and the model."""


def read_set(folder: Path, name: str) -> list[Split]:
    for path in folder.glob(f"u*/{name}.npz"):
        arrays = np.load(path)
        return [
            Split([_unpadded(case) for case in arrays[f"{part}_x"]], arrays[f"{part}_y"])
            for part in ("train", "test")
        ]
    files = (Data(next(folder.glob(f"series/{name}/*_{part}.ts*"))) for part in ("TRAIN", "TEST"))
    pairs = (each.read("SequenceClassifier").joined(announce=False) for each in files)
    return [Split(cases, np.array(labels)) for cases, labels in pairs]


def _unpadded(case: Floats) -> Floats:
    steps = case.reshape(len(case), -1)
    return steps[np.isfinite(steps).all(axis=1)]


def ours(preset: str) -> Method:
    def classify(train: Split, test: Split, seed: int) -> tuple[Array, Any]:
        model = SequenceClassifier(preset=preset, random_state=seed).fit(*train)
        return model.predict(test.cases), model

    return classify


def aeon(name: str) -> Method:
    def classify(train: Split, test: Split, seed: int) -> tuple[Array, Any]:
        """On every core. It takes only equal lengths, so shorter cases are padded with zeros."""
        from aeon.classification import convolution_based

        longest = max(map(len, train.cases + test.cases))
        padded = [
            np.array([np.pad(case, ((0, longest - len(case)), (0, 0))).T for case in part.cases])
            for part in (train, test)
        ]
        cores = int(os.environ.get("NUMBA_NUM_THREADS", os.cpu_count() or 1))
        model = getattr(convolution_based, f"{name}Classifier")(random_state=seed, n_jobs=cores)
        return model.fit(padded[0], train.labels).predict(padded[1]), None

    return classify


def measure(method: Method, train: Split, test: Split, seed: int, by_head: bool) -> dict[str, Any]:
    wall, cpu = time.perf_counter(), time.process_time()
    predicted, model = method(train, test, seed)
    result: dict[str, Any] = {"seconds": time.perf_counter() - wall, "CPU seconds": time.process_time() - cpu}
    result["accuracy"] = 100 * float(np.mean(predicted == test.labels))
    if by_head and model is not None and len(model.heads_) > 1:
        result["heads"] = each_head(model, test)
    return result


def each_head(model: SequenceClassifier, test: Split) -> dict[str, list[float]]:
    """Each head's accuracy alone, that of the other heads' vote, and its share."""

    def accuracy(scores: Floats) -> float:
        return 100 * float(np.mean(model.classes_[scores.argmax(axis=1)] == test.labels))

    whole, batch = model._fitted, Batch.of(test.cases)
    scores = {head.name: replace(whole, heads=(head,)).scores(batch) for head in whole.heads}
    total = sum(scores.values())
    return {
        name: [accuracy(own), accuracy(total - own), 100 * model.heads_[name]] for name, own in scores.items()
    }


def print_results(results: dict[str, Any], groups: dict[str, list[str]], published: dict[str, Any]) -> None:
    methods = list(next(iter(results.values())))

    def row(title: str, names: list[str]) -> list[str]:
        figures = [[results[name][method]["accuracy"] for name in names] for method in methods]
        figures += [[float(published.get(name, {}).get(peer, "nan")) for name in names] for peer in PUBLISHED]
        return [title, *(f"{np.mean(each):.2f}".replace("nan", "") for each in figures)]

    whole = {title: names for title, names in groups.items() if results.keys() >= set(names)}
    rows = [row(name, [name]) for name in results] + [
        row(f"mean: {title}", names) for title, names in whole.items()
    ]
    print_table(["accuracy, %", *methods, *(f"{peer}, published" for peer in PUBLISHED)], rows)
    print()
    totals = [
        [unit, *(f"{sum(each[method][unit] for each in results.values()):.2f}" for method in methods)]
        for unit in ("seconds", "CPU seconds")
    ]
    print_table([f"fit and predict, {len(results)} sets", *methods], totals)
    for title, names in whole.items():
        heads = [results[name]["default"].get("heads", {}) for name in names]
        if shared := [head for head in heads[0] if all(head in each for each in heads)]:
            print()
            means = {head: np.mean([each[head] for each in heads], axis=0) for head in shared}
            rows = [[head, *(f"{value:.2f}" for value in values)] for head, values in means.items()]
            print_table([f"heads on {title}", "alone", "the vote without it", "share, %"], rows)


def draw(results: dict[str, Any], published: dict[str, Any], path: Path) -> None:
    """Against MiniRocket's published accuracy or, for a set that has none, the one measured here."""
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes, points = figure.subplots(), {}
    for name, each in results.items():
        if theirs := published.get(name, {}).get("MiniRocket") or each.get("MiniRocket", {}).get("accuracy"):
            points[name] = float(theirs), each["default"]["accuracy"]
    if not points:
        return
    theirs, mine = np.array(list(points.values())).T
    limits = min(theirs.min(), mine.min()) - 4, 102
    axes.plot(limits, limits, color="0.6", linewidth=0.8)
    axes.scatter(theirs, mine, s=22)
    for name, (x, y) in points.items():
        if abs(y - x) >= NAMED_GAP:
            side = "right" if y > x > limits[0] + 15 else "left"
            offset = (-5 if side == "right" else 5, 0)
            axes.annotate(name, (x, y), offset, textcoords="offset points", ha=side, va="center", fontsize=7)
    gaps = np.round(mine, 2) - theirs
    ahead, behind = (gaps > 0).sum(), (gaps < 0).sum()
    title = f"echowell is ahead on {ahead} sets, level on {len(gaps) - ahead - behind} and behind on {behind}"
    axes.set(xlim=limits, ylim=limits, aspect="equal", title=title)
    axes.set(xlabel="MiniRocket's accuracy, %", ylabel="echowell's accuracy, %")
    figure.savefig(path, dpi=110)
    print(f"\nDrew {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds ucr, uea and series")
    parser.add_argument("--sets", nargs="+", help="by default, all")
    parser.add_argument("--peers", action="store_true", help="also run aeon's MiniRocket and MultiRocket")
    parser.add_argument("--heads", action="store_true", help="also score each head of the default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()

    ucr, uea = (
        {
            row["name"]: row
            for row in csv.DictReader((arguments.data / each / "published.csv").read_text().splitlines())
        }
        for each in ("ucr", "uea")
    )
    groups = {
        "all UCR": list(ucr),
        "the half that chose the design": list(ucr)[1::2],
        "the other half": list(ucr)[::2],
        "UEA": list(uea),
        "ragged": list(RAGGED),
        "five small sets": list(FIVE),
    }
    names = arguments.sets or list(dict.fromkeys(name for group in groups.values() for name in group))
    methods = {"default": ours("default"), "fast": ours("fast")}
    methods |= {peer: aeon(peer) for peer in PUBLISHED[:2] if arguments.peers}

    arguments.out.mkdir(parents=True, exist_ok=True)
    journal = arguments.out / f"classify-series-{arguments.seed}.json"
    done = json.loads(journal.read_text()) if journal.exists() else {}
    warm = set()
    for name in names:
        train, test = read_set(arguments.data, name)
        for title, method in methods.items():
            known = done.setdefault(name, {}).get(title)
            if known is None or (arguments.heads and title == "default" and "heads" not in known):
                # aeon compiles apart for one channel and for several.
                if (kind := (title, train.cases[0].shape[1] > 1)) not in warm:
                    few = Split(train.cases[:12], np.arange(12) % 2)
                    method(few, few, 0)
                    warm.add(kind)
                done[name][title] = measure(method, train, test, arguments.seed, arguments.heads)
                journal.with_suffix(".new").write_text(json.dumps(done, indent=1))
                journal.with_suffix(".new").replace(journal)
                print(f"{name}, {title}: {done[name][title]['accuracy']:.2f}", flush=True)
    results = {name: {title: done[name][title] for title in methods} for name in names}
    print()
    print_results(results, groups, ucr | uea)
    draw(results, ucr, arguments.out / "classify-series.png")


if __name__ == "__main__":
    main()
