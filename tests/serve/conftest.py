import numpy as np
import pandas as pd
import pytest
from servers import servers

from echowell import (
    AnomalyDetector,
    ESNClassifier,
    ESNRegressor,
    Forecaster,
    Reservoir,
    SequenceClassifier,
    SequenceRegressor,
    TextClassifier,
    TextRegressor,
)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def serving():
    with servers() as start:
        yield start


@pytest.fixture(scope="session")
def tickets():
    """A classifier of texts, one of whose labels is markup."""
    rows = {
        "billing": [
            "refund my card",
            "charged twice on my card",
            "the invoice is wrong",
            "refund the invoice",
        ],
        "delivery": ["the parcel is late", "where is my parcel", "late again", "the courier lost the parcel"],
        MARKUP: ["the app crashes", "a bug in the app", "it crashes at start", "one more bug"],
    }
    texts, labels = zip(*((text, label) for label, own in rows.items() for text in own), strict=True)
    return TextClassifier(embedding="hash", reservoir=Reservoir(30), random_state=0).fit(
        list(texts), list(labels)
    )


@pytest.fixture(scope="session")
def signal():
    """Two named channels, whose rhythm changes every 100 steps."""
    phase = np.cumsum(np.where(np.arange(800) // 100 % 2, 0.9, 0.3))
    noise = np.random.default_rng(0).normal(0, 0.02, (800, 2))
    return pd.DataFrame(
        np.column_stack([np.sin(phase), 2 * np.cos(phase)]) + noise, columns=["flow", "heat"]
    ).round(3)


@pytest.fixture(scope="session")
def series_models(signal):
    """A fitted estimator of each kind, by its name."""
    cases = [signal[start : start + 50] for start in range(0, 800, 50)]
    paces = np.where(np.arange(800) // 100 % 2, "fast", "slow")
    small = {"reservoir": Reservoir(30), "random_state": 0}
    models = [
        SequenceClassifier(**small).fit(cases, paces[::50]),
        SequenceRegressor(**small).fit(cases, np.where(paces[::50] == "fast", 0.9, 0.3)),
        ESNRegressor(**small).fit(signal, signal["flow"].shift(2, fill_value=0).to_numpy()),
        ESNClassifier(**small).fit(signal, paces),
        AnomalyDetector(0.05, **small).fit(signal[:100]),
        Forecaster(12, random_state=0).fit(signal[:100]),
    ]
    return {type(model).__name__: model for model in models}


@pytest.fixture(scope="session")
def stars():
    """A regressor of a table, one of whose columns is named with markup."""
    rows = [
        {"title": title, "body": body, MARKUP: "ab"[at % 2], "price": at}
        for at, (title, body) in enumerate([("good", "it is fine"), ("bad", "it broke"), ("", "good")] * 4)
    ]
    return TextRegressor(embedding="hash", reservoir=Reservoir(30), random_state=0).fit(rows, [5, 1, 4] * 4)
