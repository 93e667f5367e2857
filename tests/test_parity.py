"""Python, the command line, HTTP and the page give one table for one model and one file."""

import csv
import gzip
import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from servers import choose, chromium, servers, shown

import echowell
from echowell import Data, EchowellError, Reservoir

pytestmark = pytest.mark.filterwarnings("ignore::echowell.EchowellWarning")
GAPS = [5, 19, 20]


def tickets(seed):
    random = np.random.default_rng(seed)
    topics = random.integers(2, size=40)
    texts = [f"{('refund the £ fee', 'the café parcel, late')[at]} {random.integers(99)}" for at in topics]
    vip, weight = random.random(40) < 0.5, random.uniform(1, 9, 40).round(2)
    label = np.where(vip, "urgent", np.array(["billing", "delivery"])[topics])
    return pd.DataFrame(
        {"body": texts, "vip": vip, "weight": weight, "label": label, "score": topics + vip + weight / 4}
    )


def pump(seed, steps=240):
    """The rhythm changes every 30 steps. Later recordings have two faults, of which the second is worse."""
    is_fast = np.arange(steps) // 30 % 2
    phase = np.cumsum(np.where(is_fast, 0.9, 0.3))
    noise = np.random.default_rng(seed).normal(0, 0.02, (2, steps))
    flow, heat = np.sin(phase) + noise[0], 50 + 9 * np.cos(phase) + noise[1]
    flow[40:44] += 2 * seed
    heat[100:104] += 200 * seed
    time = pd.date_range("2024-03-01 08:00", periods=steps, freq="10s")
    labels = {"label": np.where(is_fast, "fast", "slow"), "score": np.roll(flow, 2).round(3)}
    return pd.DataFrame({"time": time, "flow": flow.round(3), "heat": heat.round(3)} | labels)


def runs(seed):
    """Recordings of 30 steps, which only two columns together tell apart."""
    frame = pump(seed)
    names = {
        "site": np.where(frame.index < 120, "east", "west"),
        "run": "r" + (frame.index // 30 % 4).astype(str),
    }
    return frame.assign(**names, score=(frame.label == "fast") + 0.5)


def sales(seed):
    days = pd.date_range("2024-01-01", periods=70 + 7 * seed)
    noise = np.random.default_rng(seed).normal(0, 1, len(days))
    return pd.DataFrame({"date": days, "sales": (np.where(days.day_of_week == 5, 80, 20) + noise).round(2)})


def shops(seed):
    names = [("east", "tea"), ("east", "jam"), ("west", "tea")]
    parts = (
        sales(seed).assign(shop=shop, item=item, sales=lambda own, at=at: (own.sales + 9 * at).round(2))
        for at, (shop, item) in enumerate(names)
    )
    return pd.concat(parts, ignore_index=True)


TEXTS = {"text_column": "body", "feature_column": ["vip", "weight"]}
SENSORS = {"column": ["flow", "heat"]}
RUNS = SENSORS | {"id_column": ["site", "run"]}
# Each model's table, the column of numbers that the files tamper with, and its settings for training.
MODELS = {
    "TextClassifier": (tickets, "weight", TEXTS | {"label_column": "label"}),
    "TextRegressor": (tickets, "weight", TEXTS | {"label_column": "score"}),
    "SequenceClassifier": (runs, "flow", RUNS | {"label_column": "label"}),
    "SequenceRegressor": (runs, "flow", RUNS | {"label_column": "score"}),
    "ESNClassifier": (pump, "flow", SENSORS | {"label_column": "label"}),
    "ESNRegressor": (pump, "flow", SENSORS | {"label_column": "score"}),
    "AnomalyDetector": (pump, "flow", SENSORS),
    "Forecaster": (sales, "sales", {}),
    "Forecaster of shops": (shops, "sales", {"id_column": ["shop", "item"]}),
}


def as_csv(frame, encoding="utf-8", **options):
    return frame.to_csv(index=False, **options).encode(encoding)


def packed(method):
    method(file := io.BytesIO(), index=False)
    return file.getvalue()


# Ways to write one table.
FORMATS = {
    "plain.csv": as_csv,
    "semicolons.csv": lambda frame: as_csv(frame, sep=";", decimal=","),
    "titled.csv": lambda frame: b"Monthly report\n\n" + as_csv(frame),
    "cp1252.csv": lambda frame: as_csv(frame.assign(note="paid in £"), "cp1252"),
    "utf16.tsv": lambda frame: as_csv(frame, "utf-16", sep="\t"),
    "packed.csv.gz": lambda frame: gzip.compress(as_csv(frame)),
    "book.xlsx": lambda frame: packed(frame.to_excel),
    "typed.parquet": lambda frame: packed(frame.to_parquet),
}


def with_cells(frame, column, value):
    return frame.assign(**{column: frame[column].mask(frame.index.isin(GAPS), value)})


def jittered(frame, _):
    return frame.assign(time=frame.time + pd.to_timedelta(frame.index * 7 % 5 * 100, "ms"))


# Changes to a table, each with the column that it needs, and the table whose answer it must leave as it is.
CHANGES = {
    "reordered.csv": (None, lambda frame, _: frame.assign(spare=frame.index % 7 * 1.5).iloc[:, ::-1]),
    "capitals.csv": (None, lambda frame, _: frame.rename(columns=str.upper)),
    "yes-no.csv": ("vip", lambda frame, _: frame.assign(vip=np.where(frame.vip, "yes", "no"))),
    "gaps.csv": (None, lambda frame, column: with_cells(frame, column, np.nan)),
    "codes.csv": (None, lambda frame, column: with_cells(frame, column, -999)),
    "jittered.csv": ("time", jittered),
    "newest-first.csv": ("time date", lambda frame, _: frame[::-1].reset_index(drop=True)),
}
# Tables that contradict the model, each with the column that it needs and with words of its refusal.
FAULTS = {
    "renamed.csv": (None, lambda frame, column: frame.rename(columns={column: "other"}), "not among"),
    "slower.csv": (
        "time",
        lambda frame, _: frame.assign(time=pd.date_range("2024-03-01", periods=len(frame), freq="20s")),
        "steps of 20 seconds, and the model was fitted on steps of 10 seconds",
    ),
    "weekly.csv": (
        "date",
        lambda frame, _: frame.assign(date=frame.date[0] + 7 * (frame.date - frame.date[0])),
        "steps of 1 week, and the model was fitted on steps of 1 day",
    ),
    "words.csv": (
        None,
        lambda frame, column: with_cells(frame.astype({column: str}), column, "high"),
        "'high'",
    ),
}
# A regressor of steps needs every reading.
REFUSED = [("ESNRegressor", "gaps.csv"), ("ESNRegressor", "codes.csv")]


def suits(model, needed):
    return needed is None or bool(set(needed.split()) & set(MODELS[model][0](0)))


ANSWERED = [(model, name) for model in MODELS for name in FORMATS] + [
    (model, name)
    for model in MODELS
    for name, (needed, _) in CHANGES.items()
    if suits(model, needed) and (model, name) not in REFUSED
]
REFUSED += [
    (model, name) for model in MODELS for name, (needed, *_) in FAULTS.items() if suits(model, needed)
]


def new_table(model, name):
    make, column, _ = MODELS[model]
    frame = make(1).drop(columns=["label", "score"], errors="ignore")
    return (CHANGES | FAULTS)[name][1](frame, column) if name not in FORMATS else frame


@dataclass
class Doors:
    """One saved model, in Python and behind a server."""

    model: object
    path: Path
    server: object

    @property
    def kind(self):
        return self.model.schema_.kind

    @property
    def options(self):
        """The page repeats a table's own columns, so the other doors are asked to."""
        return {"keep_columns": True} if "keep_columns" in self.model.answer_options() else {}

    def command(self, data):
        if name := {"AnomalyDetector": "detect", "Forecaster": "forecast"}.get(self.kind):
            return name, data, "--model", self.path
        return "predict", self.path, data, "--keep-columns"

    def plain(self, data):
        """What the estimator's own method gives: labels, numbers, forecasts, or the episodes' scores."""
        if self.kind == "AnomalyDetector":
            return np.array([episode.score for episode in self.model.episodes(data)])
        if self.kind == "Forecaster":
            found = self.model.forecast(data)
            return next(found[name] for name in found if name.lower() == "sales").to_numpy()
        return np.asarray(self.model.predict(data))

    def column(self, answer):
        """The column of an answer that `plain` gives too."""
        name = {"AnomalyDetector": "score", "Forecaster": "sales"}.get(self.kind, "prediction")
        return answer.frame().rename(columns=str.lower)[name].to_numpy()


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    @cache
    def opened(name):
        (make, _, settings), kind, folder = MODELS[name], name.split()[0], tmp_path_factory.mktemp("model")
        own = {"horizon": 7} if kind == "Forecaster" else {"reservoir": Reservoir(20)}
        own |= {"embedding": "hash"} if kind.startswith("Text") else {}
        (folder / "train.csv").write_bytes(as_csv(make(0)))
        model = getattr(echowell, kind)(**own, random_state=0)
        model.fit(Data(folder / "train.csv", missing=-999, **settings)).save(path := folder / "model.esn")
        return Doors(echowell.load(path), path, start(path))

    with servers() as start:
        yield opened


@pytest.fixture(scope="module")
def visit():
    """Gives the page of a server. It stays open from file to file, as it would for a user."""
    with chromium() as browser:
        page = browser.new_page()

        def opened(server):
            if page.url != (address := f"http://127.0.0.1:{server.port}/"):
                page.goto(address)
            return page

        yield opened


@pytest.fixture
def file(model, name, tmp_path):
    (path := tmp_path / name).write_bytes(FORMATS.get(name, as_csv)(new_table(model, name)))
    return path


def assert_same(given, expected):
    if expected.dtype.kind == "f":
        assert_allclose(given, expected, rtol=1e-5, atol=1e-6)
    else:
        assert list(given) == list(expected)


def dated(answer):
    """An episode's times are a file's own text, and a frame's own dates."""
    frame = answer.frame()
    return frame.assign(
        **{name: pd.to_datetime(frame[name]) for name in ("start", "end", "peak") if name in frame}
    )


def cells(text):
    return list(csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count)))


@pytest.mark.parametrize(("model", "name"), ANSWERED)
@pytest.mark.slow
def test_python(doors, model, name, file):
    door, frame = doors(model), new_table(model, name)
    expected = door.column(answer := door.model.answer(file))
    assert len(set(expected)) > 1
    assert_frame_equal(dated(door.model.answer(frame)), dated(answer), check_dtype=False)
    assert_same(door.plain(file), expected)
    assert_same(door.plain(frame), expected)

    # The way in which a table is written changes nothing.
    usual = new_table(model, "gaps.csv" if name in ("gaps.csv", "codes.csv") else "plain.csv")
    order = np.sort if name == "newest-first.csv" else np.asarray
    assert_same(order(expected), order(door.column(door.model.answer(usual))))


@pytest.mark.parametrize(("model", "name"), ANSWERED)
@pytest.mark.slow
def test_the_command_line_and_http(doors, model, name, file, cli):
    door = doors(model)
    answer, printed = door.model.answer(file, **door.options), cli(*door.command(file)).out
    assert cells(printed) == list(map(list, answer.rows()))
    assert door.server.answer(file.read_bytes(), "text/csv", name=name, **door.options) == (200, printed)
    sent = door.server.answer(file.read_bytes(), name=name, **door.options)[1]
    assert [dict(zip(sent["columns"], row, strict=True)) for row in sent["rows"]] == list(answer.records())


@pytest.mark.parametrize(("model", "name"), ANSWERED)
@pytest.mark.slow
def test_standard_input(doors, model, name, file, cli):
    door = doors(model)
    whole = [cli(*door.command(data), "--json", stdin=file.read_bytes()).out for data in ("-", file)]
    assert whole[0].replace("standard input", str(file)) == whole[1]

    # Without --json, a model of steps answers each line as it arrives, and a detector prints every step.
    flags = ["--per-step"] * (door.kind == "AnomalyDetector")
    is_backwards = door.model.schema_.reads_steps and name == "newest-first.csv"
    piped = cli(*door.command("-"), *flags, stdin=file.read_bytes(), fails=is_backwards)
    given, expected = cells(piped.out), cells(cli(*door.command(file), *flags).out)
    if is_backwards:
        assert "a stream cannot be sorted" in piped.err
    elif door.kind == "ESNRegressor":  # It prints every digit, and single steps round otherwise.
        assert [row[:-1] for row in given] == [row[:-1] for row in expected]
        assert_allclose(*([float(row[-1]) for row in own[1:]] for own in (given, expected)), atol=1e-9)
    else:
        assert given == expected


@pytest.mark.parametrize(("model", "name"), ANSWERED)
@pytest.mark.slow
def test_the_page(doors, visit, model, name, file, cli):
    door = doors(model)
    header, *rows = cells(cli(*door.command(file)).out)
    if door.kind == "AnomalyDetector":
        rows, in_order = sorted(rows, key=lambda row: -float(row[header.index("score")])), rows
        assert rows != in_order
    choose(page := visit(door.server), file)
    assert shown(page) == [header, *rows]
    assert "NaN" not in page.locator("#plots").inner_html()


@pytest.mark.parametrize(("model", "name"), [(model, "semicolons.csv") for model in MODELS])
@pytest.mark.slow
def test_without_options_and_as_a_download(doors, visit, model, file, cli):
    door = doors(model)
    printed = cli(*(word for word in door.command(file) if word != "--keep-columns")).out
    assert door.server.answer(file.read_bytes(), "text/csv", name=file.name) == (200, printed)
    choose(page := visit(door.server), file)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text(encoding="utf-8") == cli(*door.command(file)).out


@pytest.mark.parametrize(("model", "name"), REFUSED)
@pytest.mark.slow
def test_every_door_refuses(doors, visit, model, name, file, cli):
    door, messages = doors(model), []
    for data in file, new_table(model, name):
        for method in door.model.answer, door.plain:
            with pytest.raises(EchowellError) as caught:
                method(data)
            messages.append(str(caught.value))
    messages.append(cli(*door.command(file), fails=True).err)
    messages.append(cli(*door.command("-"), "--json", stdin=file.read_bytes(), fails=True).err)
    # A bad reading does not stop a live stream, which warns of it instead.
    goes_on = door.model.schema_.reads_steps and name in ("words.csv", "gaps.csv", "codes.csv")
    messages.append(cli(*door.command("-"), stdin=file.read_bytes(), fails=not goes_on).err)
    status, refusal = door.server.answer(file.read_bytes(), "text/csv", name=name)
    choose(page := visit(door.server), file)
    assert (status, page.get_by_role("alert").text_content(), shown(page)) == (422, refusal["detail"], [])
    assert "--" not in refusal["detail"]
    cause = FAULTS[name][2] if name in FAULTS else "is missing"
    assert [message for message in [*messages, refusal["detail"]] if cause not in message] == []
