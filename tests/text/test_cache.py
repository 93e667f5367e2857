import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, EchowellWarning, embedding_cache
from echowell.runtime import devices
from echowell.text.embeddings import open_embedding, torch_encoder
from echowell.text.embeddings.cache import Cache
from echowell.text.embeddings.onnx_encoder import OnnxEncoder
from echowell.text.embeddings.torch_encoder import TorchEncoder

TEXTS = ["the dog barks", "", "warm soup", "the dog barks", "rain and " * 10]
# Each window takes 40,000 bytes.
WIDTH = 10_000


@pytest.fixture
def encoded(monkeypatch):
    """Every window that the PyTorch encoder is given."""
    seen, encode = [], torch_encoder._Runtime.encode
    monkeypatch.setattr(
        torch_encoder._Runtime, "encode", lambda self, windows: seen.extend(windows) or encode(self, windows)
    )
    return seen


def missed(cache, numbers):
    """The numbers that were not in the cache, once all have been checked."""
    made = []

    def encode(windows):
        made.extend(int(window[0]) for window in windows)
        return [np.full((1, WIDTH), window[0], np.float32) for window in windows]

    found = cache.encoded("encoder", [np.array([number]) for number in numbers], encode)
    assert_array_equal(np.vstack(found), np.outer(numbers, np.ones(WIDTH)))
    return made


def test_the_next_reservoir_does_not_run_the_encoder(small, bert, encoded, tmp_path):
    def scores(seed):
        model = small(embedding=str(bert), ngrams=False, ridge=1.0, random_state=seed)
        return model.fit(TEXTS, [0, 1, 1, 0, 1]).decision_function(TEXTS)

    expected = scores(1)
    with embedding_cache(tmp_path / "new" / "folder"):
        scores(0)
        encoded.clear()
        assert_allclose(scores(1), expected, atol=1e-5)
        assert not encoded
    scores(1)
    assert encoded


def test_encoders_and_cuts_do_not_mix(bert, make_bert, tmp_path):
    import torch

    encoders = [open_embedding(make_bert(tmp_path / "other", seed=1)), open_embedding(bert, layer=1)]
    cases = [*((each, None) for each in encoders), (open_embedding(bert), None), (open_embedding(bert), 2)]
    expected = [encoder.embed(TEXTS, cut).values for encoder, cut in cases]
    with embedding_cache(tmp_path):
        for (encoder, cut), values in 2 * list(zip(cases, expected, strict=True)):
            assert_allclose(encoder.embed(TEXTS, cut).values, values, atol=1e-5)
    with embedding_cache(tmp_path / "device"), devices.using(torch.device("cpu")):
        assert_allclose(open_embedding(bert).embed(TEXTS).values, expected[2], atol=1e-5)


def test_the_longest_unused_go_and_the_file_keeps_to_its_size(tmp_path):
    cache = Cache(tmp_path / "file", 165_000)
    assert [missed(cache, [number]) for number in (1, 2, 3, 1, 4)] == [[1], [2], [3], [], [4]]
    assert missed(cache, [1, 2, 3, 4]) == [2]
    missed(cache, range(10, 30))
    assert cache.path.stat().st_size <= 165_000
    missed(Cache(cache.path, 90_000), [5])
    assert cache.path.stat().st_size <= 90_000


def test_damage_costs_only_time(tmp_path):
    cache = Cache(tmp_path / "file", 10**6)
    missed(cache, [1, 2])
    cache.path.write_bytes(cache.path.read_bytes().replace(np.float32(2).tobytes() * 8, bytes(32), 1))
    assert [missed(cache, [1, 2]), missed(cache, [1, 2])] == [[2], []]
    for damaged in cache.path.read_bytes()[:9000], b"not a database" * 99:
        cache.path.write_bytes(damaged)
        with pytest.warns(EchowellWarning, match="the embedding cache .* was not used"):
            assert missed(cache, [1, 2]) == [1, 2]


def test_two_processes_share_it(tmp_path):
    script = """
        import pathlib, sys, numpy as np
        from echowell.text.embeddings.cache import Cache

        cache = Cache(pathlib.Path(sys.argv[1]), 500_000)
        print(flush=True)
        input()
        for numbers in np.random.default_rng(int(sys.argv[2])).integers(20, size=(25, 3, 1)):
            found = cache.encoded("encoder", numbers, lambda new: [np.full((1, 10**4), n, "f4") for n in new])
            assert (np.vstack(found) == numbers).all()
    """
    command = [sys.executable, "-Werror::UserWarning", "-c", textwrap.dedent(script), tmp_path / "file"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "0"], **pipes) as one, subprocess.Popen([*command, "1"], **pipes) as two:
        for process in one, two:
            process.stdout.readline()
        for process in one, two:
            process.stdin.write(b"\n")
            process.stdin.close()
    assert (one.returncode, two.returncode) == (0, 0)
    assert len(missed(Cache(tmp_path / "file", 500_000), range(20))) < 20


def test_a_place_or_size_that_will_not_do(tmp_path):
    (tmp_path / "file").touch()
    for folder, size, message in (
        ("file", 1, "it is a file"),
        ("file/in", 1, "give a folder"),
        ("a", 0, "gigabytes"),
    ):
        with pytest.raises(EchowellError, match=message), embedding_cache(tmp_path / folder, size):
            pass


def test_the_keys_are_those_that_version_0_1_wrote(bert):
    assert TorchEncoder("tiny/bert", "abc", "abc", 16, 512, None, "float32").cache_key() == (
        "TorchEncoder(name='tiny/bert', revision='abc', digest='abc', width=16, window=512, layer=None, "
        "precision='float32')"
    )
    assert OnnxEncoder("/a/it's", None, "d1", 384, 256).cache_key() == (
        "OnnxEncoder(name=\"/a/it's\", revision=None, digest='d1', width=384, window=256)"
    )
    assert open_embedding(bert, layer=2).cache_key().endswith("window=16, layer=2, precision='float32')")
