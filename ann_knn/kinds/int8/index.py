"""Approximate search on the kernel."""

from collections.abc import Callable
from math import ceil, inf, log2
from typing import Any, Self

import numpy as np

from ann_knn import kernel
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.kinds import costs
from ann_knn.kinds.base import PreparedSearch
from ann_knn.kinds.clustering import LIST_RATIO
from ann_knn.kinds.int8 import changes, design, sign_codes
from ann_knn.kinds.int8.changes import AddedBlocks
from ann_knn.kinds.int8.design import FIRST_STAGE
from ann_knn.kinds.int8.graph_building import DEGREE
from ann_knn.kinds.int8.lists import Arrays, Lists, SignLists, Work
from ann_knn.kinds.int8.pruned import BOUNDS_OVERHEAD, Pruned
from ann_knn.kinds.params import EXACT, Declared, Parameter, Role, SearchParams
from ann_knn.kinds.request import Additions, Attempt, KindRequest, Scope
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import allocation, threads
from ann_knn.support.cache import BoundedCache
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

# A query scans lists until lists * ratio**8 >= patience * depth**0.75; see kernel/lists.hpp. They
# grow about as the 2/3 power of the patience.
PATIENCE = Parameter(0.1, 1e12, stride_power=1.5, work_power=1.5)
# It re-ranks the rows whose estimates lie within this many deviations of the k-th true distance.
DEVIATIONS = Parameter(1.0, 6.0, Role.RERANKING, 0.5, work_power=0.25, is_safeguard=True)
# It refines the rows whose 1-bit estimates lie within this many deviations of its shortlist.
MARGIN = Parameter(0.7, 6.0, stride_power=0.7, work_power=0.25)
MIN_MARGIN_AFTER_WALK = 1.5  # which leaves so few rows to refine that a wide one is nearly free
# It walks on from the rows that lie within this share beyond its k-th squared distance.
REACH = Parameter(0.04, 0.35, Role.ORDINARY, stride_power=0.6, work_power=0.5)
# A walk ends at this many times the rows that one usually measures, and the lists do the rest.
BUDGET, MIN_USUAL_WALK = 3, 300
SHORTLIST_ROOM = 1.8  # times the rows that a query usually re-ranks
HORIZON = 2  # times the lists that a query usually scans, which are put in order at first
MAX_SHARE_OF_ALL = 0.7  # of the cost of covering all the rows; a costlier query does just that
LONGEST_SHORTLISTS = 8  # so many of the longest cost as much to re-rank as one scan
READ_AT_RANDOM = ("edges", "nibbles", "records", "bits", "terms", "rows")
SETTINGS_CACHED = 16
# A filter that keeps one row in n is like a search for n times the neighbours, which share lists.
FILTER_POWER = 0.7
EASING_POWER = 0.4


class Int8(Pruned):
    """Inverted lists, of which a query scans the nearest. A row may be replicated in several.

    Long rows get a first stage, with lists of 1-bit codes. Short ones are scanned at 8 bits, in the
    lists that serve exact search too.
    """

    name = "int8"
    approximates = True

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
        return cls(training.vectors, design.train(training)).made_resident()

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
        changed = type(self)(vectors, arrays)
        return changed if isinstance(vectors.data, Stream) else changed.made_resident()

    def made_resident(self) -> Self:
        if not self.lists.has_graph or self.full.on_disk:
            return self
        names = [FIRST_STAGE + name for name in READ_AT_RANDOM if name in self._first_stage]
        copies = {name: allocation.resident(self._arrays[name]) for name in names}
        return type(self)(self.vectors, self._arrays | copies)

    def with_added(self, before: Additions | None, vectors: FullVectors) -> Additions:
        """Put each row into further blocks of its lists."""
        if not isinstance(before, AddedBlocks):
            before = AddedBlocks(len(self.vectors), *np.zeros((3, len(self.lists.sizes)), np.int32))
        return changes.add(self.lists, before, vectors)

    def resident_bytes(self) -> int:
        """Where the rows stay on disk, so do all codes but those of a first stage."""
        if not (self._first_stage and self.full.on_disk):
            return super().resident_bytes()
        walks_on_records = self.lists.has_graph and "nibbles" not in self._first_stage
        unread = ("sample",) if walks_on_records else ("records", "sample")
        return sum(array.nbytes for name, array in self._first_stage.items() if name not in unread)

    def structure(self) -> dict[str, int]:
        """Describe the lists that an approximate search scans."""
        edges = {"edges": DEGREE} if self.lists.has_graph else {}
        return self.lists.structure() | {"bits": self.lists.bits} | edges

    def list_imbalance(self) -> float:
        """Return the imbalance factor as Faiss defines it."""
        sizes = self.lists.sizes.astype(float)
        return float((sizes**2).mean() / sizes.mean() ** 2)

    def parameters(self, k: int) -> Declared:
        lists, rows = len(self.lists.sizes), len(self.vectors)
        declared = {"patience": PATIENCE}
        if self._first_stage:
            declared["margin"] = MARGIN
        if self.lists.has_graph:
            declared["reach"] = REACH
            declared["margin"] = MARGIN._replace(least=MIN_MARGIN_AFTER_WALK)
            declared["usual_walk"] = Parameter(1, rows, Role.SIZE, work_power=0.5, k_power=0.8)
        # Whole records err so little that the widest tolerance is free.
        is_whole = self._first_stage and "basis" not in self._first_stage
        return declared | {
            "deviations": DEVIATIONS._replace(role=Role.SIZE) if is_whole else DEVIATIONS,
            "ratio": LIST_RATIO,
            # The least lists help where centroids lie too close for their codes to tell them apart.
            "probes": Parameter(1, lists, Role.FALLBACK, k_power=0.5),
            "usual_probes": Parameter(1, lists, Role.SIZE, k_power=0.5),
            "candidates": Parameter(1, rows, Role.SIZE, 1, 0.5, k_power=1, is_safeguard=True),
        }

    def fitted_params(self, request: KindRequest, params: SearchParams) -> SearchParams:
        """Note the lists that a query usually scans, and fit the shortlist to most queries."""
        shortest = 2 * params.k + 4
        params = params.with_values(
            candidates=max(params["candidates"], shortest),
            deviations=params["deviations"] or DEVIATIONS.most,
        )
        _, work = self._search(request, params)
        candidates = max(shortest, round(SHORTLIST_ROOM * work.reranked / len(request.queries)))
        return params.with_values(
            usual_walk=round(work.walked / work.passes),
            usual_probes=round(work.lists / work.passes),
            candidates=min(candidates, len(self.vectors)),
        )

    def cost(self, request: KindRequest) -> float:
        """Under a filter, the less of a longer search and of refining every row that matches."""
        params, scope = request.params, request.scope
        if params is EXACT:
            return super().cost(request)
        return min(self._cost_by_lists(params, scope.share), self._cost_by_records(scope.share))

    def _cost_by_lists(self, params: SearchParams, share: float) -> float:
        lists = max(params["probes"], params["usual_probes"])
        shortlist = max(params.k, params["candidates"])
        reranked = shortlist / SHORTLIST_ROOM if params["deviations"] else shortlist
        work = Work(1, lists, lists * self._list_length, shortlist, reranked, params["usual_walk"])
        return float(self._priced(work, params) / share**FILTER_POWER)

    def _cost_by_records(self, share: float) -> float:
        if share == 1 or not self._first_stage:
            return inf
        return share * len(self.vectors) * self.lists.prices.refined

    def _priced(self, work: Work, params: SearchParams) -> float:
        shortlists = work.passes * max(params.k, params["candidates"])
        return self.lists.cost(work) + costs.INT8_CANDIDATE * shortlists

    def search(self, request: KindRequest) -> Attempt:
        """Scan lists and re-rank rows, as many as each query turns out to need."""
        if request.params is EXACT:
            return super().search(request)
        found, work = self._search(request, request.params)
        cost = self._priced(work, request.params)
        return Attempt.from_padded(found).priced(cost, BOUNDS_OVERHEAD * self._bounds_cost)

    def prepare(self, request: KindRequest, rounds: bool) -> PreparedSearch:
        """Bind the kernel's settings."""
        k, params, scope = request.k, request.params, request.scope
        assert params is not EXACT
        depth = max(k, params.k)
        settings = self._settings_for(request._replace(k=depth), params)
        lists = self._native(scope)
        search: PreparedSearch = lists.direct_search(settings, depth, k, not rounds, scope.allowed)
        return search

    def _native(self, scope: Scope) -> Any:
        return scope.added.native if isinstance(scope.added, AddedBlocks) else self.lists.native

    def _search(self, request: KindRequest, params: SearchParams) -> tuple[Neighbors, Work]:
        queries, scope = request.queries, request.scope
        settings = self._settings_for(request, params)
        workers = threads.count(len(queries) * self.cost(request)) if len(queries) > 1 else 1
        found = Neighbors.empty(len(queries), request.k)
        lists = self._native(scope)
        work = lists.search(settings, workers, queries, scope.allowed, *found, request.hidden)
        return found, Work(*work)

    def _settings_for(self, request: KindRequest, params: SearchParams) -> Any:
        scope = request.scope
        key = params, request.k, request.ranked, _rough(scope.share), _rough(scope.exact_cost)
        return self._settings.get(key, lambda: self._kernel_settings(*key))

    def _kernel_settings(
        self, params: SearchParams, k: int, ranked: bool, share: float, exact_cost: float
    ) -> Any:
        shortlist = max(k, params.count("candidates"))
        fallback, most_lists = self._fallback(params, share, exact_cost)
        usual_lists = (
            max(params.count("probes"), params.count("usual_probes")) / share**FILTER_POWER
        )
        usual_walk = max(params["usual_walk"], MIN_USUAL_WALK)
        # A walk passes through the rows that a filter hides, which widens it by itself.
        easing = share**EASING_POWER if self.lists.has_graph else 1
        affordable = int(costs.scan(self.vectors) / self.full.rerank_cost / LONGEST_SHORTLISTS)
        return kernel.native.Settings(
            patience=params["patience"] * easing,
            ratio=params["ratio"],
            least_lists=max(1, params.count("probes")),
            most_lists=max(most_lists, params.count("probes")),
            horizon=ceil(HORIZON * usual_lists) + 2,
            shortlist=shortlist,
            longest_shortlist=max(shortlist, affordable),
            deviations=params["deviations"],
            ranked=ranked or shortlist > k,
            margin=params["margin"],
            fallback=fallback,
            beyond=params["reach"] * easing,
            budget=0 if most_lists == 1 else ceil(BUDGET * usual_walk / share**FILTER_POWER),
        )

    def _fallback(self, params: SearchParams, share: float, exact_cost: float) -> tuple[Any, int]:
        """The cheapest way to cover all the rows, and the lists that cost most of what it does."""
        ways, lists = kernel.native.Fallback, self.lists
        list_cost = lists.cost(Work(0, 1, self._list_length, 0, 0))
        all_rows = len(lists.sizes) * list_cost / lists.replicas
        cost, fallback = min(
            (all_rows, ways.ALL_LISTS if self._first_stage else ways.UNANSWERED),
            (exact_cost, ways.UNANSWERED),
            (self._cost_by_records(share), ways.ALLOWED_RECORDS),
            key=lambda option: option[0],
        )
        if fallback == ways.ALLOWED_RECORDS and cost < self._cost_by_lists(params, share):
            return fallback, 1
        return fallback, ceil(MAX_SHARE_OF_ALL * cost / list_cost)


def _rough(value: float) -> float:
    """The nearest power of two, so that similar filters share their settings."""
    return value if value == inf else float(2 ** round(log2(value)))
