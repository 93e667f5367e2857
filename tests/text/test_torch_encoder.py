"""The PyTorch encoder and static tables, on a tiny BERT with random weights."""

import json
import shutil
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, EchowellWarning, load
from echowell.runtime import devices
from echowell.text.embeddings import open_embedding

TEXTS = ["the dog barks", "", "Cats and dogs, and a cold soup!", "rain is warm", "zebra"]
LABELS = [0, 1, 0, 1, 1]


def theirs(folder, text, layer=-1):
    from transformers import AutoModel, AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    states = AutoModel.from_pretrained(folder)(**inputs, output_hidden_states=True).hidden_states
    return states[layer][0].detach().numpy()


def change_weights(folder, change):
    from safetensors.numpy import load_file, save_file

    save_file(change(load_file(folder / "model.safetensors")), folder / "new")
    (folder / "new").replace(folder / "model.safetensors")


@pytest.fixture
def folder(bert, tmp_path):
    return shutil.copytree(bert, tmp_path / "bert")


@pytest.mark.parametrize("layer", [None, 1, 2])
def test_the_vectors_are_those_of_transformers(bert, layer, capfd):
    capfd.readouterr()
    ours = open_embedding(bert, layer=layer).embed(TEXTS).sequences()
    assert capfd.readouterr() == ("", "")
    for text, vectors in zip(TEXTS, ours, strict=True):
        assert_allclose(vectors, theirs(bert, text, layer or -1), atol=1e-5)


def test_the_layers_above_are_not_needed_and_no_weight_is_made_up(bert, folder):
    change_weights(
        folder, lambda weights: {k: v for k, v in weights.items() if ".2." not in k and "pooler" not in k}
    )
    assert_allclose(
        open_embedding(folder, layer=2).embed(TEXTS[:1]).values, theirs(bert, TEXTS[0], 2), atol=1e-5
    )
    with pytest.raises(EchowellError, match=r"lack 16 of its weights, such as encoder\.layer\.2"):
        open_embedding(folder)


@pytest.mark.parametrize(
    "setting", [{"layer": 4}, {"layer": 0}, {"layer": 1.5}, {"precision": "int4"}], ids=str
)
def test_a_setting_that_the_encoder_cannot_have(bert, setting):
    with pytest.raises(EchowellError, match=f"{next(iter(setting))} must be"):
        open_embedding(bert, **setting)


def test_the_layer_and_precision_are_saved(small, bert, tmp_path):
    exact = small(embedding=str(bert), layer=2, ngrams=False, ridge=1.0).fit(TEXTS, LABELS)
    model = small(embedding=bert, layer=2, ngrams=False, ridge=1.0, precision="bfloat16").fit(TEXTS, LABELS)
    model.save(tmp_path / "model")
    loaded, scores = load(tmp_path / "model"), model.decision_function(TEXTS)
    assert (loaded.layer, loaded.precision) == (2, "bfloat16")
    assert_array_equal(loaded.decision_function(TEXTS), scores)
    assert 1e-6 < np.abs(scores - exact.decision_function(TEXTS)).max() < 0.05


def test_a_long_text_is_read_in_even_windows_unless_it_is_cut(bert):
    encoder, halves = open_embedding(bert), ["the dog barks and " * 2, "a cold soup is warm rain and"]
    expected = np.vstack([theirs(bert, half) for half in halves])
    assert_allclose(encoder.embed(["".join(halves)]).values, expected, atol=1e-5)
    assert_allclose(encoder.embed(["".join(halves)], 3).values, theirs(bert, "the dog barks"), atol=1e-5)
    assert encoder.embed(["dog " * 14, "dog " * 15]).lengths.tolist() == [16, 19]


def test_the_window_leaves_out_the_positions_that_roberta_skips(folder):
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "roberta", "pad_token_id": 1}
    (folder / "config.json").write_text(json.dumps(config))
    assert open_embedding(folder).embed(["dog " * 12, "dog " * 14]).lengths.tolist() == [14, 18]


def test_padding_on_a_device_and_batches_that_do_not_fit_change_nothing(bert, monkeypatch):
    import torch
    from transformers import BertModel

    expected, forward, shapes = open_embedding(bert).embed(TEXTS), BertModel.forward, []

    def cramped(self, input_ids, **rest):
        shapes.append(tuple(input_ids.shape))
        if len(input_ids) > room:
            raise torch.OutOfMemoryError
        return forward(self, input_ids=input_ids, **rest)

    with devices.using(torch.device("cpu")):
        encoder = open_embedding(bert)
        monkeypatch.setattr(BertModel, "forward", cramped)
        for room in 5, 2:  # noqa: B007
            batch = encoder.embed(TEXTS)
            assert_array_equal(batch.offsets, expected.offsets)
            assert_allclose(batch.values.numpy(), expected.values, atol=1e-5)
        assert shapes[0] == (5, expected.lengths.max())
        room = 0
        with pytest.raises(EchowellError, match="no memory left for the encoder"):
            encoder.embed(TEXTS)


def test_an_export_of_a_models_head_is_passed_over(bert, folder):
    config = json.loads((folder / "config.json").read_text()) | {
        "architectures": ["BertForTokenClassification"]
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    (folder / "onnx").mkdir()
    (folder / "onnx" / "model.onnx").write_bytes(b"logits")
    assert_allclose(open_embedding(folder).embed(TEXTS[:1]).values, theirs(bert, TEXTS[0]), atol=1e-5)


def test_a_static_table_is_the_models_own_and_needs_no_torch(bert, monkeypatch):
    from transformers import AutoModel, AutoTokenizer

    table = AutoModel.from_pretrained(bert).get_input_embeddings().weight.detach().numpy()
    texts = [*TEXTS, "dog " * 40]
    rows = AutoTokenizer.from_pretrained(bert)(texts).input_ids
    monkeypatch.setitem(sys.modules, "torch", None)
    embedding = open_embedding(f"static:{bert}")
    for ids, vectors in zip(rows, embedding.embed(texts).sequences(), strict=True):
        assert_array_equal(vectors, table[ids])
    assert embedding.embed(texts, 1).lengths.tolist() == [3, 2, 3, 3, 3, 3]


@pytest.mark.parametrize("prefix", ["", "static:"])
def test_a_saved_model_whose_embedding_changed_or_went(small, folder, prefix, tmp_path):
    small(embedding=f"{prefix}{folder}", ngrams=False).fit(TEXTS, LABELS).save(tmp_path / "model")
    model = load(tmp_path / "model")
    expected = model.predict_proba(TEXTS)
    change_weights(folder, lambda weights: {name: -array for name, array in weights.items()})
    with pytest.raises(EchowellError, match="bert has changed since training"):
        model.predict(TEXTS)
    change_weights(folder, lambda weights: {name: -array for name, array in weights.items()})
    if prefix:
        assert_array_equal(model.predict_proba(TEXTS), expected)
    shutil.rmtree(folder)
    with pytest.raises(EchowellError, match="bert does not exist: restore it"):
        load(tmp_path / "model").predict(TEXTS)


@pytest.mark.parametrize("prefix", ["", "static:"])
@pytest.mark.parametrize("fault", ["no weights", "cut short", "other weights", "no tokenizer"])
def test_a_folder_with_a_fault(folder, prefix, fault):
    weights = folder / "model.safetensors"
    if fault == "cut short":
        weights.write_bytes(weights.read_bytes()[:-9])
    elif fault == "other weights":
        change_weights(folder, lambda _: {"other": np.zeros(3)})
    else:
        for path in [weights] if fault == "no weights" else list(folder.glob("tokenizer*")):
            path.unlink()
    with pytest.raises(EchowellError, match=f"the embedding.*{folder.name}"):
        open_embedding(f"{prefix}{folder}")


@pytest.mark.parametrize("layer", [None, 1])
def test_the_missing_extra_is_named(folder, layer, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(EchowellError, match="extra 'torch'"):
        open_embedding(folder, layer=layer)


@pytest.mark.parametrize("kind", ["glove", "minilm"])
def test_a_warning_when_most_words_are_unknown(small, kind, request):
    found = request.getfixturevalue(kind)
    model = small(embedding=found.name if kind == "minilm" else str(found), ngrams=False)
    model.fit(["the dog barks, 123 456 789!", "warm soup"], [0, 1])
    with pytest.warns(EchowellWarning, match="words are unknown.*multilingual") as caught:
        model.fit(["Посылка пришла поздно", "我的包裹迟到了两个星期"], [0, 1])
    assert caught[0].filename == __file__
