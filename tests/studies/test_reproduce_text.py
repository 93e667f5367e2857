import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from echowell.datasets import load_texts
from echowell.studies.text import bench, esn, runner, slides
from echowell.studies.text.bench import Corpus
from echowell.studies.text.esn import Setup, distortion
from echowell.studies.text.plan import Plan
from echowell.studies.text.report import tables

pytest.importorskip("optuna")

WORDS = ["the", "a", "one", "film", "is", "not", "very", "good", "bad"]


def texts(count, seed):
    """The last words decide the label, but for one row in ten."""
    generator = np.random.default_rng(seed)
    for _ in range(count):
        good = generator.random() < 0.5
        words = generator.choice(WORDS[:-2], generator.integers(3, 6))
        yield " ".join([*words, *["good" if good else "bad"] * 3]), int(good != (generator.random() < 0.1))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    files = {"vectors/glove.txt": [f"{word} {row % 3} {row} {row == 7:d}" for row, word in enumerate(WORDS)]}
    for seed, (question, review, phrase) in enumerate(
        [("train_5500", "train", "train"), ("TREC_10", "test", "dev")]
    ):
        rows = list(texts(100, seed))
        files[f"text/trec/{question}.label"] = [f"C{label}:{len(text) % 2} {text}" for text, label in rows]
        files[f"text/imdb/{review}.csv"] = ["text,label", *(f"{text},{label}" for text, label in rows)]
        files[f"text/sst2/{phrase}.tsv"] = ["text\tlabel", *(f"{text}\t{label}" for text, label in rows)]
    for name, lines in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("\n".join(lines))
    return root / "text"


@pytest.fixture
def plan(data, toy_bert, monkeypatch, tmp_path):
    monkeypatch.setattr(bench, "BLOCK_CHARACTERS", 1000)
    small = {"units": "20", "small_units": 10, "seeds": 2, "trials": 1}
    return Plan(["trec6"], parts="esn", data_dir=data, out=tmp_path, encoder=str(toy_bert), **small)


@pytest.fixture
def encoded(monkeypatch):
    """Each text that is embedded."""
    seen, embed = [], bench.Bench.embed
    monkeypatch.setattr(bench.Bench, "embed", lambda self, texts: seen.extend(texts) or embed(self, texts))
    return seen


@pytest.mark.slow
def test_the_whole_study_gives_tables_json_and_figures(cli, data, toy_bert, tmp_path):
    command = (
        f"reproduce text imdb --data-dir {data} --encoder {toy_bert} --small-encoder {toy_bert} --out out "
        "--units 10,20 --small-units 10 --seeds 2 --trials 1 --epochs 1 --test-rows imdb=50 --max-tokens 9"
    )
    assert "holds no result" in cli(command, "--recorded", fails=True).err
    study = cli(command, "--json").json
    assert study == json.loads((tmp_path / "out/results.json").read_text())
    assert len(study["results"]) == 13
    assert {each["test_rows"] for each in study["results"]} == {50}
    for name in "accuracy-by-size", "accuracy-by-time", "embeddings", "distortion":
        assert imread(tmp_path / f"out/{name}.png").std() > 0

    printed = cli(command, "--recorded", "--no-figures").out
    markdown = (tmp_path / "out/tables.md").read_text()
    for words in (
        "(88.46)",
        "no recurrence",
        "ESN-20 on GloVe",
        "has 3 dimensions",
        "cut at 9 tokens",
        "tested on 50 rows",
    ):
        assert words in printed
        assert words in markdown
    ratios = markdown.partition("Training time over ESN-20's")[2].partition("###")[0]
    seconds = {
        each["model"]: each["seconds"]
        for each in study["results"]
        if each["embedding"] == "bert" and each["units"] != 10
    }
    for name, model in ("Bi-LSTM", "lstm"), ("BERT, fine-tuned", "fine-tuned"):
        assert f"| {name} | {seconds[model] / seconds['esn']:.1f} [" in ratios


def test_one_encoder_pass_serves_everything_and_counts_in_every_time(plan, tmp_path, encoded):
    plan = replace(plan, datasets=["trec6", "trec50"], parts="ridge,esn,distortion,lstm", epochs=1)
    results = runner.run(plan)["results"]
    assert len(encoded) == 200
    (seconds,) = {each["encoder_seconds"] for each in results}
    assert all(each["seconds"] > seconds > 0 for each in results)


def test_an_interrupted_run_resumes(plan, tmp_path, encoded, monkeypatch):
    def interrupted(bench, setup, ridge, seed):
        if seed == 1:
            raise KeyboardInterrupt
        return esn.train_and_test(bench, setup, ridge, seed)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "train_and_test", interrupted)
        with pytest.raises(KeyboardInterrupt):
            runner.run(plan)
    (partial,) = runner.run(replace(plan, recorded=True))["results"]
    assert "From 1 seed(s); the slides average 5." in partial["caveats"]
    before = len(list(tmp_path.glob("records/*")))
    whole = runner.run(plan)
    assert (len(list(tmp_path.glob("records/*"))), len(encoded)) == (before + 1, 200)
    shutil.rmtree(tmp_path / "vectors")
    assert runner.run(plan) == whole
    assert len(encoded) == 200


@pytest.mark.parametrize("dataset", ["imdb", "sst2"])
@pytest.mark.slow
def test_keeping_features_gives_the_same_from_one_pass_and_resumes(plan, tmp_path, encoded, dataset):
    plan = replace(plan, datasets=[dataset], parts="ridge,esn", trials=0)
    expected = runner.run(replace(plan, out=tmp_path / "vectors"))["results"]
    plan, folder = replace(plan, keep="features"), tmp_path / "features"
    encoded.clear()
    results = runner.run(replace(plan, out=folder))["results"]
    assert [each["accuracies"] for each in results] == [each["accuracies"] for each in expected]
    assert len(encoded) == 200
    assert not list(folder.glob("vectors/*"))

    shutil.rmtree(folder / "records")
    its_bench = bench.Bench(Corpus(dataset, plan), "bert", replace(plan, out=folder))
    block, ridge = its_bench.corpus.test[0], (Setup("ridge", 0, None), 0)
    its_bench.path("features", its_bench.identity, block.texts, ridge).unlink()
    again = runner.run(replace(plan, out=folder))["results"]
    assert [each["accuracies"] for each in again] == [each["accuracies"] for each in expected]
    assert 200 < len(encoded) < 250


def test_keeping_features_refuses_a_search(cli):
    assert "add --trials 0" in cli("reproduce text imdb --keep features", fails=True).err


@pytest.mark.parametrize("model", ["ridge", "esn", "bidirectional", "last"])
def test_a_result_is_what_the_text_classifier_gives(plan, tmp_path, model):
    its_bench = bench.Bench(Corpus("trec50", plan), "bert", plan)
    setup = Setup(model, 20, None if model == "ridge" else slides.Dynamics(0.5, 0.9, 0.3, 0.2))
    train, _, test = load_texts("trec50", plan.data_dir)
    classifier = setup.classifier(its_bench, seed=3).set_params(ridge=0.1).fit(*train)
    assert esn.train_and_test(its_bench, setup, 0.1, seed=3)["accuracy"] == classifier.score(*test)


def test_the_slides_topology_is_drawn_whatever_auto_means(plan):
    its_bench = bench.Bench(Corpus("trec6", plan), "bert", plan)
    classifier = Setup("esn", 20, slides.STARTS["trec6"][0]).classifier(its_bench, seed=0)
    assert classifier.reservoir.topology == "random"


def test_test_rows_choose_nothing(plan, tmp_path):
    plan = replace(plan, parts="no-recurrence", seeds=1, trials=2)
    whole = runner.run(plan)["results"]
    cut = runner.run(replace(plan, test_rows="trec6=7"))["results"]
    assert [each["settings"] for each in whole] == [each["settings"] for each in cut]
    assert (whole[1]["settings"]["spectral_radius"], whole[1]["settings"]["leak_rate"]) == (0, 1)


def test_without_test_labels_sst2_is_scored_on_half_of_its_dev_set(plan):
    corpus = Corpus("sst2", plan)
    validation, test = (
        [text for block in own for text in block.texts] for own in (corpus.validation, corpus.test)
    )
    assert (len(validation) + len(test), corpus.training) == (100, corpus.fit)
    assert not set(validation) & set(test)
    assert "no test labels" in corpus.caveats[0]


def test_the_real_sets_are_comparable_but_for_ag_news(shared_data):
    plan = Plan(data_dir=shared_data / "text")
    assert not Corpus("trec6", plan).caveats
    assert Corpus("ag_news", plan).caveats == ["AG News was trained on 20,000 rows; the slides used 120,000."]


def test_the_slides_times_give_the_slides_ratios():
    def ratios(model):
        pairs = (
            [slides.published(each, *row)["seconds"] for row in (model, ("esn", "bert", 5000))]
            for each in slides.TITLES
        )
        return [round(slow / fast, 1) for slow, fast in pairs]

    assert ratios(("lstm", "bert", 0)) == [6.0, 4.8, 9.9, 8.5, 9.4]
    assert ratios(("fine-tuned", "bert", 0)) == [34.3, 27.6, 33.3, 32.4, 212.3]


def test_distortion_by_hand():
    vectors = np.array([[1.0, 0], [0, 1], [1, 1]])
    assert distortion(vectors, 3 * np.array([[0.6, 0.8], [-0.8, 0.6]])) == pytest.approx(0, abs=1e-20)
    # Adding the two channels makes every cosine 1. They were 0, and twice the root of a half.
    assert distortion(vectors, np.ones((2, 2))) == pytest.approx((1 + 2 * (1 - 0.5**0.5) ** 2) / 3)


@pytest.mark.parametrize("model", ["lstm", "fine-tuned"])
def test_a_baseline_learns_and_resumes_by_epoch(plan, tmp_path, monkeypatch, model):
    from echowell.studies.text import baselines

    monkeypatch.setitem(baselines.RECIPES, model, (6, 1e-2))
    monkeypatch.setattr(baselines, "BATCH_ROWS", 16)
    plan, epochs, weights = replace(plan, parts=model), [], []
    shuffled, accuracy = baselines._shuffled_batches, baselines.accuracy

    def batches(lengths, epoch):
        epochs.append(epoch)
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt
        return shuffled(lengths, epoch)

    def tested(model, *rows):
        weights.append(list(model.network.parameters())[-2].tolist())
        return accuracy(model, *rows)

    monkeypatch.setattr(baselines, "_shuffled_batches", batches)
    monkeypatch.setattr(baselines, "accuracy", tested)
    with pytest.raises(KeyboardInterrupt):
        runner.run(replace(plan, out=tmp_path / "broken"))
    study = runner.run(replace(plan, out=tmp_path / "broken"))
    assert epochs == [0, 1, 2, 2, 3, 4, 5]
    assert study["results"][0]["accuracy"] > 0.8
    assert not list(tmp_path.glob("broken/checkpoints/*"))
    assert len(tables(plan, study)) == 2
    runner.run(replace(plan, out=tmp_path / "whole"))
    assert weights[0] == weights[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trec", "a data set must be one of 'trec6', 'trec50', 'sst2', 'imdb', 'ag_news'; got 'trec'"),
        ("--parts esn,gru", "'lstm', 'fine-tuned'; got 'gru'"),
        ("--units 5k", "--units takes whole numbers"),
        ("--train-rows imbd=5", "'imdb', 'ag_news'; got 'imbd'"),
        ("trec6 --train-rows 1", "too few to validate on"),
        ("sst2 --parts embeddings", "nothing to run"),
        ("ag_news", "check data_dir"),
        ("trec6 --parts glove --glove missing.txt", "no file of word vectors"),
    ],
)
def test_mistakes_are_named(cli, data, arguments, message):
    assert message in cli(f"reproduce text --data-dir {data} --encoder hash {arguments}", fails=True).err
