"""How far the random input weights change the cosine distances between token vectors."""

import numpy as np
from scipy.spatial.distance import pdist

from echowell.arrays import Floats
from echowell.reservoir.reservoir import Reservoir
from echowell.studies.text.bench import Bench, in_memory
from echowell.studies.text.records import Record

TOKENS = 750


def distortion(vectors: Floats, weights: Floats) -> float:
    """The mean, over all pairs, of the squared change in distance. The scale of `weights` has no effect."""
    return float(np.square(pdist(vectors, "cosine") - pdist(vectors @ weights.T, "cosine")).mean())


def measure(bench: Bench, units: int, seed: int) -> float:
    def work() -> Record:
        vectors = np.concatenate(in_memory(next(bench.blocks(bench.corpus.fit))[0]).sequences())
        vectors = vectors[vectors.any(axis=1)]  # A table may give zeros, which have no direction.
        chosen = vectors[np.random.default_rng(0).permutation(len(vectors))[:TOKENS]]
        reservoir = Reservoir(units, spectral_radius=0, random_state=seed)._draw(chosen.shape[1])
        return {"error": distortion(chosen, reservoir.input_weights_)}

    return float(bench.records.get(["distortion", bench.key, units, seed], work)["error"])
