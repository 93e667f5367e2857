"""A memory experiment, then a text classifier trained and used, all through the command line."""

import subprocess
import sys
from pathlib import Path

from echowell import EchowellError, TextClassifier, show_progress


def echowell(*arguments: str) -> None:
    print("\n$ echowell", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", "echowell", *arguments], check=True)


def embedding_flags() -> list[str]:
    """None, if the default embedding can be had."""
    try:
        with show_progress():
            TextClassifier(reservoir="passthrough").fit(["yes", "no"], [True, False])
    except EchowellError as error:
        print(f"\n{error}.\nSo the demo uses the hash embedding, which is less accurate.")
        return ["--embedding", "hash"]
    return []


echowell("reproduce", "memory", "xor-blind-1000", "--out", "results/demo")
echowell("train", "examples/tickets.csv", "-o", "results/demo/tickets.esn", *embedding_flags())
print("\n" + Path("examples/new_tickets.txt").read_text(), end="")
echowell("predict", "results/demo/tickets.esn", "examples/new_tickets.txt", "--probabilities")
