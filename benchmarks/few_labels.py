"""Text classification from 1,000 rows and from 8 a class, beside TF-IDF, sentence vectors and SetFit.

make bench-few                                                          # All but SetFit.
make bench-few ARGS="--methods default setfit --sets sst5 --draws 1"

An interrupted run goes on from the results in --out. docs/results/text.md has the protocol.
"""

import argparse
import json
import time
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.metrics import root_mean_squared_error as rmse
from text import calibration_error
from text_peers import FEW_LABEL_PEERS

from echowell import TextClassifier, TextRegressor, embedding_cache
from echowell.console import print_table
from echowell.datasets.text_benchmarks import Split
from echowell.runtime.files import write_atomically

ENGLISH = ("sst5", "emotion", "amazon_counterfactual", "tweeteval_emotion", "hwu64", "hint3_curekart")
OTHER_LANGUAGES = ("massive_de", "massive_ja", "tweet_sentiment_es")
OURS: dict[str, dict[str, Any]] = {
    "default": {},
    "no-names": {"label_descriptions": False},
    "no-reservoir": {"reservoir": "passthrough"},
    "fast": {"preset": "fast"},
    "int8": {"precision": "int8"},
    "multilingual": {"preset": "multilingual"},
}
TRAINING_ROWS, TEST_ROWS, PER_CLASS = 1000, 800, 8
MANY, FEW = "1,000 rows", "8 a class"


def read_set(folder: Path, develop: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """To `develop`, the test rows are training rows that were not drawn, or else a third of all."""
    train, test = (
        pd.read_csv(folder / f"{part}.csv.gz", keep_default_na=False) for part in ("train", "test")
    )
    drawn = train.sample(min(TRAINING_ROWS, len(train) * 2 // 3 if develop else len(train)), random_state=0)
    test = train.drop(drawn.index) if develop else test
    test = test[test.label != "oos"]  # Out of scope: no training row has that label.
    return drawn, test.sample(min(TEST_ROWS, len(test)), random_state=0)


def parts(name: str, train: pd.DataFrame, draws: int) -> Iterator[tuple[str, int, pd.DataFrame]]:
    yield MANY, 0, train
    if name in ENGLISH and name != "hwu64":  # 8 of each of its 64 classes are not few rows.
        for draw in range(draws):
            yield FEW, draw, train.sample(frac=1, random_state=draw).groupby("label").head(PER_CLASS)


def measure(method: str, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    split, texts = Split(train.text.tolist(), train.label.tolist()), test.text.tolist()
    started = time.perf_counter()
    if method in FEW_LABEL_PEERS:
        predict = FEW_LABEL_PEERS[method](split)
        seconds = time.perf_counter() - started
        return {"seconds": seconds, "accuracy": 100 * np.mean(predict(texts) == test.label.to_numpy())}
    model = TextClassifier(random_state=0, **OURS[method]).fit(*split)
    seconds, probabilities = time.perf_counter() - started, model.predict_proba(texts)
    right = model.classes_[probabilities.argmax(axis=1)] == test.label.to_numpy()
    error = calibration_error(probabilities.max(axis=1), right)
    return {"seconds": seconds, "accuracy": 100 * right.mean(), "calibration error": error}


def print_tables_and_scores(folder: Path) -> None:
    """Stars from the first 1,000 and 600 reviews; and whether a reviewer recommends, from several columns."""
    train, test = (pd.read_csv(folder / f"clothing_rating/{part}.csv.gz") for part in ("train", "test"))
    train, test = train[:1000].fillna(""), test[:600].fillna("")
    stars = TextRegressor(random_state=0).fit(train.text, train.label).predict(test.text)
    print(f"stars: Spearman {spearmanr(stars, test.label)[0]:.3f}; RMSE {rmse(test.label, stars):.3f}")

    train, test = (pd.read_csv(folder / f"clothing_reviews/{part}.csv.gz") for part in ("train", "test"))
    train, test = (part.fillna({"text": ""}) for part in (train, test))
    others = train.columns.drop(["label", "Rating"])
    for title, names in ("the text", ["text"]), ("all but Rating", others), ("all", [*others, "Rating"]):
        model = TextClassifier(random_state=0).fit(train[names], train.label)
        shares = model.predict_proba(test[names])[:, 1]
        accuracy, area = np.mean((shares > 0.5) == test.label), roc_auc_score(test.label, shares)
        print(f"recommends, from {title}: accuracy {accuracy:.1%}; area under the ROC curve {area:.3f}")


def print_results(runs: pd.DataFrame) -> None:
    for measured, digits in ("accuracy", 1), ("calibration error", 3), ("seconds", 2):
        if measured in runs:
            for part, own in runs.dropna(subset=measured).groupby("part"):
                table = own.pivot_table(measured, "method", "set", sort=False)
                table["mean"] = table.mean(axis=1, skipna=False)
                rows = [[name, *(f"{x:.{digits}f}" for x in row)] for name, row in table.iterrows()]
                print()
                print_table([f"{measured}, {part}", *table.columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds a folder for each set")
    parser.add_argument("--sets", nargs="+", default=ENGLISH, choices=ENGLISH + OTHER_LANGUAGES)
    usual = ["default", "tf-idf", "sentence-vectors"]
    parser.add_argument("--methods", nargs="+", default=usual, choices=[*OURS, *FEW_LABEL_PEERS])
    parser.add_argument("--draws", type=int, default=10, help="of 8 a class")
    parser.add_argument("--develop", action="store_true", help="score on training rows that were not drawn")
    parser.add_argument("--tables", action="store_true", help="only score the regressor and several columns")
    parser.add_argument("--cache", type=Path, help="reuse the encoders' outputs; there are then no times")
    parser.add_argument("--out", type=Path, default=Path("results/few-labels"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", FutureWarning)

    if arguments.tables:
        with embedding_cache(arguments.cache) if arguments.cache else nullcontext():
            print_tables_and_scores(arguments.data)
        return

    runs, warm = [], set()
    for name in arguments.sets:
        train, test = read_set(arguments.data / name, arguments.develop)
        for part, draw, rows in parts(name, train, arguments.draws):
            for method in arguments.methods:
                path = (
                    arguments.out / f"{name}-{len(rows)}-{draw}-{method}{'-develop' * arguments.develop}.json"
                )
                if not path.exists():
                    if method in OURS and method not in warm:  # Loading and compiling are not timed.
                        measure(method, train.head(100), test.head(1))
                        warm.add(method)
                    with embedding_cache(arguments.cache) if arguments.cache else nullcontext():
                        result = measure(method, rows, test)
                    if arguments.cache:
                        del result["seconds"]
                    write_atomically(path, json.dumps(result).encode())
                    print(f"{name}, {part}, {method}: {result['accuracy']:.1f}", flush=True)
                runs.append({"set": name, "part": part, "method": method} | json.loads(path.read_text()))
    print_results(pd.DataFrame(runs))


if __name__ == "__main__":
    main()
