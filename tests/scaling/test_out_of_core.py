import errno
import io
import tracemalloc

import pytest
from numpy.testing import assert_allclose

from echowell import EchowellError


# Up to 2,000 rows are kept as they are, and more become statistics.
@pytest.mark.parametrize("rows", [90, 2700])
def test_files_patterns_and_iterators_give_the_fit_in_memory(
    fixed, corpus, write_csv, shard_rows, assert_same, rows
):
    texts, labels = corpus(rows)
    expected = fixed().fit(texts, labels)
    whole = write_csv("whole.csv", texts, labels)
    parts = [write_csv(f"part{start}.csv", texts[start::2], labels[start::2]) for start in (0, 1)]
    shard_rows(rows // 7)
    for given in (
        [str(whole)],
        [str(whole.with_name("part*.csv"))],
        [parts],
        [zip(texts, labels, strict=True)],
        [iter(texts), iter(labels)],
    ):
        assert_same(fixed().fit(*given), expected)


def test_ngrams_and_an_automatic_ridge_from_a_file(fixed, corpus, write_csv, shard_rows, assert_same):
    texts, labels = corpus(2300)
    expected = fixed(ngrams=True, ridge="auto").fit(texts, labels)
    shard_rows(500)
    model = fixed(ngrams=True, ridge="auto").fit(write_csv("data.csv", texts, labels))
    assert model.ngram_share_ > 0
    assert_same(model, expected, tolerance=5e-3)


def test_scoring_and_predicting_from_files_and_iterators(fixed, corpus, write_csv, shard_rows):
    model, (texts, labels) = fixed().fit(*corpus(200)), corpus(100, seed=1)
    probabilities, predicted = model.predict_proba(texts), model.predict(texts)
    path = write_csv("data.csv", texts, labels)
    shard_rows(30)
    for given in path, iter(texts):
        assert_allclose(model.predict_proba(given), probabilities, atol=1e-5)
    assert model.score(path) == model.score(iter(texts), iter(labels)) == (predicted == labels).mean()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(fixed, shard_rows):
    def peak(rows):
        tracemalloc.start()
        try:
            fixed().fit((f"{row} {'long' * 250}", row % 2) for row in range(rows))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    shard_rows(350)
    fixed().fit(["a", "b"], [0, 1])  # Compiling takes memory too.
    assert peak(7000) < 1.1 * peak(2800)


def test_no_room_to_set_the_data_aside(fixed, corpus, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: Full())
    with pytest.raises(EchowellError, match=r"set TMPDIR.*No space left"):
        fixed().fit(zip(*corpus(10), strict=True))
