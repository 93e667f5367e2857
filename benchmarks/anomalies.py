"""The detector, with no settings, on TSB-AD, the Tennessee Eastman process and SKAB; and its speed.

The folder holds `anomalies/index.csv`, an `anomalies/NAME.npz` with `x` and `label` for each of its rows, and
`series/skab/GROUP/N.csv.gz`. The index has each file's group, split, source, train_length and window.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import label as number_runs
from sklearn.metrics import roc_auc_score

from echowell import AnomalyDetector

THRESHOLDS = 250
SKAB_NORMAL_STEPS, TEP_FAULT_START = 400, 160


def vus_pr(truth: np.ndarray, scores: np.ndarray, window: int) -> float:
    """The volume under the precision-recall surface (Paparrizos et al., 2022), as TSB-AD computes it.

    It is the average precision, averaged over margins of 0 to `window` steps. An alarm in the margin around a
    fault earns part of a hit, and recall is scaled by the share of faults that have an alarm.
    """
    steps = len(truth)
    cuts = -np.sort(-scores)[np.linspace(0, steps - 1, THRESHOLDS).astype(int)]
    first_cut = np.searchsorted(-cuts, -scores)

    def at_each_cut(firsts: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(firsts, weights, THRESHOLDS).cumsum()

    bounds = np.flatnonzero(np.diff(truth, prepend=False, append=False))
    starts, ends, areas = bounds[::2], bounds[1::2] - 1, []
    alarms, hits = at_each_cut(first_cut), at_each_cut(first_cut[truth])
    for margin in range(window + 1):
        reach, softened = margin // 2, np.zeros(steps + 2 * window)
        for away in range(1, reach + 1):
            for edges in starts - away, ends + away:
                softened[window + edges] += np.sqrt(1 - away / margin)
        softened = np.where(truth, 0, softened[window : window + steps].clip(max=1))
        credit = at_each_cut(first_cut, softened)
        joins = ends[:-1] + reach >= starts[1:] - reach
        faults = zip(starts[np.r_[True, ~joins]] - reach, ends[np.r_[~joins, True]] + reach, strict=True)
        firsts = np.array([first_cut[max(0, start) : end + 1].min() for start, end in faults])
        recall = (
            np.minimum((hits + credit) / (truth.sum() + credit / 2), 1) * at_each_cut(firsts) / len(firsts)
        )
        areas.append(np.diff(recall, prepend=0) @ ((hits + credit) / alarms))
    return float(np.mean(areas))


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(folder / "anomalies" / f"{name}.npz") as arrays:
        return arrays["x"].astype(float).reshape(len(arrays["label"]), -1), arrays["label"].astype(bool)


def tsb(folder: Path, split: str, preset: str) -> pd.DataFrame:
    """Each detector learns from the file's first `train_length` steps, and scores all of its steps."""
    index, rows = pd.read_csv(folder / "anomalies" / "index.csv"), []
    for file in index[(index.split == split) & index.group.str.startswith("tsb")].itertuples():
        series, truth = load(folder, file.name)
        detector = AnomalyDetector(preset=preset, random_state=0).fit(series[: file.train_length])
        scores, is_later = detector.anomaly_score(series), np.arange(len(truth)) >= file.train_length
        alarms, faults = scores > detector.threshold_, number_runs(truth)[0]
        later_faults = np.setdiff1d(faults[truth], faults[~is_later])
        row = {
            "VUS-PR": vus_pr(truth, scores, file.window),
            "with hindsight": vus_pr(truth, detector.anomaly_score(series, hindsight=True), file.window),
            "false alarms": (false_alarms := alarms[is_later & ~truth].mean()),
            "files over 10%": false_alarms > 0.1,
            "faults found": np.isin(later_faults, faults[alarms]).mean() if len(later_faults) else np.nan,
        }
        rows += [row | {"group": name} for name in [file.group, *["Yahoo"] * (file.source == "YAHOO")]]
    groups = pd.DataFrame(rows).groupby("group")
    return groups.mean().assign(files=groups.size())


def tennessee_eastman(folder: Path, preset: str) -> dict[str, float]:
    """The threshold is the tenth highest score of the normal test file."""
    detector = AnomalyDetector(preset=preset, random_state=0).fit(load(folder, "tep_train")[0])
    normal, *faulty = (detector.anomaly_score(load(folder, f"tep_{at:02}")[0]) for at in range(22))
    return {
        "Tennessee Eastman, missed": np.mean(np.array(faulty)[:, TEP_FAULT_START:] <= np.sort(normal)[-10])
    }


def skab(folder: Path, preset: str) -> dict[str, float]:
    areas, before, during = [], [], []
    for path in sorted(folder.glob("series/skab/*/*.csv.gz")):
        table = pd.read_csv(path, sep=";", index_col="datetime")
        values, truth = table.drop(columns=["anomaly", "changepoint"]), table.anomaly[SKAB_NORMAL_STEPS:] > 0
        detector = AnomalyDetector(preset=preset, random_state=0).fit(values[:SKAB_NORMAL_STEPS])
        scores = detector.anomaly_score(values[SKAB_NORMAL_STEPS:])
        areas.append(roc_auc_score(truth, scores))
        before.extend(scores[: truth.argmax()] > detector.threshold_)
        during.extend(scores[truth] > detector.threshold_)
    names = "area under the ROC curve", "alarms before the fault", "alarms during the fault"
    return {f"SKAB, {name}": np.mean(own) for name, own in zip(names, (areas, before, during), strict=True)}


def speed() -> dict[str, float]:
    def seconds(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    random = np.random.default_rng(0)
    one, many = random.normal(np.sin(np.arange(10**6) / 7), 0.1), random.normal(size=(2000, 400))
    detector = AnomalyDetector(random_state=0).fit(one[:20_000])
    detector.anomaly_score(one[:1000])
    return {
        "Steps scored in a CPU-second, one channel": len(one) / seconds(lambda: detector.anomaly_score(one)),
        "CPU-seconds to fit 2,000 steps of 400 channels": seconds(lambda: AnomalyDetector().fit(many)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=["eval", "tuning"], default="eval")
    parser.add_argument("--preset", choices=["default", "small"], default="default")
    arguments = parser.parse_args()
    folder, preset = arguments.folder, arguments.preset
    print(tsb(folder, arguments.split, preset).round(3).to_string(), end="\n\n")
    held_back = tennessee_eastman(folder, preset) | skab(folder, preset) if arguments.split == "eval" else {}
    print(pd.Series(held_back | speed()).to_string(float_format="{:,.3f}".format))
