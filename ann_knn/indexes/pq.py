"""Product quantisation on Faiss's fast-scan path: 4-bit codes, scored inside SIMD registers."""

from typing import Any

import faiss
import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes import learning
from ann_knn.indexes.base import Effort, Training
from ann_knn.indexes.faiss_kind import FaissKind, project

MOST_CODES = 256  # a row's 8-bit table entries are summed in 16 bits
FEWEST_COMPONENTS = 16


def code_layout(kind: type[FaissKind], training: Training) -> tuple[Array, int]:
    """The basis to project on, and how many codes a row gets."""
    vectors, kept = training.vectors, training.width
    width, directions = vectors.space.width, training.directions
    if training.goal.compact:  # nothing re-ranks, so spend what a 32nd of the float32 size allows
        codes = min(max(64, width // 4), width, MOST_CODES)
        kept = max(kept, codes)
    while kept > FEWEST_COMPONENTS and not training.fits(
        kind.footprint(len(vectors), vectors.dimensions, kept)
    ):
        kept = max(FEWEST_COMPONENTS, (kept - 1) // 8 * 8)
    if kept != training.width:
        directions = learning.components(training.sample(learning.SAMPLE))[:kept]
    if training.goal.memory or not training.goal.compact:
        codes = _codes(kept)
    codes += codes % 2
    outputs = -(-kept // codes) * codes
    if directions is None:
        return learning.rotation(outputs, width, training.seed).astype(np.float32, order="C"), codes
    return learning.spread(directions, outputs, training.seed), codes


def _codes(components: int) -> int:
    codes = min(components if components <= 32 else -(-components // 2), MOST_CODES)
    return codes + codes % 2


def code_size(dimensions: int, width: int | None) -> tuple[int, int]:
    """The bytes of a row's code, and the components that it stands for."""
    kept = width or min(dimensions + 1, FEWEST_COMPONENTS)
    return _codes(kept) // 2, -(-kept // _codes(kept)) * _codes(kept)


def train_codes(index: Any, sample: Array, seed: int) -> Any:
    index.pq.cp.seed, index.pq.cp.niter, index.pq.cp.min_points_per_centroid = seed, 10, 1
    index.train(np.resize(sample, (max(16, len(sample)), index.d)))  # a row for each of 16 codes
    return index


class Pq(FaissKind):
    name = "pq"
    compacts = True

    @staticmethod
    def design(training: Training) -> tuple[Any, Array | None]:
        basis, codes = code_layout(Pq, training)
        index = faiss.IndexPQFastScan(len(basis), codes, 4)
        return train_codes(index, project(training.sample(4096), basis), training.seed), basis

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        code, outputs = code_size(dimensions, width)
        return (rows + 32) * code + 4 * outputs * (dimensions + 17) + 1000

    def shape(self) -> dict[str, int]:
        return {"components": self.index.d, "code_bytes": self.index.M // 2}

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        return {} if self.compact else {"candidates": self.candidate_range(k)}

    def cost(self, effort: Effort | None) -> float:
        if effort is None:
            return super().cost(None)
        return float(len(self.vectors) * self.index.M / 100 + 60 * effort.get("candidates", 0))
