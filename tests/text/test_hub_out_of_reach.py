import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, errors

from echowell import EchowellError, TextClassifier, load
from echowell.text.embeddings import open_embedding

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """What HF_HUB_OFFLINE=1 and an empty HF_HOME come to. The client reads them only on import."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


def test_training_names_the_cause_and_the_way_out():
    with pytest.raises(EchowellError, match=r"all-MiniLM-L6-v2: the hub is out of reach.*'hash' needs no"):
        TextClassifier().fit(["yes", "no"], [1, 0])


@pytest.mark.parametrize("settings", [{"preset": "fast"}, {"preset": "accurate"}, {"layer": 2}], ids=str)
def test_so_does_each_other_kind_of_embedding(settings):
    with pytest.raises(EchowellError, match=r"cannot download .*: the hub is out of reach"):
        TextClassifier(**settings).fit(["yes", "no"], [1, 0])


def test_a_cached_model_needs_no_hub_unless_its_download_was_cut_short(bert, tmp_path):
    cached, revision = tmp_path / "cache" / "models--tiny--bert", "a" * 40
    shutil.copytree(bert, cached / "snapshots" / revision)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(revision)
    embedding = open_embedding("tiny/bert")
    assert (embedding.revision, embedding.embed(["the dog"]).values.shape) == (revision, (4, 16))
    (cached / "snapshots" / revision / "model.safetensors").unlink()
    with pytest.raises(EchowellError, match=r"cannot download or load the embedding tiny/bert"):
        open_embedding("tiny/bert", layer=1)


def test_a_saved_model_opens_but_cannot_predict(cli):
    model = REPOSITORY / "tests" / "fixtures" / "models" / "text_minilm.esn"
    assert cli("info --json", model).json["embedding"] == "Xenova/all-MiniLM-L6-v2"
    assert "the hub is out of reach" in cli("predict", model, "-", stdin=b"hello", fails=True).err


def test_a_refusal_is_not_called_a_lost_connection(monkeypatch):
    def refuse(*_, **__):
        response = SimpleNamespace(status_code=403, headers={}, request=None)
        raise errors.LocalEntryNotFoundError("no file") from errors.HfHubHTTPError("no", response=response)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(EchowellError, match="the hub answered 403; check the name"):
        TextClassifier().fit(["yes", "no"], [1, 0])


@pytest.mark.slow
def test_the_demo_says_so_and_uses_hash(cli, monkeypatch, capsys):
    def run(command, **_):
        arguments = command[command.index("echowell") + 1 :]
        if arguments[0] != "reproduce":  # Slow, and nothing to do with the hub.
            print(cli(*arguments).out)

    shutil.copytree(REPOSITORY / "examples", "examples")
    monkeypatch.setattr("subprocess.run", run)
    runpy.run_path("examples/demo.py", run_name="__main__")
    out = capsys.readouterr().out
    assert "the hub is out of reach" in out
    assert "the demo uses the hash embedding" in out
    assert "prediction,account,billing" in out
    assert load("results/demo/tickets.esn").embedding_ == "hash"
