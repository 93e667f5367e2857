import numpy as np
import pytest

from echowell import EchowellError, Reservoir, TextRegressor, load, tune

WORTH = {"awful": -2, "poor": -1, "fine": 0, "good": 1, "superb": 2, "the": 0, "shop": 0}


def reviews(rows, seed=0):
    words = [np.random.default_rng([seed, row]).choice(list(WORTH), 4, replace=False) for row in range(rows)]
    return [" ".join(own) for own in words], np.array([sum(map(WORTH.get, own)) for own in words], float)


def small(**settings):
    return TextRegressor(embedding="hash", reservoir=Reservoir(30), random_state=0, **settings)


@pytest.mark.parametrize("settings", [{}, {"ngrams": False}])
def test_it_learns_a_score_and_knows_its_error(settings, tmp_path):
    (texts, scores), (new, truth) = reviews(400), reviews(300, seed=1)
    noise = np.random.default_rng(0).normal(0, 0.5, 400)
    model = small(**settings).fit(texts, scores + noise)
    assert model.score(new, truth) > 0.9
    assert model.held_out_rmse_ == pytest.approx(
        np.sqrt(0.25 + np.mean((model.predict(new) - truth) ** 2)), rel=0.15
    )
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(new), model.predict(new))


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (-1e6, 1e9)])
def test_the_units_do_not_matter(factor, offset):
    texts, scores = reviews(200)
    predicted = small().fit(texts, factor * scores + offset).predict(texts)
    np.testing.assert_allclose((predicted - offset) / factor, scores, atol=0.25)


def test_an_explanation_adds_up_and_ranks_the_words():
    model = small().fit(*reviews(300))
    parts = dict(model.explain("superb the awful"))
    assert sum(parts.values()) == pytest.approx(model.predict(["superb the awful"])[0], abs=1e-4)
    assert parts["superb"] > parts["the"] > parts["awful"]


def test_it_can_take_the_features_of_another_regressor():
    texts, scores = reviews(40)
    first = small().fit(texts, scores)
    second = small().set_params(random_state=1).fit(texts[:20], scores[:20], like=first)
    np.testing.assert_array_equal(second.transform(texts), first.transform(texts))


def test_a_constant_score_comes_back():
    np.testing.assert_allclose(small().fit(reviews(20)[0], [3.5] * 20).predict(["good", ""]), 3.5)


def test_groups_validation_data_and_tuning_are_taken():
    (texts, scores), held = reviews(200), reviews(50, seed=1)
    for options in {"groups": np.arange(200) % 10}, {"validation_data": held}:
        assert small().fit(texts, scores, **options).held_out_rmse_ < 0.3
    assert tune(small(), texts, scores, trials=2).score(*held) > 0.95


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (["a", "b"], "one number"),
        ([1, np.nan], r"labels\[1\]"),
        ([1e200, 0], "too large"),
        (np.eye(2), "2 scores for each text"),
        (np.full((2, 3), 0.5), "3 scores for each text"),
        ([1], "1 labels for 2 rows"),
    ],
)
def test_bad_scores_are_refused(scores, message):
    with pytest.raises(EchowellError, match=message):
        small().fit(["good", "poor"], scores)


def test_the_command_line_trains_on_scores(cli, tmp_path):
    for name, (texts, scores) in ("train", reviews(200)), ("test", reviews(50, seed=1)):
        lines = (f"{text};{score + 0.5}".replace(".", ",") for text, score in zip(texts, scores, strict=True))
        (tmp_path / f"{name}.csv").write_text("\n".join(["text;stars", *lines]))
    flags = "-o m --embedding hash --units 30 --regression --label-column stars"
    result = cli(f"train train.csv {flags} --test test.csv --json").json
    assert max(result["held_out_rmse"], result["rmse"], cli("evaluate m test.csv --json").json["rmse"]) < 0.3
    answer = cli("predict m - --explain --json", stdin=b"superb good the shop\n").json
    assert answer["predictions"] == pytest.approx([3.5], abs=0.4)
    assert sum(part for _, part in answer["explanations"][0]) == pytest.approx(answer["predictions"][0], 1e-3)
    assert "TextRegressor" in cli("info m --card").out

    (tmp_path / "summed.csv").write_text("text,stars\n" + "good,4\npoor,2\n" * 5 + "Total,30\n")
    assert "totals of the other scores were skipped" in cli(f"train summed.csv {flags}").err
    (tmp_path / "bad.csv").write_text("text,stars\ngood,4\npoor,two\n")
    assert "line 3" in cli(f"train bad.csv {flags}", fails=True).err
    assert "--regression" in cli(f"train train.csv {flags} --updatable", fails=True).err
