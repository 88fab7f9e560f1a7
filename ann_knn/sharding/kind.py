"""Shards as one kind, which calibration, votes, filters and evaluation treat as any other."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds.base import Kind
from ann_knn.kinds.params import EXACT, Declared, Parameter
from ann_knn.kinds.request import Attempt, KindRequest
from ann_knn.kinds.training import MAX_HELD_OUT
from ann_knn.sharding import cluster, tasks, worker
from ann_knn.sharding.cluster import Call
from ann_knn.sharding.shard import MappedShard, Shard
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

MESSAGE_CELLS = 8_000_000  # of queries in one task
PERCENT = Parameter(10, 10_000)  # of each shard's own parameters


class ShardedVectors(FullVectors):
    """Rows that lie in several files. `data` is a stream."""

    def rerank(self, queries: Array, candidates: Array, k: int) -> Neighbors:
        """Gather the candidates of a chunk of queries in one pass, and re-rank on those."""
        parts = []
        cells_a_query = candidates.shape[1] * self.dimensions
        for part in chunks(len(candidates), cells_a_query, cells=4 * LARGE_CELLS):
            some = candidates[part]
            needed = np.unique(some.clip(0))
            places = np.where(some < 0, -1, np.searchsorted(needed, some))
            gathered = FullVectors(data=self.data[needed], geometry=self.geometry)
            rows, distances = gathered.rerank(queries[part], places, k)
            parts.append(Neighbors(np.where(rows < 0, -1, needed[rows]), distances))
        return Neighbors.concatenate(parts)


def _checked_rows(
    mapped: list[MappedShard], rows: Stream, start: int, stop: int
) -> Iterator[Array]:
    for shard in mapped:
        shard.check()
    return rows.read(start, stop)


class Sharded(Kind):
    """Searches every shard, here or on Dask's workers, and merges their answers."""

    groups_copies = True  # each shard sees to its own
    why_read_only = "This index is sharded"

    def __init__(self, shards: list[Shard], client: Any) -> None:
        """With a client, this process only maps the shards, for the rows that it is asked for."""
        self.shards = shards
        self.client = client
        if client is None:
            mapped = []
            self.engines = [shard.load() for shard in shards]
        else:
            mapped = [shard.map() for shard in shards]
            self.engines = [shard.engine for shard in mapped]
        self.parts = [engine.snapshot.segments for engine in self.engines]
        self.starts = np.cumsum([0, *(shard.rows for shard in shards)])
        self.name = ", ".join(dict.fromkeys(part.kind.name for part in self.parts))
        self.approximates = any(part.kind.approximates for part in self.parts)

        stores = [part.kind.full for part in self.parts]

        def joined(parts: list[Any]) -> Array:
            rows = Stream.joined(parts)
            return cast(Array, replace(rows, read=partial(_checked_rows, mapped, rows)))

        self.vectors = ShardedVectors(
            data=joined([store.data for store in stores]),
            given=None if stores[0].given is None else joined([s.given for s in stores]),
            geometry=stores[0].geometry,
            scaler=stores[0].scaler,
            rounded=all(store.rounded for store in stores),
            on_disk=True,
        )
        if client is not None:
            calls = [Call(shard.number, (shard,)) for shard in shards]
            cluster.run_on_owners(client, worker.hold, calls)

    def resident_bytes(self) -> int:
        """Add up the shards'."""
        return sum(part.resident_bytes() for part in self.parts)

    def arrays(self) -> dict[str, Array]:
        """Return those of all shards, which count towards the size but are saved with them."""
        return {
            f"{number} {name}": array
            for number, part in enumerate(self.parts)
            for name, array in part.kind.arrays().items()
        }

    def structure(self) -> dict[str, int]:
        """Return the number of shards."""
        return {"shards": len(self.shards)}

    def parameters(self, k: int) -> Declared:
        return {"percent": PERCENT} if self.approximates else {}

    def cost(self, request: KindRequest) -> float:
        """Add up the shards' costs. Each plans its own exact or filtered search, where it is."""
        if request.params is EXACT or request.scope.allowed is not None:
            return 0
        return sum(
            shard.snapshot.segments.cost(
                tasks.own_params(shard, shard.snapshot.config.k, request.params)
            )
            for shard in self.engines
        )

    def counted_cost(self, request: KindRequest) -> float:
        return self.cost(request)

    def held_out_rows(self, trained_rows: int, seed: int) -> Array:
        """Take some from every shard, in proportion."""
        share = min(0.5, MAX_HELD_OUT / trained_rows)
        rows = [
            start + part.held_out_rows(seed)[: round(share * part.indexed_rows)]
            for start, part in zip(self.starts[:-1], self.parts, strict=True)
        ]
        return np.random.default_rng(seed).permutation(np.concatenate(rows))

    def search(self, request: KindRequest) -> Attempt:
        """Take the k nearest of every shard's k nearest. Each gets its part of any mask."""
        queries, k, params = request.queries, request.k, request.params
        allowed, own_rows = request.scope.allowed, request.hidden
        calls = []
        for part in chunks(len(queries), queries.shape[1], cells=MESSAGE_CELLS):
            some = queries[part]  # one object for all shards, so that it is sent once
            for number, (start, stop) in enumerate(pairwise(self.starts)):
                mask = None if allowed is None else np.packbits(allowed[start:stop])
                rows = None if own_rows is None else own_rows[part] - start
                calls.append(Call(number, (some, k, params, mask, rows)))
        found = [
            Neighbors(rows + self.starts[call.shard], distances)
            for call, (rows, distances) in zip(calls, self._answers(calls), strict=True)
        ]
        count = len(self.shards)
        parts = [Neighbors.merge(found[at : at + count], k) for at in range(0, len(found), count)]
        return Attempt(Neighbors.concatenate(parts))

    def _answers(self, calls: list[Call]) -> list[Neighbors]:
        if self.client is None:
            return [tasks.search(self.engines[call.shard], *call.arguments) for call in calls]
        remote = [Call(call.shard, (self.shards[call.shard], *call.arguments)) for call in calls]
        return cluster.run_on_owners(self.client, worker.search, remote)
