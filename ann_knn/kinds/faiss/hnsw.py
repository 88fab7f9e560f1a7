"""A navigable graph: walk from neighbour to neighbour."""

from copy import copy

import faiss
import numpy as np

from ann_knn.data.geometry import LARGEST_COORDINATE
from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds import costs
from ann_knn.kinds.base import Attempt
from ann_knn.kinds.faiss.base import HEADER_BYTES, Candidates, Design, FaissKind
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support.types import Array

CONSTRUCTION_BREADTH = 80  # twice Faiss's default
BYTES_A_LINK = 9  # two int32 on the lowest level, and a share of the higher ones
BYTES_BESIDE_A_ROW = 16
BEAM_RATIO = Range(1.01, 4.0)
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

    def guard_ranges(self) -> dict[str, Range]:
        """It has a least ratio."""
        return {"ratio": BEAM_RATIO}

    def candidates(self, points: Array, k: int, params: SearchParams) -> Candidates:
        """Walk the graph. The frontier is the last row of the beam."""
        breadth = max(k, params.breadth)
        # The parameters are made anew for each call, as Faiss crashes if two searches share them.
        faiss_params = faiss.SearchParametersHNSW(efSearch=breadth)
        scores, rows = self.index.search(points, breadth, params=faiss_params)
        # A beam that is not full has met every row that the graph leads to, but not every row.
        frontier = np.where(rows[:, -1] < 0, 0, scores[:, -1].astype(np.float64))
        return Candidates(np.ascontiguousarray(rows[:, :k]), scores[:, :k], frontier)

    def search_as_unseen(self, rows: Array, k: int, params: SearchParams) -> Attempt:
        """Move each row out of reach while it is the query, in a copy of the graph.

        A row's own links lead straight to its neighbours, which would flatter the recall.
        """
        twin = copy(self)
        graph = vars(twin)["index"] = faiss.clone_index(self.index)
        storage = faiss.downcast_index(graph.storage)
        stored = faiss.rev_swig_ptr(storage.get_xb(), graph.ntotal * graph.d).reshape(-1, graph.d)
        found = Neighbors.empty(len(rows), k)
        unanswered = []
        for number, row in enumerate(rows):
            original = stored[row].copy()
            stored[row] = OUT_OF_REACH
            attempt = twin.search(self.dense.data[row, None], k, params, ranked=True)
            stored[row] = original
            found.put(slice(number, number + 1), attempt.neighbors)
            if len(attempt.unanswered) or row in attempt.neighbors.rows:
                unanswered.append(number)
        return Attempt(found, np.array(unanswered, int))
