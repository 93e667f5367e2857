import numpy as np
import pytest

from echowell import EchowellError, Reservoir
from echowell.engine import POOLINGS
from echowell.text.embeddings import words

TEXTS = ["the dog barks", "a cat is warm", "the soup is cold", "warm soup!", "rain and rain", "a cold rain."]
LABELS = ["pet", "pet", "food", "food", "sky", "sky"]
ODD = [
    *("", " \n", "dog", "  The DOGS, the dog and the unheard-of soup! ", "the cold dog is warm. " * 9),
    *(
        "cafe\u0301 ﬁne ½ ™ İß",
        "👩‍🎨 dog\ud800 \0",
        "中文dog हिन्दी",
        "\u00a8 dog \u2026",
        "\u200b",
        "\u1100\u1161 ｶﾞ ≠ =\u0338",
    ),
]


def check_sums(model):
    scores = model.decision_function(ODD)
    by_label = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    for text, row in zip(ODD, by_label, strict=True):
        for label, score in (None, row.max()), (model.classes_[0], row[0]):
            tokens, parts = zip(*model.explain(text, label), strict=True)
            assert "".join(tokens) == "".join(text.split())
            assert sum(parts) == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        *({"pooling": pooling, "ngrams": False} for pooling in POOLINGS),
        {"pooling": ["last", "mean", "max"], "bidirectional": True},
        {
            "reservoir": [Reservoir(9, leak_rate=0.2), Reservoir(7, leak_rate=0.9)],
            "pooling": ["mean", "last"],
        },
        {"reservoir": Reservoir(4, leak_rate=[0.01, 0.3, 0.7, 1], noise=0.1), "max_tokens": 3},
        {"reservoir": "passthrough", "bidirectional": True, "updatable": True},
    ],
    ids=lambda settings: "-".join(map(str, [*settings, settings.get("pooling")])),
)
def test_the_parts_add_up_to_the_score(small, settings):
    check_sums(small(ridge=0.1, **settings).fit(TEXTS, LABELS))


@pytest.mark.parametrize(
    "labels", [[0, 0, 0, 1, 1, 1], [{0}, {0, 1}, {1}, set(), {1}, {0}]], ids=["binary", "sets"]
)
def test_they_add_up_for_two_labels(small, labels):
    check_sums(small().fit(TEXTS, labels))


@pytest.mark.parametrize(
    ("kind", "max_tokens"), [("bert", 20), ("static", None), ("static", 3), ("glove", 3)]
)
@pytest.mark.slow
def test_they_add_up_with_each_kind_of_embedding(small, kind, max_tokens, request):
    found = request.getfixturevalue("bert" if kind == "static" else kind)
    name = f"static:{found}" if kind == "static" else str(found)
    check_sums(small(embedding=name, max_tokens=max_tokens, ridge=0.1).fit(TEXTS, LABELS))


def test_the_default_embedding_credits_the_word_that_decides(small, minilm):
    model = small(embedding=minilm.name, reservoir=Reservoir(200), ngrams=False).fit(TEXTS, LABELS)
    parts = dict(model.explain(text := "We saw thunderstorms there", "sky"))
    assert max(parts, key=parts.get) == "thunderstorms"
    assert sum(parts.values()) == pytest.approx(model.decision_function([text])[0, 2], abs=1e-4)


def test_words_beyond_the_cut_have_no_part(small):
    parts = dict(small(max_tokens=2).fit(TEXTS, LABELS).explain("the dog is cold"))
    assert (parts["is"], parts["cold"]) == (0, 0)
    assert parts["dog"] > 0


@pytest.mark.parametrize(
    "text",
    [
        "ﬁne ½ dog",
        "cafe\u0301 İß dog",
        "\u1100\u1161 \u1100\u1161 \u1100\u1161 a dog",
        "\u304b\u3099 =\u0338 =\u0338 a dog",
    ],
)
def test_a_word_keeps_its_place_when_the_text_is_made_plain(text):
    assert words.starts(text)[-1] == text.index("dog")


@pytest.mark.parametrize(
    "settings", [{"ngrams": False}, {"ngrams": False, "pooling": "last", "bidirectional": True}, {}]
)
def test_deleting_the_top_word_moves_the_score_far_more_than_another(small, topics, settings):
    model = small(reservoir=Reservoir(100), **settings).fit(*topics(300))
    rng, drops = np.random.default_rng(0), []
    for text, label in zip(*topics(24, seed=1), strict=True):
        tokens, parts = zip(*model.explain(text, label), strict=True)
        shorter = [
            " ".join(np.delete(tokens, place)) for place in (np.argmax(parts), rng.integers(len(tokens)))
        ]
        whole, *rest = model.decision_function([text, *shorter])[:, "abc".index(label)]
        drops.append(whole - np.array(rest))
    top, random = np.abs(drops).mean(axis=0)
    assert top > 3 * random


def test_what_cannot_be_explained(small):
    model = small(ngrams=False).fit(TEXTS, LABELS)
    with pytest.raises(EchowellError, match="text must be one string"):
        model.explain(TEXTS)
    with pytest.raises(EchowellError, match="label must be one of classes_"):
        model.explain("dog", "bird")
