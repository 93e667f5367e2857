"""Agreement with transformers and Model2Vec on models other than BERT, all tiny and random."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file

from echowell import load
from echowell.text.embeddings import open_embedding
from echowell.text.embeddings.subwords import StaticTable

TEXT, IDS, VOCABULARY = "the dog barks", [2, 5, 6, 12, 3], 20
SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 24}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 3, "num_heads": 2}
MARKS = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
FAMILIES = {
    "GPT2Model": {"n_embd": 16, "n_layer": 3, "n_head": 2},
    "ModernBertModel": SIZES,
    "T5Model": T5,
    "T5EncoderModel": T5,
}


@pytest.fixture
def folder(bert, tmp_path):
    """Holds only the tokenizer."""
    return shutil.copytree(bert, tmp_path / "model", ignore=shutil.ignore_patterns("config*", "model*"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_layer_is_that_hidden_state_in_a_model_with_a_final_norm(folder, family):
    import torch
    import transformers

    kind = getattr(transformers, family)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = kind(kind.config_class(vocab_size=VOCABULARY, **FAMILIES[family], **MARKS)).eval()
        model.save_pretrained(folder)
        model = getattr(model, "encoder", model)
        states = model(input_ids=torch.tensor([IDS]), output_hidden_states=True).hidden_states
        norm = next(
            getattr(model, name)
            for name in ("ln_f", "final_norm", "final_layer_norm")
            if hasattr(model, name)
        )
        normalised = norm(states[2])
    for layer in None, 3, 1, 2:
        encoder = open_embedding(folder, layer=layer)
        assert_allclose(encoder.embed([TEXT]).values, states[layer or 3][0], atol=1e-5)
    as_saved_by_0_1 = replace(encoder, skips_final_norm=False)
    assert_allclose(as_saved_by_0_1.embed([TEXT]).values, normalised[0], atol=1e-5)
    assert as_saved_by_0_1.cache_key() != encoder.cache_key()


def test_a_table_in_bfloat16(folder):
    import torch
    from safetensors.torch import save_file

    table = torch.tensor(np.random.default_rng(0).normal(size=(VOCABULARY, 6))).bfloat16()
    save_file({"model.embed_tokens.weight": table}, folder / "model.safetensors")
    (vectors,) = open_embedding(f"static:{folder}").embed([TEXT]).sequences()
    assert_array_equal(vectors, table.float()[IDS])


@pytest.mark.parametrize("parts", [["weights"], ["mapping"], ["weights", "mapping"]], ids="+".join)
def test_model2vec_maps_tokens_to_rows_and_weighs_them(folder, parts):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4 if "mapping" in parts else VOCABULARY, 6)).astype(np.float32)
    extra = {"weights": rng.random(VOCABULARY), "mapping": rng.integers(4, size=VOCABULARY)}
    save_file({"embeddings": table} | {part: extra[part] for part in parts}, folder / "model.safetensors")
    rows = extra["mapping"][IDS] if "mapping" in parts else IDS
    weights = extra["weights"][IDS, None] if "weights" in parts else 1
    (vectors,) = open_embedding(f"static:{folder}").embed([TEXT]).sequences()
    assert_allclose(vectors, table[rows] * weights, rtol=1e-6)


def test_a_table_saved_without_its_weights_stays_so(folder):
    table = np.random.default_rng(0).normal(size=(VOCABULARY, 6)).astype(np.float32)
    save_file({"embeddings": table}, folder / "model.safetensors")
    unweighted = open_embedding(f"static:{folder}").digest
    save_file({"embeddings": table, "weights": np.full(VOCABULARY, 2.0)}, folder / "model.safetensors")
    (vectors,) = StaticTable(str(folder), None, unweighted, 6).embed([TEXT]).sequences()
    assert_array_equal(vectors, table[IDS])


@pytest.fixture
def e5(bert, tmp_path):
    return shutil.copytree(bert, tmp_path / "e5-small-v2")


def test_e5_reads_its_prefix_at_the_start_of_every_window(bert, e5):
    plain, prefixed, half = open_embedding(bert), open_embedding(e5), "the dog barks and " * 2
    assert plain.prefix == ""
    assert_array_equal(prefixed.embed([TEXT], 2).values, plain.embed(["query: the dog"]).values)
    assert_allclose(prefixed.embed([2 * half]).values, plain.embed([f"query: {half}"] * 2).values, atol=1e-5)
    assert prefixed.starts(TEXT, None).tolist() == [-1, -1, -1, 0, 4, 8, -1]


def test_the_prefix_is_saved_and_explanations_add_up_with_it(small, e5, tmp_path):
    texts = [TEXT, "warm soup", "a cat barks", "cold rain and soup " * 6]
    model = small(embedding=str(e5)).fit(texts, [0, 1, 0, 1])
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    for text, score in zip(texts, model.decision_function(texts), strict=True):
        words, parts = zip(*loaded.explain(text, 1), strict=True)
        assert list(words) == text.split()
        assert sum(parts) == pytest.approx(score, abs=1e-4)
