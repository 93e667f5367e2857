"""From a summary of the rows to a model: its heads, their vote and the probabilities.

Every head that reads a text's features is linear, so after the vote they add up to a single readout.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from echowell import metrics
from echowell.arrays import Array, Floats
from echowell.core.classifier import fitted_classes
from echowell.core.novelty import Novelty, View, fit_novelty, spaced_columns, standardised_view
from echowell.core.outputs import Classes, Labelling, LeftOutRows, Numbers
from echowell.core.targets import ScoreRange, as_classes, meaning
from echowell.errors import EchowellError, warn
from echowell.readout import held_out
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.calibration import LOG_SHARPNESS_RANGE, CrossEntropy
from echowell.readout.linear import Linear
from echowell.readout.row_summary import Summary
from echowell.readout.voting import Loss, SquaredError, influences, vote
from echowell.runtime import progress
from echowell.text.embeddings import TINY
from echowell.text.features import TextFeatures
from echowell.text.ledger import Split
from echowell.text.model import NgramModel, TextModel
from echowell.text.ngram_fitting import Fitted
from echowell.text.settings import Descriptions, TextSettings

# The logit of each head's share of the vote, until the held-out rows show otherwise.
USUAL_VOTE = {"ridge": 0.0, "names": 0.0, "means": -0.3, "ngrams": -0.5}
RARITY_POWER = 0.2
# A regressor's predictions are stretched as if this many more rows had asked for no stretch.
STRETCH_ROWS = 10
# In a class's mean, its name counts as this many rows.
NAME_ROWS = 5.0
# With this many rows for each distinct text, probabilities may be calibrated on the copies.
LEAST_COPIES = 2
# What parts the words of a label's name, as in late_delivery or lostCard.
BETWEEN_WORDS = re.compile(r"[_\-:./|]+|(?<=[a-z])(?=[A-Z])")
JOINTS = re.compile(r"(?<=\w)[\s_-]+(?=\w)")
# Three letters, or a single letter in a script whose words can be so short.
WORD = re.compile(r"[^\W\d_]{3}|(?=[^\0-\u08ff])[^\W\d_]")
# An encoder was trained on sentences, and knows a name better inside a few of them than alone.
FRAMES = ("{}", "This is {}.", "I feel {}.", "It is about {}.", "a text about {}")
NAMES_AT_ONCE = 500
UNCALIBRATED_SHARPNESS = 8.0


class Head(NamedTuple):
    model: Linear | NgramModel
    scores: Floats
    """The head's scores for the held-out rows, from before it learnt from them."""


def solve(
    features: TextFeatures,
    classes: Array,
    labelling: Labelling,
    settings: TextSettings,
    split: Split,
    ngrams: Fitted | None,
) -> TextModel:
    """A classifier's model."""
    multilabel, (_, targets, weights) = labelling != "single", split.held.rows
    if multilabel and settings.class_weight == "balanced":  # In a balanced mix, no tag would seem likely.
        weights = np.ones_like(weights)
    loss = CrossEntropy(targets, weights, multilabel, split.judged(multilabel))
    descriptions = respelt(settings.descriptions, classes.tolist())
    with progress.stage("Solving the readout"):
        head, ridge = _ridge_head(split, settings.ridge, loss, shrinks=features.direct is not None)
        heads, names = {"ridge": head}, _name_features(features, classes, descriptions)
        if likeness := _by_similarity(features, names):
            heads["names"] = Head(likeness, likeness(split.held.features))
        if features.direct:
            means = _means_head(split.rest, split, features, names)
            final = means if split.whole is split.rest else _means_head(split.whole, split, features, names)
            heads["means"] = Head(final.model, means.scores)
    heads |= {"ngrams": Head(*ngrams)} if ngrams else {}
    shares, voted = _vote(heads, loss)

    gains = _rarity_gains(split.whole) if features.direct else np.ones(len(classes))
    recentring = (1 - gains) * np.average(voted, axis=0, weights=weights)
    scores = gains * voted + recentring
    left_out, novelty = LeftOutRows(split.held.keys, targets, scores), _novelty_fit(features, split)
    outputs, shift = fitted_classes(classes, labelling, loss.calibrate(scores), left_out, weights, novelty)
    # The ridge holds a label with no rows down at 0. A described label starts level with the others.
    is_described = np.array([label in (descriptions or ()) for label in classes.tolist()])
    shift = shift + (is_described & ~split.whole.seen) * shares[0] / max(1, split.whole.seen.sum())
    linear, voted_ngrams, ngram_share = _summed(heads, shares, gains, recentring + shift)
    model = TextModel(features, linear, ridge, outputs, voted_ngrams, ngram_share)
    return _calibrated_on_copies(model, split.whole) if split.included else model


def solve_scores(
    features: TextFeatures, scores: ScoreRange, ridge: float | None, split: Split, ngrams: Fitted | None
) -> TextModel:
    """A regressor's model."""
    _, targets, weights = split.held.rows
    loss = SquaredError(targets, weights)
    with progress.stage("Solving the readout"):
        head, ridge = _ridge_head(split, ridge, loss, shrinks=True)
    heads = {"ridge": head, "ngrams": Head(*ngrams)} if ngrams else {"ridge": head}
    shares, voted = _vote(heads, loss)

    # A mean of heads that each lean to the middle leans too far, so stretch it as the held-out rows ask.
    middle, portions = np.average(voted, axis=0, weights=weights), weights / weights.mean()
    centred, errors = voted - middle, targets - voted
    doubt = STRETCH_ROWS * np.cov(targets[:, 0], aweights=weights, bias=True) + TINY
    stretch = 1 + np.maximum(0, portions @ (centred * errors)) / (portions @ centred**2 + doubt)
    rmse = scores.span * metrics.mean_squared_error(middle + stretch * centred, targets, weights) ** 0.5
    shift = scores.least + scores.span * (1 - stretch) * middle
    linear, voted_ngrams, ngram_share = _summed(heads, shares, scores.span * stretch, shift)
    return TextModel(features, linear, ridge, Numbers(True, rmse), voted_ngrams, ngram_share)


def _vote(heads: dict[str, Head], loss: Loss) -> tuple[Floats, Floats]:
    """Each head's share, and the held-out scores that the heads give together."""
    predictions = [head.scores for head in heads.values()]
    shares = vote(predictions, loss, [USUAL_VOTE[name] for name in heads])
    return shares, np.tensordot(shares, predictions, 1)


def _summed(heads: dict[str, Head], shares: Floats, gains: Floats, shift: Floats) -> tuple[Any, ...]:
    """The readout and the n-grams that give the vote times `gains` plus `shift`; and the n-grams' share."""
    weights: Floats = np.zeros(1)
    intercept, ngrams = shift, None
    for factors, (own, _) in zip(np.outer(shares, gains), heads.values(), strict=True):
        if isinstance(own, NgramModel):
            scaled = own.weights * factors.astype(np.float32)
            ngrams = replace(own, weights=scaled, intercept=own.intercept * factors)
        else:
            weights, intercept = weights + factors * own.weights, intercept + factors * own.intercept
    parts = influences([head.scores for head in heads.values()], shares)
    return Linear(weights, intercept), ngrams, float(parts[-1]) if ngrams else 0.0


def _ridge_head(split: Split, ridge: float | None, loss: Loss, shrinks: bool) -> tuple[Head, float]:
    """The readout of all features, and its ridge. With `shrinks`, few rows keep the ridge near the usual."""
    whole, rest, held = split.whole, split.rest, split.held.rows
    if rest.statistics is None and rest.sample.rows.is_wide:
        predictions = held_out.from_rows(rest.sample.rows, held, included=split.included)
    else:
        predictions = held_out.from_statistics(rest.total(), held, included=split.included)
    if ridge is None:
        ridge = predictions.best_ridge(loss, shrinks / len(held.weights))
    return Head((whole.statistics or whole.sample.rows).solve(ridge), predictions.at(ridge)), ridge


def _means_head(summary: Summary, split: Split, features: TextFeatures, names: Floats) -> Head:
    """Scores a text by how far it lies towards each class's mean, seen from the mean of all the rows.

    Unlike a ridge readout, it treats a class of three rows like a class of three hundred.
    """
    columns, weight, row = features.means, summary.weight, summary.weight / summary.rows
    narrow = replace(summary.sample, features=summary.sample.features[:, columns])  # They are the first.
    statistics = replace(summary, sample=narrow).total()
    upper, labels = statistics.triangle, slice(statistics.features, None)
    centre, shares = statistics.mean[columns], statistics.mean[labels]
    is_gram = isinstance(statistics, GramAccumulator)
    sums = upper[columns, labels] if is_gram else upper[:, columns].T @ upper[:, labels]
    sums = sums + NAME_ROWS * row * names.T
    distance = np.sqrt(statistics.squares()[columns].sum() / weight)
    spread = max(float(distance), 1e-3 * float(np.linalg.norm(centre))) or 1.0
    floor = (0.01 * row * spread) ** 2  # So that a sum of mere rounding counts for nothing.
    lengths, weights = np.square(sums).sum(axis=0), np.zeros((features.size, len(shares)))
    weights[columns] = sums / np.sqrt(lengths + floor) / spread

    # Rows that are included are each first taken out of the sums and the centre.
    centred, taken = split.held.features[:, columns] - centre, split.held.weights[:, None] * split.included
    products, squares = centred @ sums, np.square(centred).sum(axis=1, keepdims=True)
    stretch = weight / np.maximum(weight - taken, 1e-9 * weight)
    own = stretch * taken * (split.held.targets - shares)
    lengths = np.maximum(lengths - 2 * own * products + np.square(own) * squares, 0)
    scores = stretch * (products - own * squares) / np.sqrt(lengths + floor) / spread
    return Head(Linear(weights, -centre @ weights[columns]), np.where(stretch < 1e7, scores, 0))


def _rarity_gains(summary: Summary) -> Floats:
    """Gains for the rare classes, whose scores vary least and so would seldom win."""
    sample, sums = summary.sample, summary.statistics
    shares = sums.mean[sums.features :] if sums else np.average(sample.targets, 0, sample.weights)
    shares = shares + 1 / summary.rows
    return np.asarray((shares / shares.mean()) ** -RARITY_POWER)


def _novelty_fit(features: TextFeatures, split: Split) -> Callable[[Floats], Novelty]:
    """A function from held-out scores to a `Novelty`. Sentence vectors serve best unstandardised."""
    columns = np.arange(features.direct.width) if features.direct else spaced_columns(features.size)
    learnt = (split.held if split.included else split.rest.sample.head()).features[:, columns]
    others = None if split.included else split.held.features[:, columns]
    unscaled = View(columns, np.zeros(len(columns)), np.ones(len(columns)), 0.0)
    view = unscaled if features.direct else standardised_view(columns, learnt)
    return partial(fit_novelty, view, learnt, others)


def _calibrated_on_copies(model: TextModel, summary: Summary) -> TextModel:
    """Recalibrate a model that did no better than a guess, if its texts repeat with mixed single labels.

    A text is held out with all its copies, so among a few texts the held-out scores say nothing about
    probabilities. Each text's probabilities should then be its labels' frequencies.
    """
    sample, classes = summary.sample, model.classes
    is_mixed = ((sample.targets > 1e-6) & (sample.targets < 1 - 1e-6)).any()
    if classes.multilabel or summary.statistics or summary.rows < LEAST_COPIES * len(sample) or not is_mixed:
        return model
    shares = sample.weights / sample.weights.sum()
    commonest = metrics.decide((shares @ sample.targets)[None], multilabel=False)
    if (classes.held_out_accuracy or 0) > metrics.accuracy(sample.targets, commonest, shares) + 1e-6:
        return model

    # One more row is imagined, with every label alike, so that no probability is 0.
    targets = (summary.rows * sample.targets + 1 / len(classes.labels)) / (summary.rows + 1)
    scores = model.linear(sample.features)
    if model.ngrams and sample.ngrams is not None:
        scores = scores + model.ngrams.scores(sample.ngrams)
    usual, centre = np.log(shares @ targets), shares @ scores

    def loss(log_sharpness: float) -> float:
        logs = log_softmax(usual + np.exp(log_sharpness) * (scores - centre), axis=1)
        return float(-shares @ (targets * logs).sum(axis=1))

    sharpness = float(np.exp(minimize_scalar(loss, bounds=LOG_SHARPNESS_RANGE).x)) if len(sample) > 1 else 1.0
    linear = replace(model.linear, intercept=model.linear.intercept + usual / sharpness - centre)
    return replace(model, linear=linear, outputs=replace(classes, sharpness=sharpness))


def respelt(descriptions: Descriptions, labels: Sequence[Any]) -> Descriptions:
    """Match keys such as "Late delivery" or "1" to existing labels such as "late_delivery" or 1."""
    if not descriptions:
        return descriptions
    known, waiting = set(labels), {_spelling(label): label for label in labels if label not in descriptions}
    return {
        key if key in known else waiting.pop(_spelling(key), key): text for key, text in descriptions.items()
    }


def _spelling(label: Any) -> float | str:
    plain = meaning(str(label).strip())
    return JOINTS.sub("", plain).casefold() if isinstance(plain, str) else plain


def meanings(classes: Array, descriptions: Descriptions) -> list[str]:
    """A text for each label, or "" where there is none. Names that differ only in a number mean nothing."""
    if descriptions is False:
        return [""] * len(classes)
    labels = classes.tolist()
    names = [BETWEEN_WORDS.sub(" ", own).strip().lower() if isinstance(own, str) else "" for own in labels]
    names = [name if WORD.search(name) else "" for name in names]
    if len({re.sub(r"\d+|\b\w\b", "", name) for name in names if name}) < 2:
        names = [""] * len(names)
    return [descriptions.get(label, "").strip() or name for label, name in zip(labels, names, strict=True)]


def _name_features(features: TextFeatures, classes: Array, descriptions: Descriptions) -> Floats:
    """(classes, `features.means`): how each label's meaning differs from their mean, or 0 if it has none."""
    texts, table = meanings(classes, descriptions), np.zeros((len(classes), len(features.means)))
    if features.direct and len(named := np.flatnonzero([bool(text) for text in texts])) > 1:
        frames = FRAMES if features.embedding.contextual else FRAMES[:1]
        for start in range(0, len(named), NAMES_AT_ONCE):
            own = named[start : start + NAMES_AT_ONCE]
            tokens = features.embedding.embed([frame.format(texts[row]) for row in own for frame in frames])
            pooled = features.direct.pooled(tokens)[:, features.means]
            table[own] = pooled.reshape(len(own), len(frames), -1).mean(axis=1)
        table[named] -= table[named].mean(axis=0)
    return table


def _by_similarity(features: TextFeatures, names: Floats) -> Linear | None:
    """A readout of a text's similarity to each label's name, or None if the names are all alike."""
    if (spread := np.square(names).sum(axis=1).mean()) < 1e-9:
        return None
    weights = np.zeros((features.size, len(names)))
    weights[features.means] = names.T / spread
    return Linear(weights, np.zeros(len(names)))


def from_descriptions(features: TextFeatures, descriptions: Mapping[Any, str]) -> TextModel:
    """A first model, for when there are no rows at all. It warns that it is not calibrated."""
    classes = as_classes(list(descriptions))
    if (linear := _by_similarity(features, _name_features(features, classes, descriptions))) is None:
        raise EchowellError("with no rows, label_descriptions must describe at least two labels differently")
    warn("with no rows to learn from, the probabilities are uncalibrated: label a few rows of each class")
    return TextModel(features, linear, 0.0, Classes(classes, "single", UNCALIBRATED_SHARPNESS, None))
