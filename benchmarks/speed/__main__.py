"""Times echowell beside other reservoir libraries. docs/results/speed.md describes the method."""

import argparse
import json
import os
import platform
import re
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

# These force OpenBLAS onto another CPU's kernels, which would slow every library's linear algebra.
for setting in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(setting, None)

LIBRARIES = {
    "echowell": "with_echowell",
    "ReservoirPy": "with_reservoirpy",
    "ReservoirPy JAX": "with_reservoirpy_jax",
    "rclib": "with_rclib",
    "ORC": "with_orc",
    "ResDAG": "with_resdag",
}


def machine() -> str:
    from llvmlite.binding import get_host_cpu_name

    from echowell.runtime import threads

    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    name = model[1] if model else platform.machine()
    return (
        f"{threads.available()} cores of {name} ({get_host_cpu_name()}), Python {platform.python_version()}"
    )


def main() -> None:
    import limits
    import report
    import start_up
    from jobs import JOBS, UNITS, cells
    from timing import OURS, measure
    from worker import Worker

    every_job = [*JOBS, "start-up"]
    parser = argparse.ArgumentParser("benchmarks/speed", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=every_job, default=every_job)
    parser.add_argument("--units", nargs="+", type=int, choices=UNITS, default=UNITS)
    parser.add_argument("--peers", nargs="*", choices=list(LIBRARIES)[1:], default=list(LIBRARIES)[1:])
    parser.add_argument(
        "--out", type=Path, default=Path("results/speed"), help="for speed.json, .md and .png"
    )
    parser.add_argument("--resume", action="store_true", help="keep the cells already in speed.json")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    saved = options.out / "speed.json"
    results = {"machine": machine(), "versions": {}, "cells": {}}
    if options.resume and saved.exists():
        results = json.loads(saved.read_text())
    if "start-up" in options.jobs and "start-up" not in results:
        results["start-up"] = start_up.measure()
    if "multiplications_per_second" not in results:
        results["multiplications_per_second"] = limits.multiplications_per_second()
    listed = (cell for job in JOBS if job in options.jobs for cell in cells(job))
    pending = [cell for cell in listed if cell.units in options.units and cell.name not in results["cells"]]

    with ExitStack() as stack:
        names = [OURS, *options.peers] if pending else []
        workers = {name: stack.enter_context(closing(Worker(LIBRARIES[name]))) for name in names}
        results["versions"] |= {name: worker.ask("describe").version for name, worker in workers.items()}
        for cell in pending:
            started = time.perf_counter()
            alone = cell.dtype == "float32" or (cell.tenfold and cell.count > 1)
            results["cells"][cell.name] = measure(cell, {OURS: workers[OURS]} if alone else workers)
            saved.write_text(json.dumps(results, indent=1))
            print(f"{cell.name}: {time.perf_counter() - started:.0f} s", file=sys.stderr)

    saved.write_text(json.dumps(results, indent=1))
    report.chart(results, options.out / "speed.png")
    (options.out / "speed.md").write_text(text := report.tables(results) + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
