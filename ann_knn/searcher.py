"""Any kind, made to return k real rows for every query, in bounded memory."""

from functools import cached_property
from math import ceil

import numpy as np

from ann_knn import copies
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.indexes.base import Effort, Kind, nothing_found
from ann_knn.indexes.flat import Flat, Scan
from ann_knn.progress import chunks
from ann_knn.vectors import Found


class Searcher:
    def __init__(self, kind: Kind, compact: bool = False, trained: int | None = None) -> None:
        self.kind = kind
        self.vectors = kind.vectors
        self.compact = compact
        self.trained = len(kind.vectors) if trained is None else trained  # later rows were added
        self._without_surplus: dict[int, Scan] = {}

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def base(self) -> "Searcher":
        """The searcher of the kind's own rows."""
        return self

    @property
    def read_only(self) -> str | None:
        return "A compact index keeps no vectors" if self.compact else self.kind.read_only

    def held_out(self, seed: int) -> Array:
        """Rows that the kind has not learnt from, with old and added ones in proportion."""
        old, added = self.kind.held_out(self.trained, seed), len(self.vectors) - self.trained
        if not added:
            return old
        rng = np.random.default_rng(seed)
        new = self.trained + rng.choice(added, len(old) * added // self.trained, replace=False)
        return rng.permutation(np.append(old, new))

    def resident(self) -> int:
        """The bytes that a search keeps in memory. Rows on disk are read as they are needed."""
        return self.kind.resident() + (0 if self.vectors.on_disk else self.vectors.data.nbytes)

    @cached_property
    def flat(self) -> Kind:
        return self.kind if isinstance(self.kind, Flat) else Flat(self.vectors, {})

    def release(self) -> None:
        """Free the float32 copy that exact search made for calibration."""
        vars(self).pop("flat", None)
        self._without_surplus.clear()

    @cached_property
    def _earlier_copies(self) -> Array | None:
        if self.kind.handles_copies or self.compact:
            return None
        data = self.vectors.data
        return copies.earlier_copies(data) if copies.has_common_row(data) else None

    def _search_without_surplus(self, queries: Array, k: int, earlier_copies: Array) -> Found:
        """Of equal rows only the first k can be among the k nearest, so skip the others."""
        kept = 1 << (k - 1).bit_length()
        if (scan := self._without_surplus.get(kept)) is None:
            scan = Scan(self.vectors, np.flatnonzero(earlier_copies < kept))
            self._without_surplus = {kept: scan}
        found = self.kind.search_among(queries, k, earlier_copies < kept)
        found = found or nothing_found(len(queries), k)
        if len(short := np.flatnonzero(found.rows[:, -1] < 0)):
            found.rows[short], found.distances[short] = scan.search(queries[short], k)
        return found

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        if len(queries) == 1:
            return self._search(queries, k, effort, ranked)
        # Small enough for memory, and to be done within a few seconds so that Ctrl-C is heard.
        width = max(k, self.vectors.dimensions // 4, *(effort or {}).values())
        if effort or self.vectors.may_copy:  # a scan of the disk has steps of its own
            width = max(width, int(self.cost(effort) / 1000))
        parts = [
            self._search(queries[part], k, effort, ranked)
            for part in chunks(len(queries), width, "Searching", cells=1 << 22)
        ]
        return Found.stacked(parts)

    def _search(self, queries: Array, k: int, effort: Effort | None, ranked: bool) -> Found:
        if effort is None and self._earlier_copies is not None:
            return self._search_without_surplus(queries, k, self._earlier_copies)
        kind = self.flat if effort is None and not self.kind.proves else self.kind
        found = kind.search(queries, k, effort, ranked)
        if (found.rows[0, -1] if len(queries) == 1 else found.rows[:, -1].min()) >= 0:
            return found
        short = np.flatnonzero(found.rows[:, -1] < 0)
        if effort is None:
            again = self._search_all(queries[short], k)
        elif (wider := self.scaled(effort, 4, k)) != effort or not self.compact:
            again = self.search(queries[short], k, None if wider == effort else wider, ranked)
        else:
            again = self._padded(Found(found.rows[short], found.distances[short]))
        found.rows[short], found.distances[short] = again
        return found

    def _search_all(self, queries: Array, k: int) -> Found:
        if len(queries) > Scan.FEW or "flat" in vars(self):
            return self.flat.search(queries, k, None)
        return Scan(self.vectors).search(queries, k)  # without the copy that `flat` would keep

    def _padded(self, found: Found) -> Found:
        """Faiss drops rows whose estimates overflow. They are the furthest, so they go last."""
        for rows, distances in zip(*found, strict=True):
            if (count := (rows >= 0).sum()) == 0:
                raise InputError(
                    "A query is too unlike the rows for a compact index to rank them. "
                    "Check its units, or build the index without compact."
                )
            rows[count:] = np.setdiff1d(np.arange(len(rows)), rows)[: len(rows) - count]
            distances[count:] = distances[count - 1]
        return found

    def search_stored(
        self, rows: Array, k: int, effort: Effort | None, ranked: bool = True
    ) -> Found:
        """The neighbours of stored rows, each leaving itself out."""
        if not (len(rows) and k):
            return nothing_found(len(rows), k)
        if effort and "candidates" in effort:
            effort = effort | {"candidates": effort["candidates"] + 1}
        found = self._search_each_once(
            self.vectors.data[rows], min(k + 1, len(self)), effort, ranked
        )
        if k == len(self):  # a filter has left the rows out already
            return found
        # By id, not by position: among duplicates a row need not be its own first hit.
        own = found.rows == rows[:, None]
        own[:, -1] |= ~own.any(axis=1)
        return Found(found.rows[~own].reshape(-1, k), found.distances[~own].reshape(-1, k))

    def _search_each_once(
        self, queries: Array, k: int, effort: Effort | None, ranked: bool
    ) -> Found:
        """Equal queries share one search. They are the costly ones, as they tie with many rows."""
        if self.base._earlier_copies is None:
            return self.search(queries, k, effort, ranked)
        distinct, places = np.unique(copies.earliest(queries), return_inverse=True)
        found = self.search(queries[distinct], k, effort, ranked)
        return Found(found.rows[places], found.distances[places])

    def rehearse(self, rows: Array, k: int, effort: Effort, ranked: bool = True) -> Found:
        """What stored rows would find if they were new queries."""
        found = self.kind.search_unseen(rows, k, effort)
        if found is None and self.vectors.space.metric == "dot":
            # A row need not match itself. Then it must not get the spare candidate for that.
            found = self._search_each_once(self.vectors.data[rows], k, effort, ranked)
            found.rows[(found.rows == rows[:, None]).any(axis=1)] = -1
        found = found or nothing_found(len(rows), k)
        if len(short := np.flatnonzero(found.rows[:, -1] < 0)):
            found.rows[short], found.distances[short] = self.search_stored(
                rows[short], k, effort, ranked
            )
        return found

    def scaled(self, effort: Effort, factor: float, k: int) -> Effort:
        """`effort` with every knob multiplied, within its useful range."""
        return {
            knob: min(max(ceil(effort[knob] * factor), least), most)
            for knob, (least, most) in self.kind.knobs(k).items()
        }

    def cost(self, effort: Effort | None) -> float:
        """Rough nanoseconds a query."""
        return (
            self.kind.cost(effort) + (effort or {}).get("candidates", 0) * self.vectors.rank_cost()
        )

    def settings(self, effort: Effort | None) -> dict[str, int]:
        """For people to read. `exact` marks an approximate kind that has to search exactly."""
        if effort is None and not self.kind.exact:
            return self.kind.shape() | {"exact": True}
        return self.kind.shape() | (effort or {})
