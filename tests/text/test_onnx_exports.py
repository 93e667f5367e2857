"""Choosing and fetching ONNX exports, from a stand-in for the hub."""

import errno
import hashlib
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants, errors
from numpy.testing import assert_array_equal

from echowell import EchowellError
from echowell.text.embeddings import open_embedding
from echowell.text.embeddings.onnx_encoder import OnnxEncoder
from echowell.text.embeddings.torch_encoder import TorchEncoder

TABLE = np.arange(60, dtype="<f4").reshape(20, 3)
TEXT, IDS, REVISION = "the dog barks", [2, 5, 6, 12, 3], "a" * 40


def message(*fields):
    """Protobuf, from pairs of a field's number and its value, all of them small."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += bytes([number << 3, value])
        else:
            size = [len(value)] if len(value) < 128 else [len(value) & 127 | 128, len(value) >> 7]
            encoded += bytes([number << 3 | 2, *size]) + value
    return encoded


def export(folder, weights="model.onnx_data"):
    """Adds a graph that looks `input_ids` up in TABLE, which lies in a file of its own."""
    place = message((1, b"location"), (2, weights.encode()))
    table = message((1, 20), (1, 3), (2, 1), (8, b"table"), (13, place), (14, 1))
    node = message((1, b"table"), (1, b"input_ids"), (2, b"states"), (4, b"Gather"))
    ids, states = (
        message((1, name), (2, message((1, message((1, kind))))))
        for name, kind in [(b"input_ids", 7), (b"states", 1)]
    )
    graph = message((1, node), (2, b"encoder"), (5, table), (11, ids), (12, states))
    (folder / "onnx").mkdir()
    (folder / "onnx" / "model.onnx").write_bytes(message((1, 8), (7, graph), (8, message((2, 14)))))
    TABLE.tofile(folder / "onnx" / weights)


@pytest.fixture
def folder(bert, tmp_path):
    return shutil.copytree(bert, tmp_path / "bert")


@pytest.fixture
def hub(folder, monkeypatch, tmp_path):
    """Serves `folder` as tiny/bert, whose PyTorch files are cached already. Set `failures[filename]`."""
    cached, failures = tmp_path / "hub" / "models--tiny--bert", {}
    snapshot = shutil.copytree(folder, cached / "snapshots" / REVISION)
    for name in "refs", "blobs":
        (cached / name).mkdir()
    (cached / "refs" / "main").write_text(REVISION)

    def download(model, filename, revision):
        if filename in failures:
            raise failures[filename]
        if not (folder / filename).exists():
            response = SimpleNamespace(status_code=404, headers={}, request=None)
            raise errors.RemoteEntryNotFoundError("no", response=response)
        blob = shutil.copy(folder / filename, cached / "blobs" / hashlib.sha1(filename.encode()).hexdigest())
        (snapshot / filename).parent.mkdir(exist_ok=True)
        (snapshot / filename).symlink_to(blob)
        return str(snapshot / filename)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return SimpleNamespace(failures=failures, snapshot=snapshot)


@pytest.mark.parametrize("weights", ["model.onnx_data", "model.onnx.data"])
def test_the_weights_beside_a_graph_are_fetched(folder, hub, weights):
    export(folder, weights)
    assert_array_equal(open_embedding("tiny/bert").embed([TEXT]).values, TABLE[IDS])


def test_they_are_in_the_checksum_unless_the_model_was_saved_without(folder):
    export(folder)
    encoder = open_embedding(folder)
    files = (folder / "tokenizer.json").read_bytes() + (folder / "onnx" / "model.onnx").read_bytes()
    as_saved_by_0_1 = replace(encoder, digest=hashlib.sha256(files).hexdigest())
    assert_array_equal(as_saved_by_0_1.embed([TEXT]).values, TABLE[IDS])
    (-TABLE).tofile(folder / "new")
    (folder / "new").replace(folder / "onnx" / "model.onnx_data")
    with pytest.raises(EchowellError, match="has changed since training"):
        encoder.embed([TEXT])


@pytest.mark.parametrize("filename", ["onnx/model.onnx", "onnx/model.onnx_data"])
def test_a_timeout_is_no_reason_to_use_pytorch(folder, hub, filename):
    export(folder)
    hub.failures[filename] = TimeoutError()
    with pytest.raises(EchowellError, match=f"cannot download {filename} .* out of reach .TimeoutError"):
        open_embedding("tiny/bert")


def test_a_model_without_an_export_uses_pytorch(hub):
    assert isinstance(open_embedding("tiny/bert"), TorchEncoder)


def test_a_sentence_encoders_export_is_used_though_its_config_names_a_head(folder):
    """As in all-mpnet-base-v2."""
    export(folder)
    config = json.loads((folder / "config.json").read_text()) | {"architectures": ["BertForMaskedLM"]}
    (folder / "config.json").write_text(json.dumps(config))
    assert isinstance(open_embedding(folder), TorchEncoder)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text("{}")
    assert isinstance(open_embedding(folder), OnnxEncoder)


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS, errno.ENOSPC])
def test_an_unwritable_cache_is_not_called_a_lost_connection(hub, code):
    hub.failures["onnx/model.onnx"] = OSError(code, "the cause")
    with pytest.raises(EchowellError, match=r"cannot write to the cache .*hub \(the cause\); set HF_HOME"):
        open_embedding("tiny/bert")
