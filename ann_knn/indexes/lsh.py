"""Binary hashing: compare the signs of random projections."""

from typing import Any

import faiss
import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes import learning
from ann_knn.indexes.base import Effort, Training
from ann_knn.indexes.faiss_kind import FaissKind, project


def _bits(width: int) -> int:
    return 128 if width <= 16 else 256 if width <= 64 else 512  # sizes with unrolled loops


class Lsh(FaissKind):
    name = "lsh"

    @staticmethod
    def design(training: Training) -> tuple[Any, Array | None]:
        sample = training.sample(4096)
        width = sample.shape[1]
        bits = _bits(width)
        basis = learning.rotation(bits, width, training.seed).astype(np.float32, order="C")
        index = faiss.IndexLSH(bits, bits, False, True)  # each bit splits the rows in half
        index.train(project(sample, basis))
        return index, basis

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        return _bits(dimensions + 1) * (rows / 8 + 4 * dimensions + 8) + 1000

    def shape(self) -> dict[str, int]:
        return {"bits": self.index.nbits}

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        return {"candidates": self.candidate_range(k)}

    def cost(self, effort: Effort | None) -> float:
        if effort is None:
            return super().cost(None)
        return float(len(self.vectors) * self.index.nbits / 400 + 200 * effort["candidates"])
