"""The slides' results, and the settings that the authors' public code gives for them."""

from typing import NamedTuple

TITLES = {"trec6": "TREC-6", "trec50": "TREC-50", "sst2": "SST-2", "imdb": "IMDb", "ag_news": "AG News"}
ROWS = {
    "trec6": (5452, 500),
    "trec50": (5452, 500),
    "sst2": (67_349, 1821),
    "imdb": (25_000, 25_000),
    "ag_news": (120_000, 7600),
}
ENCODER = "google-bert/bert-base-uncased"
UNITS, SMALL_UNITS, SEEDS = (500, 1000, 3000, 5000), 1000, 5
GLOVE_WIDTH, DENSITY = 300, 0.01
# With BERT's two marks, 512.
MAX_TOKENS = 510


class Dynamics(NamedTuple):
    leak_rate: float
    spectral_radius: float
    input_scaling: float
    bias_scaling: float


STARTS = {
    "trec6": (Dynamics(0.1, 0.5, 0.1, 0.0),),
    "trec50": (Dynamics(0.1, 0.5, 0.1, 0.0),),
    "sst2": (Dynamics(0.5, 1.5, 0.1, 0.0), Dynamics(0.748, 1.41, 3.0, 1.1)),
    "imdb": (Dynamics(0.9, 0.5, 1.0, 0.0),),
    "ag_news": (Dynamics(0.1, 1.0, 0.1, 0.0),),
}

# By model, embedding and units: accuracies in percent, then seconds of training, in the order of TITLES.
# fmt: off
_RESULTS: dict[tuple[str, str, int], tuple[tuple[float | None, ...], tuple[float | None, ...]]] = {
    ("ridge", "bert", 0):     ((89.80, 75.60, 85.34, 88.46, 90.45), (7.32, 8.16, 105.52, 97.09, 153.58)),
    ("esn", "bert", 500):     ((90.44, 74.60, 83.79, 87.66, 90.11), (9.47, 13.39, 115.10, 163.73, 297.90)),
    ("esn", "bert", 1000):    ((92.36, 78.60, 84.63, 88.36, 90.73), (9.63, 13.81, 115.42, 165.48, 297.37)),
    ("esn", "bert", 3000):    ((94.68, 83.36, 85.63, 89.14, 91.12), (10.68, 14.88, 116.39, 174.91, 298.79)),
    ("esn", "bert", 5000):    ((95.28, 84.04, 86.23, 89.46, 91.30), (16.24, 19.91, 121.94, 192.48, 304.08)),
    ("esn", "glove", 5000):   ((91.12, 83.96, None, 87.78, None), (2.64, 7.02, None, 38.47, None)),
    ("lstm", "bert", 0):      ((92.95, 77.81, 86.27, 91.77, 93.18),
                               (97.02, 95.92, 1201.88, 1630.05, 2855.07)),
    ("fine-tuned", "bert", 0): ((96.60, 79.40, 92.20, 93.60, 94.24),
                                (556.38, 549.17, 4065.53, 6235.73, 64566.63)),
}
# fmt: on


def published(dataset: str, model: str, embedding: str, units: int) -> dict[str, float] | None:
    if (row := _RESULTS.get((model, embedding, units))) is None:
        return None
    percent, seconds = (column[list(TITLES).index(dataset)] for column in row)
    if percent is None or seconds is None:
        return None
    return {"accuracy": round(percent / 100, 4), "seconds": seconds}
