import hashlib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError
from echowell.text.embeddings import open_embedding
from echowell.text.embeddings.hub import fetch
from echowell.text.embeddings.onnx_encoder import FILES
from echowell.text.embeddings.words import HashEmbedding, split


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't  STOP!", ["don", "'", "t", "stop", "!"]),
        ("don\u2019t \u201cgo\u201d \u2014", ["don", "'", "t", '"', "go", '"', "-"]),
        ("Cafe\u0301 \uff21\uff22", ["café", "ab"]),
        ("中文ok हिन्दी", ["中", "文", "ok", "हिन्दी"]),
        (" \n", []),
    ],
)
def test_hash_tokens(text, tokens):
    assert split(text) == tokens
    assert HashEmbedding().embed([text]).steps == 1 + len(tokens)


def test_a_hash_vector_is_the_bits_of_the_words_digest():
    bits = f"{int(hashlib.shake_128(b'dog').hexdigest(32), 16):0256b}"
    _, vectors = HashEmbedding().embed(["cat", "the dog"]).sequences()
    assert vectors[2].tolist() == [1 if bit == "1" else -1 for bit in bits]


def test_the_encoder_gives_what_onnx_runtime_does_on_the_tokenizers_own_output(minilm):
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    _, tokenizer_file, model_file = (str(fetch(minilm.name, name, minilm.revision)) for name in FILES)
    tokenizer, session = Tokenizer.from_file(tokenizer_file), InferenceSession(model_file)
    tokenizer.no_padding()
    texts = ["How far is Aspen?", "", "Who wrote Hamlet today?", "unbelievably"]
    for text, vectors in zip(texts, minilm.embed(texts).sequences(), strict=True):
        ids = np.array([tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        assert_allclose(vectors, session.run(None, feed)[0][0], atol=1e-4)


def test_a_long_text_is_read_to_its_end_in_windows(minilm):
    encoder = replace(minilm, window=5)
    (whole,) = encoder.embed(["one two three four five six"]).sequences()
    assert_allclose(whole, encoder.embed(["one two three", "four five six"]).values, atol=1e-4)


def test_an_encoder_in_a_folder(minilm, tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in FILES:
        (tmp_path / name).symlink_to(fetch(minilm.name, name, minilm.revision))
    assert_array_equal(open_embedding(tmp_path).embed(["hello"]).values, minilm.embed(["hello"]).values)


def test_an_encoder_that_changed_since_training_is_refused(minilm):
    with pytest.raises(EchowellError, match="has changed since training"):
        replace(minilm, digest="0").embed(["hello"])


def test_a_folder_that_is_no_encoder(tmp_path):
    with pytest.raises(EchowellError, match=r"has no config\.json"):
        open_embedding(tmp_path)
    (tmp_path / "onnx").mkdir()
    for name in FILES:
        (tmp_path / name).write_text("{}")
    with pytest.raises(EchowellError, match="not a usable ONNX text encoder"):
        open_embedding(tmp_path)


def test_an_export_that_gives_logits_is_refused(tmp_path, monkeypatch):
    session = SimpleNamespace(get_outputs=lambda: [SimpleNamespace(name="logits")])
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda *_, **__: session)
    (tmp_path / "onnx").mkdir()
    for name in FILES:
        (tmp_path / name).write_text("{}")
    with pytest.raises(EchowellError, match="logits, not vectors; set layer"):
        open_embedding(tmp_path)


@pytest.mark.parametrize("name", [None, 3, "", "not a/model/id"], ids=range(4))
def test_a_name_that_is_no_embedding(name):
    with pytest.raises(EchowellError, match=r"embedding must be .*'hash', a Hugging Face id or a folder"):
        open_embedding(name)
