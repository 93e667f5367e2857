"""The two gradient-trained baselines: AdamW on batches of like length, resumable by epoch.

Their recipes are fixed beforehand, so they train on every row.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import nn
from torch.nn.utils import rnn

from echowell.arrays import Integers
from echowell.runtime import progress
from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, Block, Record, Times, timing, with_encoder
from echowell.text.embeddings import hub
from echowell.text.embeddings.torch_encoder import TorchEncoder, load_tokenizer, multiply_by_onednn, quiet

BATCH_ROWS = 32
# Rows are sorted by length within pools of this many batches: little padding, yet new batches each epoch.
POOL_BATCHES = 20
WARM_UP, WEIGHT_DECAY, LARGEST_GRADIENT = 0.1, 0.01, 1.0
LSTM_UNITS, LSTM_LAYERS, LSTM_DROPOUT = 128, 2, 0.2
# Epochs and learning rates. Many rows make many steps an epoch, so their recipes are shorter or gentler.
RECIPES = {"lstm": (10, 1e-3), "fine-tuned": (3, 5e-5)}
RECIPES_FOR_MANY_ROWS = {"lstm": (5, 1e-3), "fine-tuned": (3, 2e-5)}
MANY_ROWS = 10_000


class Model(NamedTuple):
    network: Any
    read: Callable[[list[str]], tuple[list[Any], Times]]
    """From texts to one sequence each, and the time that a frozen encoder took for them."""
    logits: Callable[[list[Any]], Any]
    """Runs the network on a batch of those sequences."""


def run(bench: Bench, name: str) -> Record:
    epochs, rate = (RECIPES_FOR_MANY_ROWS if bench.corpus.train_rows > MANY_ROWS else RECIPES)[name]
    recipe = bench.plan.epochs or epochs, rate
    checkpoint = bench.path("checkpoints", name, bench.key, recipe).with_suffix(".pt")
    record = bench.recorded(name, partial(_train_and_test, name, checkpoint), recipe)
    checkpoint.unlink(missing_ok=True)
    return record


def _train_and_test(name: str, checkpoint: Path, bench: Bench, recipe: tuple[int, float]) -> Record:
    device, title = torch.device(bench.plan.device), f"{slides.TITLES[bench.corpus.name]}: {name}"
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        model = bi_lstm(bench, device) if name == "lstm" else pretrained(bench, device)
        inputs, labels, encoder = _read(model, bench.corpus.training, title)
        times = with_encoder(encoder, train(model, inputs, labels, recipe, checkpoint, title))
    inputs, labels, _ = _read(model, bench.corpus.test, title)
    settings = {"epochs": recipe[0], "learning_rate": recipe[1]}
    return {"accuracy": accuracy(model, inputs, labels), "settings": settings, **times}


def _read(model: Model, blocks: list[Block], title: str) -> tuple[list[Any], Integers, Times]:
    inputs, total = [], Times()
    with progress.stage(f"{title}, reading", len(blocks)) as advance:
        for block in blocks:
            sequences, times = model.read(block.texts)
            inputs += sequences
            total.update(times)
            advance(1)
    return inputs, np.concatenate([block.labels for block in blocks]), total


def train(
    model: Model, inputs: list[Any], labels: Integers, recipe: tuple[int, float], checkpoint: Path, title: str
) -> Times:
    """The learning rate rises over the first tenth of the steps, and then falls to zero."""
    network, (epochs, rate) = model.network, recipe
    matrices = [each for each in network.parameters() if each.ndim > 1]
    others = [each for each in network.parameters() if each.ndim <= 1]
    groups = [{"params": matrices, "weight_decay": WEIGHT_DECAY}, {"params": others, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, rate, fused=True)
    times, first_epoch = Times(), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        network.load_state_dict(state.pop("model"))
        optimizer.load_state_dict(state.pop("optimizer"))
        times, first_epoch = Times(state["clock"]), state["epochs"]

    network.train()
    for epoch in range(first_epoch, epochs):
        torch.manual_seed(epoch)
        batches = _shuffled_batches(np.array(list(map(len, inputs))), epoch)
        steps = epochs * len(batches)
        with progress.stage(f"{title}, epoch {epoch + 1} of {epochs}", len(batches)) as advance:
            for step, batch in enumerate(batches, epoch * len(batches)):
                share = min((step + 1) / (WARM_UP * steps), (steps - step) / ((1 - WARM_UP) * steps), 1)
                with timing(times):
                    _step(model, optimizer, [inputs[row] for row in batch], labels[batch], rate * share)
                advance(1)
        state = {"model": network.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"clock": dict(times), "epochs": epoch + 1}, checkpoint.with_suffix(".tmp"))
        checkpoint.with_suffix(".tmp").replace(checkpoint)
    return times


def accuracy(model: Model, inputs: list[Any], labels: Integers) -> float:
    model.network.eval()
    predicted = np.empty_like(labels)
    with torch.inference_mode():
        for batch in _batches(np.argsort(list(map(len, inputs)))):
            predicted[batch] = model.logits([inputs[row] for row in batch]).argmax(dim=1).tolist()
    return float(np.mean(predicted == labels))


def _step(model: Model, optimizer: Any, inputs: list[Any], labels: Integers, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate
    logits = model.logits(inputs).float()
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits, torch.from_numpy(labels).to(logits.device)).backward()
    nn.utils.clip_grad_norm_(model.network.parameters(), LARGEST_GRADIENT)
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


def bi_lstm(bench: Bench, device: Any) -> Model:
    """An LSTM on the reservoirs' input vectors. Its top layer is averaged over time, as their states are."""
    lstm = nn.LSTM(bench.embedding.width, LSTM_UNITS, LSTM_LAYERS, dropout=LSTM_DROPOUT, bidirectional=True)
    head = nn.Sequential(nn.Dropout(LSTM_DROPOUT), nn.Linear(2 * LSTM_UNITS, len(bench.corpus.classes)))

    def read(texts: list[str]) -> tuple[list[Any], Times]:
        batch, times = bench.vectors(texts)
        return batch.sequences(), times

    def logits(sequences: list[Any]) -> Any:
        inputs = [torch.from_numpy(np.array(vectors, np.float32)) for vectors in sequences]
        # Packed, so that the backward direction does not start in the padding.
        packed, _ = lstm(rnn.pack_sequence(inputs, enforce_sorted=False).to(device))
        states, lengths = rnn.pad_packed_sequence(packed)
        return head(states.sum(dim=0) / lengths[:, None].to(device))

    return Model(nn.ModuleList([lstm, head]).to(device), read, logits)


def pretrained(bench: Bench, device: Any) -> Model:
    """The encoder with a new classification head, and every weight free."""
    name = bench.embedding.name
    encoder = TorchEncoder.open(hub.ORIGINALS.get(name, name), None, bench.precision)
    with quiet(transformers):  # It would warn that the head is new.
        tokenizer = load_tokenizer(transformers, encoder.name, encoder.revision)
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            encoder.name,
            revision=encoder.revision,
            num_labels=len(bench.corpus.classes),
            dtype=torch.float32,
            local_files_only=True,
            ignore_mismatched_sizes=True,
        )
    if device.type == "cpu" and bench.precision == "float32":  # As the reservoirs' encoder does.
        multiply_by_onednn(torch, network)
    special = tokenizer.num_special_tokens_to_add()
    longest = min(encoder.window, (bench.max_tokens or encoder.window) + special)

    def read(texts: list[str]) -> tuple[list[Any], Times]:
        ids = tokenizer(texts, truncation=True, max_length=longest)["input_ids"]
        return list(map(torch.tensor, ids)), Times()

    def logits(ids: list[Any]) -> Any:
        padded = rnn.pad_sequence(ids, True, tokenizer.pad_token_id or 0)
        mask = torch.arange(padded.shape[1]) < torch.tensor(list(map(len, ids)))[:, None]
        with torch.autocast(device.type, torch.bfloat16, enabled=bench.precision == "bfloat16"):
            return network(input_ids=padded.to(device), attention_mask=mask.to(device)).logits

    return Model(network.to(device), read, logits)
