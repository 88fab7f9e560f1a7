"""Brute force over some of a store's rows, in the way that suits the store."""

from dataclasses import dataclass
from typing import Protocol

from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds.exact import sparse
from ann_knn.kinds.exact.flat import BlockScan
from ann_knn.kinds.exact.other_metrics import HammingScan, HaversineScan, ScikitLearnScan
from ann_knn.support.types import Array


class Scan(Protocol):
    """Exact search of a fixed set of rows."""

    def search(self, queries: Array, k: int) -> Neighbors:
        """Find the k nearest of the rows."""


@dataclass(frozen=True)
class _Renumbered:
    """A scan of a copy of some rows, which answers with their numbers in the store."""

    scan: Scan
    rows: Array

    def search(self, queries: Array, k: int) -> Neighbors:
        """Find the k nearest of the rows."""
        places, distances = self.scan.search(queries, k)
        return Neighbors(self.rows[places], distances)


def scan_of(vectors: FullVectors, rows: Array) -> Scan:
    """Return a scan of these rows, which are in ascending order."""
    if not isinstance(vectors, ScannedVectors):
        return BlockScan(vectors, rows)
    data = vectors.data if len(rows) == len(vectors) else vectors.data[rows]
    metric, params = vectors.metric, vectors.metric_params
    scan: Scan = ScikitLearnScan(data, metric, params)
    if vectors.is_sparse:
        if metric in sparse.METRICS:
            scan = sparse.SparseScan(data, metric)
    elif metric == "haversine":
        scan = HaversineScan(data)
    elif metric == "hamming" and not params:
        scan = HammingScan(data, metric, params)
    return _Renumbered(scan, rows)
