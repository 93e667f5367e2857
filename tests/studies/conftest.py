import pytest


@pytest.fixture(scope="session")
def toy_bert(tmp_path_factory):
    """The folder of a small BERT with random weights, which knows the words of the toy data sets."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("bert")
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "the",
        "a",
        "one",
        "film",
        "is",
        "not",
        "very",
        "good",
        "bad",
    ]
    transformers.BertTokenizer(vocab={token: place for place, token in enumerate(tokens)}).save_pretrained(
        folder
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(
            folder
        )
    return folder
