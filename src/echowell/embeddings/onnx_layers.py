"""Making an ONNX export give its middle layers too, which it computes and would throw away."""

import mmap
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

# What PyTorch's exporter calls the output of a layer of BERT, RoBERTa, MPNet or DistilBERT.
LAYER_OUTPUT = re.compile(
    rb"/(?:encoder|transformer)/layer\.(\d+)/(?:output/LayerNorm|output_layer_norm)/"
    rb"(?:Add_1|LayerNormalization)_output_0"
)
# The numbers of protobuf's fields ModelProto.graph, GraphProto.output and ValueInfoProto.name.
GRAPH, OUTPUT, NAME = 7, 12, 1


@cache
def layer_outputs(graph: Path, modified: int) -> dict[int, str]:
    """The name of each layer's output, from layer 1. `modified` renews the cache."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return {
            int(found[1]) + 1: found[0].decode()
            for found in LAYER_OUTPUT.finditer(content)
            if content[found.start() - 1] == len(found[0])  # It is a whole name: its length comes before it.
        }


@contextmanager
def with_layers(graph: Path, layers: Sequence[int]) -> Iterator[Path]:
    """A temporary copy of the graph, whose last outputs are these layers'.

    Protobuf merges a message with whatever is appended to it, so the graph need not be parsed. A copy in
    memory would raise the process's peak by twice the graph's size.
    """
    if not layers:
        yield graph
        return
    names = layer_outputs(graph, graph.stat().st_mtime_ns)
    with tempfile.TemporaryDirectory(prefix="echowell-") as folder:
        copy = shutil.copyfile(graph, Path(folder, graph.name))
        with copy.open("ab") as file:
            for layer in layers:
                file.write(_field(GRAPH, _field(OUTPUT, _field(NAME, names[layer].encode()))))
        yield copy


def _field(number: int, content: bytes) -> bytes:
    """A protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content
