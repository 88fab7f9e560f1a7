"""Product quantisation on Faiss's fast-scan path: 4-bit codes, scored inside SIMD registers."""

from typing import Any

import faiss
import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes import learning
from ann_knn.indexes.base import Effort, Training
from ann_knn.indexes.faiss_kind import FaissKind, project

MOST_CODES = 256  # a row's 8-bit table entries are summed in 16 bits


def code_layout(training: Training) -> tuple[Array, int]:
    """The basis to project on, and how many codes a row gets."""
    sample = training.sample(learning.SAMPLE)
    width = sample.shape[1]
    directions = learning.principal(sample)
    if training.compact:  # nothing re-ranks, so spend what a 32nd of the float32 size allows
        codes = min(max(64, width // 4), width, MOST_CODES)
        if directions is not None and len(directions) < codes:
            directions = learning.components(sample)[:codes]
    kept = width if directions is None else len(directions)
    if not training.compact:
        codes = min(kept if kept <= 32 else -(-kept // 2), MOST_CODES)
    codes += codes % 2
    outputs = -(-kept // codes) * codes
    if directions is None:
        return learning.rotation(outputs, width, training.seed).astype(np.float32, order="C"), codes
    return learning.spread(directions, outputs, training.seed), codes


def train_codes(index: Any, sample: Array, seed: int) -> Any:
    index.pq.cp.seed, index.pq.cp.niter, index.pq.cp.min_points_per_centroid = seed, 10, 1
    index.train(np.resize(sample, (max(16, len(sample)), index.d)))  # a row for each of 16 codes
    return index


class Pq(FaissKind):
    name = "pq"
    compacts = True

    @staticmethod
    def design(training: Training) -> tuple[Any, Array | None]:
        basis, codes = code_layout(training)
        index = faiss.IndexPQFastScan(len(basis), codes, 4)
        return train_codes(index, project(training.sample(4096), basis), training.seed), basis

    def shape(self) -> dict[str, int]:
        return {"components": self.index.d, "code_bytes": self.index.M // 2}

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        return {} if self.compact else {"candidates": self.candidate_range(k)}

    def cost(self, effort: Effort | None) -> float:
        if effort is None:
            return super().cost(None)
        return float(len(self.vectors) * self.index.M / 100 + 60 * effort.get("candidates", 0))
