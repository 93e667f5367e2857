"""Time commands on large files, beside a script that does the same with pandas and the Python call.

python benchmarks/reading.py [--rows 1000000] [--only detect] [--folder FOLDER]

Each runs in a process of its own, so the CPU time and the peak memory include its start.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import echowell

DAYS, SAMPLE = 500, 2000
READERS = {"csv": "pd.read_csv({!r}, parse_dates={})", "parquet": "pd.read_parquet({!r})"}
# For each job: its file, the columns of dates, the command, and the script's lines after it has read `rows`.
JOBS = {
    "detect": (
        "log",
        ["time"],
        "detect {} --model pump.esn",
        "pd.DataFrame(echowell.load('pump.esn').episodes(rows.set_index('time'))).to_csv('out.csv')",
    ),
    "predict steps": (
        "log",
        [],
        "predict room.esn {} --probabilities -o out.csv",
        "model = echowell.load('room.esn')\n"
        "shares = model.predict_proba(rows[list('abcd')].to_numpy())\n"
        "rows['prediction'] = model.classes_[shares.argmax(axis=1)]\n"
        "rows[model.classes_] = shares.round(4)\n"
        "rows.to_csv('out.csv', index=False)",
    ),
    "forecast": (
        "sales",
        ["ds"],
        "forecast {} --model sales.esn",
        "echowell.load('sales.esn').forecast_quantiles([0.05, 0.95], rows).to_csv('out.csv', index=False)",
    ),
    "predict texts": (
        "tickets",
        [],
        "predict tickets.esn {} -o out.csv",
        "rows['prediction'] = echowell.load('tickets.esn').predict(rows.text.tolist())\n"
        "rows.to_csv('out.csv', index=False)",
    ),
}


def make_files(folder: Path, rows: int) -> None:
    """A sensor's log, a long table of sales and short texts, each with a model of its first rows."""
    random = np.random.default_rng(0)
    waves = np.sin(np.arange(rows)[:, None] / np.linspace(3, 9, 4)) + random.normal(0, 0.1, (rows, 4))
    log = pd.DataFrame(waves.round(4), columns=list("abcd"))
    log.insert(0, "time", pd.date_range("2024", periods=rows, freq="s"))
    item, day = np.divmod(np.arange(rows), DAYS)
    sales = pd.DataFrame({"unique_id": [f"item {each}" for each in item]})
    sales["ds"] = pd.Timestamp("2023") + pd.to_timedelta(day, "D")
    sales["y"] = random.gamma(20 + 5 * (day % 7)).round(2)
    words = random.choice(["refund", "late", "parcel", "my", "login", "please,", "invoice"], (rows, 6))
    tickets = pd.DataFrame({"id": range(rows), "text": list(map(" ".join, words.tolist()))})
    for name, table in {"log": log, "sales": sales, "tickets": tickets}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
        table.to_parquet(folder / f"{name}.parquet")

    levels = pd.cut(log.d[:SAMPLE], 3, labels=["low", "middle", "high"]).astype(str)
    echowell.AnomalyDetector().fit(log[:SAMPLE]).save(folder / "pump.esn")
    echowell.ESNClassifier().fit(log[:SAMPLE], levels).save(folder / "room.esn")
    echowell.Forecaster(horizon=14).fit(sales[: 10 * DAYS]).save(folder / "sales.esn")
    classifier = echowell.TextClassifier(embedding="hash", reservoir=echowell.Reservoir(50))
    classifier.fit(tickets.text[:SAMPLE], words[:SAMPLE, 0]).save(folder / "tickets.esn")


def cost(folder: Path, *arguments: str) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a Python process."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(folder: Path, job: str, suffix: str) -> str:
    stem, dates, command, call = JOBS[job]
    file = f"{stem}.{suffix}"
    script = f"import echowell, pandas as pd\nrows = {READERS[suffix].format(file, dates)}\n{call}"
    seconds, peak = cost(folder, "-m", "echowell", *command.format(file).split())
    their_seconds, their_peak = cost(folder, "-c", script)
    times = f"{seconds:.1f} | {their_seconds:.1f} | {seconds / their_seconds:.2f}"
    return f"| {job} | {suffix} | {times} | {peak:.0f} | {their_peak:.0f} | {peak / their_peak:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=JOBS, action="append")
    parser.add_argument("--folder", type=Path, help="Keep the files here, to use them again.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = given.folder or Path(temporary)
        if not (folder / "tickets.esn").exists():
            # A child's peak memory starts at its parent's, so this process must stay small.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(make_files, folder, given.rows).result()
        print("| Job | File | Command, s | Script, s | Ratio | Command, MB | Script, MB | Ratio |")
        print("| --- " * 8 + "|")
        for job in given.only or JOBS:
            for suffix in READERS:
                print(compare(folder, job, suffix), flush=True)


if __name__ == "__main__":
    main()
