"""What the text classifier is measured against. Each takes a data set and a seed, and returns a predictor."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from echowell.arrays import Array, Floats
from echowell.datasets.text_benchmarks import Split
from echowell.runtime import threads
from echowell.text.embeddings import open_embedding

Predictor = Callable[[list[str]], Array]
# Punctuation and one-letter words are kept, which is worth up to two points to both n-gram peers.
TOKEN = r"\w+|[^\w\s]"
BLOCK_TEXTS = 256
# Each iteration pairs every row with one of its own class and one of another.
SETFIT_ALL_PAIRS, SETFIT_ITERATIONS = 100, 3


def tf_idf(train: Split, validation: Split | None, seed: int) -> Predictor:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), token_pattern=TOKEN, sublinear_tf=True)
    return make_pipeline(vectorizer, LinearSVC(random_state=seed)).fit(*train).predict


def fast_text(train: Split, validation: Split | None, seed: int) -> Predictor:
    import fasttext

    def prepared(text: str) -> str:
        return " ".join(re.findall(TOKEN, text.lower()))

    order = np.random.default_rng(seed).permutation(len(train.texts))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_text(
            "".join(f"__label__{train.labels[row]} {prepared(train.texts[row])}\n" for row in order)
        )
        options = {"epoch": 25, "lr": 0.5, "wordNgrams": 2, "thread": threads.available(), "verbose": 0}
        model = fasttext.train_supervised(str(path), seed=seed, **options)
    return lambda texts: np.array(
        [label.removeprefix("__label__") for (label,) in model.predict(list(map(prepared, texts)))[0]]
    )


def vectors(texts: list[str]) -> Floats:
    """MiniLM's sentence vectors, at unit length."""
    embedding = open_embedding("auto")
    blocks = (embedding.embed(texts[at : at + BLOCK_TEXTS]) for at in range(0, len(texts), BLOCK_TEXTS))
    means = np.array([tokens.mean(axis=0) for block in blocks for tokens in block.sequences()])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def sentence_vectors(train: Split, validation: Split | None, seed: int) -> Predictor:
    """MiniLM's sentence embeddings and logistic regression, with C chosen by cross-validation."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit

    features, folds = vectors(train.texts), KFold(3, shuffle=True, random_state=seed)
    rows = features, train.labels
    if validation:
        folds = PredefinedSplit([-1] * len(train.texts) + [0] * len(validation.texts))
        rows = np.vstack([features, vectors(validation.texts)]), train.labels + validation.labels
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [10, 1, 100]}, cv=folds, refit=False)
    model = LogisticRegression(max_iter=1000, **search.fit(*rows).best_params_).fit(features, train.labels)
    return lambda texts: model.predict(vectors(texts))


def words_and_characters(train: Split) -> Predictor:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, characters), LinearSVC(random_state=0)).fit(*train).predict


def fixed_sentence_vectors(train: Split) -> Predictor:
    """With a fixed penalty, since 8 rows a class are too few to choose one."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=20, max_iter=1000).fit(vectors(train.texts), train.labels)
    return lambda texts: model.predict(vectors(texts))


def set_fit(train: Split) -> Predictor:
    """Its own defaults, which pair every row with every other. Many rows get a fixed number of pairs each."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    classes, labels = np.unique(train.labels, return_inverse=True)
    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    with tempfile.TemporaryDirectory() as folder:
        iterations = SETFIT_ITERATIONS if len(labels) > SETFIT_ALL_PAIRS else None
        quiet = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False}
        arguments = TrainingArguments(folder, num_iterations=iterations, seed=0, **quiet)
        rows = Dataset.from_dict({"text": train.texts, "label": labels.tolist()})
        Trainer(model=model, args=arguments, train_dataset=rows).train()
    return lambda texts: classes[np.asarray(model.predict(texts))]


PEERS = {"tf-idf": tf_idf, "fasttext": fast_text, "sentence-vectors": sentence_vectors}
FEW_LABEL_PEERS = {
    "tf-idf": words_and_characters,
    "sentence-vectors": fixed_sentence_vectors,
    "setfit": set_fit,
}
