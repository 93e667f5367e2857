"""Anomalies on SKAB, and a label for each step on a room's occupancy and on BasicMotions joined end to end.

The folder holds `skab/GROUP/N.csv.gz`, `occupancy/data{training,test,test2}.txt.gz` and `BasicMotions/`.
"""

import argparse
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from echowell import AnomalyDetector, ESNClassifier, ESNRegressor
from echowell.data.cases import read_cases
from echowell.data.opening import File

NORMAL_STEPS = 400
RATE = 0.01
SEEDS = range(3)


def reservoir(normal: pd.DataFrame, later: pd.DataFrame) -> tuple[np.ndarray, float]:
    detector = AnomalyDetector(random_state=0).fit(normal)
    return detector.anomaly_score(later), detector.threshold_


def hotelling(normal: pd.DataFrame, later: pd.DataFrame) -> tuple[np.ndarray, float]:
    scale = StandardScaler().fit(normal).transform
    distance = EmpiricalCovariance().fit(scale(normal)).mahalanobis
    return distance(scale(later)), np.quantile(distance(scale(normal)), 1 - RATE)


def forest(normal: pd.DataFrame, later: pd.DataFrame) -> tuple[np.ndarray, float]:
    score = IsolationForest(random_state=0).fit(normal).score_samples
    return -score(later), np.quantile(-score(normal), 1 - RATE)


def anomalies(folder: Path) -> pd.DataFrame:
    paths = sorted(folder.glob("skab/*/*.csv.gz"))
    tables = [pd.read_csv(path, sep=";", index_col="datetime") for path in paths]
    even = np.array([int(path.name.split(".")[0]) % 2 == 0 for path in paths])
    rows = {}
    for name, method in ("echowell", reservoir), ("Hotelling's T²", hotelling), ("Isolation forest", forest):
        areas, counts = [], 0
        for table in tables:
            values, truth = table.drop(columns=["anomaly", "changepoint"]), table["anomaly"][NORMAL_STEPS:]
            scores, threshold = method(values[:NORMAL_STEPS], values[NORMAL_STEPS:])
            areas.append(roc_auc_score(truth, scores))
            counts += confusion_matrix(truth, scores > threshold)
        (quiet, false), (missed, found) = counts
        rows[name] = {
            "area under ROC": np.mean(areas),
            "even files": np.mean(areas, where=even),
            "odd files": np.mean(areas, where=~even),
            "F1": 2 * found / (2 * found + false + missed),
            "false alarms": false / (false + quiet),
            "missed alarms": missed / (missed + found),
        }
    return pd.DataFrame(rows).T


def occupancy(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    table = pd.read_csv(folder / "occupancy" / f"data{name}.txt.gz")
    return table.drop(columns=["date", "Occupancy"]), table["Occupancy"].to_numpy()


def motions(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    cases = read_cases(File.at(folder / "BasicMotions" / f"BasicMotions_{split}.ts"))
    order = np.random.default_rng(0).permutation(len(cases.sequences))
    labels = [[cases.labels[case]] * len(cases.sequences[case]) for case in order]
    return np.vstack([cases.sequences[case] for case in order]), np.concatenate(labels)


def step_labels(folder: Path) -> pd.DataFrame:
    tasks = [
        (
            occupancy(folder, "training"),
            {f"occupancy {name}": occupancy(folder, name) for name in ("test", "test2")},
        ),
        (motions(folder, "TRAIN"), {"BasicMotions": motions(folder, "TEST")}),
    ]
    rows = []
    for training, tests in tasks:
        models = [("echowell", ESNClassifier(random_state=seed)) for seed in SEEDS]
        for name, model in [*models, ("logistic", make_pipeline(StandardScaler(), LogisticRegression()))]:
            model.fit(*training)
            for test, (X, y) in tests.items():
                predicted = model.predict(X)
                switches = [np.count_nonzero(each[1:] != each[:-1]) for each in (predicted, y)]
                rows.append((test, name, np.mean(predicted == y), *switches))
    table = pd.DataFrame(rows, columns=["test", "model", "accuracy", "switches", "true switches"])
    return table.groupby(["test", "model"]).median()


def stream_microseconds() -> pd.Series:
    """The median time to answer one sample of 8 channels, with each estimator's defaults."""
    X = np.random.default_rng(0).normal(size=(2000, 8))
    models = AnomalyDetector().fit(X), ESNClassifier().fit(X, X[:, 0] > 0), ESNRegressor().fit(X, X[:, 0])
    calls = {type(model).__name__: partial(model.stream().predict, X[0]) for model in models}
    return pd.Series(
        {name: 1e4 * np.median(repeat(call, number=100, repeat=30)) for name, call in calls.items()}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data = parser.parse_args().folder
    print(anomalies(data).round(3).to_string(), step_labels(data).round(4).to_string(), sep="\n\n")
    print("\nMicroseconds for one sample", stream_microseconds().round().to_string(), sep="\n")
