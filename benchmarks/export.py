"""Exported models against Python, on the occupancy and SKAB data with gaps; and the small detector in QEMU.

The folder holds `occupancy/` and `skab/`. It needs gcc and, for --qemu, Debian's gcc-arm-none-eabi,
libnewlib-arm-none-eabi and qemu-system-arm. It fails if the C strays from Python.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sensors import occupancy

from echowell import AnomalyDetector, ESNClassifier, ESNRegressor

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
from c_programs import WARNINGS, build, outputs, run, with_gaps

TOLERANCE = 1e-3
CORTEX_M4 = "arm-none-eabi-gcc -std=c99 -O2 -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16"
QEMU = "qemu-system-arm -M mps2-an386 -nographic -monitor none -serial none -semihosting -kernel main.elf"
START = """
void _start(void);
static void reset(void) {
    *(volatile unsigned *)0xE000ED88 |= 0xF << 20; /* Turns the floating-point unit on. */
    __asm__ volatile("dsb; isb");
    _start();
}
__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {(void (*)(void))0x20010000, reset};
"""
# The model and the mathematics that it calls, with no input or output.
ALONE = """
#include "pump.h"
static pump_state state;
float readings[PUMP_CHANNELS], score;
void _start(void) {
    pump_reset(&state);
    for (;;) {
        pump_step(&state, readings, &score);
        __asm__ volatile("" ::: "memory"); /* As if the sensors were read. */
    }
}
"""


def skab(folder: Path, *names: str) -> tuple[pd.DataFrame, np.ndarray]:
    paths = [path for name in names for path in sorted(folder.glob(f"skab/{name}.csv.gz"))]
    table = pd.concat([pd.read_csv(path, sep=";") for path in paths], ignore_index=True)
    return table.drop(columns=["datetime", "anomaly", "changepoint"]), table.anomaly.to_numpy(int)


def models(folder: Path) -> Iterator[tuple[str, object, pd.DataFrame]]:
    """Each fitted model, with later data. A regressor predicts the last channel from the others."""
    room, pump = occupancy(folder, "training"), skab(folder, "valve1/[0-2]")
    tasks = {
        "occupancy": (room, len(room[0]), occupancy(folder, "test2")[0]),
        "SKAB": (pump, 400, skab(folder, "valve1/*")[0]),
    }
    for (name, ((X, y), normal, later)), preset in product(tasks.items(), ("default", "small")):
        settings = {"preset": preset, "random_state": 0}
        yield name, ESNRegressor(**settings).fit(X.iloc[:, :-1], X.iloc[:, -1]), later.iloc[:, :-1]
        yield name, ESNClassifier(**settings).fit(X, y), later
        yield name, AnomalyDetector(**settings).fit(X[:normal]), later


def compared(model: Any, later: pd.DataFrame, folder: Path, command: str = "./main") -> dict[str, object]:
    """The largest error, as a share of the outputs' spread, of a probability of 1, or of the threshold."""
    found, stream = outputs(folder, readings := with_gaps(later), command=command.split()), model.stream()
    if isinstance(model, AnomalyDetector):
        scores, alarms, blame = stream.assess(readings)
        errors = (found[:, 0] - scores) / model.threshold_
        differs = ((found[:, 0] > model.threshold_) != alarms) | alarms & (
            found[:, 1:].argmax(1) != blame.argmax(1)
        )
    elif isinstance(model, ESNClassifier):
        errors = found - (expected := stream.predict_proba(readings))
        differs = found.argmax(axis=1) != expected.argmax(axis=1)
    else:
        errors, differs = (found[:, 0] - (expected := stream.predict(readings))) / expected.std(), 0
    real, constants, state = re.search(
        r"in (\w+), with about (\S+) .* and (\S+) bytes", (folder / "pump.h").read_text()
    ).groups()
    facts = {"type": real, "constants": constants, "state": state, "steps": len(readings)}
    return facts | {"error": np.abs(errors).max(), "other decisions": np.sum(differs)}


def on_this_computer(data: Path, folder: Path) -> Iterator[dict[str, object]]:
    for name, model, later in models(data):
        build(model, folder)
        yield {"data": name, "model": type(model).__name__, "preset": model.preset} | compared(
            model, later, folder
        )


def in_qemu(data: Path, folder: Path) -> Iterator[dict[str, object]]:
    """The detector learns from enough steps to have all three widths of shapes."""
    normal = [skab(data, f"valve1/{at}")[0][:550] for at in range(4)]
    build(model := AnomalyDetector(preset="small", random_state=0).fit(normal), folder)
    (folder / "start.c").write_text(START)
    (folder / "alone.c").write_text(ALONE)
    compiler = [*CORTEX_M4.split(), *WARNINGS, "-Wdouble-promotion", "-Wl,--gc-sections"]
    placed = "-Wl,--section-start=.vectors=0"
    run(
        folder,
        *CORTEX_M4.split(),
        "--specs=rdimon.specs",
        placed,
        "main.c",
        "start.c",
        "-o",
        "main.elf",
        "-lm",
    )
    run(
        folder,
        *compiler,
        "--specs=nano.specs",
        "-nostartfiles",
        "-fstack-usage",
        "alone.c",
        "-o",
        "alone",
        "-lm",
    )
    code, initial, zeroed = map(int, run(folder, "arm-none-eabi-size", "alone").split()[6:9])
    frames = [int(line.split("\t")[1]) for path in folder.glob("*.su") for line in path.open()]
    sizes = {"flash": code + initial, "RAM": initial + zeroed, "stack": sum(frames)}
    yield compared(model, skab(data, "valve1/*")[0], folder, QEMU) | sizes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--qemu", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = pd.DataFrame(
            (in_qemu if arguments.qemu else on_this_computer)(arguments.folder, Path(scratch))
        )
    print(table.to_string(index=False, float_format="{:.1e}".format))
    sys.exit(int(not (table.error < TOLERANCE).all()))
