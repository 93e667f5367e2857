"""Against a real scheduler and two worker processes."""

import os
import signal
import socket
import subprocess
import sys

import dask
import dask.array
import dask.bag
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose

from echowell import EchowellError, distributed, load
from echowell.runtime import threads
from echowell.runtime.cluster import OnCluster, constant
from echowell.text.summarising import Summariser


@pytest.fixture
def client(scheduler):
    with Client(scheduler) as connected:
        yield connected


@pytest.fixture
def table(corpus):
    def make(rows):
        texts, labels = corpus(rows)
        numbers = np.arange(rows)
        return pd.DataFrame({"text": texts, "label": labels, "weight": numbers % 3, "group": numbers % 11})

    return make


def spread(table, partitions=6):
    """The second partition is empty."""
    edges = np.linspace(0, len(table), partitions, dtype=int)
    parts = [
        table[start:end]
        for start, end in zip([0, *edges[1:2], *edges[1:-1]], [edges[1], *edges[1:]], strict=True)
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        return dask.dataframe.from_map(pd.DataFrame.copy, parts, meta=table[:0])


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("rows", [60, 2600])
@pytest.mark.slow
def test_a_frame_series_and_bags_give_the_single_fit(fixed, table, assert_same, rows):
    local = table(rows)
    frame, expected = spread(local), fixed().fit(local)
    records = dask.bag.from_sequence(local.to_dict("records"), npartitions=5)
    pairs = records.map(lambda record: (record["text"], record["label"]))
    for given in [frame], [frame["text"], frame["label"]], [records], [pairs]:
        assert_same(fixed().fit(*given), expected)


@pytest.mark.usefixtures("client")
@pytest.mark.slow
def test_columns_of_parquet_files_stay_aligned(fixed, table, assert_same, tmp_path):
    local = table(160).assign(text=lambda rows: rows["text"] + " " + rows.index.astype(str) * 60)
    for part in range(8):
        local[part::8].to_parquet(tmp_path / f"{part}.parquet", compression=None)
    frame = dask.dataframe.read_parquet(tmp_path)
    assert_same(fixed().fit(frame["text"], frame["label"]), fixed().fit(local))


@pytest.mark.usefixtures("client")
@pytest.mark.slow
def test_weights_groups_ngrams_and_an_automatic_ridge(fixed, table, assert_same):
    def fit(rows):
        model = fixed(ngrams=True, ridge="auto", class_weight="balanced")
        return model.fit(rows["text"], rows["label"], rows["weight"], groups=rows["group"])

    local = table(300)
    local.loc[:59, "weight"] = 0  # A whole partition.
    model = fit(spread(local, 4))
    assert model.ngram_share_ > 0
    assert_same(model, fit(local), tolerance=5e-3)


@pytest.mark.usefixtures("client")
@pytest.mark.slow
def test_several_labels_as_sets_or_as_columns(fixed, table, assert_same):
    local = table(90).assign(
        a=lambda rows: rows["label"] == "a", never=False, w=lambda rows: rows["weight"] > 0
    )
    local["label"] = [
        {label, "z"} if weight else {label} for label, weight in local[["label", "weight"]].values
    ]
    frame = spread(local)
    for labels in "label", ["a", "never", "w"]:
        model, expected = (fixed().fit(rows["text"], rows[labels]) for rows in (frame, local))
        assert_same(model, expected)
        assert model.predict(frame).compute().tolist() == np.array(expected.predict(local["text"])).tolist()
        assert model.score(frame["text"], frame[labels]) == expected.score(local["text"], local[labels])


@pytest.mark.usefixtures("client")
@pytest.mark.slow
def test_predictions_are_lazy_and_keep_the_index(fixed, table):
    local = table(60).set_index(np.arange(60) * 2)
    model, frame = fixed(updatable=True).fit(local), spread(local)
    labels, probabilities = model.predict(local["text"]), model.predict_proba(local["text"])
    for texts in frame, frame["text"], dask.bag.from_sequence(local["text"], npartitions=3):
        assert list(model.predict(texts).compute()) == labels.tolist()
        assert_allclose(list(model.predict_proba(texts).compute()), probabilities, atol=1e-5)
    assert frame.assign(guess=model.predict(frame)).compute()["guess"].tolist() == labels.tolist()
    assert model.score(frame) == model.score(local)
    weighted = model.score(frame["text"], frame["label"], frame["weight"])
    assert weighted == pytest.approx(np.average(labels == local["label"], weights=local["weight"]))


def test_a_frame_needs_no_cluster(fixed, table, assert_same):
    assert_same(fixed().partial_fit(spread(table(60))), fixed().fit(table(60)))


@pytest.mark.usefixtures("client")
def test_mistakes_are_named(fixed, table):
    local = table(30)
    frame, model = spread(local), fixed().fit(local)
    array = dask.array.from_array(local["text"].to_numpy(str))
    for call, message in (
        (lambda: fixed().fit(frame["text"], local["label"]), "must be Dask's too"),
        (lambda: fixed().fit(frame[["text", "weight"]]), "a table of 'text' and 'label'"),
        (lambda: fixed().fit(frame["weight"], frame["label"]), "must be a string"),
        (lambda: fixed().fit(frame[frame["weight"] > 5]), "texts is empty"),
        (lambda: fixed().fit(array, array), "DataFrame, Series or Bag"),
        (lambda: model.predict(array), "DataFrame, Series or Bag"),
        (lambda: model.predict(frame[["label"]]), "no column 'text'"),
    ):
        with pytest.raises(EchowellError, match=message):
            call()


def test_a_task_keeps_to_one_core(client, monkeypatch):
    def cores(_):
        import os
        from unittest.mock import patch

        with patch.dict(os.environ, NUMBA_NUM_THREADS="64"):
            return threads.available()

    assert cores(None) == 64
    assert OnCluster([constant(0)]).total(cores, max) == 1


def test_files_are_read_on_the_workers(
    cli, scheduler, corpus, write_csv, shard_rows, assert_same, monkeypatch
):
    write_csv("data.csv", *corpus(200))
    shard_rows(20)
    cli("train data.csv --embedding hash --units 30 -o here")
    monkeypatch.setattr(Summariser, "_of_part", lambda *_: pytest.fail("a shard was read in this process"))
    cli("train data.csv --embedding hash --units 30 -o there --scheduler", scheduler)
    assert_same(load("there"), load("here"))


@pytest.mark.parametrize("source", ["frame", "file"])
@pytest.mark.slow
def test_a_worker_that_is_killed_changes_nothing(
    scheduler, fixed, table, write_csv, shard_rows, assert_same, tmp_path, source
):
    def arm(victim):
        """The first worker to begin its second shard dies, with the result of its first."""
        from echowell.text.summarising import Summariser

        original, calls = Summariser._of_part, []

        def fatal(*arguments):
            calls.append(None)
            if len(calls) == 2:
                Summariser._of_part = original
                try:
                    victim.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileExistsError:
                    pass
            return original(*arguments)

        Summariser._of_part = fatal

    local = table(2400)
    shard_rows(300)
    with distributed.connect(scheduler) as client:
        client.wait_for_workers(2)
        before = set(client.run(os.getpid).values())
        client.run(arm, tmp_path / "victim")
        data = spread(local, 9) if source == "frame" else write_csv("data.csv", local["text"], local["label"])
        model = fixed(updatable=True).fit(data)
        client.wait_for_workers(2)
        assert len(before & set(client.run(os.getpid).values())) == 1
    summary = model._statistics.summary
    assert summary.rows == summary.weight == 2400
    assert_same(model, fixed().fit(local))


@pytest.mark.slow
def test_no_scheduler_and_no_workers(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr("echowell.runtime.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with (
            pytest.raises(EchowellError, match="no Dask scheduler answers"),
            distributed.connect(f"tcp://127.0.0.1:{silent.getsockname()[1]}"),
        ):
            pass
    monkeypatch.setattr("echowell.runtime.cluster.CONNECT_SECONDS", 2)
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, silence_logs=50, **options) as empty,
        pytest.raises(EchowellError, match="has no workers: start one"),
        distributed.connect(empty.scheduler_address),
    ):
        pass


@pytest.mark.slow
def test_a_program_that_never_imports_distributed_fits_and_predicts_on_threads():
    program = """
import dask.dataframe, pandas
from echowell import TextClassifier
rows = pandas.DataFrame({"text": ["charged twice", "it crashes"] * 4, "label": ["billing", "bug"] * 4})
frame = dask.dataframe.from_pandas(rows, npartitions=2)
model = TextClassifier(embedding="hash", preset="fast", random_state=0).fit(frame["text"], frame["label"])
print(*model.predict(frame["text"]).compute()[:2])
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert run.stdout == "billing bug\n", run.stderr
