"""A model that holds its embedding, or finds it in another place."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, load
from echowell.modelfile import container
from echowell.text.embeddings import open_embedding

TEXTS = ["the dog barks", "a dog", "warm soup", "the soup is cold", "dog, dog!", "cold soup."]
LABELS = ["dog", "dog", "soup", "soup", "dog", "soup"]
OLD_MODELS = Path(__file__).parents[1] / "fixtures" / "models"
REVISION = "a" * 40


@pytest.fixture(params=["encoder", "table", "vectors"])
def trained(request, small, bert, glove, tmp_path):
    """A fitted model, and the path of its embedding, which is in the folder `project/embeddings`."""
    (home := tmp_path / "project" / "embeddings").mkdir(parents=True)
    is_file = request.param == "vectors"
    path = Path(shutil.move(glove, home) if is_file else shutil.copytree(bert, home / "bert"))
    return small(embedding="static:" * (request.param == "table") + str(path)).fit(TEXTS, LABELS), path


@pytest.fixture
def cached(bert, monkeypatch, tmp_path):
    """tiny/bert lies in the hub's cache, and the hub is switched off. Gives the folder of its files."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    (refs := tmp_path / "hub" / "models--tiny--bert" / "refs").mkdir(parents=True)
    (refs / "main").write_text(REVISION)
    return shutil.copytree(bert, refs.parent / "snapshots" / REVISION)


def test_a_bundle_needs_nothing_else_and_stays_a_bundle(trained, tmp_path):
    (model, path), first, again = trained, tmp_path / "first.esn", tmp_path / "again.esn"
    expected = model.predict_proba(TEXTS)
    model.save(first, bundle=True, notes={"owner": "support"})
    shutil.rmtree(path.parent)
    load(first).save(again)
    assert again.read_bytes() == first.read_bytes()
    for copy in load(again), pickle.loads(pickle.dumps(load(again))):
        assert_array_equal(copy.predict_proba(TEXTS), expected)
        assert copy.notes_ == {"owner": "support"}
    load(first).save(again, bundle=False)
    with pytest.raises(EchowellError, match=f"Copy {path} from the machine.*--embedding.*--bundle"):
        load(again).predict(TEXTS)


@pytest.mark.slow
def test_a_released_model_is_bundled_and_runs_from_an_empty_home(minilm, tmp_path):
    model = load(OLD_MODELS / "text_minilm.esn")
    model.save(tmp_path / "model.esn", bundle=True)
    (home := tmp_path / "home").mkdir()
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "SYSTEMROOT") if name in os.environ}
    command = [sys.executable, "-m", "echowell", "predict", tmp_path / "model.esn", "-", "--probabilities"]
    environment = kept | {"HOME": str(home), "TMPDIR": str(home), "HF_HUB_OFFLINE": "1"}
    run = subprocess.run(command, input=TEXTS[0], env=environment, capture_output=True, text=True, check=True)
    shares = np.array(run.stdout.splitlines()[1].split(",")[1:], float)
    assert_allclose(shares, model.predict_proba(TEXTS[:1])[0], atol=1e-4)
    assert not list(home.iterdir())


def test_a_damaged_bundle_is_refused(small, glove, tmp_path):
    small(embedding=glove).fit(TEXTS, LABELS).save(path := tmp_path / "model.esn", bundle=True)
    content = path.read_bytes()
    vectors = open_embedding(glove).embed(["dog"]).values.tobytes()
    path.write_bytes(content.replace(vectors, bytes(len(vectors))))
    with pytest.raises(EchowellError, match="its checksum does not match"):
        load(path)

    _, tree = container.unpack(content, path)
    tree["model"]["features"]["embedding"]["files"][0][0] = "../outside"
    path.write_bytes(container.pack(tree))
    with pytest.raises(EchowellError, match="a bundled file has an invalid name"):
        load(path)


def test_a_model_is_pointed_to_a_copy_and_remembers_it(trained, cli, tmp_path):
    model, path = trained
    expected = model.predict_proba(TEXTS)
    model.save("model.esn")
    copy = path.rename(tmp_path / "renamed")
    assert cli("predict model.esn - --embedding", copy, stdin=b"a dog").out == "dog\n"
    load("model.esn", embedding=copy).save("model.esn")
    assert_array_equal(load("model.esn").predict_proba(TEXTS), expected)


def test_the_checksum_decides(trained, make_bert, tmp_path):
    (model, path), other = trained, tmp_path / "other"
    model.save(tmp_path / "model.esn")
    make_bert(other, seed=1) if path.is_dir() else other.write_text("dog 1 2\nsoup 3 4\n")
    with pytest.raises(EchowellError, match="other has changed since training, or is another one"):
        load(tmp_path / "model.esn", embedding=other)
    with pytest.raises(EchowellError, match=r"there is no embedding at .*nowhere"):
        load(tmp_path / "model.esn", embedding=tmp_path / "nowhere")


@pytest.mark.parametrize("place", ["model.esn", "embeddings/model.esn", "models/model.esn"])
def test_an_embedding_beside_the_model_is_found_after_both_have_moved(trained, place, tmp_path):
    model, expected = trained[0], trained[0].predict_proba(TEXTS)
    (tmp_path / "project" / "models").mkdir()
    model.save(tmp_path / "project" / place)
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    assert_array_equal(load(moved / place).predict_proba(TEXTS), expected)


def test_a_download_is_pinned_and_its_copy_is_known_by_its_files(small, cached, make_bert, tmp_path):
    make_bert(cached.parent / ("b" * 40), seed=1)
    assert open_embedding(f"tiny/bert@{'b' * 40}").revision == "b" * 40
    model = small(embedding="tiny/bert@main").fit(TEXTS, LABELS)
    expected = model.predict_proba(TEXTS)
    model.save(path := tmp_path / "model.esn")
    copy = cached.rename(tmp_path / "copy")
    with pytest.raises(EchowellError, match=f"Copy .*models--tiny--bert/snapshots/{REVISION}"):
        load(path).predict(TEXTS)
    with pytest.raises(EchowellError, match="is another one"):
        load(path, embedding=cached.parent / ("b" * 40))
    (copy / "vocab.txt").write_text("A full download has files that are not read.")
    assert_array_equal(load(path, embedding=copy).predict_proba(TEXTS), expected)


def test_pickled_weights_are_not_bundled_and_the_model_is_not_lost(bert, cli, tmp_path):
    import torch
    from safetensors.torch import load_file

    folder = shutil.copytree(bert, tmp_path / "bert")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    Path("rows.tsv").write_text("text\tlabel\n" + "".join(map("{}\t{}\n".format, TEXTS, LABELS)))
    message = cli("train rows.tsv -o model.esn --units 20 --bundle --embedding", folder, fails=True).err
    assert f"its weights are a pickle, not safetensors. Copy {folder} from" in message
    assert list(load("model.esn").classes_) == ["dog", "soup"]


def test_a_model_without_files_has_no_use_for_an_embedding(small, tmp_path):
    small().fit(TEXTS, LABELS).save(tmp_path / "model.esn", bundle=True)
    with pytest.raises(EchowellError, match="reads no embedding from files"):
        load(tmp_path / "model.esn", embedding=tmp_path)
