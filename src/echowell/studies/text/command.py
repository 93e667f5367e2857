"""`echowell reproduce text`."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from echowell.console import AsJson, print_json, print_table
from echowell.errors import EchowellError, warn
from echowell.studies.folder import Out, prepare
from echowell.studies.text import slides
from echowell.studies.text.plan import PARTS, Plan

LIMIT = "N, or DATASET=N with commas between."


def text(
    datasets: Annotated[
        list[str] | None,
        Argument(metavar="[DATASET]...", help=f"{', '.join(slides.TITLES)}. [default: all]"),
    ] = None,
    data_dir: Annotated[
        Path | None, Option(help="A folder with trec, sst2, imdb and ag_news in it. [default: download]")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Reservoirs to average over.")] = slides.SEEDS,
    out: Out = Path("results/text"),
    parts: Annotated[
        str | None, Option(help=f"What to run, with commas between: {', '.join(PARTS)}. [default: all]")
    ] = None,
    units: Annotated[str, Option(help="The sizes, with commas between.")] = ",".join(map(str, slides.UNITS)),
    small_units: Annotated[
        int, Option(min=1, help="The size for the search, and for embeddings, bidirectional and last.")
    ] = slides.SMALL_UNITS,
    trials: Annotated[
        int, Option(min=0, help="Trials of each search. With 0, the authors' settings are used.")
    ] = Plan.trials,
    train_rows: Annotated[str | None, Option(help=f"Train on a sample: {LIMIT}")] = None,
    test_rows: Annotated[str | None, Option(help=f"Test on a sample: {LIMIT}")] = None,
    max_tokens: Annotated[
        str | None, Option(help=f"Cut each text: {LIMIT} [default: 510 for encoders]")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="Override both baselines' epochs.")] = None,
    encoder: Annotated[str, Option(help="A Hugging Face id or folder to use as BERT.")] = slides.ENCODER,
    small_encoder: Annotated[str, Option(help="Likewise for MiniLM.")] = Plan.small_encoder,
    glove: Annotated[
        Path | None, Option(metavar="FILE", help="Word vectors. [default: DATA_DIR/../vectors/glove*]")
    ] = None,
    precision: Annotated[str, Option(help="BERT's: float32 or bfloat16.")] = Plan.precision,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = Plan.device,
    keep: Annotated[
        str, Option(help="What to resume from: every token's vectors, or only each text's features.")
    ] = Plan.keep,
    recorded: Annotated[
        bool, Option("--recorded", help="Run nothing: report what --out already holds for these options.")
    ] = False,
    figures: Annotated[bool, Option(help="Draw the figures.")] = True,
    as_json: AsJson = False,
) -> None:
    """Cabessa's text classification study (2021), beside the slides' figures."""
    from echowell.runtime.files import write_atomically
    from echowell.studies.text import runner
    from echowell.studies.text.figures import save_figures
    from echowell.studies.text.records import Records
    from echowell.studies.text.tables import tables

    if glove is None and data_dir is not None:
        glove = min(data_dir.resolve().parent.glob("vectors/glove*"), default=None)
    plan = Plan(
        datasets=_names("data set", datasets or slides.TITLES, slides.TITLES),
        parts=_names("part", PARTS if parts is None else parts.split(","), PARTS),
        units=tuple(dict.fromkeys(_count("--units", each) for each in units.split(","))),
        small_units=small_units,
        seeds=seeds,
        trials=trials,
        train_rows=_limits("--train-rows", train_rows),
        test_rows=_limits("--test-rows", test_rows),
        max_tokens=_limits("--max-tokens", max_tokens),
        epochs=epochs,
        data_dir=data_dir,
        encoder=encoder,
        small_encoder=small_encoder,
        glove=glove,
        precision=precision,
        device=device,
        keep=keep,
    )
    if glove is None and {"glove", "embeddings"} & {*plan.parts}:
        warn("GloVe is left out: give its vectors with --glove FILE")
    prepare(out)

    study = runner.run(plan, Records(out, read_only=recorded))
    if not (made := tables(study)):
        raise EchowellError(f"{out} holds no result for these options: run it without --recorded")
    write_atomically(out / "results.json", json.dumps(study, indent=2).encode())
    write_atomically(out / "tables.md", "\n".join(table.markdown() for table in made).encode())
    if figures:
        save_figures(study, out)
    if as_json:
        print_json(study)
        return
    for table in made:
        print(table.title, end="\n\n")
        print_table(table.header, table.rows)
        print(*table.notes, "", sep="\n")
    print(f"Written to {out}.")


def _names(kind: str, given: Collection[str], known: Collection[str]) -> tuple[str, ...]:
    for name in given:
        if name.strip() not in known:
            raise EchowellError(f"there is no {kind} {name!r}: choose from {', '.join(known)}")
    return tuple(dict.fromkeys(name.strip() for name in given))


def _count(flag: str, text: str) -> int:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise EchowellError(f"{flag} takes whole numbers above 0; got {text!r}")
    return int(text)


def _limits(flag: str, text: str | None) -> dict[str, int]:
    general, named = {}, {}
    for item in text.split(",") if text is not None else ():
        dataset, is_named, count = item.rpartition("=")
        if is_named:
            named[_names("data set", [dataset], slides.TITLES)[0]] = _count(flag, count)
        else:
            general = dict.fromkeys(slides.TITLES, _count(flag, count))
    return general | named
