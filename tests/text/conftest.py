import numpy as np
import pytest

from echowell import Reservoir, TextClassifier

WORDS = ["the", "dog", "cat", "rain", "soup", "warm", "cold", "barks", "a", "and", "is", "##s", ".", ",", "!"]


@pytest.fixture(scope="session")
def make_bert():
    """Writes a BERT of three layers with random weights and a window of 16 tokens."""

    def make(folder, seed=0):
        torch = pytest.importorskip("torch")
        from transformers import BertConfig, BertModel, BertTokenizer

        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
        sizes = {"hidden_size": 16, "intermediate_size": 24, "max_position_embeddings": 16}
        config = BertConfig(
            vocab_size=len(tokens), num_hidden_layers=3, num_attention_heads=2, initializer_range=0.3, **sizes
        )
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            BertModel(config).save_pretrained(folder)
        BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def bert(make_bert, tmp_path_factory):
    return make_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def glove(tmp_path):
    rows = np.random.default_rng(0).normal(size=(len(WORDS), 8))
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(WORDS, rows, strict=True))
    (tmp_path / "glove.txt").write_text("\n".join(lines))
    return tmp_path / "glove.txt"


@pytest.fixture(scope="session")
def small():
    """A classifier that needs no download."""

    def make(**settings):
        usual = {"embedding": "hash", "reservoir": Reservoir(30), "pooling": "mean", "random_state": 0}
        return TextClassifier(**usual | settings)

    return make


@pytest.fixture(scope="session")
def topics():
    """Texts of eight common words and one of the three words of their class."""

    def make(rows, classes="abc", seed=0):
        rng, labels = np.random.default_rng(seed), [classes[row % len(classes)] for row in range(rows)]
        words = [
            [f"{label}{rng.integers(3)}", *(f"w{n}" for n in rng.integers(30, size=8))] for label in labels
        ]
        return [" ".join(rng.permutation(own)) for own in words], labels

    return make
