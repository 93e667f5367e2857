import codecs
import gzip
import os
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from echowell import EchowellError, load
from echowell.text.embeddings import hub, open_embedding, words
from echowell.text.embeddings.words import read_vectors

WORDS = ["the", "café", "Bill", "bill", "2024", ",", "a\u00a0b", "the"]
TABLE = np.random.default_rng(0).normal(size=(8, 3)).astype("<f4")
HEADER = b"8 3\n"


def as_text(gap=" ", end="\n"):
    rows = zip(WORDS, TABLE.tolist(), strict=True)
    return "".join(gap.join([word, *map(str, row)]) + end for word, row in rows).encode()


def as_binary(end=b"", table=TABLE):
    rows = zip(WORDS, table, strict=True)
    return HEADER + b"".join(word.encode() + b" " + row.tobytes() + end for word, row in rows)


FORMS = {
    "glove": as_text(),
    "fasttext": HEADER + as_text(end=" \n"),
    "word2vec": HEADER + as_text()[:-1],
    "tabs": HEADER + as_text("\t"),
    "windows": codecs.BOM_UTF8 + b"8 3\r\n" + as_text(end="\r\n") + b"\r\n",
    "binary": as_binary(),
    "binary with lines": as_binary(b"\n"),
}


@pytest.fixture
def write(tmp_path):
    def write(data):
        (tmp_path / "vectors.txt").write_bytes(data)
        return tmp_path / "vectors.txt"

    return write


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(write, form, pack):
    embedding = open_embedding(write(pack(FORMS[form])))
    words, empty = embedding.embed(["The cafe\u0301, Bill BILL 2024 zebra", ""]).sequences()
    assert_array_equal(words, [*TABLE[[0, 1, 5, 2, 3, 4]], [0, 0, 0]])
    assert_array_equal(empty, [[0, 0, 0]])
    assert_array_equal(embedding.embed(["bill the bill"], max_tokens=2).sequences()[0], TABLE[[3, 0]])


def test_words_that_hold_spaces(write):
    entries = read_vectors(write(b"a 1 2\n. . . 3 4\nat x@y.z 5 6\n"))
    assert [(word, *vector) for word, vector in entries] == [
        (b"a", 1, 2),
        (b". . .", 3, 4),
        (b"at x@y.z", 5, 6),
    ]


@pytest.mark.parametrize("first", [b"\n\0\0?", b"1\n\0?", b"  \0?", b"1234"])
def test_a_binary_vector_whose_bytes_begin_like_text(write, first):
    table = TABLE.copy()
    table[0, 0] = np.frombuffer(first, "<f4")[0]
    assert_array_equal([vector for _, vector in read_vectors(write(as_binary(table=table)))], table)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a 1 2 3\nb 1 2\n", "line 2 is not a word and 3 numbers"),
        (b"a 1 2\n\nb 1 2 3\n", "line 3 is not a word and 2 numbers"),
        (b"2 3\na 1 2\nb 1 2 3\n", "line 2 is not a word and 3 numbers"),
        (b"a 1 2\nb 1 nan\n", "the vector of 'b' is not finite"),
        (b"a 1 2\nb 1 1e99\n", "the vector of 'b' is not finite"),
        (b"a 0,5 0,25\n", "line 1 is not"),
        (b"9 3\n" + as_text(), "promises 9 words, and it has 8"),
        (HEADER, "promises 8 words, and it has 0"),
        (b"0 3\n", "its first line is neither"),
        (as_binary()[:-1], "promises 8 words, and it has 7"),
        (as_binary(table=TABLE * np.inf), "the vector of 'the' is not finite"),
        (gzip.compress(as_text(), mtime=0)[:-12], "is not a whole file"),
        (b"", "its first line is neither"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", r"fastText \(\.vec\)"),
        (b"PK\x03\x04\0 \xff\n", "plain or gzipped"),
        (as_text().decode().encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_leaves_nothing(write, data, message, tmp_path, monkeypatch):
    monkeypatch.setenv("ECHOWELL_CACHE", str(tmp_path / "cache"))
    with pytest.raises(EchowellError, match=rf"vectors\.txt.*{message}"):
        open_embedding(write(data))
    assert not list(tmp_path.glob("cache/vectors/*"))


@settings(deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from([b"", gzip.compress(as_binary(), mtime=0), *FORMS.values()]),
    st.integers(0, 150),
    st.binary(max_size=30),
    st.booleans(),
)
def test_any_bytes_give_vectors_or_an_error(write, data, place, noise, cut):
    with suppress(EchowellError):
        found = [row for _, row in read_vectors(write(data[:place] + noise + data[place + 1 :] * (not cut)))]
        assert np.isfinite(np.stack(found)).all()


def test_a_file_is_converted_once_and_a_damaged_conversion_is_named(write, tmp_path, monkeypatch):
    monkeypatch.setenv("ECHOWELL_CACHE", str(tmp_path / "cache"))
    path, reads = write(as_text()), []
    monkeypatch.setattr(words, "read_vectors", lambda path: reads.append(path) or read_vectors(path))

    def check(count):
        hub._loaded.cache_clear()
        assert_array_equal(open_embedding(path).embed(["bill"]).values, TABLE[[3]])
        assert len(reads) == count
        (folder,) = tmp_path.glob("cache/vectors/*")
        return folder

    check(1)
    check(1)
    os.utime(path, (0, 0))
    os.truncate((folder := check(2)) / "vectors", 8 * 2 * 4)
    with pytest.raises(EchowellError, match=f"damaged, so delete .*{folder.name}"):
        check(2)
    shutil.rmtree(folder)
    check(3)


def test_a_saved_model_whose_vectors_changed_or_went(small, glove, tmp_path, monkeypatch):
    texts = ["the dog", "warm soup"]
    monkeypatch.chdir(tmp_path)
    small(embedding=glove.name, ngrams=False).fit(texts, [0, 1]).save(tmp_path / "model")
    monkeypatch.chdir(tmp_path.parent)
    model, kept = load(tmp_path / "model"), shutil.copy(glove, tmp_path / "kept")
    glove.write_text(glove.read_text().replace("dog", "doge"))
    with pytest.raises(EchowellError, match=r"glove\.txt has changed since training"):
        model.predict(texts)
    glove.unlink()
    with pytest.raises(EchowellError, match=r"glove\.txt has gone since training"):
        model.predict(texts)
    with pytest.raises(EchowellError, match="there is no file of word vectors"):
        open_embedding(glove)
    shutil.copy(kept, glove)
    assert model.predict(texts).tolist() == [0, 1]


def test_an_unwritable_cache_is_named(glove, monkeypatch):
    monkeypatch.setenv("ECHOWELL_CACHE", str(glove / "cache"))  # Not even root can write inside a file.
    with pytest.raises(EchowellError, match=r"cannot write to the cache .*cache.*: set ECHOWELL_CACHE"):
        open_embedding(glove)
