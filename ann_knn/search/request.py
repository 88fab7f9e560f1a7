"""Everything that decides the result of a search."""

from math import inf
from typing import NamedTuple, Self

from ann_knn.kinds.params import Params
from ann_knn.search.segments import Selection
from ann_knn.support.types import Array


class SearchRequest(NamedTuple):
    """Asks for the k nearest of the selected rows, of which there must be at least k.

    Attributes
    ----------
    queries : ndarray of shape (n_queries, dimensions)
        As `VectorStore.prepare_queries` returned them.
    ranked : bool
        Whether order and distances matter. A plain vote needs neither.
    radius : float
        An exact search may give any row, at an infinite distance, in place of those beyond this.
    shuffles_ties : bool
        Whether a fixed shuffle, and not the order of the rows, settles a tie at the k-th distance.
    """

    queries: Array
    k: int
    params: Params
    among: Selection
    ranked: bool = True
    radius: float = inf
    shuffles_ties: bool = False

    def of_queries(self, some: Array | slice) -> Self:
        """Return the same request for some of the queries."""
        return self._replace(queries=self.queries[some])
