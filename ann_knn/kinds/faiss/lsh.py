"""Binary hashing: compare the signs of random projections."""

import faiss
import numpy as np

from ann_knn.kinds import costs, projection
from ann_knn.kinds.faiss.base import HEADER_BYTES, RESERVE, Design, FaissKind, projection_on
from ann_knn.kinds.params import Declared, SearchParams
from ann_knn.kinds.training import TrainingSet

SAMPLE = 4096
MIN_RESERVE = 2.0  # bits rank the rows so roughly that a short reserve often shows nothing


def _bits(width: int) -> int:
    """One of the sizes for which Faiss has an unrolled loop."""
    if width <= 16:
        return 128
    return 256 if width <= 64 else 512


class Lsh(FaissKind):
    """Faiss's `IndexLSH`, behind a random rotation."""

    name = "lsh"

    @classmethod
    def design(cls, training: TrainingSet) -> Design:
        """Draw the directions, and find the thresholds at which each bit halves the rows."""
        sample = training.sample(SAMPLE)
        width = sample.shape[1]
        bits = _bits(width)
        rotation = projection.random_rotation(bits, width, training.seed)
        basis = np.ascontiguousarray(rotation, np.float32)
        rotate_data, train_thresholds = False, True
        index = faiss.IndexLSH(bits, bits, rotate_data, train_thresholds)
        index.train(projection_on(basis)(sample))
        return Design(index, basis)

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count each bit's codes, direction and threshold."""
        width = dimensions + 1
        return _bits(width) * (rows / 8 + 4 * (width + 1)) + HEADER_BYTES

    def structure(self) -> dict[str, int]:
        """Return the length of a code."""
        return {"bits": self.index.nbits}

    def parameters(self, k: int) -> Declared:
        reserve = RESERVE._replace(least=MIN_RESERVE)
        return {"candidates": self._rows_to_rerank(k), "reserve": reserve}

    def faiss_cost(self, params: SearchParams) -> float:
        scan = len(self.vectors) * self.index.nbits * costs.LSH_BIT
        return float(scan + costs.LSH_CANDIDATE * params["candidates"])
