"""The labelling loop's figures: wrong labels, what to label next, novelty and tags.

DATA_DIR holds a folder for each set, with train.csv.gz and test.csv.gz (columns text and label), and TREC's
own files. Every run is kept in --out as soon as it is done, and is not run again. `suspects` needs cleanlab.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import MultiLabelBinarizer

from echowell import EchowellWarning, TextClassifier, embedding_cache, labelling, plots
from echowell.datasets import load_texts
from echowell.runtime.files import write_atomically

ROWS, CHANGED, FOLDS = 1000, 50, 5
POOL, TEST_ROWS, BATCH, SUGGESTED_ROWS, RANDOM_ROWS = 2000, 800, 20, 450, (150, 300, 450, 600)

Sets = Callable[[str], tuple[pd.DataFrame, pd.DataFrame]]
Result = dict[str, Any]


def read(folder: Path, name: str) -> tuple[pd.DataFrame, ...]:
    if name == "trec6":
        data = load_texts(name, folder)
        return tuple(
            pd.DataFrame({"text": own.texts, "label": own.labels}) for own in (data.train, data.test)
        )
    paths = (folder / name / f"{split}.csv.gz" for split in ("train", "test"))
    return tuple(pd.read_csv(path, dtype=str, keep_default_na=False) for path in paths)


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return function(), time.process_time() - started


def suspects(sets: Sets, cache: Path, name: str, seed: int) -> Result:
    from cleanlab.rank import get_label_quality_scores

    train, rng = sets(name)[0].sample(ROWS, random_state=0), np.random.default_rng(seed)
    texts, (classes, labels) = train["text"].to_numpy(), np.unique(train["label"], return_inverse=True)
    changed = rng.choice(ROWS, CHANGED, replace=False)
    labels[changed] = (labels[changed] + rng.integers(1, len(classes), CHANGED)) % len(classes)
    model = TextClassifier(random_state=seed)
    model.fit(texts[:50], np.arange(50) % 2)  # Loading and compiling are paid once, and are not timed.
    with embedding_cache(cache) if seed else nullcontext():  # Only the first seed is timed.
        found, seconds = timed(lambda: labelling.suspects(model, texts, labels))
    times = {} if seed else {"fits' time": seconds / timed(lambda: model.fit(texts, labels))[1]}

    probabilities = np.zeros((ROWS, len(classes)))
    with embedding_cache(cache):
        for learnt, held in KFold(FOLDS, shuffle=True, random_state=seed).split(texts):
            model.fit(texts[learnt], labels[learnt])
            probabilities[np.ix_(held, model.classes_)] = model.predict_proba(texts[held])
    worst = {"found": found["row"]} | {
        f"cleanlab, {method}": np.argsort(get_label_quality_scores(labels, probabilities, method=method))
        for method in ("self_confidence", "normalized_margin")
    }
    hits = {key: int(np.isin(rows[:CHANGED], changed).sum()) for key, rows in worst.items()}
    return hits | times


def suggest(sets: Sets, cache: Path, name: str, seed: int) -> Result:
    """The accuracy at each number of rows, when they are suggested and when they are random."""
    train, test = sets(name)
    pool = train.sample(POOL, random_state=0).sample(frac=1, random_state=seed).reset_index(drop=True)
    test = test.sample(min(TEST_ROWS, len(test)), random_state=0)
    first = pool.groupby("label").head(2).index

    def fit(rows: pd.Index) -> TextClassifier:
        return TextClassifier(random_state=0).fit(pool["text"][rows], pool["label"][rows])

    curves: Result = {"suggested": {}, "random": {}}
    with embedding_cache(cache):
        for count in len(first), *RANDOM_ROWS:
            rows = first.append(pool.index.difference(first))[:count]
            curves["random"][count] = fit(rows).score(test["text"], test["label"])
        rows = first
        while True:
            model = fit(rows)
            curves["suggested"][len(rows)] = model.score(test["text"], test["label"])
            if len(rows) == SUGGESTED_ROWS:
                return curves
            rest, count = pool.index.difference(rows), min(BATCH, SUGGESTED_ROWS - len(rows))
            rows = rows.append(rest[labelling.suggest(model, pool["text"][rest], count)])


def novelty(sets: Sets, cache: Path, name: str, seed: int) -> Result:
    """A set without out-of-scope rows gets some: every fourth class is left out of training."""
    train, test = sets(name)
    if not (is_novel := test["label"] == "oos").any():
        unseen = sorted(set(train["label"]))[2::4]
        train = train[~train["label"].isin(unseen)].sample(ROWS, random_state=seed)
        is_novel = test["label"].isin(unseen)
    with embedding_cache(cache):
        model = TextClassifier(random_state=seed).fit(train["text"], train["label"])
        scores, top = model.novelty(test["text"]), model.predict_proba(test["text"]).max(axis=1)
    return {
        "area": 100 * roc_auc_score(is_novel, scores),
        "area of the top probability": 100 * roc_auc_score(is_novel, -top),
        "known rejected at 0.95": np.mean(scores[~is_novel] > 0.95),
        "novel rejected at 0.95": np.mean(scores[is_novel] > 0.95),
    }


def tags(sets: Sets, cache: Path, name: str, seed: int) -> Result:
    train, test = sets(name)
    train, results = train.sample(ROWS, random_state=seed), {}
    binarizer = MultiLabelBinarizer().fit(test["label"].str.split("|"))
    learnt, truth = (binarizer.transform(own["label"].str.split("|")) for own in (train, test))
    for class_weight in None, "balanced":
        with embedding_cache(cache):
            model = TextClassifier(class_weight=class_weight, random_state=seed).fit(train["text"], learnt)
            probabilities = model.predict_proba(test["text"])
        for key, threshold in {"chosen": model.threshold_, "0.5": 0.5}.items():
            given, key = probabilities > threshold, f"{class_weight or 'unweighted'}, {key}"
            results[f"{key}: micro F1"] = f1_score(truth, given, average="micro")
            results[f"{key}: macro F1"] = f1_score(truth, given, average="macro")
            results[f"{key}: no tag"] = 1 - given.any(axis=1).mean()
    return results


PARTS = {
    "suspects": (suspects, ["hwu64", "tweeteval_emotion"], 10),
    "novelty": (novelty, ["hint3_curekart", "hint3_sofmattress", "hwu64"], 3),
    "tags": (tags, ["goemotions"], 3),
    "suggest": (suggest, ["hwu64", "tweeteval_emotion", "trec6"], 5),
}


def runs(part: str, sets: Sets, out: Path, most_seeds: int) -> Iterator[tuple[str, Result]]:
    function, names, seeds = PARTS[part]
    for seed, name in ((seed, name) for seed in range(min(seeds, most_seeds)) for name in names):
        if not (path := out / f"{part}-{name}-{seed}.json").exists():
            write_atomically(path, json.dumps(function(sets, out / "cache", name, seed)).encode())
            print(path.stem, flush=True)
        yield name, json.loads(path.read_text())


def report_curves(results: list[tuple[str, Result]], picture: Path) -> None:
    points = pd.DataFrame(
        (name, way, int(rows), 100 * accuracy)
        for name, curves in results
        for way, curve in curves.items()
        for rows, accuracy in curve.items()
    ).set_axis(["set", "way", "rows", "accuracy"], axis=1)
    means = points.groupby(["set", "way", "rows"], sort=False)["accuracy"].mean()
    table = means.unstack("set").loc[[("random", 450), ("random", 600), ("suggested", SUGGESTED_ROWS)]]
    print(table.assign(mean=table.mean(axis=1)).round(1))
    figure, names = Figure(figsize=(9, 3), layout="constrained"), points["set"].unique()
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        for way, marker in ("suggested", ""), ("random", "o"):
            axes.plot(means.sort_index()[name, way], marker=marker, label=way)
        axes.set(title=name, xlabel="labelled rows", xlim=(0, 620))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("test accuracy, %")
    figure.axes[0].legend()
    plots.save_figure(figure, picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=10, help="at most this many")
    parser.add_argument("--out", type=Path, default=Path("results/labelling"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", EchowellWarning)
    for part in options.parts:
        results = list(runs(part, partial(read, options.data_dir), options.out, options.seeds))
        if part == "suggest":
            report_curves(results, options.out / "suggest.png")
        else:
            table = pd.DataFrame([result for _, result in results], [name for name, _ in results])
            print(table.groupby(level=0).mean().T.round(3))


if __name__ == "__main__":
    main()
