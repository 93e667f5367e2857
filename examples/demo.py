"""The main jobs, through the command line. Everything but the tickets is made up here."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from echowell import EchowellError, TextClassifier, show_progress

OUT = Path("results/demo")
RANDOM = np.random.default_rng(0)


def echowell(command: str) -> None:
    print("\n$ echowell", command, flush=True)
    subprocess.run([sys.executable, "-m", "echowell", *command.split()], check=True)


def embedding_flag() -> str:
    """Nothing, if the default embedding can be had."""
    try:
        with show_progress():
            TextClassifier(reservoir="passthrough").fit(["yes", "no"], [True, False])
    except EchowellError as error:
        print(f"\n{error}.\nSo the demo uses the hash embedding, which is less accurate.")
        return " --embedding hash"
    return ""


def route_tickets() -> None:
    echowell(f"train examples/tickets.csv -o {OUT}/tickets.esn{embedding_flag()}")
    print("\n" + Path("examples/new_tickets.txt").read_text(), end="")
    echowell(f"predict {OUT}/tickets.esn examples/new_tickets.txt --probabilities")


def forecast_sales() -> None:
    months = pd.date_range("2023-01", periods=36, freq="MS", name="month")
    usual = np.outer(1 + 0.5 * np.sin(months.month * np.pi / 6), [20, 400])
    pd.DataFrame(RANDOM.poisson(usual), months, ["kites", "ice cream"]).to_csv(OUT / "sales.csv")
    echowell(f"forecast {OUT}/sales.csv --horizon 4 --plot {OUT}/sales.png")


def watch_a_pump() -> None:
    readings = np.sin(np.arange(1500) / 8)[:, None] + RANDOM.normal(0, 0.05, (1500, 2))
    readings[1200:1260, 1] = 0
    pd.DataFrame(readings, columns=["flow", "pressure"]).to_csv(OUT / "pump.csv", index=False)
    echowell(f"detect {OUT}/pump.csv --normal-steps 1100 --false-alarm-rate 0.001 --plot {OUT}/pump.png")


def classify_recordings() -> None:
    for label, period in ("wave", 4), ("circle", 9):
        (folder := OUT / "gestures" / label).mkdir(parents=True, exist_ok=True)
        for number in range(8):
            motion = np.sin(np.arange(60 + 5 * number) / period)[:, None]
            table = pd.DataFrame(motion + RANDOM.normal(0, 0.3, (len(motion), 2)), columns=["x", "y"])
            table.to_csv(folder / f"{number}.csv", index=False)
    echowell(f"train {OUT}/gestures -o {OUT}/gestures.esn")


OUT.mkdir(parents=True, exist_ok=True)
route_tickets()
forecast_sales()
watch_a_pump()
classify_recordings()
echowell(f"reproduce memory xor-blind-1000 --out {OUT}")
