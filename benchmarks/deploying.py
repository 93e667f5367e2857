"""`echowell serve` under many clients at once, on loopback. It needs Linux and the extra `serve`.

python benchmarks/deploying.py TRAIN_FILE [--requests 50000]
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

ECHOWELL = [sys.executable, "-m", "echowell"]
TRAINING_ROWS, DISTINCT_TEXTS, CLIENTS, ROUNDS = 1_000, 2_000, 32, 5


@contextmanager
def serving(model: Path, *flags: str) -> Iterator[tuple[int, int]]:
    """The port and the process id of a server."""
    command = [*ECHOWELL, "serve", model, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield (
                int(next(line for line in server.stderr if "http://" in line).rpartition(":")[2]),
                server.pid,
            )
        finally:
            server.terminate()


async def ask(port: int, texts: list[str], clients: int) -> list[tuple[int, float, bytes]]:
    """Each text's status, seconds and answer. Bare sockets leave the most of the machine to the server."""
    waiting, results = iter(enumerate(texts)), [(0, 0.0, b"")] * len(texts)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for index, text in waiting:
            body, started = json.dumps({"texts": [text]}).encode(), time.perf_counter()
            headers = b"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: %d" % len(body)
            writer.write(b"POST /predict HTTP/1.1\r\n%b\r\n\r\n%b" % (headers, body))
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            results[index] = int(head.split()[1]), time.perf_counter() - started, answer
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return results


def usage(process: int) -> tuple[float, float]:
    """A process's CPU seconds and resident megabytes."""
    fields = Path(f"/proc/{process}/stat").read_text().split()
    ticks, pages = int(fields[13]) + int(fields[14]), int(fields[23])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def load_test(folder: Path, data: Path, requests: int, preset: str) -> None:
    """Rounds of `predict_proba` on one batch take turns with rounds of requests for the same texts."""
    from echowell import Data, TextClassifier

    rows = list(zip(*Data(data).read("TextClassifier").joined(), strict=True))
    rows = [rows[at] for at in np.random.default_rng(0).permutation(len(rows))]
    model = TextClassifier(preset=preset, random_state=0).fit(rows[:TRAINING_ROWS])
    model.save(folder / "model.esn", bundle=True)
    texts = list(dict.fromkeys(text for text, _ in rows))[-DISTINCT_TEXTS:]
    order, batch, served, seconds, worst = np.arange(requests // ROUNDS) % len(texts), [], [], [], 0.0
    with serving(folder / "model.esn") as (port, server):
        for _ in range(ROUNDS):
            started, used = time.perf_counter(), time.process_time()
            expected = model.predict_proba(texts)
            batch.append(len(texts) / np.array([time.perf_counter() - started, time.process_time() - used]))
            started, used = time.perf_counter(), usage(server)[0]
            results = asyncio.run(ask(port, [texts[at] for at in order], CLIENTS))
            served.append(len(order) / np.array([time.perf_counter() - started, usage(server)[0] - used]))
            answers = [json.loads(answer) for _, _, answer in results]
            wrong = model.classes_[expected.argmax(axis=1)][order] != [
                each["predictions"][0] for each in answers
            ]
            worst = max(worst, np.abs(expected[order] - [each["probabilities"][0] for each in answers]).max())
            seconds += [taken for _, taken, _ in results]
            print(f"{len(seconds):7,} requests: {wrong.sum()} wrong, {usage(server)[1]:.0f} MB", flush=True)
    for unit, alone, over_http in zip(
        ("second", "CPU second"), *np.median([batch, served], axis=1), strict=True
    ):
        print(f"Texts a {unit}: {alone:,.0f} in one batch, {over_http:,.0f} served ({over_http / alone:.0%})")
    print(f"Latency: {_quantiles(seconds)}. Probabilities differ by at most {worst:.0e}")

    with serving(folder / "model.esn", "--max-queue", "8") as (port, _):
        results = asyncio.run(ask(port, texts, CLIENTS))
    refused = [taken for status, taken, _ in results if status == 503]
    statuses = sorted({status for status, _, _ in results})
    print(f"With a queue of 8: statuses {statuses}; a 503 takes {_quantiles(refused)}")


def _quantiles(seconds: list[float]) -> str:
    return "median {:.1f} ms, 99th percentile {:.1f} ms".format(*1000 * np.percentile(seconds, [50, 99]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a file of labelled texts")
    parser.add_argument("--requests", type=int, default=50_000)
    parser.add_argument("--preset", default="default")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        load_test(Path(folder), arguments.data, arguments.requests, arguments.preset)


if __name__ == "__main__":
    main()
