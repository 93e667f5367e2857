import csv
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from echowell import AnomalyDetector, Reservoir, load

FAULT = slice(400, 430)


def room(seed, steps=600):
    rng = np.random.default_rng(seed)
    busy = np.arange(steps) // 50 % 2
    columns = {
        "date": pd.date_range("2024-03-01", periods=steps, freq="min").astype(str),
        "light": 20 + 10 * busy + rng.normal(size=steps),
        "noise": rng.normal(size=steps),
        "Occupancy": busy,
    }
    return pd.DataFrame(columns).round(2)


def pump(seed, fault=0):
    frame = room(seed).drop(columns="Occupancy").rename(columns={"light": "flow"}).assign(anomaly=0)
    frame["flow"] = (np.sin(np.arange(600) / 3) + frame.flow % 1 / 10).round(2)
    frame.loc[frame.index[FAULT], ["noise", "anomaly"]] += [fault, 1]
    return frame.round(2)


def as_bytes(frame, **options):
    return frame.to_csv(index=False, **options).encode()


def rows(run):
    return list(csv.DictReader(run.out.splitlines()))


@pytest.fixture
def occupancy(cli):
    """R writes a header that is one name short. A tenth of the steps have no label."""
    frame = room(0).astype({"Occupancy": float})
    frame.loc[100:159, "Occupancy"] = None
    frame.to_csv("train.txt", index_label=False)
    return cli("train train.txt --per-step --units 10 -o model.esn --json").json


def test_a_label_is_learnt_for_each_step(cli, occupancy):
    roles = {"light": "channel", "noise": "channel", "date": "time", "Occupancy": "label"}
    assert (occupancy["understood"]["columns"], occupancy["understood"]["classes"]) == (roles, 2)
    test = room(1).astype({"Occupancy": object})
    test.loc[:9, "Occupancy"] = None
    result = cli("evaluate model.esn - --json", stdin=as_bytes(test)).json
    assert (result["rows"], list(result["per_class"])) == (590, ["0", "1"])
    assert result["accuracy"] > 0.97

    # Two rooms whose rows alternate are run apart, and answered in the file's order.
    both = pd.concat([room(1).assign(room="a"), room(2)[50:].assign(room="b")]).reset_index(drop=True)
    both.sort_values("date", kind="stable").to_csv("both.csv", index=False)
    cli("predict model.esn both.csv --id-column room -o out.csv")
    written = pd.read_csv("out.csv")
    assert written.room[49:53].tolist() == ["a", "a", "b", "a"]
    assert (written.prediction == written.Occupancy).mean() > 0.97
    followed = cli("predict model.esn - --id-column room", stdin=Path("both.csv").read_bytes())
    assert followed.out.split() == written.prediction.astype(str).tolist()


def test_following_gives_what_the_whole_file_gives(cli, occupancy):
    frame = room(1, 120)
    frame.loc[60, "light"] = None
    Path("test.csv").write_bytes(as_bytes(frame))
    whole = cli("predict model.esn test.csv --probabilities").out
    for content in (
        as_bytes(frame),
        b"Logger 7\n" + as_bytes(frame[["noise", "light"]], sep=";", decimal=",", lineterminator="\r\n"),
        as_bytes(frame[["light", "noise"]], header=False, na_rep="ERR"),
        b"7,0.5,3\n" + frame.drop(columns="Occupancy").to_csv(header=False).encode(),
    ):
        assert cli("predict model.esn - --probabilities", stdin=content).out == whole
    cut = cli("predict model.esn -", stdin=b"light,noise\n30,0\n3\n30,0\n")
    assert (cut.out.split(), "taken as missing (line 3)" in cut.err) == (["1", "1", "1"], True)
    assert (
        "'noise', which is not among" in cli("predict model.esn -", stdin=b"light,x\n1,2\n", fails=True).err
    )


@pytest.mark.slow
def test_each_line_is_answered_before_the_next_is_sent(occupancy):
    command = [sys.executable, "-c", "from echowell.cli import main; main()", "predict", "model.esn", "-"]
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        command, stdin=-1, stdout=-1, text=True, bufsize=1, env=os.environ | paths
    ) as process:
        process.stdin.write("light,noise\n")
        for line, answer in ("20,0", "0"), ("20,1", "0"):
            process.stdin.write(f"{line}\n")
            assert process.stdout.readline() == f"{answer}\n"
        process.stdin.close()
    assert process.returncode == 0


def test_detect_finds_an_episode_and_a_saved_detector_finds_the_same(cli):
    Path("normal.csv").write_bytes(as_bytes(pump(0)))
    Path("pump.csv").write_bytes(as_bytes(faulty := pump(1, fault=8)))
    run = cli("detect pump.csv --normal normal.csv --units 20 --save pump.esn --plot pump.svg")
    assert "Channels 'flow', 'noise'; time from column 'date'; left out anomaly (labels)" in run.err
    worst = max(rows(run), key=lambda row: float(row["score"]))
    assert worst["channels"].split("|")[0] == "noise"
    assert faulty.date[FAULT.start - 30] < worst["start"] <= faulty.date[FAULT.start] <= worst["peak"]
    assert faulty.date[FAULT.stop - 1] <= worst["end"] < faulty.date[FAULT.stop + 50]
    assert {"flow", "noise", "score"} <= set(ElementTree.parse("pump.svg").getroot().itertext())
    assert cli("detect pump.csv --model pump.esn").out == run.out
    steps = cli("detect pump.csv --model pump.esn --per-step")
    assert rows(steps)[FAULT.start] | {"score": ""} == {
        "time": faulty.date[FAULT.start],
        "score": "",
        "alarm": "1",
        "channels": "noise",
    }
    followed = rows(cli("detect - --model pump.esn", stdin=as_bytes(faulty)))
    assert [row["alarm"] for row in followed] == [row["alarm"] for row in rows(steps)]
    assert "echowell detect" in cli("predict pump.esn pump.csv", fails=True).err


def test_detect_learns_from_the_start_or_uses_a_detector_from_python(cli):
    content = as_bytes(pump(1, fault=8)[["flow", "noise"]], header=False)
    run = cli("detect - --units 20 --json", stdin=content)
    assert "Learning from 200 steps at the start" in run.err
    worst = max(run.json["episodes"], key=lambda episode: episode["score"])
    assert (worst["channels"][0], FAULT.start < worst["peak"] <= FAULT.stop + 1) == ("2", True)
    AnomalyDetector(reservoir=Reservoir(20)).fit(pump(0)[["flow", "noise"]].to_numpy()).save("own.esn")
    step = rows(cli("detect - --model own.esn", stdin=content))[FAULT.start]
    assert (step["step"], step["alarm"], step["channels"]) == ("401", "1", "2")


@pytest.fixture
def watched(cli):
    pump(0).to_csv("normal.csv", index=False)
    pump(1, fault=8).to_csv("pump.csv", index=False)
    cli("detect --normal normal.csv --units 20 --save pump.esn")


def test_hindsight_puts_the_episode_where_the_fault_was(cli, watched):
    (episode,) = rows(run := cli("detect pump.csv --model pump.esn --hindsight --min-steps 25"))
    dates = pump(1).date
    assert dates[FAULT.start - 15] <= episode["start"] <= dates[FAULT.start]
    assert dates[FAULT.stop - 1] <= episode["end"] <= dates[FAULT.stop + 15]
    piped = cli("detect - --model pump.esn --hindsight --min-steps 25", stdin=Path("pump.csv").read_bytes())
    assert piped.out == run.out
    assert not rows(cli("detect pump.csv --model pump.esn --threshold 99"))
    assert {
        row["alarm"] for row in rows(cli("detect pump.csv --model pump.esn --threshold 0 --per-step"))
    } == {"1"}


@pytest.mark.parametrize("steps", [600, 420])
def test_a_stream_tells_of_each_episode_as_it_opens_and_closes(cli, watched, steps):
    Path("log.csv").write_bytes(content := as_bytes(pump(1, fault=8).drop(range(200, 260))[: steps - 60]))
    whole = rows(cli("detect log.csv --model pump.esn --min-steps 3"))
    events = rows(cli("detect - --model pump.esn --episodes --min-steps 3", stdin=content))
    assert [row.pop("event") for row in events] == ["open", "close"] * len(whole) != []
    assert events[1::2] == whole
    assert [row["start"] for row in events[::2]] == [row["start"] for row in whole]
    assert max(int(row["steps"]) for row in events[::2]) < 13
    assert "add --episodes" in cli("detect - --model pump.esn --min-steps 3", stdin=content, fails=True).err


def test_an_episode_says_that_a_sensor_is_silent(cli, watched):
    frame = pump(1)[:150]
    frame.assign(noise=frame.noise[:50]).to_csv("dead.csv", index=False)
    (episode,) = rows(cli("detect dead.csv --normal normal.csv --false-alarm-rate 0.001"))
    assert (episode["channels"], episode["silent"], episode["end"]) == ("noise", "noise", frame.date[149])


def test_a_fault_in_the_first_third_is_not_learnt(cli):
    frame = pd.DataFrame(np.random.default_rng(0).normal([10, 60], 0.2, (900, 2)), columns=["flow", "temp"])
    frame.loc[np.r_[100:220, 600:720], "flow"] -= 3
    frame.round(2).to_csv("pump.csv", index=False)
    run = cli("detect pump.csv --per-step")
    assert "Left out 120 reading(s)" in run.err
    alarms = np.array([int(row["alarm"]) for row in rows(run)])
    assert alarms[np.r_[100:220, 600:720]].all()
    assert alarms[np.r_[:100, 400:600]].mean() < 0.03


def test_a_stream_knows_the_weekday(cli):
    hours = pd.date_range("2024-01-01", periods=5 * 168, freq="h")
    is_busy = (
        (hours.day_of_week < 5) & (hours.hour >= 8) & (hours.hour < 17) & (hours.date != hours[-100].date())
    )
    requests = np.random.default_rng(0).normal(100 + 400 * is_busy, 8).round()
    frame = pd.DataFrame({"time": hours.strftime("%d/%m/%Y %H:%M"), "requests": requests})
    frame[:-168].to_csv("normal.csv", index=False)
    frame[-168:].to_csv("later.csv", index=False)
    whole = cli("detect later.csv --normal normal.csv --per-step --save web.esn")
    assert [row["alarm"] for row in rows(whole)[56:65]] == ["1"] * 9
    assert cli("detect - --model web.esn", stdin=Path("later.csv").read_bytes()).out == whole.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv --normal b.csv --model c.esn", "give one of them"),
        ("--normal b.csv", "give the DATA to check"),
        ("--normal b.csv --save c.esn --threshold 2", "--threshold is not saved"),
        ("- --normal -", "only once"),
        ("a.csv --plot a.txt", "must name a .png"),
    ],
)
def test_detect_refuses_flags_that_do_not_fit(cli, arguments, message):
    assert message in cli(f"detect {arguments}", fails=True).err


def test_the_commands_of_the_manual_run(cli):
    short = {seed: room(seed, 100).rename(columns={"Occupancy": "occupied"}) for seed in range(8)}
    files = {"room": short[0], "room-later": short[1], "new": short[2], "normal": pump(0), "pump": pump(1, 8)}
    files["trials"] = pd.concat(each.assign(trial=seed, label="ab"[seed % 2]) for seed, each in short.items())
    files |= {f"gestures/{'ab'[seed % 2]}/{seed}": each for seed, each in short.items()}
    for name, frame in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(f"{name}.csv", index=False)
    guides = Path(__file__).parents[2] / "docs" / "guides"
    page = (guides / "series.md").read_text() + (guides / "sensors.md").read_text()
    for command in re.findall(r"^echowell ((?:train|evaluate|predict|detect) .*)", page, re.MULTILINE):
        run = cli(command + " --units 10" * command.startswith("train"))
        assert run.out or " -o " in command


@pytest.mark.parametrize("flags", ["--per-step", "--episodes"])
def test_a_detector_with_a_state_goes_on_in_the_middle_of_an_episode(cli, flags):
    Path("normal.csv").write_bytes(as_bytes(pump(0)))
    cli("detect --normal normal.csv --units 20 --save pump.esn")
    frame, command = pump(1, fault=8)[340:520], f"detect - --model pump.esn {flags}"
    whole = rows(cli(command, stdin=as_bytes(frame)))
    parts = [rows(cli(f"{command} --state s", stdin=as_bytes(own))) for own in (frame[:70], frame[70:])]
    assert all(parts)
    assert parts[0] + parts[1] == whole
    assert "state of a stream" in cli("info s", fails=True).err
    assert "--state is for" in cli("detect normal.csv --model pump.esn --state s", fails=True).err
    other = cli("detect - --normal normal.csv --units 9 --state s", stdin=as_bytes(frame), fails=True)
    assert "state of another model" in other.err


@pytest.mark.slow
def test_a_signal_saves_the_state(occupancy):
    command = [sys.executable, "-m", "echowell", "predict", "model.esn", "-", "--state", "room.state"]
    paths, samples = {"PYTHONPATH": os.pathsep.join(sys.path)}, [[20.0, 0], [24, 1], [26, 0]]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, env=os.environ | paths) as process:
        for sample in samples:
            print(*sample, sep=",", file=process.stdin, flush=True)
            process.stdout.readline()
        process.terminate()
        process.wait()
    expected = load("model.esn").stream().predict_proba([*samples, [25, 0]])[-1]
    assert load("room.state").predict_proba([25, 0]) == pytest.approx(expected, rel=1e-9)
