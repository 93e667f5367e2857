"""A label for each step on a room's occupancy and on BasicMotions joined end to end, and the streams' speed.

The folder holds `occupancy/data{training,test,test2}.txt.gz` and `BasicMotions/`.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time
from timeit import repeat

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from echowell import AnomalyDetector, Data, ESNClassifier, ESNRegressor

SEEDS = range(3)


def occupancy(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    table = pd.read_csv(folder / "occupancy" / f"data{name}.txt.gz")
    return table.drop(columns=["date", "Occupancy"]), table["Occupancy"].to_numpy()


def motions(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    file = Data(folder / "BasicMotions" / f"BasicMotions_{split}.ts")
    cases, classes = file.read("SequenceClassifier").joined(announce=False)
    order = np.random.default_rng(0).permutation(len(cases))
    labels = [[classes[case]] * len(cases[case]) for case in order]
    return np.vstack([cases[case] for case in order]), np.concatenate(labels)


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
        models += [("echowell, small", ESNClassifier(preset="small", random_state=seed)) for seed in SEEDS]
        for name, model in [*models, ("logistic", make_pipeline(StandardScaler(), LogisticRegression()))]:
            model.fit(*training)
            for test, (X, y) in tests.items():
                predicted = model.predict(X)
                switches = [np.count_nonzero(each[1:] != each[:-1]) for each in (predicted, y)]
                rows.append((test, name, np.mean(predicted == y), *switches))
    table = pd.DataFrame(rows, columns=["test", "model", "accuracy", "switches", "true switches"])
    return table.groupby(["test", "model"]).median()


def humidity(folder: Path) -> pd.Series:
    """The root mean square error of the room's humidity, from its other channels, in standard deviations."""
    training, test = (occupancy(folder, name)[0] for name in ("training", "test2"))
    scores = {}
    for preset, seed in product(("default", "small"), SEEDS):
        model = ESNRegressor(preset=preset, random_state=seed)
        model.fit(training.drop(columns="Humidity"), training.Humidity)
        scores[preset, seed] = model.score(test.drop(columns="Humidity"), test.Humidity)
    return (1 - pd.Series(scores).groupby(level=0).median()) ** 0.5


def stream_microseconds() -> pd.Series:
    """The median CPU time to answer one sample of 8 channels, with each estimator's defaults."""
    X = np.random.default_rng(0).normal(size=(2000, 8))
    models = AnomalyDetector().fit(X), ESNClassifier().fit(X, X[:, 0] > 0), ESNRegressor().fit(X, X[:, 0])
    times = {}
    for model in models:
        (stream := model.stream()).predict(X[:300])
        seconds = repeat(partial(stream.predict, X[0]), timer=process_time, number=180, repeat=30)
        times[type(model).__name__] = 1e6 * np.median(seconds) / 180
    return pd.Series(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data = parser.parse_args().folder
    print(step_labels(data).round(4).to_string())
    print("\nError of the humidity", humidity(data).round(4).to_string(), sep="\n")
    print("\nMicroseconds for one sample", stream_microseconds().round(1).to_string(), sep="\n")
