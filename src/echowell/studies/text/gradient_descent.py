"""Gradient descent for the two baselines: AdamW on batches of like length, resumable by epoch."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from echowell.arrays import Integers
from echowell.runtime import progress
from echowell.studies.text.records import Clock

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
