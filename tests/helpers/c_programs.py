"""Builds an exported model into a program, and runs readings through it: on this computer, or in QEMU."""

import subprocess
from pathlib import Path

import numpy as np

WARNINGS = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# Each row of `in` is a time, as a double, and the readings. Each of `out` is the outputs and any blame.
MAIN = r"""
#include <stdio.h>
#include "pump.h"

static pump_state state;

int main(void) {
    FILE *in = fopen("in", "rb"), *out = fopen("out", "wb");
    float readings[PUMP_CHANNELS], outputs[PUMP_OUTPUTS];
    double time;
    pump_reset(&state);
    while (fread(&time, sizeof time, 1, in) && fread(readings, sizeof readings, 1, in)) {
#ifdef PUMP_THRESHOLD
        if (!isnan(time)) pump_set_time(&state, time);
#endif
        pump_step(&state, readings, outputs);
        fwrite(outputs, sizeof outputs, 1, out);
#ifdef PUMP_THRESHOLD
        for (int at = 0; at < PUMP_CHANNELS; at++) {
            float share = (float)state.blame[at];
            fwrite(&share, sizeof share, 1, out);
        }
#endif
    }
    printf("%lu\n", (unsigned long)sizeof state);
    return fclose(in) || fclose(out);
}
"""


def run(folder: Path, *command) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, check=False)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr[:3000]
    return done.stdout


def build(model, folder: Path, flags=SANITIZERS) -> None:
    model.export(folder / "pump.h")
    (folder / "main.c").write_text(MAIN)
    run(folder, "gcc", "-std=c99", *WARNINGS, *flags, "main.c", "-o", "main", "-lm")


def outputs(folder: Path, readings, seconds=np.nan, command=("./main",)) -> np.ndarray:
    """A row for each step."""
    rows = np.empty(len(readings), [("time", "<f8"), ("readings", "<f4", (np.shape(readings)[1],))])
    rows["time"], rows["readings"] = seconds, readings
    rows.tofile(folder / "in")
    run(folder, *command)
    return np.fromfile(folder / "out", "<f4").reshape(len(rows), -1)


def with_gaps(readings) -> np.ndarray:
    """As floats hold them, with lone gaps, gaps in all channels, an outage and a silence."""
    gappy = np.array(readings, np.float32).astype(float)
    gappy[np.random.default_rng(0).random(gappy.shape) < 0.01] = np.nan
    gappy[0, 0] = gappy[60:63] = gappy[90:99, 0] = gappy[130:160, -1] = np.nan
    return gappy
