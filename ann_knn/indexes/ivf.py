"""Inverted lists: compare only with the rows of the nearest clusters."""

from typing import Any

import faiss

from ann_knn.checks import Array
from ann_knn.indexes import learning
from ann_knn.indexes.base import Effort, Training
from ann_knn.indexes.faiss_kind import FaissKind


class Ivf(FaissKind):
    name = "ivf"

    @staticmethod
    def design(training: Training) -> tuple[Any, Array | None]:
        lists = learning.list_count(len(training.vectors), 2)
        quantizer = learning.quantizer(training.sample(48 * lists), lists, training.seed)
        return faiss.IndexIVFFlat(quantizer, quantizer.d, quantizer.ntotal), None

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        return (rows + learning.list_count(rows, 2)) * (4 * dimensions + 20) + 1000

    def shape(self) -> dict[str, int]:
        return {"lists": self.index.nlist}

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        return {"probes": learning.probe_range(k, len(self.vectors), self.index.nlist)}

    def cost(self, effort: Effort | None) -> float:
        if effort is None:
            return super().cost(None)
        scanned = effort["probes"] * len(self.vectors) / self.index.nlist
        return float(self.index.nlist * self.index.d / 50 + scanned * (3 + self.index.d / 10))

    def crowding(self) -> float:
        return float(self.index.invlists.imbalance_factor())

    def parameters(self, effort: Effort) -> Any:
        return faiss.SearchParametersIVF(nprobe=effort["probes"])
