"""The gradient-trained baselines. Their recipes are fixed beforehand, so they train on every row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import rnn

from echowell.arrays import Integers
from echowell.datasets.text_benchmarks import Split
from echowell.studies.text import gradient_descent, slides
from echowell.studies.text.bench import Bench, outcome
from echowell.studies.text.gradient_descent import Recipe, Rows
from echowell.studies.text.records import Clock, Record
from echowell.text.embeddings import hub
from echowell.text.embeddings.torch_encoder import TorchEncoder, load_tokenizer, multiply_by_onednn, quiet

LSTM_UNITS, LSTM_LAYERS, LSTM_DROPOUT = 128, 2, 0.2
RECIPES = {"lstm": Recipe(10, 1e-3), "fine-tuned": Recipe(3, 5e-5)}
# More rows than this make many more steps an epoch, so the recipes are shorter or gentler.
MANY_ROWS = 10_000
RECIPES_FOR_MANY_ROWS = {"lstm": Recipe(5, 1e-3), "fine-tuned": Recipe(3, 2e-5)}

Reader = Callable[[list[Split]], Rows]


def run(bench: Bench, name: str) -> Record:
    corpus, records = bench.corpus, bench.records
    many = sum(len(split.texts) for split in corpus.training) > MANY_ROWS
    recipe = (RECIPES_FOR_MANY_ROWS if many else RECIPES)[name]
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
            clock = gradient_descent.train(model, read(corpus.training), recipe, checkpoint, title)
        accuracy = gradient_descent.accuracy(model, read([corpus.test]))
        return outcome(accuracy, encoder, clock) | {"settings": recipe._asdict()}

    record = records.get(key, work)
    checkpoint.unlink(missing_ok=True)
    return record


def bi_lstm(bench: Bench, device: Any) -> tuple[Any, Reader]:
    """It reads the vectors that the reservoirs read, and its top layer is averaged as their states are."""
    lstm = nn.LSTM(bench.embedding.width, LSTM_UNITS, LSTM_LAYERS, dropout=LSTM_DROPOUT, bidirectional=True)
    head = nn.Sequential(nn.Dropout(LSTM_DROPOUT), nn.Linear(2 * LSTM_UNITS, len(bench.corpus.classes)))

    def read(splits: list[Split]) -> Rows:
        blocks = [block for split in splits for block in bench.blocks(split)]
        texts = [vectors for batch, _ in blocks for vectors in batch.sequences()]

        def logits(rows: Integers) -> Any:
            inputs = [torch.from_numpy(np.array(texts[row], np.float32)) for row in rows]
            # Packed, so that the backward direction does not start in the padding.
            states, lengths = rnn.pad_packed_sequence(
                lstm(rnn.pack_sequence(inputs, enforce_sorted=False).to(device))[0]
            )
            return head(states.sum(dim=0) / lengths[:, None].to(device))

        return Rows(np.array(list(map(len, texts))), np.concatenate([labels for _, labels in blocks]), logits)

    return nn.ModuleList([lstm, head]).to(device), read


def pretrained(bench: Bench, device: Any) -> tuple[Any, Reader]:
    """The encoder with a new classification head, and every weight free."""
    import transformers

    encoder = TorchEncoder.open(
        hub.ORIGINALS.get(bench.embedding.name, bench.embedding.name), None, bench.plan.precision
    )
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
    longest = min(
        encoder.window, (bench.max_tokens or encoder.window) + tokenizer.num_special_tokens_to_add()
    )

    def read(splits: list[Split]) -> Rows:
        texts = [text for split in splits for text in split.texts]
        ids = list(map(torch.tensor, tokenizer(texts, truncation=True, max_length=longest)["input_ids"]))
        lengths = np.array(list(map(len, ids)))

        def logits(rows: Integers) -> Any:
            padded = rnn.pad_sequence([ids[row] for row in rows], True, tokenizer.pad_token_id or 0)
            mask = torch.arange(padded.shape[1]) < torch.from_numpy(lengths[rows])[:, None]
            with torch.autocast(device.type, torch.bfloat16, enabled=bench.plan.precision == "bfloat16"):
                return model(input_ids=padded.to(device), attention_mask=mask.to(device)).logits

        labels = [label for split in splits for label in split.labels]
        return Rows(lengths, bench.corpus.indices(labels), logits)

    return model.to(device), read
