"""A text fit from top to bottom. It is the same for batches in memory, on disk and on a cluster."""

from dataclasses import replace
from functools import partial
from itertools import chain
from operator import add, or_
from typing import Any, NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Array, Booleans
from echowell.core import targets
from echowell.core.outputs import Labelling
from echowell.core.targets import ScoreRange, as_classes, class_weights, each_label
from echowell.data.schema import Schema
from echowell.data.source import quote
from echowell.errors import EchowellError, tell, warn
from echowell.readout import subtraction
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.row_summary import KeptRows, Sample, Summary, joined_ledgers
from echowell.runtime.shards import Shards
from echowell.text import near_copies
from echowell.text.batch import SAMPLE_CHARACTERS, Counts, TextBatch, hashes
from echowell.text.checkpoint import Checkpoint
from echowell.text.columns import Columns, Row
from echowell.text.embeddings import Embedding
from echowell.text.embeddings.pretrained import Pretrained
from echowell.text.features import TextFeatures
from echowell.text.label_names import from_descriptions, respelt
from echowell.text.model import TextModel
from echowell.text.settings import MULTILINGUAL, TextSettings
from echowell.text.solving import HeldRows, covering, require_solving_memory, solve, solve_scores
from echowell.text.summarising import Summariser, fair_sample
from echowell.text.tables import with_columns, written

LANGUAGE_TEXTS, FEW_RECURRING = 500, 4
UNCHANGED = "so nothing was forgotten. Give each text with the label and the weight that it was learnt with"


class Start(NamedTuple):
    """What is known before the rows are read."""

    model: TextModel | None = None
    """A model whose features are reused, so that none are drawn."""
    kept: KeptRows | None = None
    """The rows that `model` has learnt, if the new rows are to be added to them."""
    matrix_width: int | None = None
    """The number of labels, if they came as a matrix of 0 and 1."""
    expected_labels: tuple[Any, ...] = ()
    forgets: bool = False
    """Whether the new rows are to be taken out of the `kept` rows instead."""
    whole: bool = False
    """Whether every row is to be left out in turn, and not only a sample."""
    schema: Schema | None = None
    """What `model` reads."""
    only_new: bool = False
    """Whether to refuse rows that are mostly `kept` already."""

    @property
    def rows(self) -> int:
        return self.kept.summary.rows if self.kept else 0

    @property
    def labels(self) -> list[Any]:
        """The labels that have been learnt already."""
        return list(self.model.classes.labels.tolist()) if self.model and self.kept else []


def fit_texts(
    settings: TextSettings,
    start: Start,
    batches: Shards[TextBatch],
    validation_batches: Shards[TextBatch] | None,
    checkpoint: Checkpoint | None,
) -> tuple[TextModel, KeptRows | None]:
    """The fitted model and, if it is updatable, what it keeps of the rows."""
    # 1. Count the rows and labels. This pass is quick, so mistakes come to light before the slow one.
    counts = batches.total(Counts.of_scores if settings.regression else Counts.of, Counts.plus)
    if not (counts.rows or start.kept) and settings.descriptions:
        features = start.model.features if start.model else settings.draw_features()
        described = as_classes(list(settings.descriptions))
        return from_descriptions(features, described, settings.descriptions), None
    scores = _score_range(counts) if settings.regression else None
    labelling: Labelling
    classes, labelling = (np.zeros(1), "single") if scores else _classes(counts, start, settings)
    if start.forgets and start.model and start.kept:
        _check_forgettable(start.model, start.kept, classes)
    if settings.updatable and isinstance(settings.class_weight, str):
        expected = "a dictionary for an updatable model, whose counts change"
        raise checks.refuse("class_weight", settings.class_weight, expected)
    by_label = class_weights(settings.class_weight, counts.labels, None if settings.updatable else classes)
    if validation_batches is not None and len(counts.groups):
        raise EchowellError("give validation_data or groups, not both")

    # 2. Open the embedding and draw the reservoir, unless a checkpoint or another model has them.
    done = checkpoint.resume(counts.digest) if checkpoint else None
    # A checkpoint with a single summary has held nothing out.
    is_settled = len(counts.groups) or start.kept or start.whole or (done and len(done.summaries) == 1)
    if not (is_settled or validation_batches) and (groups := near_copies.groups_in(batches)) is not None:
        batches, counts = batches.map(near_copies.grouped), replace(counts, groups=groups)
    features = done.features if done else _features(settings, start, batches, counts, len(classes))
    ledger = batches.total(partial(_ledger, features.columns), joined_ledgers) if settings.updatable else None
    if start.only_new and start.kept and start.kept.ledger and ledger:
        _check_new(start.kept.ledger, ledger, start.rows, counts.rows)

    # 3. Run every text through both. All that is kept is a summary of a bounded size.
    earlier = start.kept and start.kept.summary
    ngrams = earlier.counts is not None if earlier else settings.ngrams
    summariser = Summariser(
        features,
        scores or classes,
        by_label,
        ngrams=ngrams,
        counted=ngrams and settings.updatable,
        tiny_ridge=earlier.tiny_ridge if earlier else accumulator_for(settings.ridge) is QRAccumulator,
        last_held_group=counts.last_held_group(),
        device=settings.device,
        whole=start.whole,
    )
    validation = summariser.validation(validation_batches, settings.updatable) if validation_batches else None
    summary, *held_groups = summariser.summarise(batches, counts, done, checkpoint)
    mean_weight = np.divide(*np.sum([(each.weight, each.rows) for each in (summary, *held_groups)], axis=0))
    if start.forgets and start.model and start.kept:
        classes, kept = _without(start.model, start.kept, summary, ledger, batches)
        summary, validation, ledger = kept.summary, kept.validation, kept.ledger
    elif start.kept:
        columns = np.searchsorted(classes, np.array(start.labels, classes.dtype))
        summary = start.kept.summary.widened(columns, len(classes)).plus(summary)
        validation = covering(start.kept.validation, len(columns), len(classes))
        ledger = joined_ledgers(start.kept.ledger, ledger)

    # 4. Settle which rows will judge the choices: validation rows, whole groups, or each row in turn.
    if held_groups and not (summary.seen & held_groups[0].seen).any():
        warn("the held-out groups share no label with the others, so single rows are left out instead")
        summary = summary.plus(held_groups.pop())
    if held_groups:
        held = HeldRows.of_groups(held_groups[0], summariser.last_held_group or 0)
    else:
        held = HeldRows.of(summary, validation)
    # Calibrated to a balanced mix, no tag would ever seem likely.
    held = held._replace(alike=labelling != "single" and settings.class_weight == "balanced")

    # 5. Solve the heads, let them vote, and calibrate. N-grams that are not counted read the rows again.
    to_ngrams = partial(summariser.ngram_shard, mean_weight, bool(held_groups))
    ngram_shards = (lambda: batches.threaded().map(to_ngrams)) if ngrams and not settings.updatable else None
    if scores:
        return solve_scores(features, scores, settings.ridge, summary, held, ngram_shards), None
    model, summary = solve(features, classes, labelling, settings, summary, held, ngram_shards)
    return model, KeptRows(summary, validation, ledger) if settings.updatable else None


def _score_range(counts: Counts) -> ScoreRange:
    if counts.rows < 2:
        raise EchowellError("there are fewer than two texts: give more, each with its score")
    least, most = checks.squarable("the scores", np.array([min(counts.labels), max(counts.labels)])).tolist()
    return ScoreRange(least, most - least or 1.0)


def _classes(counts: Counts, start: Start, settings: TextSettings) -> tuple[Array, Labelling]:
    """The sorted labels of the new and the kept rows, and the form in which they came."""
    if not counts.rows:
        raise EchowellError("texts is empty: give examples of at least two classes")
    form: Labelling = "sets" if counts.multilabel else "single"
    labelling: Labelling = "indicator" if start.matrix_width else form
    if start.model and start.kept and labelling != "single" and not start.model.classes.multilabel:
        raise EchowellError(
            "the model was fitted on one label for each text, and cannot learn sets: fit anew"
        )
    # A shard of multi-label data may happen to have no set.
    if start.model and (start.kept or labelling == "single"):
        labelling = start.model.classes.labelling
    own = range(start.matrix_width) if start.matrix_width else counts.labels
    if not (labels := [*start.labels, *own, *start.expected_labels]):
        raise EchowellError("every set of labels is empty: give some texts a label")
    described = respelt(settings.descriptions, labels) or ()
    if not start.kept and (lacking := [label for label in described if label not in labels]):
        warn(f"label_descriptions has {lacking[0]!r}, which no row has: it is known only by its description")
        labels += lacking
    classes = as_classes(labels)
    # A shard may hold a single class, and the rest may come later.
    if labelling == "single" and not settings.updatable:
        targets.check_several_classes(classes)
    # With several labels a row, there may rightly be more labels than rows.
    if counts.labels.total() == counts.rows:
        targets.check_not_ids(len(counts.labels), start.rows + counts.rows)
    return classes, labelling


def _features(
    settings: TextSettings, start: Start, batches: Shards[TextBatch], counts: Counts, classes: int
) -> TextFeatures:
    rows = start.rows + counts.rows
    if start.model:
        features = start.model.features
        is_english = settings.foreign and MULTILINGUAL not in features.embedding.name
        if is_english and not start.forgets and _seem_foreign(features.embedding, batches):
            warn(
                "many of the texts are not in English, which is all that this model's encoder reads: fit anew"
            )
    else:  # Refuse what cannot fit before drawing it.
        require_solving_memory(rows, settings.planned_features, classes, settings.ridge)
        embedding = settings.open_embedding()
        if settings.foreign and _seem_foreign(embedding, batches):
            tell(f"Many of the texts are not in English, so --embedding is {settings.foreign}")
            embedding = replace(settings, embedding=settings.foreign, layer=None).open_embedding()
        features = settings.draw_features(counts.sample, embedding)
        if isinstance(counts.sample[0], Row):
            features = with_columns(features, fair_sample(batches))
    require_solving_memory(rows, features.size, classes, settings.ridge)
    if (unknown := features.embedding.unknown_share(features.joined(counts.sample))) > 0.5:
        advice = (
            "For another language, use preset='multilingual' (--preset multilingual), or embedding='hash'"
        )
        warn(f"{unknown:.0%} of the words are unknown to the embedding {features.embedding.name}. {advice}")
    return features


def _seem_foreign(embedding: Embedding, batches: Shards[TextBatch]) -> bool:
    texts = [written(text)[:SAMPLE_CHARACTERS] for text in fair_sample(batches).texts[:LANGUAGE_TEXTS]]
    return isinstance(embedding, Pretrained) and bool(embedding.loaded().pieces.seem_foreign(texts))


def _check_forgettable(model: TextModel, kept: KeptRows, classes: Array) -> None:
    """`classes` holds the model's labels and the labels of the rows to forget."""
    for label in sorted(set(classes.tolist()) - set(model.classes.labels.tolist())):
        raise EchowellError(f"the model never learnt the label {label!r}, {UNCHANGED}")
    if kept.summary.statistics and any(layer.noise for layer in model.features.stack.layers):
        raise EchowellError("the noise that was added to a text cannot be taken out again: fit anew")


def _ledger(columns: Columns | None, batch: TextBatch) -> Sample | None:
    batch = batch.weighted({})
    values = [list(columns.stored(row)) if columns else [] for row in batch.texts]
    keys = np.append(batch.entries, hashes(chain(*values)))
    weights = np.append(batch.weights, np.repeat(batch.weights, list(map(len, values))))
    is_row = np.where(np.arange(len(keys))[:, None] < len(values), 1.0, 0.0)
    return Sample.of(keys, is_row, weights, lambda rows: (np.empty((len(rows), 0)), None))


def _check_new(old: Sample, new: Sample, old_rows: int, new_rows: int) -> None:
    """Common texts recur by chance, so each counts once, against the rows of the smaller side."""
    learnt, given = (own.keys[own.targets[:, 0] > 0] for own in (old, new))
    always_recur = 2 * len(learnt) < old_rows
    if not always_recur and 2 * np.isin(given, learnt).sum() > max(FEW_RECURRING, min(old_rows, new_rows)):
        raise EchowellError("the model has already learnt many of these rows: give only the new ones")


def _without(
    model: TextModel, kept: KeptRows, part: Summary, ledger: Sample | None, batches: Shards[TextBatch]
) -> tuple[Array, KeptRows]:
    """The classes and the rows that are left when `batches`, with this summary and ledger, are taken out."""
    try:
        left = subtraction.sample_minus(kept.ledger, ledger) if kept.ledger and ledger else None
        summary = subtraction.minus(kept.summary, part)
    except subtraction.NeverAddedError as error:
        row = next(iter(batches.total(partial(_described, error.key), add)), "some of these rows")
        raise EchowellError(f"the model never learnt {row}, or not so often, {UNCHANGED}") from None
    except subtraction.NothingLeftError:
        raise EchowellError("too few rows would be left, so nothing was forgotten: fit anew") from None
    if columns := model.features.columns:  # The features are coded by its values, so none can be taken out.
        for value in sorted(batches.total(lambda own: set(chain(*map(columns.stored, own.texts))), or_)):
            if not left or hashes([value])[0] not in left.keys:
                raise EchowellError(f"{value} would stay in the model: train it again without these rows")
    # The columns of a matrix of labels keep their places, and a label that is yet to come stays.
    stays = summary.seen | ~kept.summary.seen | (model.classes.labelling == "indicator")
    if not stays.any():
        raise EchowellError("no label would be left, so nothing was forgotten: fit anew")
    if validation := kept.validation:
        is_gone = batches.total(partial(_among, validation.keys), or_) | validation.targets[:, ~stays].any(1)
        validation = replace(validation, targets=validation.targets[:, stays]).where(~is_gone)
    summary = summary if stays.all() else subtraction.narrowed(summary, stays)
    return model.classes.labels[stays], KeptRows(summary, validation or None, left)


def _described(key: int | None, batch: TextBatch) -> list[str]:
    return [
        f"{quote(text)} as {', '.join(sorted(repr(str(each)) for each in each_label(label))) or 'unlabelled'}"
        for text, label, *own in zip(batch.texts, batch.labels, batch.keys, batch.entries, strict=True)
        if key in own
    ][:1]


def _among(keys: Array, batch: TextBatch) -> Booleans:
    return np.isin(keys, batch.keys)
