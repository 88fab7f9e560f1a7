"""A navigable graph: walk from neighbour to neighbour."""

from typing import Any

import faiss
import numpy as np

from ann_knn import threads
from ann_knn.checks import Array
from ann_knn.indexes.base import Effort, Training
from ann_knn.indexes.faiss_kind import FaissKind
from ann_knn.space import FARTHEST
from ann_knn.vectors import Found


def _links(width: int) -> int:
    return 12 if width <= 32 else 24


class Hnsw(FaissKind):
    name = "hnsw"

    @staticmethod
    def design(training: Training) -> tuple[Any, Array | None]:
        width = training.vectors.space.width
        index = faiss.IndexHNSWFlat(width, _links(width))
        index.hnsw.efConstruction = 80
        index.hnsw.rng = faiss.RandomGenerator(training.seed)
        return index, None

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        return rows * (4 * dimensions + 16 + 9 * _links(dimensions + 1)) + 2000

    def shape(self) -> dict[str, int]:
        return {"links": self.index.hnsw.nb_neighbors(1)}

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        return {"breadth": self.candidate_range(k)}

    def cost(self, effort: Effort | None) -> float:
        if effort is None:
            return super().cost(None)
        return float((100 + 8 * effort["breadth"]) * (30 + self.index.d / 8))

    def parameters(self, effort: Effort) -> Any:
        return faiss.SearchParametersHNSW(efSearch=effort["breadth"])

    def search_unseen(self, rows: Array, k: int, effort: Effort) -> Found:
        # A row's own links lead straight to its neighbours, which would flatter the recall.
        # So, in a copy of the graph, each row is moved out of reach while it is the query.
        graph = faiss.clone_index(self.index)
        storage = faiss.downcast_index(graph.storage)
        points = faiss.rev_swig_ptr(storage.get_xb(), graph.ntotal * graph.d).reshape(-1, graph.d)
        queries, parameters = self.vectors.data[rows], self.parameters(effort)
        found = np.empty((len(rows), k), np.int64)
        with threads.for_faiss(work=0):
            for line, probe in enumerate(self.vectors.space.probes(queries)):
                point = points[rows[line]].copy()
                points[rows[line]] = 10 * FARTHEST
                found[line] = graph.search(probe[None], k, params=parameters)[1]
                points[rows[line]] = point
        return self.vectors.rank(queries, np.where(found == rows[:, None], -1, found), k)
