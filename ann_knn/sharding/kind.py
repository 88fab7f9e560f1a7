"""Shards as one kind, which calibration, votes, filters and evaluation treat as any other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ann_knn.checks import Array
from ann_knn.indexes.base import MOST_HELD_OUT, Effort, Kind
from ann_knn.progress import chunks
from ann_knn.sharding import cluster, tasks, worker
from ann_knn.sharding.cluster import Call
from ann_knn.sharding.shard import MappedShard, Shard
from ann_knn.streams import Stream
from ann_knn.vectors import Found, Vectors, merged

MESSAGE = 8_000_000  # cells of queries in one task


@dataclass
class Spread(Vectors):
    """Rows that lie in several files. `data` is a stream."""

    def rank(self, queries: Array, rows: Array, k: int) -> Found:
        parts = []
        for part in chunks(len(rows), rows.shape[1] * self.dimensions, cells=1 << 24):
            needed = np.unique(rows[part].clip(0))
            places = np.where(rows[part] < 0, -1, np.searchsorted(needed, rows[part]))
            found = Vectors.rank(replace(self, data=self.data[needed]), queries[part], places, k)
            parts.append((np.where(found.rows < 0, -1, needed[found.rows]), found.distances))
        return Found.stacked(parts)


def _checked_rows(
    mapped: list[MappedShard], rows: Stream, start: int, stop: int
) -> Iterator[Array]:
    for shard in mapped:
        shard.check()
    return rows.read(start, stop)


class Sharded(Kind):
    """Searches every shard, here or on Dask's workers, and merges their answers."""

    proves = handles_copies = True
    read_only = "This index is sharded"

    def __init__(self, shards: list[Shard], client: Any) -> None:
        """With a client, this process only maps the shards, for the rows that it is asked for."""
        self.shards, self.client = shards, client
        if client is None:
            mapped = []
            self.parts = [shard.load() for shard in shards]
        else:
            mapped = [shard.map() for shard in shards]
            self.parts = [shard.snapshot for shard in mapped]
        self.starts = np.cumsum([0, *(shard.rows for shard in shards)])
        self.name = ", ".join(dict.fromkeys(part.kind for part in self.parts))
        self.exact = all(part.searcher.kind.exact for part in self.parts)
        first = self.parts[0].vectors
        rows = Stream.joined([part.vectors.data for part in self.parts])
        data = replace(rows, read=partial(_checked_rows, mapped, rows))
        rounded = all(part.vectors.rounded for part in self.parts)
        self.vectors = Spread(data, first.space, rounded, first.standard, on_disk=True)  # type: ignore[arg-type]
        if client is not None:
            calls = [Call(shard.number, (shard,)) for shard in shards]
            cluster.run_on_owners(client, worker.hold, calls)

    def resident(self) -> int:
        return sum(part.searcher.resident() for part in self.parts)

    def arrays(self) -> dict[str, Array]:
        own = (part.searcher.kind.arrays() for part in self.parts)
        return {
            f"{at} {name}": array for at, named in enumerate(own) for name, array in named.items()
        }

    def shape(self) -> dict[str, int]:
        return {"shards": len(self.shards)}

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        return {} if self.exact else {"percent": (10, 10_000)}

    def cost(self, effort: Effort | None) -> float:
        return sum(p.searcher.cost(tasks.effort_of(p, p.goal.k, effort)) for p in self.parts)

    def held_out(self, trained: int, seed: int) -> Array:
        share = min(0.5, MOST_HELD_OUT / trained)
        rows = [
            start + part.searcher.held_out(seed)[: round(share * len(part))]
            for start, part in zip(self.starts, self.parts, strict=False)
        ]
        return np.random.default_rng(seed).permutation(np.concatenate(rows))

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        return self._gathered(queries, k, effort)

    def search_among(self, queries: Array, k: int, allowed: Array) -> Found:
        return self._gathered(queries, k, None, allowed)

    def search_unseen(self, rows: Array, k: int, effort: Effort) -> Found:
        return self._gathered(self.vectors.data[rows], k, effort, own=rows)

    def _gathered(
        self,
        queries: Array,
        k: int,
        effort: Effort | None,
        allowed: Array | None = None,
        own: Array | None = None,
    ) -> Found:
        """The k nearest of every shard's k nearest."""
        calls = []
        for part in chunks(len(queries), queries.shape[1], cells=MESSAGE):
            some = queries[part]  # one object for all shards, so that it is sent once
            for at, (start, stop) in enumerate(pairwise(self.starts)):
                mask = None if allowed is None else np.packbits(allowed[start:stop])
                rows = None if own is None else np.where(own[part] < stop, own[part] - start, -1)
                calls.append(Call(at, (some, k, effort, mask, rows)))
        found = [
            Found(np.where(rows < 0, -1, rows + self.starts[call.shard]), distances)
            for call, (rows, distances) in zip(calls, self._answers(calls), strict=True)
        ]
        count = len(self.shards)
        parts = [merged(found[at : at + count], k) for at in range(0, len(found), count)]
        return Found.stacked(parts)

    def _answers(self, calls: list[Call]) -> list[Found]:
        if self.client is None:
            return [tasks.search(self.parts[call.shard], *call.arguments) for call in calls]
        remote = [Call(call.shard, (self.shards[call.shard], *call.arguments)) for call in calls]
        return cluster.run_on_owners(self.client, worker.search, remote)
