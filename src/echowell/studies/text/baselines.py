"""The two gradient-trained baselines: AdamW on batches of like length, resumable by epoch.

Their recipes are fixed beforehand, so they train on every row.
"""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.utils import rnn

from echowell.arrays import Integers
from echowell.datasets.text_benchmarks import Split
from echowell.runtime import progress
from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, Clock, Record, cut, outcome
from echowell.text.embeddings import hub
from echowell.text.embeddings.torch_encoder import TorchEncoder, load_tokenizer, multiply_by_onednn, quiet

BATCH_ROWS = 32
# Rows are sorted by length within pools of this many batches: little padding, yet new batches each epoch.
POOL_BATCHES = 20
WARM_UP, WEIGHT_DECAY, LARGEST_GRADIENT = 0.1, 0.01, 1.0


class Recipe(NamedTuple):
    epochs: int
    learning_rate: float


class Rows(NamedTuple):
    lengths: Integers
    labels: Integers
    logits: Callable[[Integers], Any]
    """Runs the model on these rows."""


LSTM_UNITS, LSTM_LAYERS, LSTM_DROPOUT = 128, 2, 0.2
RECIPES = {"lstm": Recipe(10, 1e-3), "fine-tuned": Recipe(3, 5e-5)}
# More rows than this make many more steps an epoch, so the recipes are shorter or gentler.
MANY_ROWS = 10_000
RECIPES_FOR_MANY_ROWS = {"lstm": Recipe(5, 1e-3), "fine-tuned": Recipe(3, 2e-5)}

Reader = Callable[[list[Split]], Rows]


def train(model: Any, rows: Rows, recipe: Recipe, checkpoint: Path, title: str) -> Clock:
    """The learning rate rises over the first tenth of the steps, and then falls to zero."""
    groups = [
        {"params": [each for each in model.parameters() if (each.ndim > 1) == decays], "weight_decay": decay}
        for decays, decay in ((True, WEIGHT_DECAY), (False, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
    clock, first_epoch = Clock(), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        model.load_state_dict(state.pop("model"))
        optimizer.load_state_dict(state.pop("optimizer"))
        clock, first_epoch = Clock(**state["clock"]), state["epochs"]

    model.train()
    for epoch in range(first_epoch, recipe.epochs):
        torch.manual_seed(epoch)
        batches = _shuffled_batches(rows.lengths, epoch)
        steps = recipe.epochs * len(batches)
        with progress.stage(f"{title}, epoch {epoch + 1} of {recipe.epochs}", len(batches)) as advance:
            for step, batch in enumerate(batches, epoch * len(batches)):
                share = min((step + 1) / (WARM_UP * steps), (steps - step) / ((1 - WARM_UP) * steps), 1)
                with clock.running():
                    _step(model, optimizer, rows, batch, recipe.learning_rate * share)
                advance(1)
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"clock": asdict(clock), "epochs": epoch + 1}, checkpoint.with_suffix(".tmp"))
        checkpoint.with_suffix(".tmp").replace(checkpoint)
    return clock


def accuracy(model: Any, rows: Rows) -> float:
    model.eval()
    with torch.inference_mode():
        right = sum(
            int((rows.logits(batch).argmax(dim=1).cpu().numpy() == rows.labels[batch]).sum())
            for batch in _batches(np.argsort(rows.lengths))
        )
    return right / len(rows.labels)


def _step(model: Any, optimizer: Any, rows: Rows, batch: Integers, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate
    logits = rows.logits(batch).float()
    loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(rows.labels[batch]).to(logits.device))
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), LARGEST_GRADIENT)
    optimizer.step()
    if logits.is_cuda:  # Or the clock would stop before the work has.
        torch.cuda.synchronize(logits.device)


def _batches(rows: Integers, size: int = BATCH_ROWS) -> list[Integers]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _shuffled_batches(lengths: Integers, seed: int) -> list[Integers]:
    generator = np.random.default_rng(seed)
    pools = _batches(generator.permutation(len(lengths)), BATCH_ROWS * POOL_BATCHES)
    batches = [batch for pool in pools for batch in _batches(pool[np.argsort(lengths[pool], kind="stable")])]
    return [batches[index] for index in generator.permutation(len(batches))]


def run(bench: Bench, name: str) -> Record:
    corpus, records = bench.corpus, bench.records
    recipe = (RECIPES_FOR_MANY_ROWS if corpus.train_rows > MANY_ROWS else RECIPES)[name]
    recipe = recipe._replace(epochs=bench.plan.epochs or recipe.epochs)
    key = [name, bench.key, recipe]
    checkpoint = records.path("checkpoints", key, ".pt")

    def work() -> Record:
        encoder = bench.encode() if name == "lstm" else Clock()
        device = torch.device(bench.plan.device)
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(0)
            model, read = (bi_lstm if name == "lstm" else pretrained)(bench, device)
            title = f"{slides.TITLES[corpus.name]}: {name}"
            clock = train(model, read(corpus.training), recipe, checkpoint, title)
        return outcome(accuracy(model, read([corpus.test])), encoder, clock) | {"settings": recipe._asdict()}

    record = records.get(key, work)
    checkpoint.unlink(missing_ok=True)
    return record


def bi_lstm(bench: Bench, device: Any) -> tuple[Any, Reader]:
    """An LSTM on the reservoirs' input vectors. Its top layer is averaged over time, as their states are."""
    lstm = nn.LSTM(bench.embedding.width, LSTM_UNITS, LSTM_LAYERS, dropout=LSTM_DROPOUT, bidirectional=True)
    head = nn.Sequential(nn.Dropout(LSTM_DROPOUT), nn.Linear(2 * LSTM_UNITS, len(bench.corpus.classes)))

    def read(splits: list[Split]) -> Rows:
        blocks = [bench.vectors(block.texts)[0] for split in splits for block in cut(split)]
        texts = [vectors for batch in blocks for vectors in batch.sequences()]

        def logits(rows: Integers) -> Any:
            inputs = [torch.from_numpy(np.array(texts[row], np.float32)) for row in rows]
            # Packed, so that the backward direction does not start in the padding.
            packed, _ = lstm(rnn.pack_sequence(inputs, enforce_sorted=False).to(device))
            states, lengths = rnn.pad_packed_sequence(packed)
            return head(states.sum(dim=0) / lengths[:, None].to(device))

        return Rows(np.array(list(map(len, texts))), bench.corpus.indices(splits), logits)

    return nn.ModuleList([lstm, head]).to(device), read


def pretrained(bench: Bench, device: Any) -> tuple[Any, Reader]:
    """The encoder with a new classification head, and every weight free."""
    import transformers

    name = bench.embedding.name
    encoder = TorchEncoder.open(hub.ORIGINALS.get(name, name), None, bench.plan.precision)
    with quiet(transformers):  # It would warn that the head is new.
        tokenizer = load_tokenizer(transformers, encoder.name, encoder.revision)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            encoder.name,
            revision=encoder.revision,
            num_labels=len(bench.corpus.classes),
            dtype=torch.float32,
            local_files_only=True,
            ignore_mismatched_sizes=True,
        )
    if device.type == "cpu" and bench.plan.precision == "float32":  # As the reservoirs' encoder does.
        multiply_by_onednn(torch, model)
    special = tokenizer.num_special_tokens_to_add()
    longest = min(encoder.window, (bench.max_tokens or encoder.window) + special)

    def read(splits: list[Split]) -> Rows:
        texts = [text for split in splits for text in split.texts]
        ids = list(map(torch.tensor, tokenizer(texts, truncation=True, max_length=longest)["input_ids"]))
        lengths = np.array(list(map(len, ids)))

        def logits(rows: Integers) -> Any:
            padded = rnn.pad_sequence([ids[row] for row in rows], True, tokenizer.pad_token_id or 0)
            mask = torch.arange(padded.shape[1]) < torch.from_numpy(lengths[rows])[:, None]
            with torch.autocast(device.type, torch.bfloat16, enabled=bench.plan.precision == "bfloat16"):
                return model(input_ids=padded.to(device), attention_mask=mask.to(device)).logits

        return Rows(lengths, bench.corpus.indices(splits), logits)

    return model.to(device), read
