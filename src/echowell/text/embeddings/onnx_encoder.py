"""An encoder that is exported to ONNX, which needs no PyTorch."""

import json
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from echowell import checks
from echowell.arrays import Booleans, Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError, failing_as
from echowell.runtime import devices
from echowell.text.embeddings import hub
from echowell.text.embeddings.encoder import Encoder, Runtime, middle_layers, prefix_for
from echowell.text.embeddings.subwords import Pieces
from echowell.text.embeddings.torch_encoder import TorchEncoder

FILES = CONFIG, TOKENIZER, GRAPH = "config.json", "tokenizer.json", "onnx/model.onnx"
# The graph in 8 bits, as Optimum and as sentence-transformers name it.
QUANTISED = "onnx/model_quantized.onnx", "onnx/model_quint8_avx2.onnx"
# How a graph names a file of weights beside it, in protobuf: the key "location", and a string's length.
EXTERNAL_FILE = re.compile(rb"\x08location\x12([\x01-\x7f])(?=([\w.-]+))")
# Attention costs the square of this, and sentence encoders were not trained on longer texts.
WINDOW_TOKENS = 256
# Few enough that a layer's activations stay in the cache.
BATCH_TOKENS = 512
# A call reads all the weights from memory, which takes about as long as this many tokens do.
PADDING_TOKENS = 32
# What PyTorch's exporter calls the output of a layer of BERT, RoBERTa, MPNet or DistilBERT.
LAYER_OUTPUT = re.compile(
    rb"/(?:encoder|transformer)/layer\.(\d+)/(?:output/LayerNorm|output_layer_norm)/"
    rb"(?:Add_1|LayerNormalization)_output_0"
)
# The numbers of protobuf's fields ModelProto.graph, GraphProto.output and ValueInfoProto.name.
GRAPH_FIELD, OUTPUT_FIELD, NAME_FIELD = 7, 12, 1


@dataclass(frozen=True)
class OnnxEncoder(Encoder):
    prefix: str = ""
    graph: str = GRAPH

    def __post_init__(self) -> None:
        checks.choice("graph", self.graph, (GRAPH, *QUANTISED))

    @classmethod
    def open(cls, name: str, with_middle: bool = False, quantised: bool = False) -> Self:
        name, revision = hub.locate(name)
        graph = _quantised(name, revision) if quantised else GRAPH
        middle = _middle(name, revision, graph) if with_middle else ()
        runtime = _runtime(name, revision, graph, middle)
        identity = name, revision, runtime.digests[0], runtime.width, min(WINDOW_TOKENS, runtime.positions)
        return cls(*identity, prefix_for(name), graph, middle=middle)

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        """On a GPU, PyTorch runs the model that was exported, if the original is known."""
        if devices.current() is not None and self.source[0] in hub.ORIGINALS and self.graph == GRAPH:
            commit = hub.fetch(hub.ORIGINALS[self.name], CONFIG, None).parent.name  # The cache's, if any.
            original = TorchEncoder.open(f"{hub.ORIGINALS[self.name]}@{commit}", None, "float32")
            same = replace(original, window=self.window, prefix=self.prefix, middle=self.middle)
            return same.embed(texts, max_tokens)
        return super().embed(texts, max_tokens)

    def bundled(self) -> tuple[Self, dict[str, bytes]]:
        self.loaded()
        return self, {name: path.read_bytes() for name, path in _files(*self.source, self.graph).items()}

    def _open(self) -> "_Runtime":
        runtime = _runtime(*self.source, self.graph, self.middle)
        self._check_unchanged(self.digest, *runtime.digests)
        return runtime


class _Runtime(Runtime):
    parallel = True

    def __init__(
        self, middle: tuple[int, ...], config: Path, tokenizer: Path, model: Path, *weights: Path
    ) -> None:
        # ONNX Runtime reads this as it is imported. Without it, it reports its use to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        # Each core runs batches of its own. That is faster than sharing each batch, whose parts are small.
        # It also leaves the session no threads, for which a forked child would wait for ever.
        options.intra_op_num_threads = 1
        with _with_layers(model, middle) as graph:
            self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        if self.session.get_outputs()[0].name.endswith("logits"):
            raise ValueError("it gives a task's logits, not vectors; set layer, to run it in PyTorch instead")
        self._middle, self._inputs = len(middle), [each.name for each in self.session.get_inputs()]
        # In 8 bits a batch is rounded as a whole, so a text's vectors would depend on the texts beside it.
        self.batch_tokens = 1 if f"onnx/{model.name}" in QUANTISED else BATCH_TOKENS
        self.most_padding = PADDING_TOKENS if "attention_mask" in self._inputs else 0
        self.pieces = Pieces(Tokenizer.from_file(str(tokenizer)))
        self.positions = int(json.loads(config.read_bytes()).get("max_position_embeddings", WINDOW_TOKENS))
        self.digests = (hub.digest(tokenizer, model, *weights),)
        if weights:  # Version 0.1 left them out of the checksum.
            self.digests += (hub.digest(tokenizer, model),)
        (probe,) = self.encode(self.pieces.windows(["a"], WINDOW_TOKENS, None)[0])
        self.width = probe.shape[1] // (1 + len(middle))

    def run(self, ids: Integers, real: Booleans) -> Floats:
        offered = {"input_ids": ids, "attention_mask": real.astype(ids.dtype), "token_type_ids": 0 * ids}
        top, *others = self.session.run(None, {name: offered[name] for name in self._inputs})
        return np.concatenate([top, *others[len(others) - self._middle :]], axis=2, dtype=np.float32)


def _quantised(name: str, revision: str | None) -> str:
    for graph in QUANTISED:
        with suppress(hub.NoSuchFileError):
            hub.fetch(name, graph, revision)
            return graph
    raise EchowellError(f"precision='int8' needs the file {QUANTISED[0]}, which {name} lacks: leave it out")


def _middle(name: str, revision: str | None, graph: str) -> tuple[int, ...]:
    """The middle layers to read: none if the export names them strangely, or has external weights."""
    with failing_as(f"the embedding {name} is not a usable ONNX text encoder"):
        files = _files(name, revision, graph)
        _, found = _scanned(files[graph], files[graph].stat().st_mtime_ns)
        wanted = middle_layers(json.loads(files[CONFIG].read_bytes()).get("num_hidden_layers", len(found)))
    return wanted if found.keys() >= set(wanted) and len(files) == len(FILES) else ()


def _runtime(name: str, revision: str | None, graph: str, middle: tuple[int, ...]) -> _Runtime:
    with failing_as(f"the embedding {name} is not a usable ONNX text encoder"):
        paths = list(_files(name, revision, graph).values())
        return hub.once_for_files(paths, _Runtime, middle, *paths)


def _files(name: str, revision: str | None, graph: str) -> dict[str, Path]:
    files = {filename: hub.fetch(name, filename, revision) for filename in (CONFIG, TOKENIZER, graph)}
    weights, _ = _scanned(files[graph], files[graph].stat().st_mtime_ns)
    return files | {filename: hub.fetch(name, filename, revision) for filename in weights}


@cache
def _scanned(graph: Path, modified: int) -> tuple[list[str], dict[int, bytes]]:
    """A graph's files of weights, and the name of each layer's output. `modified` renews the cache."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        weights = {f"onnx/{name[: length[0]].decode()}" for length, name in EXTERNAL_FILE.findall(content)}
        # A whole name has its length before it.
        names = (own for own in LAYER_OUTPUT.finditer(content) if content[own.start() - 1] == len(own[0]))
        return sorted(weights), {int(name[1]) + 1: name[0] for name in names}


@contextmanager
def _with_layers(graph: Path, layers: Sequence[int]) -> Iterator[Path]:
    """A temporary copy of the graph, with an output added for each of `layers`.

    Protobuf merges a message with whatever is appended to it, so the graph need not be parsed. A copy in
    memory would raise the process's peak by twice the graph's size.
    """
    if not layers:
        yield graph
        return
    _, names = _scanned(graph, graph.stat().st_mtime_ns)
    with tempfile.TemporaryDirectory(prefix="echowell-") as folder:
        copy = shutil.copyfile(graph, Path(folder, graph.name))
        with copy.open("ab") as file:
            for layer in layers:
                message = names[layer]
                for number in NAME_FIELD, OUTPUT_FIELD, GRAPH_FIELD:  # Each has under 128 bytes.
                    message = bytes([number << 3 | 2, len(message)]) + message
                file.write(message)
        yield copy
