"""What is done to one shard, in this process or on a worker."""

from pathlib import Path

import numpy as np

from ann_knn.collection.build import build as build_snapshot
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.request import BuildRequest
from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds.params import EXACT, Params
from ann_knn.search.leave_one_out import search_as_unseen
from ann_knn.search.request import SearchRequest
from ann_knn.storage import container, manifest
from ann_knn.support import allocation
from ann_knn.support.types import Array


def build(request: BuildRequest, path: Path) -> None:
    """Build one shard, and write its file."""
    with allocation.spilling_beside(path):
        contents = manifest.encode(build_snapshot(request))
        contents.manifest["shard"] = path.name
        container.write(path, contents)


def own_params(shard: QueryEngine, k: int, whole: Params) -> Params:
    """Return a shard's parameters, given those of the whole index: a percentage of its own."""
    own = shard.snapshot.params(min(k, len(shard)))
    if whole is EXACT or own is EXACT:
        return EXACT
    return shard.snapshot.segments.scale(own, whole["percent"] / 100)


def search(
    shard: QueryEngine,
    queries: Array,
    k: int,
    params: Params,
    allowed: Array | None,
    own_rows: Array | None,
) -> Neighbors:
    """Find up to k rows, as a shard may have fewer.

    `allowed` is a mask as packed bits. `own_rows` makes each query leave itself out: it is the
    query's row counted from this shard's first, and may lie outside the shard.
    """
    searcher, among = shard.searcher, shard.searcher.live
    if allowed is not None:
        among = searcher.segments.select(np.unpackbits(allowed, count=len(shard)).astype(bool))
    queries = np.require(queries, requirements=["C", "A"])  # a message does not align its arrays
    queries = searcher.segments.vectors.round_like_rows(queries)
    request = SearchRequest(queries, min(k, len(among)), own_params(shard, k, params), among)
    if own_rows is None:
        return searcher.search(request)

    # A shard of k rows or fewer has one too few for its own. That place sorts last in the merge.
    shape = len(queries), request.k
    found = Neighbors(np.zeros(shape, np.int64), np.full(shape, np.inf))
    is_own = (own_rows >= 0) & (own_rows < len(shard))
    found.put(~is_own, searcher.search(request.of_queries(~is_own)))
    others = min(request.k, len(shard) - 1)
    if is_own.any() and others:
        unseen = request.of_queries(is_own)._replace(k=others)
        found.first(others).put(is_own, search_as_unseen(searcher, unseen, own_rows[is_own]))
    return found
