"""Time the reading of dated rows, beside `pandas.read_csv` with the dates' format given.

python benchmarks/reading.py
"""

import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from echowell import Data

ISO, DAY_FIRST = "%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M"


def cpu_seconds(read: Callable[[], object]) -> float:
    """The best of three runs."""
    return min(timeit.repeat(read, "gc.enable()", time.process_time, repeat=3, number=1))


def main() -> None:
    print("| Rows | Dates | echowell, s | read_csv, s |\n| --- | --- | --- | --- |")
    for rows, form in (200_000, ISO), (200_000, DAY_FIRST), (2_000_000, ISO):
        dates = pd.date_range("2020", periods=rows, freq="15min", name="date")
        frame = pd.DataFrame({"load": np.random.default_rng(0).normal(500, 50, rows).round(2)}, dates)
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "load.csv"), date_format=form)
            ours = cpu_seconds(partial(Data(path).read, "Forecaster"))
            theirs = cpu_seconds(partial(pd.read_csv, path, parse_dates=["date"], date_format=form))
        print(f"| {rows:,} | {dates[-1]:{form}} | {ours:.2f} | {theirs:.2f} |")


if __name__ == "__main__":
    main()
