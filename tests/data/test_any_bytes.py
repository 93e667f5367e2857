"""Whatever a file holds, a reader gives a sound result or raises echowell's own error."""

import gzip
import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reading import (
    holds_cases,
    read_cases,
    read_labelled_texts,
    read_series,
    text_pieces,
)

from echowell.errors import EchowellError

SAMPLES = [
    b'text,label\n"a, b",x\nc,y\nd,x\n',
    b"NUM:dist How far ?\nHUM:desc Who ?\n",
    b"@classLabel true a b\n@data\n1,?,3:4,5,6:a\n1,2:3,4:b\n",
    b"1\t0.5\t1.5\n2\t2.5\tNaN\n",
    b"date;a;b\n30.01.2024;1,5;1.000\n31.01.2024;2;7\n01.02.2024;;8\n",
    b"date,a\n2024-01-01T01:00+01:00,1\n2024-01-01T03:00+02:00,2\n",
    b"Year,Month,a\n2023,11,1\n2023,12,2\n2024,1,3\n",
    b"x\n1,5\n2\n",
    b'{"text": "a", "label": ["x", 1]}\n{"text": "\\ud800", "label": null}\n',
    b'[{"text": "a", "label": 1.0},\n "b"]',
    b'{"text": {"0": "a"}, "label": {"0": "x"}}',
    b"__label__x __label__y a\nb __label__x\n",
    b'text\tlabel\n"a\nb"\tx\nc"\ty\n',
    gzip.compress(b"text,label\na,x\n", mtime=0),
]
PIECES = [
    *(bytes([byte]) for byte in b'\n\r\t ,;|:"?@[]{}-.019eq\0\xff'),
    *(
        b"",
        b'""',
        b"\xff\xfe",
        b"\x1f\x8b",
        b"\xc2\xb2",
        b"sep=;\n",
        b"NaN",
        b"e308",
        b"9999",
        b"0001",
        b"Total",
    ),
]


EDITS = st.lists(
    st.tuples(
        st.floats(0, 1), st.sampled_from([0, 1, 4, 100]), st.sampled_from(PIECES) | st.binary(max_size=3)
    ),
    min_size=1,
    max_size=4,
)
quick = settings(
    max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
pytestmark = pytest.mark.filterwarnings("ignore::echowell.errors.EchowellWarning")


def damaged(sample, edits):
    data = bytearray(sample)
    for place, length, piece in edits:
        start = round(place * len(data))
        data[start : start + length] = piece
    return bytes(data)


def read_every_way(path):
    with suppress(EchowellError):
        holds_cases(path)
    with suppress(EchowellError):
        for piece in text_pieces(path):
            assert {len(column) for column in piece.table.columns} == {len(piece.inputs)}
            "".join(piece.inputs).encode()
    with suppress(EchowellError):
        data = read_labelled_texts(path)
        assert 0 < len(data.texts) == len(data.labels)
        assert "" not in data.labels
    with suppress(EchowellError):
        assert not any(np.isinf(sequence).any() for sequence in read_cases(path, labelled=False).inputs)
    for input_columns in ([], ["2"]):
        with suppress(EchowellError):
            assert not np.isinf(read_series(path, input_column=input_columns).values).any()


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
@quick
@given(EDITS, st.sampled_from([8, 1000]))
@pytest.mark.slow
def test_damaged_files(write, monkeypatch, sample, edits, block_size):
    monkeypatch.setattr("echowell.data.source.BLOCK_SIZE", block_size)
    read_every_way(write(damaged(sample, edits)))


@pytest.mark.parametrize("name", ["data.txt", "data.csv", "data.json"])
@quick
@given(st.binary() | st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_any_bytes(write, name, content):
    read_every_way(write(content, name))


@pytest.fixture(scope="module", params=["to_parquet", "to_excel"])
def container(request):
    frame, file = pytest.importorskip("pandas").DataFrame({"text": ["a", "b"], "label": [1, 2]}), io.BytesIO()
    getattr(frame, request.param)(file)
    return file.getvalue()


@quick
@given(st.floats(0, 1), st.binary(min_size=1, max_size=3))
def test_damaged_parquet_and_workbooks(write, container, place, piece):
    read_every_way(write(damaged(container, [(place, len(piece), piece)])))
