"""What "auto" means for texts, at each balance of time against accuracy. Chosen on validation data."""

from typing import Any, NamedTuple

from echowell import checks
from echowell.embeddings import DEFAULT_EMBEDDING


class Preset(NamedTuple):
    embedding: str
    units: int
    layer: int | None = None
    """Of its own embedding."""


PRESETS = {
    "fast": Preset("static:sentence-transformers/all-MiniLM-L6-v2", units=400),
    "default": Preset(DEFAULT_EMBEDDING, units=4000),
    "accurate": Preset("intfloat/e5-base-v2", units=5000, layer=10),
}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RESERVOIR = {"spectral_radius": 0.5, "leak_rate": 0.1, "bias_scaling": 1.0, "dtype": "float32"}
# The standard deviation of W_in u that the automatic input scaling aims at, whatever the embedding.
DRIVE_SPREAD = 1.0


def preset_of(settings: Any) -> Preset:
    """The preset of a classifier, with its own embedding and layer in place of the preset's."""
    preset = PRESETS[checks.choice("preset", settings.preset, PRESETS)]
    if not checks.is_auto(settings.embedding):
        preset = preset._replace(embedding=settings.embedding, layer=None)
    return preset if settings.layer is None else preset._replace(layer=settings.layer)
