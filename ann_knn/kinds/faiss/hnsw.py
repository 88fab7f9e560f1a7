"""A navigable graph: walk from neighbour to neighbour."""

import faiss
import numpy as np

from ann_knn.data.geometry import LARGEST_COORDINATE
from ann_knn.kinds import costs
from ann_knn.kinds.base import Attempt
from ann_knn.kinds.faiss.base import HEADER_BYTES, Candidates, Design, FaissKind
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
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
        scores, rows = self._walk(points, breadth, faiss_params)
        # A beam that is not full has met every row that the graph leads to, but not every row.
        frontier = np.where(rows[:, -1] < 0, 0, scores[:, -1].astype(np.float64))
        return Candidates(np.ascontiguousarray(rows[:, :k]), scores[:, :k], frontier)

    def _walk(self, points: Array, breadth: int, faiss_params: object) -> tuple[Array, Array]:
        scores, rows = self.index.search(points, breadth, params=faiss_params)
        return scores, rows

    def search_as_unseen(self, rows: Array, k: int, params: SearchParams) -> Attempt:
        """A row's own links lead straight to its neighbours, which would flatter the recall."""
        queries = self.full.data[rows]
        keys = [point.tobytes() for point in self.vectors.geometry.transform_queries(queries)]
        row_of = dict(zip(keys, rows.tolist(), strict=True))  # equal rows stand for each other
        found, unanswered = _HidingGraph(self, row_of).search(queries, k, params, ranked=True)
        hidden = np.array([row_of[key] for key in keys])
        found_itself = np.flatnonzero((found.rows == hidden[:, None]).any(axis=1))
        return Attempt(found, np.union1d(unanswered, found_itself))


class _HidingGraph(Hnsw):
    """A copy of a graph, in which each row is out of reach while it is the query."""

    def __init__(self, graph: Hnsw, row_of_point: dict[bytes, int]) -> None:
        super().__init__(graph.vectors, {})
        vars(self)["index"] = faiss.clone_index(graph.index)
        self._row_of_point = row_of_point

    def _walk(self, points: Array, breadth: int, faiss_params: object) -> tuple[Array, Array]:
        graph = self.index
        storage = faiss.downcast_index(graph.storage)
        stored = faiss.rev_swig_ptr(storage.get_xb(), graph.ntotal * graph.d).reshape(-1, graph.d)
        found = []
        with threads.for_faiss(queries=1):
            for point in points:
                row = self._row_of_point[point.tobytes()]
                original = stored[row].copy()
                stored[row] = OUT_OF_REACH
                found.append(super()._walk(point[None], breadth, faiss_params))
                stored[row] = original
        scores, rows = map(np.vstack, zip(*found, strict=True))
        return scores, rows
