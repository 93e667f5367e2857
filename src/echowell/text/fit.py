"""A text fit from top to bottom. It is the same for batches in memory, on disk and on a cluster."""

from dataclasses import replace
from functools import partial
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from echowell import checks
from echowell.arrays import Array
from echowell.core import targets
from echowell.core.outputs import Labelling
from echowell.core.targets import ScoreRange, as_classes, class_weights
from echowell.data.schema import Schema
from echowell.errors import EchowellError, tell, warn
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.row_summary import KeptRows, joined_ledgers
from echowell.runtime.shards import Shards
from echowell.text import near_copies
from echowell.text.batch import Counts, TextBatch
from echowell.text.checkpoint import Checkpoint
from echowell.text.columns import Row
from echowell.text.embeddings import Embedding, english_pieces
from echowell.text.embeddings.word_vectors import WordVectors
from echowell.text.features import TextFeatures
from echowell.text.label_names import from_descriptions, respelt
from echowell.text.ledger import are_learnt, check_forgettable, ledger_of, split_for_judging, without
from echowell.text.model import TextModel
from echowell.text.settings import TextSettings
from echowell.text.solving import HeldRows, covering, require_solving_memory, solve, solve_scores
from echowell.text.summarising import Summariser, fair_sample
from echowell.text.tables import with_columns, written

LANGUAGE_TEXTS, PLASTICITY_TEXTS, SAMPLE_CHARACTERS = 500, 64, 1000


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
    embedding: Embedding | None = None
    """The embedding of the settings, if it is open already."""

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
        check_forgettable(start.model, start.kept, classes)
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
    features = done.features if done else _features(settings, start, batches, counts.rows, len(classes))
    of_batch = partial(ledger_of, features.columns)
    ledger = batches.total(of_batch, joined_ledgers) if settings.updatable else None
    if start.only_new and start.kept and are_learnt(start.kept.ledger, ledger, start.rows, counts.rows):
        raise EchowellError("the model has already learnt many of these rows: give only the new ones")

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
        classes, kept = without(start.model, start.kept, summary, ledger, batches)
        summary, validation, ledger = kept.summary, kept.validation, kept.ledger
    elif start.kept:
        columns = np.searchsorted(classes, np.array(start.labels, classes.dtype))
        summary = start.kept.summary.widened(columns, len(classes)).plus(summary)
        validation = covering(start.kept.validation, len(columns), len(classes))
        ledger = joined_ledgers(start.kept.ledger, ledger)
    if validation:  # A row that was learnt cannot judge, and one that was forgotten must not stay.
        keys = validation.keys
        is_given = batches.total(lambda batch: np.isin(keys, batch.keys), or_)
        validation = validation.where(~is_given) or None
        if validation_batches and is_given.any():
            tell(f"Left out {is_given.sum():,} validation texts, which are training texts too")

    # 4. Settle which rows will judge the choices: validation rows, whole groups, or each row in turn.
    if held_groups and not (summary.seen & held_groups[0].seen).any():
        warn("the held-out groups share no label with the others, so single rows are left out instead")
        summary = summary.plus(held_groups.pop())
    if held_groups:
        rest, held = summary, HeldRows.of_groups(held_groups[0], summariser.last_held_group or 0)
    else:
        rest, held = split_for_judging(KeptRows(summary, validation, None if start.whole else ledger))
    # Calibrated to a balanced mix, no tag would ever seem likely.
    held = held._replace(alike=labelling != "single" and settings.class_weight == "balanced")

    # 5. Solve the heads, let them vote, and calibrate. N-grams that are not counted read the rows again.
    to_ngrams = partial(summariser.ngram_shard, mean_weight, bool(held_groups))
    ngram_shards = (lambda: batches.map(to_ngrams)) if ngrams and not settings.updatable else None
    if scores:
        return solve_scores(features, scores, settings.ridge, summary, held, ngram_shards), None
    model, whole = solve(features, classes, labelling, settings, rest, held, ngram_shards)
    kept = KeptRows(whole if held_groups else summary, validation, ledger)
    return model, kept if settings.updatable else None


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
    settings: TextSettings, start: Start, batches: Shards[TextBatch], rows: int, classes: int
) -> TextFeatures:
    sample, rows = fair_sample(batches, LANGUAGE_TEXTS).texts, start.rows + rows
    texts = [written(text)[:SAMPLE_CHARACTERS] for text in sample]
    if start.model:
        features = start.model.features
    else:  # Refuse what cannot fit before drawing it.
        require_solving_memory(rows, settings.planned_features, classes, settings.ridge)
        embedding = start.embedding or settings.open_embedding()
        if settings.foreign and _are_foreign(embedding, texts):
            tell(f"Many of the texts are not in English, so --embedding is {settings.foreign}")
            embedding = replace(settings, embedding=settings.foreign, layer=None).open_embedding()
        features = settings.draw_features(texts[:PLASTICITY_TEXTS], embedding)
        if isinstance(sample[0], Row):
            features = with_columns(features, fair_sample(batches))
    require_solving_memory(rows, features.size, classes, settings.ridge)
    if not start.forgets and _are_foreign(features.embedding, texts):
        advice = "For another language, fit with preset='multilingual' (--preset multilingual)"
        warn(f"many words are unknown to the embedding {features.embedding.name}. {advice}")
    return features


def _are_foreign(embedding: Embedding, texts: list[str]) -> bool:
    if isinstance(embedding, WordVectors):
        return embedding.unknown_share(texts) > 0.5
    return bool((pieces := english_pieces(embedding)) and pieces.seem_foreign(texts))
