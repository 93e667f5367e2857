"""What to run: the study's options, and the experiments that follow from them."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Option

from echowell import checks
from echowell.console import AsJson
from echowell.errors import EchowellError
from echowell.studies.text import slides

VARIANTS, BASELINES = ("no-recurrence", "bidirectional", "last"), ("lstm", "fine-tuned")
PARTS = ("ridge", "esn", *VARIANTS, "embeddings", "glove", "distortion", *BASELINES)
EMBEDDINGS = {"hash": "hash", "glove": "GloVe", "static": "static table", "minilm": "MiniLM", "bert": "BERT"}
EMBEDDINGS_DATASET, GLOVE_DATASETS = "imdb", ("trec6", "trec50", "imdb")
LIMIT = "N, or DATASET=N with commas between."

Out = Annotated[Path, Option(help="The folder for results and figures. A run resumes from it.")]


class Experiment(NamedTuple):
    dataset: str
    model: str
    embedding: str = "bert"
    units: int = 0


def _count(flag: str, text: str) -> int:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise EchowellError(f"{flag} takes whole numbers above 0; got {text!r}")
    return int(text)


def _limits(flag: str, text: str | None) -> dict[str, int]:
    general, named = {}, {}
    for item in text.split(",") if text is not None else ():
        dataset, is_named, count = item.rpartition("=")
        if is_named:
            named[checks.choice("a data set", dataset.strip(), slides.TITLES)] = _count(flag, count)
        else:
            general = dict.fromkeys(slides.TITLES, _count(flag, count))
    return general | named


@dataclass
class Plan:
    """The flags of `echowell reproduce text`, and the lists that are parsed from them."""

    datasets: Annotated[
        list[str] | None, Argument(metavar="[DATASET]...", help=f"{', '.join(slides.TITLES)}. [default: all]")
    ] = None
    data_dir: Annotated[
        Path | None, Option(help="A folder with trec, sst2, imdb and ag_news in it. [default: download]")
    ] = None
    seeds: Annotated[int, Option(min=1, help="Reservoirs to average over.")] = slides.SEEDS
    out: Out = Path("results/text")
    parts: Annotated[str, Option(help="What to run, with commas between.")] = ", ".join(PARTS)
    units: Annotated[str, Option(help="The sizes, with commas between.")] = ",".join(map(str, slides.UNITS))
    small_units: Annotated[
        int, Option(min=1, help="The size for the search, and for embeddings, bidirectional and last.")
    ] = slides.SMALL_UNITS
    trials: Annotated[int, Option(min=0, help="Trials of each search; 0 takes the authors' settings.")] = 20
    train_rows: Annotated[str | None, Option(help=f"Train on a sample: {LIMIT}")] = None
    test_rows: Annotated[str | None, Option(help=f"Test on a sample: {LIMIT}")] = None
    max_tokens: Annotated[str | None, Option(help=f"Cut each text (an encoder's at 510): {LIMIT}")] = None
    epochs: Annotated[int | None, Option(min=1, help="Override both baselines' epochs.")] = None
    encoder: Annotated[str, Option(help="A Hugging Face id or folder to use as BERT.")] = slides.ENCODER
    small_encoder: Annotated[str, Option(help="A Hugging Face id or folder to use as MiniLM.")] = "auto"
    glove: Annotated[Path | None, Option(help="Word vectors. [default: DATA_DIR/../vectors/glove*]")] = None
    precision: Annotated[str, Option(help="BERT's precision: float32 or bfloat16.")] = "float32"
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu"
    keep: Annotated[str, Option(help="What to resume from: vectors, or the smaller features.")] = "vectors"
    recorded: Annotated[bool, Option("--recorded", help="Run nothing: report what --out holds.")] = False
    figures: Annotated[bool, Option(help="Draw the figures.")] = True
    as_json: AsJson = False

    def __post_init__(self) -> None:
        self.dataset_names = checks.choices("a data set", self.datasets or [*slides.TITLES], slides.TITLES)
        self.part_names = checks.choices("a part", [each.strip() for each in self.parts.split(",")], PARTS)
        self.sizes = [_count("--units", each) for each in self.units.split(",")]
        self.most_train_rows = _limits("--train-rows", self.train_rows)
        self.most_test_rows = _limits("--test-rows", self.test_rows)
        self.most_tokens = _limits("--max-tokens", self.max_tokens)
        if self.glove is None and self.data_dir is not None:
            self.glove = min(self.data_dir.resolve().parent.glob("vectors/glove*"), default=None)
        keep = checks.choice("--keep", self.keep, ("vectors", "features"))
        if keep == "features" and (self.trials or not {*self.part_names} <= {"ridge", "esn"}):
            raise EchowellError(
                "--keep features must know every reservoir beforehand: add --trials 0 and --parts ridge,esn"
            )

    def experiments(self) -> list[Experiment]:
        pairs = product(self.dataset_names, self.part_names)
        return list(dict.fromkeys(each for dataset, part in pairs for each in self._of(dataset, part)))

    def _of(self, dataset: str, part: str) -> list[Experiment]:
        experiment = partial(Experiment, dataset)
        distorted = EMBEDDINGS_DATASET if EMBEDDINGS_DATASET in self.dataset_names else self.dataset_names[0]
        if part in ("ridge", *BASELINES):
            return [experiment(part)]
        if part == "esn" or (part == "distortion" and dataset == distorted):
            return [experiment(part, units=units) for units in self.sizes]
        if part in VARIANTS:
            units = max(self.sizes) if part == "no-recurrence" else self.small_units
            return [experiment("esn", units=units), experiment(part, units=units)]
        if part == "embeddings" and dataset == EMBEDDINGS_DATASET:
            return [experiment("esn", each, self.small_units) for each in EMBEDDINGS if self.embedding(each)]
        if part == "glove" and dataset in GLOVE_DATASETS and self.glove:
            return [experiment("esn", "glove", max(self.sizes))]
        return []

    def embedding(self, label: str) -> str:
        """The `embedding` setting of `TextClassifier` for a key of `EMBEDDINGS`. GloVe's may be empty."""
        encoders = {"bert": self.encoder, "static": f"static:{self.encoder}", "minilm": self.small_encoder}
        return (encoders | {"hash": "hash", "glove": str(self.glove or "")})[label]
