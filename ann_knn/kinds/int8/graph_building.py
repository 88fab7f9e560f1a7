"""Finding near rows for all the rows at once, and choosing a graph's edges among them.

Each row lies in the leaves of its nearest few centroids, and meets every other row there. That
follows PiPNN (Rubel et al., 2026). `kernel/graph.hpp` has the steps.

The tables are written at random, so they stay in memory if it has room. In a file, the system
writes each page out again after every few changes.
"""

from typing import Any

import numpy as np

from ann_knn.data import duplicates
from ann_knn.kernel import native
from ann_knn.support import allocation, threads
from ann_knn.support.batching import LARGE_CELLS, chunks, places_in_runs
from ann_knn.support.progress import step
from ann_knn.support.types import Array

DEGREE, EDGES_TO_COPIES = 32, 4  # as in kernel/lists.hpp
NO_ROW = -1
MAX_LEAF = 4096  # rows; a longer leaf is cut into parts, so that the work grows as the rows do
LEAVES_A_ROW = 5
NEAREST_IN_LEAF = 8
SAMPLED_IN_LEAF = 3  # the nearest of as many small samples, which lead out of a tight cluster
# A candidate gets no edge if a neighbour is this many times nearer to it, in squared distance.
FIRST_OCCLUSION, LAST_OCCLUSION = 1.15, 1.3
POOL = 96  # candidates that are weighed for each row
INCOMING = 48  # edges to a row that it may answer with one of its own


def working_bytes(rows: int) -> int:
    """Return the most memory that the tables of `GraphBuilder.edges` take at once."""
    return 4 * rows * (LEAVES_A_ROW * (NEAREST_IN_LEAF + SAMPLED_IN_LEAF) + DEGREE)


class GraphBuilder:
    """The steps of a build, on some records and the centroids that are nearest to each."""

    def __init__(self, records: Array, nearest_lists: Array) -> None:
        self._records, self._lists = records, nearest_lists
        has_room = allocation.has_room(working_bytes(len(records)))
        self._empty = allocation.in_memory if has_room else allocation.empty
        self.originals = duplicates.first_equal(records.view(np.int32))
        distinct = np.flatnonzero(self.originals == np.arange(len(records)))
        # Rows of one list have their candidates in common, and so find them in the cache.
        self.rows = distinct[_order_of(nearest_lists[distinct, 0])].astype(np.int32)

    def edges(self) -> Array:
        """Return each row's edges, nearest first."""
        with step("Linking the rows"):
            near = self.in_leaves(LEAVES_A_ROW, NEAREST_IN_LEAF, SAMPLED_IN_LEAF)
            edges = self.reversed(near, DEGREE)
            self.choose(edges, [near, edges], pool=POOL, occlusion=FIRST_OCCLUSION)
            del near
            both = [edges, self.reversed(edges, INCOMING)]
            self.choose(edges, both, pool=POOL, occlusion=LAST_OCCLUSION, fills=True)
        self.join_copies(edges)
        return edges

    def in_leaves(self, fan: int, nearest: int, sampled: int = 0) -> Array:
        """Return for each row its nearest in each of `fan` leaves, and those of some samples."""
        fan = min(fan, self._lists.shape[1])
        leaves = self._lists[self.rows, :fan].ravel()
        places = _order_of(leaves)
        for part in chunks(len(places), 1, cells=LARGE_CELLS):
            entries, which = np.divmod(places[part], fan)
            places[part] = fan * self.rows[entries].astype(np.int64) + which
        found = self.table(fan * (nearest + sampled))
        by_place = found.reshape(-1, nearest + sampled)
        starts = _cut_short(np.append(0, np.cumsum(np.bincount(leaves))))
        native.nearest_in_leaves(self._records, places, starts, by_place, sampled, threads.count())
        return found

    def reversed(self, edges: Array, width: int) -> Array:
        """Return for each row up to `width` that have an edge to it."""
        incoming = self._empty((len(edges), width), np.int32)
        native.reverse_edges(edges, incoming, threads.count())
        return incoming

    def choose(self, chosen: Array, candidates: list[Array], **choice: Any) -> None:
        """Write each row's choice among its own candidates. `chosen` may be one of their tables."""
        width = chosen.shape[1]
        for part in chunks(len(self.rows), width, cells=LARGE_CELLS):
            chosen[self.rows[part]] = self.chosen_by(self.rows[part], candidates, width, **choice)

    def chosen_by(self, rows: Array, candidates: list[Array], width: int, **choice: Any) -> Array:
        """Return the neighbours that some rows choose."""
        chosen = np.empty((len(rows), width), np.int32)
        native.choose_neighbors(self._records, rows, candidates, chosen, threads.count(), **choice)
        return chosen

    def join_copies(self, edges: Array) -> None:
        """Equal rows count as one. Each leads to the next few of them, and where the first does."""
        members = np.flatnonzero(np.bincount(self.originals)[self.originals] > 1)
        members = members[np.argsort(self.originals[members], kind="stable")]
        firsts = self.originals[members]
        edges[members, EDGES_TO_COPIES:] = edges[firsts, :-EDGES_TO_COPIES]
        for ahead in range(1, EDGES_TO_COPIES + 1):
            is_copy = np.roll(firsts, -ahead) == firsts
            edges[members, ahead - 1] = np.where(is_copy, np.roll(members, -ahead), firsts)

    def table(self, width: int) -> Array:
        """Return a table to fill, in which the copies of a row name nothing."""
        table = self._empty((len(self._records), width), np.int32)
        table[self.originals != np.arange(len(table))] = NO_ROW
        return table


def _order_of(lists: Array) -> Array:
    return np.argsort(lists.astype(np.min_scalar_type(lists.max())), kind="stable")  # by radix


def _cut_short(starts: Array) -> Array:
    """The starts of leaves, with each that is too long cut into equal parts."""
    sizes = np.diff(starts)
    parts = (sizes + MAX_LEAF - 1) // MAX_LEAF
    leaves = np.repeat(np.arange(len(sizes)), parts)
    within = places_in_runs(leaves)
    return np.append(starts[leaves] + sizes[leaves] * within // parts[leaves], starts[-1])
