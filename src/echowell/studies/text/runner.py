"""Runs a plan, and gathers its records into results."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

from echowell.errors import EchowellError, require
from echowell.runtime import devices, threads
from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, Corpus, NotRecordedError, Record
from echowell.studies.text.esn import choose, measure_distortion, train_and_test
from echowell.studies.text.plan import BASELINES, Experiment, Plan

TIMES = ("seconds", "cpu_seconds", "encoder_seconds", "encoder_cpu_seconds")


def run(plan: Plan) -> Record:
    options = {name: str(value) if isinstance(value, Path) else value for name, value in asdict(plan).items()}
    study: Record = {"plan": options, "threads": threads.available(), "results": [], "distortion": []}
    with devices.using(plan.device):
        for bench, experiment in _prepared(plan):
            with suppress(NotRecordedError):
                if experiment.model == "distortion":
                    study["distortion"].append(_distortion(bench, experiment))
                else:
                    study["results"].append(_result(bench, experiment))
    return study


def _prepared(plan: Plan) -> list[tuple[Bench, Experiment]]:
    """Everything is opened now, so that a missing file or extra does not come to light hours later."""
    if not (experiments := plan.experiments()):
        raise EchowellError(
            "these parts have nothing to run on these data sets: embeddings is for imdb, and glove is for "
            "trec6, trec50 and imdb and needs --glove FILE"
        )
    if any(each.model in BASELINES for each in experiments):
        require("transformers", extra="torch", purpose="a gradient-trained baseline")
    pairs = dict.fromkeys((each.dataset, each.embedding) for each in experiments)
    corpora = {name: Corpus(name, plan) for name in dict.fromkeys(name for name, _ in pairs)}
    benches = {(name, label): Bench(corpora[name], label, plan) for name, label in pairs}
    return [(benches[each.dataset, each.embedding], each) for each in experiments]


def _result(bench: Bench, experiment: Experiment) -> Record:
    if experiment.model in BASELINES:
        from echowell.studies.text import baselines

        runs = [baselines.run(bench, experiment.model)]
        facts = {"settings": runs[0]["settings"]}
    else:
        setup, validation = choose(bench, experiment.model, experiment.units)
        ridge = validation["ridge"]
        runs = [bench.recorded("test", train_and_test, setup, ridge, 0)]
        with suppress(NotRecordedError):
            for seed in range(1, bench.plan.seeds if experiment.units else 1):
                runs.append(bench.recorded("test", train_and_test, setup, ridge, seed))
        settings = (setup.dynamics._asdict() if setup.dynamics else {}) | {"ridge": ridge}
        facts = {"settings": settings, "validation_accuracy": validation["accuracy"]}
    accuracies = [each["accuracy"] for each in runs]
    return {
        **experiment._asdict(),
        "train_rows": bench.corpus.train_rows,
        "test_rows": bench.corpus.test_rows,
        "accuracies": accuracies,
        **_spread("accuracy", accuracies),
        **{name: fmean(each.get(name, 0.0) for each in runs) for name in TIMES},
        **facts,
        "slides": slides.published(*experiment),
        "caveats": _caveats(bench, experiment, len(runs)),
    }


def _distortion(bench: Bench, experiment: Experiment) -> Record:
    measure = partial(bench.recorded, "distortion", measure_distortion, experiment.units)
    errors = [measure(seed)["error"] for seed in range(bench.plan.seeds)]
    return {**experiment._asdict(), **_spread("error", errors), "slides": None, "caveats": []}


def _spread(name: str, values: list[float]) -> Record:
    return {name: fmean(values), f"{name}_sd": stdev(values) if len(values) > 1 else None}


def _caveats(bench: Bench, experiment: Experiment, seeds: int) -> list[str]:
    """Why the figure cannot be set against the slides' as it stands."""
    caveats, encoder, width = list(bench.corpus.caveats), bench.plan.encoder, bench.embedding.width
    if bench.label in ("bert", "static") and encoder.split("/")[-1] != slides.ENCODER.split("/")[-1]:
        caveats.append(f"The encoder is {encoder}, not BERT-base.")
    if bench.precision != "float32":
        caveats.append(f"The encoder ran in {bench.precision}.")
    if bench.label == "glove" and width != slides.GLOVE_WIDTH:
        caveats.append(f"This GloVe has {width} dimensions; the slides' has {slides.GLOVE_WIDTH}.")
    if experiment.units and seeds < slides.SEEDS:
        caveats.append(f"From {seeds} seed(s); the slides average {slides.SEEDS}.")
    return caveats
