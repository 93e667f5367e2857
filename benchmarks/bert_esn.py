"""What the reservoir and the readout add to BERT: a whole fit on TREC, over a plain pass of the encoder."""

import argparse
import time
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from echowell import Reservoir, TextClassifier
from echowell.datasets import load_texts

ENCODER, BATCH_TEXTS = "google-bert/bert-base-uncased", 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    data = load_texts("trec6", parser.parse_args().data_dir)
    texts, labels = data.train
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER).eval()
    reservoir = Reservoir(
        5000, density=0.01, spectral_radius=0.5, leak_rate=0.1, input_scaling=0.1, bias_scaling=0.0
    )
    model = TextClassifier(embedding=ENCODER, reservoir=reservoir, ngrams=False, ridge=1.0, random_state=0)

    @torch.inference_mode()
    def plain_pass(texts: list[str]) -> None:
        ids = sorted(tokenizer(texts)["input_ids"], key=len)
        for start in range(0, len(ids), BATCH_TEXTS):
            encoder(**tokenizer.pad({"input_ids": ids[start : start + BATCH_TEXTS]}, return_tensors="pt"))

    # Both load and warm up first. The fit that is timed draws its reservoir again.
    plain_pass(texts[:BATCH_TEXTS])
    model.fit(texts[:BATCH_TEXTS], labels[:BATCH_TEXTS])
    started = time.perf_counter()
    plain_pass(texts)
    between = time.perf_counter()
    model.fit(texts, labels)
    plain, whole = between - started, time.perf_counter() - between
    print(f"encoder pass {plain:.1f} s; whole fit {whole:.1f} s; ratio {whole / plain:.2f}")
    print(f"test accuracy {model.score(*data.test):.1%}")


if __name__ == "__main__":
    main()
