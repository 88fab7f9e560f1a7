"""Scanning Faiss's inverted lists in rounds, each query as many as its own evidence calls for."""

from abc import abstractmethod

import faiss
import numpy as np

from ann_knn.data.vectors import FullVectors
from ann_knn.kinds import clustering
from ann_knn.kinds.faiss.base import WIDENING, Candidates, FaissKind, Probe
from ann_knn.kinds.params import Declared
from ann_knn.support.types import Array

CACHED_BYTES = 8_000_000  # of lists, which all the queries of a batch scan before the next ones
MIN_SHARING = 4  # queries a list, from which that repays the further calls
NO_LIST = -1  # which Faiss passes over


class InvertedLists(FaissKind):
    """A query scans every list whose centroid is within `ratio` of its k-th squared distance."""

    @property
    @abstractmethod
    def list_cost(self) -> float:
        """That of scanning one list."""

    def structure(self) -> dict[str, int]:
        return {"lists": self.index.nlist} | super().structure()

    def list_imbalance(self) -> float:
        return float(self.index.invlists.imbalance_factor())

    def parameters(self, k: int) -> Declared:
        probes = clustering.probes(k, len(self.vectors), self.index.nlist)
        if not isinstance(self.vectors, FullVectors):  # with no ratio to make up for too few
            return {"probes": probes._replace(k_power=1)}
        return {"probes": probes, "ratio": clustering.LIST_RATIO} | super().parameters(k)

    def candidates(self, probe: Probe) -> Candidates:
        total, count = self.index.nlist, len(probe.points)
        first = min(max(1, probe.params.count("probes")), total)
        most = max(first, min(total, self.most_cost / self.list_cost))
        known = min(WIDENING * first, total)
        squared, lists = self.index.quantizer.search(probe.points, known)
        scores, rows = self._scan(probe.points, lists[:, :first], squared[:, :first], probe.length)

        active, scanned = np.arange(count), np.full(count, first)
        while True:
            needed = _lists_needed(probe, active, scores, rows, squared)
            goes_on = needed > scanned[active]
            if not goes_on.any():
                break
            is_too_far = goes_on & (scanned[active] >= most)
            rows[active[is_too_far]] = -1
            goes_on &= ~is_too_far
            active, squared, lists = active[goes_on], squared[goes_on], lists[goes_on]
            if not len(active):
                break
            ranks = np.arange(known)
            is_new = (ranks >= scanned[active, None]) & (ranks < needed[goes_on, None])
            points = probe.points[active]
            more = self._scan(points, np.where(is_new, lists, NO_LIST), squared, probe.length)
            scores[active], rows[active] = _merged((scores[active], rows[active]), more)
            scanned[active] = needed[goes_on]
            # The others have nearer rows now, if anything.
            active = active[needed[goes_on] == known]
            if known == total or not len(active):
                break
            known = min(WIDENING * known, total)
            squared, lists = self.index.quantizer.search(probe.points[active], known)
        further = (scanned.sum() - count * first) * self.list_cost
        return Candidates(rows, scores, count * self.faiss_cost(probe.params) + further)

    def _scan(self, points: Array, lists: Array, squared: Array, count: int) -> tuple[Array, Array]:
        """Scores and rows. A large batch takes the lists a group at a time, to share the cache."""
        total = self.index.nlist
        groups = min(total, self.index.ntotal * self.index.code_size // CACHED_BYTES)
        if groups < 2 or np.count_nonzero(lists != NO_LIST) < MIN_SHARING * total:
            return self._scan_once(points, lists, squared, count)
        group_of = lists * groups // total
        best = faiss.ResultHeap(len(points), count)
        for group in range(groups):
            some = np.where(group_of == group, lists, NO_LIST)
            best.add_result(*self._scan_once(points, some, squared, count))
        best.finalize()
        return best.D, best.I

    def _scan_once(
        self, points: Array, lists: Array, squared: Array, count: int
    ) -> tuple[Array, Array]:
        scores = np.empty((len(points), count), np.float32)
        rows = np.empty((len(points), count), np.int64)
        probed = np.ascontiguousarray(lists), np.ascontiguousarray(squared)
        # The parameters are made anew for each call, as Faiss crashes if two searches share them.
        self.index.search_preassigned_c(
            len(points),
            faiss.swig_ptr(points),
            count,
            *map(faiss.swig_ptr, (*probed, scores, rows)),
            False,  # whether to return places in lists instead of rows
            faiss.SearchParametersIVF(nprobe=lists.shape[1]),
        )
        return scores, rows


def _lists_needed(
    probe: Probe, queries: Array, scores: Array, rows: Array, squared: Array
) -> Array:
    """Of the known lists, how many some queries need. One that lacks k rows needs them all."""
    tails, kth = probe.tails[queries], scores[queries, probe.k - 1].astype(np.float64)
    limits = probe.params["ratio"] * (kth + tails) - tails
    limits[rows[queries, probe.k - 1] < 0] = np.inf
    return np.asarray((squared < limits[:, None]).sum(axis=1))


def _merged(found: tuple[Array, Array], more: tuple[Array, Array]) -> tuple[Array, Array]:
    scores, rows = np.hstack([found[0], more[0]]), np.hstack([found[1], more[1]])
    best = np.argsort(scores, axis=1, kind="stable")[:, : found[0].shape[1]]
    each = np.arange(len(best))[:, None]
    return scores[each, best], rows[each, best]
