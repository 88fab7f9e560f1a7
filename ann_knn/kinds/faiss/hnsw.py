"""A navigable graph: walk from neighbour to neighbour."""

from typing import Any

import faiss
import numpy as np

from ann_knn.data.geometry import LARGEST_COORDINATE
from ann_knn.kinds import costs
from ann_knn.kinds.base import Attempt
from ann_knn.kinds.faiss.base import HEADER_BYTES, Design, FaissKind
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.types import Array

CONSTRUCTION_BREADTH = 80  # twice Faiss's default
BYTES_A_LINK = 9  # two int32 on the lowest level, and a share of the higher ones
BYTES_BESIDE_A_ROW = 16
OUT_OF_REACH = 10 * LARGEST_COORDINATE


def _links(width: int) -> int:
    """Faiss's `M`. Few dimensions need few."""
    return 12 if width <= 32 else 24


class Hnsw(FaissKind):
    """Faiss's `IndexHNSWFlat`."""

    name = "hnsw"
    favours_stored_rows = True

    @classmethod
    def design(cls, training: TrainingSet) -> Design:
        """Make an empty graph, which needs no training."""
        width = training.vectors.geometry.width
        index = faiss.IndexHNSWFlat(width, _links(width))
        index.hnsw.efConstruction = CONSTRUCTION_BREADTH
        index.hnsw.rng = faiss.RandomGenerator(training.seed)
        return Design(index)

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count a float32 copy of every row, and its links."""
        per_row = 4 * dimensions + BYTES_BESIDE_A_ROW + BYTES_A_LINK * _links(dimensions + 1)
        return rows * per_row + 2 * HEADER_BYTES

    def structure(self) -> dict[str, int]:
        """Return the links of a row on the upper levels."""
        return {"links": self.index.hnsw.nb_neighbors(1)}

    def param_ranges(self, k: int) -> dict[str, Range]:
        """It has only breadth."""
        return {"breadth": self._candidate_range(k)}

    def cost(self, params: SearchParams) -> float:
        """Price the rows visited."""
        visited = costs.HNSW_DESCENT + costs.HNSW_VISITS * params.breadth
        return float(visited * (costs.HNSW_ROW + costs.HNSW_DIMENSION * self.index.d))

    def faiss_params(self, params: SearchParams) -> Any:
        """Set `efSearch`."""
        return faiss.SearchParametersHNSW(efSearch=params.breadth)

    def search_as_unseen(self, rows: Array, k: int, params: SearchParams) -> Attempt:
        """Move each row out of reach while it is the query, in a copy of the graph.

        A row's own links lead straight to its neighbours, which would flatter the recall.
        """
        graph = faiss.clone_index(self.index)
        storage = faiss.downcast_index(graph.storage)
        stored = faiss.rev_swig_ptr(storage.get_xb(), graph.ntotal * graph.d).reshape(-1, graph.d)
        queries = self.dense.data[rows]
        points = self.vectors.geometry.transform_queries(queries)
        faiss_params = self.faiss_params(params)
        candidates = np.empty((len(rows), k), np.int64)
        with threads.for_faiss(queries=1):
            for query, row in enumerate(rows):
                original = stored[row].copy()
                stored[row] = OUT_OF_REACH
                _, candidates[query] = graph.search(points[query, None], k, params=faiss_params)
                stored[row] = original
        candidates[candidates == rows[:, None]] = -1
        return Attempt.from_padded(self.dense.rerank(queries, candidates, k))
