import json

import numpy as np
import pytest
from sklearn.metrics import make_scorer, max_error, mean_absolute_error

import echowell
from echowell import (
    EchowellError,
    ESNRegressor,
    Forecaster,
    Reservoir,
    SequenceClassifier,
    SequenceRegressor,
    TextClassifier,
    tune,
)
from echowell.tuning import search
from echowell.tuning.spaces import configured
from echowell.tuning.validation import RowTask, StretchTask, hold_out

pytest.importorskip("optuna")

NOISE = np.random.default_rng(0).uniform(-1, 1, 600)
DELAYED = np.roll(NOISE, 12)
CASES = list(NOISE.reshape(40, 15, 1))
FIRSTS = [case[0, 0] for case in CASES]
WAVE = np.sin(np.arange(200) / 3) + NOISE[:200] / 10
TEXTS = [f"the {word} one, number {row}" for row in range(15) for word in ("good", "bad")]
LABELS = ["yes", "no"] * 15


def small(kind, *given, **settings):
    return kind(*given, **{"reservoir": Reservoir(20), "random_state": 0} | settings)


def outcome(model):
    return [(trial.number, trial.settings, trial.score) for trial in model.tuning_.trials]


@pytest.fixture
def fitted(monkeypatch):
    """The model of each trial after the defaults."""
    models, attempt = [], search.attempt
    monkeypatch.setattr(
        search, "attempt", lambda trial, judge: models.append(trial[-1]) or attempt(trial, judge)
    )
    return models


@pytest.mark.parametrize(
    ("estimator", "X", "y", "metric"),
    [
        (small(TextClassifier, embedding="hash"), TEXTS, LABELS, "accuracy"),
        (small(TextClassifier, embedding="hash"), TEXTS, [{"a", "b"}, {"b", "c"}] * 15, "micro_f1"),
        (small(SequenceClassifier), CASES, [first > 0 for first in FIRSTS], "accuracy"),
        (small(SequenceRegressor), np.array(CASES), FIRSTS, "nrmse"),
        (small(ESNRegressor), NOISE, DELAYED, "nrmse"),
        (small(Forecaster, 3, mode="direct", lags=4), WAVE, None, "nrmse"),
    ],
)
def test_every_estimator_ends_fitted_with_its_best_trial(estimator, X, y, metric, tmp_path):
    model = tune(estimator, X, y, trials=3)
    scores = [trial.score for trial in model.tuning_.trials]
    assert (model.tuning_.metric, len(scores), model.tuning_.trials[0].settings) == (metric, 3, {})
    assert model.tuning_.best.score == (min if metric == "nrmse" else max)(scores)
    assert model.tuning_.best.settings.items() <= model.get_params().items()
    assert not estimator.__sklearn_is_fitted__()
    assert estimator.reservoir.spectral_radius == "auto"
    model.save(tmp_path / "model.esn")
    assert echowell.load(tmp_path / "model.esn").ridge_ == model.ridge_


def test_the_search_beats_the_defaults_on_new_data():
    estimator = small(ESNRegressor, reservoir=Reservoir(30, leak_rate=1.0))
    new = np.random.default_rng(1).uniform(-1, 1, 600)
    tuned = tune(estimator, NOISE, DELAYED, trials=15).score(new, np.roll(new, 12))
    assert tuned > estimator.fit(NOISE, DELAYED).score(new, np.roll(new, 12)) + 0.1


def test_fixed_settings_stay_fixed(fitted):
    reservoir = Reservoir(20, spectral_radius=0.7, bias=np.full(20, 0.1))
    tune(small(ESNRegressor, reservoir=reservoir, ridge=0.5), NOISE, DELAYED, trials=4)
    assert {(each.reservoir_.spectral_radius, each.reservoir_.bias_[3], each.ridge_) for each in fitted} == {
        (0.7, 0.1, 0.5)
    }
    assert len({each.reservoir_.leak_rate for each in fitted}) == 3


def test_a_stack_keeps_each_layers_own_settings():
    stack = small(ESNRegressor, reservoir=[Reservoir(leak_rate=0.5), Reservoir()])
    layers = configured(stack, {"reservoir__leak_rate": 0.1, "reservoir__input_scaling": 2.0}, {}).reservoir
    assert [(each.leak_rate, each.input_scaling) for each in layers] == [(0.5, 2.0), (0.1, "auto")]


def test_a_readout_alone_has_its_ridge_searched():
    model = tune(ESNRegressor(reservoir="passthrough"), NOISE, DELAYED, trials=2)
    assert list(model.tuning_.trials[1].settings) == ["ridge"]


def test_a_given_space_is_searched_and_a_failed_trial_is_not_fatal(fitted):
    space = {"reservoir__units": (5, 9), "reservoir__spectral_radius": (0, 1), "washout": [10, 5000]}
    tuning = tune(small(ESNRegressor), NOISE, DELAYED, trials=7, space=space).tuning_
    assert all(5 <= each.reservoir.units <= 9 and 0 < each.reservoir.spectral_radius < 1 for each in fitted)
    assert {(each.settings["washout"], each.error is None) for each in tuning.trials[1:]} == {
        (10, True),
        (5000, False),
    }


def test_the_clock_ends_a_search():
    assert len(tune(small(ESNRegressor), NOISE, DELAYED, trials=None, seconds=1e-9).tuning_.trials) == 1


def test_a_resumed_search_equals_an_unbroken_one(tmp_path, fitted):
    estimator, file = small(ESNRegressor, random_state=None), tmp_path / "search.json"
    tune(estimator, NOISE, DELAYED, trials=4, checkpoint=file)
    resumed = tune(estimator, NOISE.copy(), DELAYED, trials=9, checkpoint=file)
    assert len(fitted) == 8
    seeded = small(ESNRegressor, random_state=resumed.random_state)
    assert outcome(resumed) == outcome(tune(seeded, NOISE, DELAYED, trials=9))

    with pytest.raises(EchowellError, match="other data"):
        tune(estimator, NOISE, -DELAYED, checkpoint=file)
    with pytest.raises(EchowellError, match=r"other settings \(reservoir__units\)"):
        tune(estimator.set_params(reservoir__units=21), NOISE, DELAYED, checkpoint=file)
    with pytest.raises(EchowellError, match=r"other settings \(space\)"):
        tune(estimator.set_params(reservoir__units=20), NOISE, DELAYED, space={"ridge": [1]}, checkpoint=file)
    file.write_text("[1, 2]")
    with pytest.raises(EchowellError, match="not the checkpoint"):
        tune(estimator, NOISE, DELAYED, checkpoint=file)
    assert file.read_text() == "[1, 2]"


def test_a_setting_that_a_journal_lacks_must_have_its_default(tmp_path):
    file = tmp_path / "search.json"
    tune(small(ESNRegressor), NOISE, DELAYED, trials=1, checkpoint=file)
    journal = json.loads(file.read_text())
    del journal["settings"]["washout"]
    file.write_text(json.dumps(journal))
    with pytest.raises(EchowellError, match=r"other settings \(washout\)"):
        tune(small(ESNRegressor, washout=3), NOISE, DELAYED, checkpoint=file)
    resumed = tune(small(ESNRegressor), NOISE, DELAYED, trials=2, checkpoint=file)
    assert resumed.tuning_.trials[0].seconds == journal["entries"][0]["seconds"]


@pytest.mark.filterwarnings("ignore::echowell.EchowellWarning")
@pytest.mark.parametrize("row", [0, 150])
def test_either_table_may_have_a_column_that_starts_late(row):
    table = np.column_stack([WAVE, -WAVE])
    table[row, 1] = np.nan
    model = tune(small(Forecaster, 2), table[:150], validation_data=(table[150:], None), trials=1)
    assert model.tuning_.best.score < 0.3


def test_validation_data_is_scored_and_never_trained_on():
    estimator, validation = small(SequenceRegressor), (CASES[30:], FIRSTS[30:])
    model = tune(estimator, CASES[:30], FIRSTS[:30], trials=3, validation_data=validation)
    error = np.sqrt(np.mean((model.predict(CASES[30:]) - FIRSTS[30:]) ** 2)) / np.std(FIRSTS[30:])
    assert model.tuning_.best.score == pytest.approx(error)


def test_groups_and_repeated_texts_stay_on_one_side():
    estimator, groups = TextClassifier(), [row // 6 for row in range(30)]
    task = RowTask(estimator, TEXTS, LABELS, {"groups": groups}, 0)
    assert len(task.validation[0]) == 6
    assert len({groups[TEXTS.index(text)] for text in task.validation[0]}) == 1
    task = RowTask(estimator, TEXTS * 2, LABELS * 2, {}, 0)
    assert sorted(task.validation[1]) == ["no"] * 6 + ["yes"] * 6
    assert not set(task.train[0]) & set(task.validation[0])


def test_a_class_of_one_row_is_kept_for_training():
    for seed in range(10):
        assert 5 in hold_out(range(6), "aaaaab", seed)[0]


def test_series_hold_out_their_ends_or_what_follows():
    steps = np.arange(100.0)
    task = StretchTask(Forecaster(5), steps, np.arange(105.0), {}, 0)
    assert (task.train[0].X[-1], task.train[0].y[-1], task.validation[0].start) == (79, 79, 80)
    (whole,) = StretchTask(Forecaster(5), steps, None, {"validation_data": (steps + 100, None)}, 0).validation
    assert (whole.X.ravel().tolist(), whole.start) == (list(range(200)), 100)
    task = StretchTask(ESNRegressor(), [steps] * 4, [steps] * 4, {"groups": list("aabb")}, 0)
    assert [len(each.X) for each in task.train] == [len(each.X) for each in task.validation] == [100, 100]


@pytest.mark.slow
def test_the_encoder_reads_each_text_once(minilm, monkeypatch):
    runtime, seen = type(minilm.loaded()), []
    encode = runtime.encode
    monkeypatch.setattr(
        runtime, "encode", lambda self, windows: seen.extend(windows) or encode(self, windows)
    )
    estimator = small(TextClassifier)
    tune(estimator, TEXTS, LABELS, trials=1)
    once = len(seen)
    tune(estimator, TEXTS, LABELS, trials=3)
    assert len(TEXTS) <= len(seen) - once <= once


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trials": None}, "never end"),
        ({"trials": 0}, "trials must be"),
        ({"validation_data": NOISE}, "a pair"),
        ({"validation_data": (NOISE, NOISE), "groups": [1]}, "not both"),
        ({"groups": [1, 2]}, "one for each series"),
        ({"groups": [1]}, "too few"),
        ({"space": {"reservoir__alpha": (0, 1)}}, "each name in space"),
        ({"space": {"ridge": (2, 1)}}, "a tuple"),
        ({"sample_weight": NOISE}, "takes no sample_weight"),
        ({"estimator": ESNRegressor(reservoir="passthrough", ridge=1)}, "nothing to tune"),
        ({"estimator": Reservoir()}, "one of echowell's"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(EchowellError, match=message):
        tune(**{"estimator": small(ESNRegressor), "X": NOISE, "y": DELAYED} | arguments)


@pytest.mark.slow
def test_workers_run_the_trials(scheduler, fitted):
    model = tune(small(ESNRegressor), NOISE, DELAYED, trials=5, scheduler=scheduler)
    assert not fitted
    here = tune(small(ESNRegressor), NOISE, DELAYED, trials=5).tuning_.trials
    assert [each.score for each in model.tuning_.trials] == pytest.approx([each.score for each in here])


def test_the_command_saves_a_model_and_resumes(cli, tmp_path):
    rows = (f"{text}\t{label}\n" for text, label in zip(["text", *TEXTS], ["label", *LABELS], strict=True))
    (tmp_path / "data.tsv").write_text("".join(rows))
    command = "tune data.tsv --embedding hash --units 20 --checkpoint search.json"
    assert "not saved" in cli(f"{command} --trials 2").out
    result = cli(f"{command} --trials 3 -o model.esn --json").json
    assert (result["metric"], len(result["trials"])) == ("accuracy", 3)
    assert (
        result["trials"][1]["seconds"]
        == json.loads((tmp_path / "search.json").read_text())["entries"][1]["seconds"]
    )
    assert cli("evaluate model.esn data.tsv --json").json["accuracy"] == 1
    assert "other data" in cli(f"{command} --validation data.tsv", fails=True).err
    assert "the data itself" in cli("tune data.tsv --checkpoint data.tsv", fails=True).err


def test_the_command_tunes_a_forecaster(cli, tmp_path):
    np.savetxt(tmp_path / "wave.csv", WAVE[:60], header="height", comments="")
    assert "nrmse" in cli("tune wave.csv --horizon 1 --units 10 --trials 2 -o model.esn").out
    assert echowell.load(tmp_path / "model.esn").forecast().shape == (1, 1)
    assert "--embedding is for texts" in cli("tune wave.csv --horizon 1 --embedding hash", fails=True).err


def test_a_scoring_is_maximised_in_place_of_the_usual_metric():
    model = tune(small(ESNRegressor), NOISE, DELAYED, trials=3, scoring="neg_mean_absolute_error")
    scores = [trial.score for trial in model.tuning_.trials]
    assert model.tuning_.metric == "neg_mean_absolute_error"
    assert -1 < model.tuning_.best.score == max(scores) < 0


def test_a_scorer_gets_the_model_and_the_held_out_rows(tmp_path):
    def radius(model, X, y):
        assert len(model.predict(X)) == len(y) == 8
        return model.reservoir_.spectral_radius

    options = {"trials": 3, "checkpoint": tmp_path / "search.json"}
    model = tune(small(SequenceRegressor), CASES, FIRSTS, scoring=radius, **options)
    assert model.reservoir_.spectral_radius == max(trial.score for trial in model.tuning_.trials)
    with pytest.raises(EchowellError, match="other settings"):
        tune(small(SequenceRegressor), CASES, FIRSTS, scoring="r2", **options)
    with pytest.raises(EchowellError, match="scoring must be"):
        tune(small(SequenceRegressor), CASES, FIRSTS, scoring="best")


def test_a_checkpoint_tells_two_made_scorers_apart(tmp_path):
    def search_by(metric):
        scoring, path = make_scorer(metric, greater_is_better=False), tmp_path / "search.json"
        return tune(small(ESNRegressor), NOISE, DELAYED, trials=2, scoring=scoring, checkpoint=path).tuning_

    assert search_by(max_error) == search_by(max_error)
    with pytest.raises(EchowellError, match="other settings"):
        search_by(mean_absolute_error)


@pytest.mark.parametrize(
    ("scoring", "message"), [(max_error, "max_error in make_scorer"), (lambda *_: np.nan, "scoring gave nan")]
)
def test_a_mistaken_scoring_is_refused(scoring, message):
    with pytest.raises(EchowellError, match=message):
        tune(small(ESNRegressor), NOISE, DELAYED, trials=1, scoring=scoring)
