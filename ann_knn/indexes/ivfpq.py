"""Inverted lists of fast-scan PQ codes."""

from typing import Any

import faiss

from ann_knn.checks import Array
from ann_knn.indexes import learning
from ann_knn.indexes.base import Effort, Training
from ann_knn.indexes.faiss_kind import project
from ann_knn.indexes.pq import Pq, code_layout, code_size, train_codes


class IvfPq(Pq):
    name = "ivfpq"

    @staticmethod
    def design(training: Training) -> tuple[Any, Array | None]:
        basis, codes = code_layout(IvfPq, training)
        lists = learning.list_count(len(training.vectors), 1 if training.goal.compact else 2)
        sample = project(training.sample(max(4096, 48 * lists)), basis)
        quantizer = learning.quantizer(sample, lists, training.seed)
        index = faiss.IndexIVFPQFastScan(quantizer, len(basis), quantizer.ntotal, codes, 4)
        # Residuals are more precise but need a table for each list, which re-ranking beats.
        index.by_residual = training.goal.compact
        return train_codes(index, sample, training.seed), basis

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        code, outputs = code_size(dimensions, width)
        lists = learning.list_count(rows, 2) * (4 * outputs + 32 * code + 32)
        return super().footprint(rows, dimensions, width) + 8 * rows + lists

    def shape(self) -> dict[str, int]:
        return {"lists": self.index.nlist} | super().shape()

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        probes = learning.probe_range(k, len(self.vectors), self.index.nlist)
        return {"probes": probes} | super().knobs(k)

    def cost(self, effort: Effort | None) -> float:
        if effort is None:
            return super().cost(None)
        index = self.index
        per_list = 100 + len(self.vectors) / index.nlist * index.M / 60
        scan = effort["probes"] * per_list + 60 * effort.get("candidates", 0)
        return float(index.d * (index.nlist + self.vectors.dimensions) / 30 + scan)

    def crowding(self) -> float:
        return float(self.index.invlists.imbalance_factor())

    def parameters(self, effort: Effort) -> Any:
        return faiss.SearchParametersIVF(nprobe=effort["probes"])
