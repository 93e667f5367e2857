"""What to run: the study's options, and the experiments that follow from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from echowell.errors import EchowellError
from echowell.studies.text import slides

VARIANTS, BASELINES = ("no-recurrence", "bidirectional", "last"), ("lstm", "fine-tuned")
PARTS = ("ridge", "esn", *VARIANTS, "embeddings", "glove", "distortion", *BASELINES)
EMBEDDINGS = {"hash": "hash", "glove": "GloVe", "static": "static table", "minilm": "MiniLM", "bert": "BERT"}
EMBEDDINGS_DATASET, GLOVE_DATASETS = "imdb", ("trec6", "trec50", "imdb")


class Experiment(NamedTuple):
    model: str
    embedding: str = "bert"
    units: int = 0


@dataclass(frozen=True)
class Plan:
    datasets: tuple[str, ...] = tuple(slides.TITLES)
    parts: tuple[str, ...] = PARTS
    units: tuple[int, ...] = slides.UNITS
    small_units: int = slides.SMALL_UNITS
    """The size for the search, and for comparing embeddings, directions and poolings."""
    seeds: int = slides.SEEDS
    trials: int = 20
    train_rows: Mapping[str, int] = field(default_factory=dict)
    test_rows: Mapping[str, int] = field(default_factory=dict)
    max_tokens: Mapping[str, int] = field(default_factory=dict)
    epochs: int | None = None
    data_dir: Path | None = None
    encoder: str = slides.ENCODER
    small_encoder: str = "auto"
    glove: Path | None = None
    precision: str = "float32"
    device: str = "cpu"
    keep: str = "vectors"
    """What is kept on disk to resume from: every token's "vectors", or only each text's "features"."""

    def __post_init__(self) -> None:
        if self.keep not in ("vectors", "features"):
            raise EchowellError(f"--keep takes vectors or features; got {self.keep!r}")
        if self.keep == "features" and (self.trials or not {*self.parts} <= {"ridge", "esn"}):
            raise EchowellError(
                "--keep features must know every reservoir beforehand: add --trials 0 and --parts ridge,esn"
            )

    def experiments(self, dataset: str) -> list[Experiment]:
        return list(dict.fromkeys(each for part in self.parts for each in self._of(part, dataset)))

    def _of(self, part: str, dataset: str) -> Iterator[Experiment]:
        match part:
            case "ridge" | "lstm" | "fine-tuned":
                yield Experiment(part)
            case "esn":
                yield from (Experiment(part, units=units) for units in self.units)
            case "no-recurrence":
                yield from (Experiment(model, units=max(self.units)) for model in ("esn", part))
            case "bidirectional" | "last":
                yield from (Experiment(model, units=self.small_units) for model in ("esn", part))
            case "embeddings" if dataset == EMBEDDINGS_DATASET:
                names = (name for name in EMBEDDINGS if name != "glove" or self.glove)
                yield from (Experiment("esn", name, self.small_units) for name in names)
            case "glove" if dataset in GLOVE_DATASETS and self.glove:
                yield Experiment("esn", "glove", max(self.units))

    def embedding_settings(self, embedding: str) -> dict[str, str]:
        """The settings that give `TextClassifier` this embedding."""
        if embedding == "bert":
            return {"embedding": self.encoder, "precision": self.precision}
        names = {"glove": str(self.glove), "static": f"static:{self.encoder}", "minilm": self.small_encoder}
        return {"embedding": names.get(embedding, embedding), "precision": "float32"}
