"""Runs a plan, and gathers its records into results."""

from contextlib import suppress
from dataclasses import asdict
from statistics import fmean, stdev
from typing import Any

from echowell.errors import EchowellError, require
from echowell.runtime import devices, threads
from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, Corpus, NotRecordedError, Record, Records, matching
from echowell.studies.text.esn import choose, measure_distortion, train_and_test
from echowell.studies.text.plan import BASELINES, EMBEDDINGS_DATASET, Experiment, Plan
from echowell.tuning.proposals import require_optuna

TIMES = ("seconds", "cpu_seconds", "encoder_seconds", "encoder_cpu_seconds")


def run(plan: Plan, records: Records) -> Record:
    with devices.using(plan.device):
        benches = _benches(plan, records)
        results = []
        for dataset in plan.datasets:
            for experiment in plan.experiments(dataset):
                with suppress(NotRecordedError):
                    results.append(_result(benches[dataset, experiment.embedding], experiment))
        distortions = []
        for units in plan.units if "distortion" in plan.parts else ():
            bench = benches[_distortion_dataset(plan), "bert"]
            with suppress(NotRecordedError):
                errors = [measure_distortion(bench, units, seed) for seed in range(plan.seeds)]
                distortions.append({"dataset": bench.corpus.name, "units": units} | _spread("error", errors))
    paths = {name: str(path) for name in ("data_dir", "glove") if (path := getattr(plan, name))}
    return {
        "plan": asdict(plan) | paths,
        "threads": threads.available(),
        "results": results,
        "time_ratios": _time_ratios(results, max(plan.units)),
        "distortion": distortions,
    }


def _distortion_dataset(plan: Plan) -> str:
    return EMBEDDINGS_DATASET if EMBEDDINGS_DATASET in plan.datasets else plan.datasets[0]


def _benches(plan: Plan, records: Records) -> dict[tuple[str, str], Bench]:
    """Everything is opened now, so that a missing file or extra does not come to light hours later."""
    experiments = [(dataset, each) for dataset in plan.datasets for each in plan.experiments(dataset)]
    needed = dict.fromkeys((dataset, each.embedding) for dataset, each in experiments)
    if "distortion" in plan.parts:
        needed[_distortion_dataset(plan), "bert"] = None
    if not needed:
        raise EchowellError(
            "these parts have nothing to run on these data sets: embeddings is for imdb, and glove is for "
            "trec6, trec50 and imdb and needs --glove FILE"
        )
    if plan.trials and any(each.units for _, each in experiments):
        require_optuna()
    if any(each.model in BASELINES for _, each in experiments):
        require("transformers", extra="torch", purpose="a gradient-trained baseline")
    corpora = {name: Corpus.load(name, plan) for name in dict.fromkeys(name for name, _ in needed)}
    benches = {(name, label): Bench(corpora[name], label, plan, records) for name, label in needed}
    for bench in benches.values():
        bench.embedding  # noqa: B018
    return benches


def _result(bench: Bench, experiment: Experiment) -> Record:
    if experiment.model in BASELINES:
        from echowell.studies.text import baselines

        runs = [baselines.run(bench, experiment.model)]
        facts = {"settings": runs[0]["settings"]}
    else:
        setup, validation = choose(bench, experiment.model, experiment.units)
        runs = [train_and_test(bench, setup, validation["ridge"], seed=0)]
        with suppress(NotRecordedError):
            for seed in range(1, bench.plan.seeds if experiment.units else 1):
                runs.append(train_and_test(bench, setup, validation["ridge"], seed))
        settings = (setup.dynamics._asdict() if setup.dynamics else {}) | {"ridge": validation["ridge"]}
        facts = {"settings": settings, "validation_accuracy": validation["accuracy"]}
    corpus, accuracies = bench.corpus, [each["accuracy"] for each in runs]
    return {
        "dataset": corpus.name,
        **experiment._asdict(),
        "train_rows": corpus.train_rows,
        "test_rows": len(corpus.test.texts),
        "accuracies": accuracies,
        **_spread("accuracy", accuracies),
        **{name: fmean(each[name] for each in runs) for name in TIMES},
        **facts,
        "slides": slides.published(corpus.name, *experiment),
        "caveats": _caveats(bench, experiment, len(runs)),
    }


def _spread(name: str, values: list[float]) -> dict[str, Any]:
    return {name: fmean(values), f"{name}_sd": stdev(values) if len(values) > 1 else None}


def _caveats(bench: Bench, experiment: Experiment, seeds: int) -> list[str]:
    """Why the figure cannot be set against the slides' as it stands."""
    caveats, plan, width = list(bench.corpus.caveats), bench.plan, bench.embedding.width
    if bench.label in ("bert", "static") and plan.encoder.split("/")[-1] != slides.ENCODER.split("/")[-1]:
        caveats.append(f"The encoder is {plan.encoder}, not BERT-base.")
    if bench.label == "bert" and plan.precision != "float32":
        caveats.append(f"The encoder ran in {plan.precision}.")
    if bench.label == "glove" and width != slides.GLOVE_WIDTH:
        caveats.append(f"This GloVe has {width} dimensions; the slides' has {slides.GLOVE_WIDTH}.")
    if experiment.units and seeds < slides.SEEDS:
        caveats.append(f"From {seeds} seed(s); the slides average {slides.SEEDS}.")
    return caveats


def _time_ratios(results: list[Record], units: int) -> list[Record]:
    """Each baseline's training time over the largest reservoir's."""
    esns = matching(results, model="esn", embedding="bert", units=units)
    largest = {each["dataset"]: each for each in esns}
    return [
        {
            "dataset": each["dataset"],
            "model": each["model"],
            "units": units,
            "ratio": each["seconds"] / esn["seconds"],
            "cpu_ratio": each["cpu_seconds"] / esn["cpu_seconds"],
            "slides": esn["slides"] and each["slides"]["seconds"] / esn["slides"]["seconds"],
            "caveats": list(dict.fromkeys(each["caveats"] + esn["caveats"])),
        }
        for each in results
        if each["model"] in BASELINES and (esn := largest.get(each["dataset"]))
    ]
