"""What `detect` shows of a recording: its episodes, each step's score, or a picture."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from echowell.cli.output import print_csv, print_json, print_message
from echowell.cli.recording_columns import Roles
from echowell.cli.recordings import Recording
from echowell.data.escaping import printable
from echowell.signals.anomalies.estimator import BLAMED, AnomalyDetector, Episode

MOST_PLOTTED_CHANNELS = 12
SEPARATOR = "|"


def print_episodes(
    model: AnomalyDetector, recordings: list[Recording], roles: Roles, as_json: bool, scores: bool
) -> None:
    """As CSV or as JSON, which may have every step's `scores` too."""
    episodes = [episode for each in recordings for episode in _episodes(model, each, roles.channels)]
    steps = sum(len(each.values) for each in recordings)
    print_message(
        f"{len(episodes):,} episode(s) in {steps:,} steps, at a threshold of {model.threshold_:.3g}"
    )
    if as_json:
        read = {"columns": roles.channels, "date_columns": roles.times, "columns_left_out": roles.left_out}
        result = {"episodes": episodes, "threshold": model.threshold_, "data": read | {"steps": steps}}
        if scores:
            result["scores"] = {each.name: model.anomaly_score(each.values) for each in recordings}
        print_json(result)
        return
    for episode in episodes:
        episode.update(score=f"{episode['score']:.3f}", channels=SEPARATOR.join(episode["channels"]))
    names = ["recording"] * (len(recordings) > 1) + ["start", "end", "steps", "peak", "score", "channels"]
    print_csv([names, *([episode[name] for name in names] for episode in episodes)])


def print_steps(
    model: AnomalyDetector, pieces: Iterable[Recording], channels: list[str], is_named: bool
) -> None:
    """A row for each step, printed as soon as its piece has come. Pieces of one name continue each other."""
    streams: dict[str, tuple[Any, int]] = {}
    for piece in pieces:
        header = ["recording", "time" if piece.times else "step", "score", "alarm", "channels"]
        rows: list[list[Any]] = [] if streams else [header]
        stream, done = streams.get(piece.name) or (model.stream(), 0)
        streams[piece.name] = stream, done + len(piece.values)
        times = piece.times or range(done + 1, done + len(piece.values) + 1)
        for time, score, alarm, blame in zip(times, *stream.assess(piece.values), strict=True):
            worst = [at for at in np.argsort(-blame) if blame[at] >= BLAMED * blame.max()] if alarm else []
            rows.append(
                [piece.name, time, f"{score:.3f}", int(alarm), SEPARATOR.join(channels[at] for at in worst)]
            )
        print_csv(row if is_named else row[1:] for row in rows)
        sys.stdout.flush()


def draw(model: AnomalyDetector, recording: Recording, channels: list[str], path: Path) -> None:
    """A row for each channel, the blamed ones first if they do not all fit, and one for the score."""
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.figure import Figure

    from echowell import plots

    values, episodes = recording.values, model.episodes(recording.values)
    blamed = [_blamed(episode, channels) for episode in episodes]
    by_blame = sorted(channels, key=lambda name: -sum(name in own for own in blamed))
    shown = [name for name in channels if name in by_blame[:MOST_PLOTTED_CHANNELS]]
    times = np.arange(1, len(values) + 1) if recording.instants is None else recording.instants
    figure = Figure(figsize=(10, 2 + 1.1 * len(shown)), layout="constrained")
    rows = figure.subplots(len(shown) + 1, sharex=True)
    lines = [*(values[:, channels.index(name)] for name in shown), model.anomaly_score(values)]
    for axes, name, line in zip(rows, [*shown, None], lines, strict=True):
        axes.plot(times, line, color="0.25", linewidth=0.8)
        axes.set_ylabel(printable(name or "score"), parse_math=False, rotation=0, ha="right", va="center")
        for episode, own in zip(episodes, blamed, strict=True):
            colour = "tab:red" if name is None or name in own else "0.6"
            axes.axvspan(times[episode.start], times[episode.end], color=colour, alpha=0.25)
    rows[-1].axhline(model.threshold_, color="tab:red", linestyle="--", linewidth=0.8)
    if times.dtype.kind == "M":
        rows[-1].xaxis.set_major_formatter(ConciseDateFormatter(rows[-1].xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    some = f"; {len(shown)} of {len(channels)} channels" if len(shown) < len(channels) else ""
    figure.suptitle(f"{len(episodes):,} episode(s), in red on the channels to blame{some}")
    figure.align_ylabels()
    plots.save_figure(figure, path)


def _episodes(model: AnomalyDetector, recording: Recording, channels: list[str]) -> Iterator[dict[str, Any]]:
    times = recording.times or range(1, len(recording.values) + 1)
    for episode in model.episodes(recording.values):
        yield {
            "recording": recording.name,
            "start": times[episode.start],
            "end": times[episode.end],
            "steps": episode.end - episode.start + 1,
            "peak": times[episode.peak],
            "score": episode.score,
            "channels": _blamed(episode, channels),
        }


def _blamed(episode: Episode, channels: list[str]) -> list[str]:
    return [each if isinstance(each, str) else channels[each] for each in episode.channels]
