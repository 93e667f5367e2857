"""A text fit from top to bottom. It is the same for batches in memory, on disk and on a cluster."""

from dataclasses import replace
from functools import partial
from operator import or_

import numpy as np

from echowell import checks
from echowell.arrays import Array
from echowell.core.outputs import Labelling
from echowell.core.targets import ScoreRange, as_classes, check_not_ids, check_several_classes, class_weights
from echowell.data.examples import Row
from echowell.errors import EchowellError, tell, warn
from echowell.readout.row_summary import KeptRows, joined_ledgers
from echowell.runtime.shards import Shards
from echowell.text import columns, ledger, ngram_fitting, solving
from echowell.text.batch import Counts, TextBatch, fair_sample, groups_of_copies
from echowell.text.embeddings import are_foreign
from echowell.text.features import TextFeatures
from echowell.text.model import TextModel
from echowell.text.settings import Start, TextSettings
from echowell.text.summarising import Checkpoint, Summariser

LANGUAGE_TEXTS, SAMPLE_CHARACTERS = 500, 1000


def fit_texts(
    settings: TextSettings,
    start: Start,
    batches: Shards[TextBatch],
    validation_batches: Shards[TextBatch] | None,
    checkpoint: Checkpoint | None,
) -> tuple[TextModel, KeptRows | None]:
    """The fitted model and, if it is updatable, what it keeps of the rows."""
    # 1. Count the rows and labels. This pass is quick, so mistakes come to light before the slow one.
    counts = batches.total(partial(Counts.of, are_scores=settings.regression), Counts.plus)
    if not (counts.rows or start.kept) and settings.descriptions:
        features = start.model.features if start.model else settings.draw_features()
        return solving.from_descriptions(features, settings.descriptions), None
    scores = _score_range(counts) if settings.regression else None
    labelling: Labelling
    classes, labelling = (np.zeros(1), "single") if scores else _classes(counts, start, settings)
    by_label = class_weights(settings.class_weight, counts.labels, None if settings.updatable else classes)
    if validation_batches and len(counts.groups):
        raise EchowellError("give validation_data or groups, not both")

    # 2. Open the embedding and draw the reservoir, unless a checkpoint or another model has them.
    done = checkpoint.resume(counts.digest) if checkpoint else None
    # A checkpoint with a single summary has held nothing out.
    is_settled = len(counts.groups) or start.kept or start.whole or (done and len(done.summaries) == 1)
    if not (is_settled or validation_batches) and (groups := groups_of_copies(batches)) is not None:
        batches = batches.map(lambda batch: replace(batch, groups=batch.copies))
        counts = replace(counts, groups=groups)
    features = done.features if done else _features(settings, start, batches, counts.rows, len(classes))
    ledger_of = partial(ledger.ledger_of, features.columns)
    entries = batches.total(ledger_of, joined_ledgers) if settings.updatable else None
    if start.only_new and start.kept and ledger.are_learnt(start.kept, entries, counts.rows):
        raise EchowellError("the model has already learnt many of these rows: give only the new ones")

    # 3. Run every text through both. All that is kept is a summary of a bounded size.
    last_group = None if start.forgets else counts.last_held_group()
    summariser = Summariser(features, scores or classes, by_label, settings, last_group)
    validation = summariser.validation(validation_batches) if validation_batches else None
    summary, *held_groups = summariser.summarise(batches, counts, done, checkpoint)
    kept = KeptRows(summary, validation, entries)
    if start.model and start.kept and start.forgets:
        classes, kept = ledger.without(start.model, start.kept, kept, batches)
    elif start.model and start.kept:
        classes, kept = ledger.joined((start.model.classes.labels, start.kept), (classes, kept))
        kept = ledger.with_valid_validation(kept, len(start.model.classes.labels))

    # 4. Settle which rows will judge the choices: validation rows, whole groups, or each row in turn.
    if kept.validation:  # A row that was learnt cannot judge, and one that was forgotten must not stay.
        keys = kept.validation.keys
        is_given = batches.total(lambda batch: np.isin(keys, batch.keys), or_)
        kept = replace(kept, validation=kept.validation.where(~is_given) or None)
        if validation_batches and is_given.any():
            tell(f"Left out {is_given.sum():,} validation texts, which are training texts too")
    if held_groups and not (kept.summary.seen & held_groups[0].seen).any():
        warn("the held-out groups share no label with the others, so single rows are left out instead")
        kept = replace(kept, summary=kept.summary.plus(held_groups.pop()))
    if held_groups:
        held = held_groups[0].sample.head()
        split = ledger.Split(held_groups.pop().plus(kept.summary), kept.summary, held)
    else:
        split = ledger.split_for_judging(kept)

    # 5. Solve the heads, let them vote, and calibrate. N-grams that are not counted read the rows again.
    ngrams = ngram_fitting.by_counts(split)
    if settings.ngrams and not settings.updatable:
        mean_weight, by_group = split.whole.weight / split.whole.rows, split.rest is not split.whole
        to_shard = partial(summariser.ngram_shard, mean_weight, by_group)
        ngrams = ngram_fitting.by_ridge(batches, to_shard, split, last_group or 0)
    if scores:
        return solving.solve_scores(features, scores, settings.ridge, split, ngrams), None
    model = solving.solve(features, classes, labelling, settings, split, ngrams)
    return model, replace(kept, summary=split.whole) if settings.updatable else None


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
        raise EchowellError("a model of one label for each text cannot learn sets: fit anew")
    # A shard of multi-label data may happen to have no set.
    if start.model and (start.kept or labelling == "single"):
        labelling = start.model.classes.labelling
    own = range(start.matrix_width) if start.matrix_width else counts.labels
    learnt = start.model.classes.labels.tolist() if start.model and start.kept else []
    if not (labels := [*learnt, *own, *start.expected_labels]):
        raise EchowellError("every set of labels is empty: give some texts a label")
    described = solving.respelt(settings.descriptions, labels) or ()
    if not start.kept and (lacking := [label for label in described if label not in labels]):
        warn(f"label_descriptions has {lacking[0]!r}, which no row has: it is known only by its description")
        labels += lacking
    classes = as_classes(labels)
    # A shard may hold a single class, and the rest may come later.
    if labelling == "single" and not settings.updatable:
        check_several_classes(classes)
    # With several labels a row, there may rightly be more labels than rows.
    if counts.labels.total() == counts.rows:
        check_not_ids(len(counts.labels), start.rows + counts.rows)
    if start.forgets and (unknown := set(labels) - set(learnt)):
        raise EchowellError(f"the model never learnt the label {min(unknown)!r}, {ledger.UNCHANGED}")
    return classes, labelling


def _features(
    settings: TextSettings, start: Start, batches: Shards[TextBatch], rows: int, classes: int
) -> TextFeatures:
    sample, rows = fair_sample(batches, LANGUAGE_TEXTS).texts, start.rows + rows
    texts = [columns.written(text)[:SAMPLE_CHARACTERS] for text in sample]
    if start.model:
        features = start.model.features
    else:  # Refuse what cannot fit before drawing it.
        settings.require_memory(rows, settings.planned_features, classes)
        features = settings.draw_features(texts)
        if isinstance(sample[0], Row):
            sampled = fair_sample(batches)
            features = features.with_columns(sampled.texts, sampled.labels)
    settings.require_memory(rows, features.size, classes)
    if not start.forgets and are_foreign(features.embedding, texts):
        advice = "For another language, fit with preset='multilingual' (--preset multilingual)"
        warn(f"many words are unknown to the embedding {features.embedding.name}. {advice}")
    return features
