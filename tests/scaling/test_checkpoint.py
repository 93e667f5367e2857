import dask.bag
import pytest

from echowell import EchowellError, Reservoir, load
from echowell.text import summarising
from echowell.text.summarising import Summariser


class Reading:
    """Counts the shards that are read, and presses Ctrl-C before the one numbered `stop`."""

    shards, stop = 0, None


@pytest.fixture
def reading(monkeypatch, shard_rows):
    state, summaries = Reading(), Summariser.of_batch

    def counted(*arguments):
        if state.shards == state.stop:
            state.stop = None
            raise KeyboardInterrupt
        state.shards += 1
        return summaries(*arguments)

    shard_rows(20)
    monkeypatch.setattr(Summariser, "of_batch", counted)
    monkeypatch.setattr(summarising, "EVERY_SECONDS", 0)
    monkeypatch.setattr(summarising, "TIME_SHARE", float("inf"))
    return state


@pytest.fixture
def interrupt(reading, tmp_path):
    def run(model, *data, after=4, **more):
        reading.stop = after
        with pytest.raises(KeyboardInterrupt):
            model.fit(*data, checkpoint=tmp_path / "so far", **more)
        return tmp_path / "so far"

    return run


@pytest.mark.parametrize(
    ("rows", "settings", "grouped"),
    [(100, {"ngrams": True}, False), (100, {"ngrams": True, "updatable": True}, True), (3000, {}, False)],
    ids=["ngrams", "groups", "statistics"],
)
def test_a_fit_resumes_without_reading_a_shard_twice(
    fixed, corpus, reading, interrupt, shard_rows, assert_same, rows, settings, grouped
):
    data, more = corpus(rows), {"groups": [row % 9 for row in range(rows)]} if grouped else {}
    shard_rows(rows // 5)
    path = interrupt(fixed(**settings), *data, **more)
    model = fixed(**settings).fit(*data, checkpoint=path, **more)
    assert (reading.shards, path.exists()) == (5, False)
    assert_same(model, fixed(**settings).fit(*data, **more), tolerance=1e-9)


def test_a_dask_collection_resumes_after_its_last_wave(
    fixed, corpus, reading, interrupt, assert_same, monkeypatch
):
    monkeypatch.setattr("echowell.runtime.cluster.TASKS_PER_THREAD", 1)
    monkeypatch.setattr("echowell.runtime.threads.quota", lambda: 2)
    pairs = list(zip(*corpus(100), strict=True))
    bag = dask.bag.from_sequence(pairs, npartitions=5)
    with dask.config.set(scheduler="synchronous"):
        model = fixed().fit(bag, checkpoint=interrupt(fixed(), bag))
    assert reading.shards == 5
    assert_same(model, fixed().fit(pairs))


def test_a_fit_without_a_seed_resumes_with_the_weights_that_it_drew(fixed, corpus, interrupt, assert_same):
    data = corpus(100)
    model = fixed(random_state=None).fit(*data, checkpoint=interrupt(fixed(random_state=None), *data))
    assert_same(model, fixed(random_state=model.reservoir_.random_state).fit(*data))


def test_other_data_or_settings_are_refused_and_the_file_stays(fixed, corpus, interrupt):
    texts, labels = corpus(100)
    path = interrupt(fixed(), texts, labels)
    content = path.read_bytes()
    for model, data, name in (
        (fixed(), ([*texts[:-1], "another"], labels), "data"),
        (fixed(), (texts, labels[::-1]), "data"),
        (fixed(), (texts, labels, range(1, 101)), "data"),
        (fixed(reservoir=Reservoir(31)), (texts, labels), r"settings \(reservoir__units\)"),
        (fixed(random_state=1), (texts, labels), r"settings \(random_state\)"),
    ):
        with pytest.raises(EchowellError, match=f"of a fit with other {name}: repeat that fit, or delete it"):
            model.fit(*data, checkpoint=path)
    assert path.read_bytes() == content


def test_a_file_that_is_no_checkpoint_is_left_alone(fixed, corpus, tmp_path):
    fixed().fit(*corpus(10)).save(tmp_path / "model")
    (tmp_path / "notes").write_text("mine")
    for name, message in ("model", "is not a checkpoint"), ("notes", "is not a checkpoint"):
        with pytest.raises(EchowellError, match=message):
            fixed().fit(*corpus(10), checkpoint=tmp_path / name)
        assert (tmp_path / name).exists()


def test_a_checkpoint_is_no_model(fixed, corpus, interrupt):
    with pytest.raises(EchowellError, match="checkpoint of an unfinished fit"):
        load(interrupt(fixed(), *corpus(100)))


def test_the_command_line_resumes(cli, corpus, write_csv, reading, assert_same):
    write_csv("data.csv", *corpus(100))
    command, reading.stop = "train data.csv --embedding hash --units 30 --no-ngrams", 3
    stopped = cli(f"{command} -o resumed --checkpoint so-far", fails=True)
    assert (stopped.status, "Traceback" in stopped.err) == (130, False)
    cli(f"{command} -o resumed --checkpoint so-far")
    assert reading.shards == 5
    cli(f"{command} -o direct")
    assert_same(load("resumed"), load("direct"), tolerance=1e-9)


def test_an_update_resumes_only_on_the_same_model(cli, fixed, corpus, write_csv, reading):
    write_csv("data.csv", *corpus(100))
    for name in "one", "two":
        fixed(updatable=True, random_state=None).fit(*corpus(10)).save(name)
    reading.stop = reading.shards + 2
    cli("train data.csv --update one --checkpoint so-far", fails=True)
    assert "other settings" in cli("train data.csv --update two --checkpoint so-far", fails=True).err
    cli("train data.csv --update one --checkpoint so-far")
    assert load("one").n_samples_seen_ == 110
