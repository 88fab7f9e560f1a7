"""Approximate search on the kernel."""

from collections.abc import Callable
from math import ceil, inf, log2
from typing import Any, Self

import numpy as np

from ann_knn import kernel
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.kinds import costs
from ann_knn.kinds.base import Additions, Attempt, DirectSearch, Scope
from ann_knn.kinds.clustering import LIST_RATIO
from ann_knn.kinds.int8 import changes, design, sign_codes
from ann_knn.kinds.int8.changes import AddedBlocks
from ann_knn.kinds.int8.design import FIRST_STAGE
from ann_knn.kinds.int8.lists import Arrays, Lists, SignLists, Work
from ann_knn.kinds.int8.pruned import BOUNDS_OVERHEAD, Pruned
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import threads
from ann_knn.support.cache import BoundedCache
from ann_knn.support.types import Array

PATIENCE = Range(0.1, 1e12)
DEVIATIONS = Range(1.0, 6.0)
MARGIN = Range(0.7, 6.0)
SHORTLIST_ROOM = 1.8  # times the rows that a query usually re-ranks
HORIZON = 2  # times the lists that a query usually scans, which are put in order at first
MOST_OF_ALL = 0.7  # of the cost of covering all the rows, from which a query may as well do that
LONGEST_SHORTLISTS = 8  # so many of the longest cost as much to re-rank as one scan
SETTINGS_CACHED = 16
# A filter that keeps one row in n is like a search for n times the neighbours, which share lists.
FILTER_POWER = 0.7
OWN_ROWS = Scope(None, None)


class Int8(Pruned):
    """Inverted lists, of which a query scans the nearest. A row may be replicated in several.

    Long rows get a first stage, with lists of 1-bit codes. Short ones are scanned at 8 bits, in the
    lists that serve exact search too.
    """

    name = "int8"
    approximates = True
    codes_added_rows = True
    favours_stored_rows = True  # the error of a row's estimate for itself makes a query careful

    def __init__(self, vectors: VectorStore, arrays: dict[str, Array]) -> None:
        super().__init__(vectors, arrays)
        self._first_stage = {
            name.removeprefix(FIRST_STAGE): array
            for name, array in arrays.items()
            if name.startswith(FIRST_STAGE)
        }
        self.lists: Lists = self.byte_lists
        if self._first_stage:
            self.lists = SignLists(self.full, self._first_stage)
        self._list_length = float(self.lists.sizes.mean())
        self._settings: BoundedCache[tuple[Any, ...], Any] = BoundedCache(SETTINGS_CACHED)

    @classmethod
    def train(cls, training: TrainingSet) -> Self:
        """Partition the rows, with as many replicas as pay and fit."""
        return cls(training.vectors, design.train(training))

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count the smaller of its two layouts."""
        shape = rows, dimensions, components or 1
        if dimensions >= sign_codes.WIDEST:
            return design.byte_footprint(*shape)
        return min(design.byte_footprint(*shape), design.sign_footprint(*shape))

    def _changed(self, vectors: FullVectors, change: Callable[[Lists], Arrays]) -> Self:
        arrays = change(self.byte_lists)
        if self._first_stage:
            arrays |= {FIRST_STAGE + name: array for name, array in change(self.lists).items()}
        return type(self)(vectors, arrays)

    def with_added(self, before: Additions | None, vectors: FullVectors) -> Additions:
        """Put each row into further blocks of its lists."""
        if not isinstance(before, AddedBlocks):
            before = AddedBlocks(len(self.vectors), *np.zeros((3, len(self.lists.sizes)), np.int32))
        return changes.add(self.lists, before, vectors)

    def resident_bytes(self) -> int:
        """Where the rows stay on disk, so do all codes but those of a first stage."""
        if not (self._first_stage and self.full.on_disk):
            return super().resident_bytes()
        unread = ("records", "sample")
        return sum(array.nbytes for name, array in self._first_stage.items() if name not in unread)

    def structure(self) -> dict[str, int]:
        """Describe the lists that an approximate search scans."""
        return self.lists.structure() | {"bits": self.lists.bits}

    def list_imbalance(self) -> float:
        """Return the imbalance factor as Faiss defines it."""
        sizes = self.lists.sizes.astype(float)
        return float((sizes**2).mean() / sizes.mean() ** 2)

    def param_ranges(self, k: int) -> dict[str, Range]:
        """It has a patience for its lists, and a tolerance for the errors of each estimate."""
        if not self._first_stage:
            return {"patience": PATIENCE, "deviations": DEVIATIONS}
        ranges = {"patience": PATIENCE, "margin": MARGIN}
        return ranges | {"deviations": DEVIATIONS} if "basis" in self._first_stage else ranges

    def fallback_ranges(self) -> dict[str, Range]:
        """Probes help where centroids lie too close together for their codes to tell them apart."""
        return {"probes": Range(1, len(self.lists.sizes))}

    def guard_ranges(self) -> dict[str, Range]:
        """It has a least ratio."""
        return {"ratio": LIST_RATIO}

    def fitted_params(self, queries: Array, k: int, params: SearchParams) -> SearchParams:
        """Note the lists that a query usually scans, and fit the shortlist to most queries."""
        shortest = 2 * params.k + 4
        params = params._replace(candidates=max(params.candidates, shortest))
        if "deviations" not in self.param_ranges(k):  # whole records err so little that it is free
            params = params._replace(deviations=DEVIATIONS.most)
        _, work = self._search(queries, k, params, ranked=True)
        candidates = max(shortest, round(SHORTLIST_ROOM * work.reranked / len(queries)))
        return params._replace(
            usual_probes=round(work.lists / work.passes),
            candidates=min(candidates, len(self.vectors)),
        )

    def cost(self, params: SearchParams) -> float:
        """Price the projection, the centroids, the lists scanned and the candidates kept."""
        lists = max(params.probes, params.usual_probes)
        work = Work(1, lists, lists * self._list_length, params.candidates, reranked=0)
        return self.lists.cost(work) + costs.INT8_CANDIDATE * params.candidates

    def cost_with_reranking(self, params: SearchParams) -> float:
        """A query re-ranks only the part of its shortlist that could matter."""
        reranked = params.candidates / SHORTLIST_ROOM if params.deviations else params.candidates
        return self.cost(params) + reranked * self.full.rerank_cost

    def counted_cost(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> float:
        """Price the work that the kernel counts, and the queries left to exact search."""
        attempt, work = self._search(queries, k, params, ranked)
        total = self.lists.cost(work) + work.passes * costs.INT8_CANDIDATE * params.candidates
        total += len(attempt.unanswered) * BOUNDS_OVERHEAD * self._bounds_cost
        return float(total / len(queries))

    def search(self, queries: Array, k: int, params: SearchParams, ranked: bool) -> Attempt:
        """Scan lists and re-rank rows, as many as each query turns out to need."""
        return self._search(queries, k, params, ranked)[0]

    def search_as_unseen(self, rows: Array, k: int, params: SearchParams) -> Attempt:
        """Have the kernel pass over each query's own row."""
        return self._search(self.full.data[rows], k, params, True, hidden=rows)[0]

    def cost_among(self, params: SearchParams, share: float) -> float:
        """The less of a longer search of the lists, and of refining every row that matches."""
        return min(self._cost_by_lists(params, share), self._cost_by_records(share))

    def _cost_by_lists(self, params: SearchParams, share: float) -> float:
        return float(self.cost_with_reranking(params) / share**FILTER_POWER)

    def _cost_by_records(self, share: float) -> float:
        return share * len(self.vectors) * self.lists.prices.refined if self._first_stage else inf

    def search_among(
        self, queries: Array, k: int, params: SearchParams, ranked: bool, scope: Scope
    ) -> Attempt:
        """Scan the added blocks too, and pass over the rows that are not allowed."""
        return self._search(queries, k, params, ranked, scope)[0]

    def direct_search(
        self, k: int, params: SearchParams, scope: Scope, rounds: bool
    ) -> DirectSearch:
        """Bind the kernel's settings."""
        depth = max(k, params.k)
        settings = self._kernel_settings(params, depth, True, scope.share, scope.exact_cost)
        lists = self._native(scope)
        search: DirectSearch = lists.direct_search(settings, depth, k, not rounds, scope.allowed)
        return search

    def _native(self, scope: Scope) -> Any:
        return scope.added.native if isinstance(scope.added, AddedBlocks) else self.lists.native

    def _search(
        self,
        queries: Array,
        k: int,
        params: SearchParams,
        ranked: bool,
        scope: Scope = OWN_ROWS,
        hidden: Array | None = None,
    ) -> tuple[Attempt, Work]:
        key = params, k, ranked, _rough(scope.share), _rough(scope.exact_cost)
        settings = self._settings.get(key, lambda: self._kernel_settings(*key))
        workers = threads.count(len(queries) * self.cost(params)) if len(queries) > 1 else 1
        found = Neighbors.empty(len(queries), k)
        work = self._native(scope).search(settings, workers, queries, scope.allowed, *found, hidden)
        return Attempt.from_padded(found), Work(*work)

    def _kernel_settings(
        self, params: SearchParams, k: int, ranked: bool, share: float, exact_cost: float
    ) -> Any:
        shortlist = max(k, params.candidates)
        fallback, most_lists = self._fallback(params, share, exact_cost)
        usual_lists = max(params.probes, params.usual_probes) / share**FILTER_POWER
        affordable = int(costs.scan(self.vectors) / self.full.rerank_cost / LONGEST_SHORTLISTS)
        return kernel.native.Settings(
            patience=params.patience,
            ratio=params.ratio,
            least_lists=max(1, params.probes),
            most_lists=max(most_lists, params.probes),
            horizon=ceil(HORIZON * usual_lists) + 2,
            shortlist=shortlist,
            longest_shortlist=max(shortlist, affordable),
            deviations=params.deviations,
            ranked=ranked or shortlist > k,
            margin=params.margin,
            fallback=fallback,
        )

    def _fallback(self, params: SearchParams, share: float, exact_cost: float) -> tuple[Any, int]:
        """The cheapest way to cover all the rows, and the lists that cost most of what it does."""
        ways, lists = kernel.native.Fallback, self.lists
        list_cost = lists.cost(Work(0, 1, self._list_length, 0, 0))
        all_rows = len(lists.sizes) * list_cost / lists.replicas
        cost, fallback = min(
            (all_rows, ways.ALL_LISTS if self._first_stage else ways.UNANSWERED),
            (exact_cost, ways.UNANSWERED),
            (self._cost_by_records(share) if share < 1 else inf, ways.ALLOWED_RECORDS),
            key=lambda option: option[0],
        )
        if fallback == ways.ALLOWED_RECORDS and cost < self._cost_by_lists(params, share):
            return fallback, 1
        return fallback, ceil(MOST_OF_ALL * cost / list_cost)


def _rough(value: float) -> float:
    """The nearest power of two, so that similar filters share their settings."""
    return value if value == inf else float(2 ** round(log2(value)))
