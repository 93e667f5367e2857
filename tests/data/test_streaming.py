"""Blocks are made tiny here, so that small files cross many of their ends."""

import csv
import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reading import (
    read_labelled_texts,
    text_pieces,
)

from echowell import Data
from echowell.data.schema import Settings
from echowell.data.source import File, read_source
from echowell.errors import EchowellError, EchowellWarning
from echowell.runtime.files import open_atomically

quick = settings(
    max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def delimited(texts, delimiter=","):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("text", "label"), *((text, "L") for text in texts)])
    return file.getvalue()


WRITERS = {
    "csv": delimited,
    "tsv": lambda texts: delimited(texts, "\t"),
    "jsonl": lambda texts: "".join(json.dumps({"text": text, "label": "L"}) + "\n" for text in texts),
    "json": lambda texts: json.dumps([{"text": text, "label": "L"} for text in texts], indent=1),
    "one line of json": lambda texts: json.dumps([{"text": text, "label": "L"} for text in texts]),
    "fasttext": lambda texts: "".join(f"__label__L {text}\n" for text in texts),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("echowell.data.source.HEAD_SIZE", 4096)
    monkeypatch.setattr("echowell.data.source.BLOCK_SIZE", 1000)
    monkeypatch.setattr("echowell.data.size_limits.LONGEST_CELL", 5000)


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "json"])
@quick
@given(st.lists(st.text('ab ,;"\n]{é', max_size=12).map(str.strip), min_size=1), st.integers(40, 90))
@pytest.mark.slow
def test_any_size_of_block_gives_the_rows_that_were_written(write, monkeypatch, kind, texts, size):
    monkeypatch.setattr("echowell.data.source.BLOCK_SIZE", size)
    texts = ["first", *texts]
    assert read_labelled_texts(write(WRITERS[kind](texts))).texts == texts


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(write, small_blocks, kind):
    peaks = []
    for rows in 2000, 8000:
        path = write(gzip.compress(WRITERS[kind]([f"text number {row:030}" for row in range(rows)]).encode()))
        tracemalloc.start()
        try:
            assert sum(len(piece.inputs) for piece in text_pieces(path, labelled=True)) == rows
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_pipe_is_read_only_as_far_as_needed(monkeypatch, small_blocks):
    pipe = io.BytesIO(delimited(["some text"] * 30_000).encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(pipe))
    data = Data("-")
    pieces = iter(data.read(data.suits()))
    first = next(pieces)
    assert pipe.tell() < 100_000
    assert len(first.inputs) + sum(len(piece.inputs) for piece in pieces) == 30_000


def test_pieces_hold_a_few_thousand_rows(write):
    assert [len(piece.inputs) for piece in text_pieces(write(delimited("a" * 9000)), labelled=True)] == [
        3000
    ] * 3


def test_one_warning_counts_the_rows_of_every_block(write, small_blocks):
    with pytest.warns(EchowellWarning, match=r"skipped \(1,000 lines: 4, 7, 10, 13, 16, \.\.\.\)") as caught:
        assert len(read_labelled_texts(write("text,label\n" + '"a\nb",x\nc,\n' * 1000)).texts) == 1000
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("kind", "fault", "line"),
    [("csv", "a,b,c\n", 502), ("csv", '"a,L\n', 502), ("jsonl", '{"text": a}\n', 501)],
)
def test_a_late_fault_is_placed_on_its_line(write, small_blocks, kind, fault, line):
    rows = WRITERS[kind](["some text"] * 500)
    with pytest.raises(EchowellError, match=f"line {line}: "):
        read_labelled_texts(write(rows + fault + rows))


def test_a_tsv_whose_first_quote_mark_comes_late(write, small_blocks):
    texts = ["plain"] * 500 + ['"Jaws" bites', '" opens'] + ["plain"] * 500 + ['closes "']
    assert read_labelled_texts(write("text\tlabel\n" + "\tL\n".join(texts) + "\tL\n")).texts == texts


def test_a_late_key_is_reported(write, small_blocks):
    with pytest.warns(EchowellWarning, match=r"keys that are not in the first rows .*\(line 101\)"):
        read_labelled_texts(write(WRITERS["jsonl"]("a" * 100) + '{"text": "b", "label": "L", "new": 1}'))


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("length", [5001, 50_000])
def test_the_limit_on_a_cell(write, small_blocks, kind, length):
    assert read_labelled_texts(write(WRITERS[kind](["a" * 4900] * 2))).texts == ["a" * 4900] * 2
    with pytest.raises(EchowellError, match="longer than the limit"):
        read_labelled_texts(write(WRITERS[kind](["a", "b" * length, "c" * 2000])))


def test_the_limits_on_size(write, monkeypatch):
    path = write(gzip.compress(delimited("a" * 50_000).encode()))
    monkeypatch.setattr("echowell.data.size_limits.LARGEST_WHOLE", 100_000)
    with pytest.raises(EchowellError, match="more than the limit"):
        read_source(File.at(path), Settings())
    monkeypatch.setattr("echowell.data.size_limits.FREE_EXPANSION", 100_000)
    with pytest.raises(EchowellError, match="200 times its size"):
        read_labelled_texts(path)


def test_an_interrupted_write_leaves_the_old_file(write):
    path = write("old")

    def interrupted():
        with open_atomically(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")
