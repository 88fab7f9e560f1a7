"""A navigable graph: walk from neighbour to neighbour."""

import faiss
import numpy as np

from ann_knn.data.geometry import LARGEST_COORDINATE
from ann_knn.kinds import costs
from ann_knn.kinds.faiss.base import HEADER_BYTES, WIDENING, Candidates, Design, FaissKind, Probe
from ann_knn.kinds.params import Declared, Parameter, Role, SearchParams
from ann_knn.kinds.request import Attempt, KindRequest
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.types import Array

CONSTRUCTION_BREADTH = 80  # twice Faiss's default
BYTES_A_LINK = 9  # two int32 on the lowest level, and a share of the higher ones
BYTES_BESIDE_A_ROW = 16
# A query searches on until the last row of its beam is this many times as far as its k-th, squared.
BEAM_RATIO = Parameter(1.01, 4.0, Role.GUARD, stride_power=0.2, work_power=0.1)
OUT_OF_REACH = 10 * LARGEST_COORDINATE


def _links(width: int) -> int:
    """Faiss's `M`. Few dimensions need few."""
    return 12 if width <= 32 else 24


class Hnsw(FaissKind):
    """Faiss's `IndexHNSWFlat`."""

    name = "hnsw"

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

    def parameters(self, k: int) -> Declared:
        """The breadth is that of the beam at first, which Faiss calls `efSearch`."""
        return {"breadth": self._rows_to_rerank(k), "ratio": BEAM_RATIO}

    def faiss_cost(self, params: SearchParams) -> float:
        visited = costs.HNSW_DESCENT + costs.HNSW_VISITS * params["breadth"]
        return float(visited * (costs.HNSW_ROW + costs.HNSW_DIMENSION * self.index.d))

    def candidates(self, probe: Probe) -> Candidates:
        """Walk the graph, and walk it again with a wider beam for the queries that need one."""
        k, params = probe.k, probe.params
        breadth = max(k, params.count("breadth"))
        # The parameters are made anew for each call, as Faiss crashes if two searches share them.
        scores, rows = self._walk(
            probe.points, breadth, faiss.SearchParametersHNSW(efSearch=breadth)
        )
        # A beam that is not full has met every row that the graph leads to, but not every row.
        frontier = np.where(rows[:, -1] < 0, 0, scores[:, -1].astype(np.float64))
        short = np.flatnonzero(
            (frontier < params["ratio"] * scores[:, k - 1].astype(np.float64))
            | (rows[:, k - 1] < 0)
        )
        rows, scores = np.ascontiguousarray(rows[:, :k]), scores[:, :k]
        cost = len(rows) * self.faiss_cost(params)
        if len(short):
            wider = params.with_values(breadth=self._rows_to_rerank(k).clip(WIDENING * breadth))
            if wider["breadth"] <= breadth or self.faiss_cost(wider) > self.most_cost:
                rows[short] = -1
            else:
                again = self.candidates(probe._replace(points=probe.points[short], params=wider))
                rows[short], scores[short], cost = again.rows, again.scores, cost + again.cost
        return Candidates(rows, scores, cost)

    def _walk(self, points: Array, breadth: int, faiss_params: object) -> tuple[Array, Array]:
        scores, rows = self.index.search(points, breadth, params=faiss_params)
        return scores, rows

    def _search_hiding(self, request: KindRequest, params: SearchParams, hidden: Array) -> Attempt:
        """A row's own links lead straight to its neighbours, which would flatter the recall."""
        points = self.vectors.geometry.transform_queries(request.queries)
        keys = [point.tobytes() for point in points]
        row_of = dict(zip(keys, hidden.tolist(), strict=True))  # equal rows stand for each other
        attempt = _HidingGraph(self, row_of).search(request._replace(hidden=None, ranked=True))
        out_of_reach = np.array([row_of[key] for key in keys])
        met = np.flatnonzero((attempt.neighbors.rows == out_of_reach[:, None]).any(axis=1))
        return attempt._replace(unanswered=np.union1d(attempt.unanswered, met))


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
