"""Inverted lists of 8-bit codes, scanned by the project's own kernel."""

from typing import Self

import numpy as np

from ann_knn import kernel, threads
from ann_knn.checks import Array
from ann_knn.indexes import learning
from ann_knn.indexes.base import Effort, Kind, Training, nothing_found
from ann_knn.indexes.scan_layout import BLOCK, GROUP, SLOT_BYTES, Layout, opened
from ann_knn.vectors import Found, Vectors

MOST_COPIES = 3
# Room for codes, as a share of the float32 rows. The rest of 0.75 is for padding and centroids.
SPARE_MEMORY = 0.68
SCOUTS = 16  # queries that show whether bounds prune, before a batch relies on them


class Int8(Kind):
    name = "int8"
    proves = True
    unavailable = kernel.MISSING
    lists_factor = 2.5  # times the root of the row count

    def __init__(self, vectors: Vectors, arrays: dict[str, Array]) -> None:
        self.vectors, self._arrays = vectors, arrays
        self.count, self.width = len(arrays["centroids"]), arrays["codes"].shape[1] * GROUP
        self.copies = int(arrays["filled"].sum()) // len(vectors)
        self.list_length = max(1, len(vectors) * self.copies // self.count)
        self.contrasts = arrays["contrasts"].tolist()
        self.row_cost = 0.1 + self.width / 400
        self.lists = opened(vectors, arrays)

    @classmethod
    def train(cls, training: Training) -> Self:
        vectors = training.vectors
        layout, copies = cls.layout(training), MOST_COPIES
        size = cls.footprint(len(vectors), vectors.dimensions, layout.width)
        room = SPARE_MEMORY * 4 * vectors.dimensions // (layout.width + SLOT_BYTES)
        while copies > 1 and (copies > room or not training.fits(copies * size)):
            copies -= 1
        homes = layout.homes(copies)
        copies = layout.useful_copies(homes, training.rows[-300:])
        return cls(vectors, layout.arrays(homes[:, :copies]))

    @classmethod
    def layout(cls, training: Training) -> Layout:
        """As wide as the rows need, or as memory allows."""
        rows, dimensions, width = len(training.vectors), training.vectors.dimensions, training.width
        while width > BLOCK and not training.fits(cls.footprint(rows, dimensions, width)):
            width = (width - 1) // BLOCK * BLOCK
        return Layout.learnt(
            training, training.strongest(width), learning.list_count(rows, cls.lists_factor)
        )

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        stride, lists = (
            -(-(width or 1) // BLOCK) * BLOCK,
            learning.list_count(rows, cls.lists_factor),
        )
        slots = rows + (BLOCK + 1) * (lists + 1)
        return slots * (stride + SLOT_BYTES) + 4 * stride * (lists + dimensions + 1) + 24 * lists

    def over(self, vectors: Vectors) -> Self:
        return type(self)(vectors, self._arrays)

    def extended(self, vectors: Vectors) -> Self:
        layout = Layout(vectors, self._arrays.get("basis"), self._arrays["centroids"])
        with threads.for_faiss():
            return type(self)(vectors, layout.arrays(layout.homes(self.copies)))

    def arrays(self) -> dict[str, Array]:
        return self._arrays

    def shape(self) -> dict[str, int]:
        return {"lists": self.count, "components": self.width, "copies": self.copies}

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        probes = learning.probe_range(k, len(self.vectors) * self.copies, self.count)
        return {"probes": probes, "candidates": self.candidate_range(k)}

    def cost(self, effort: Effort | None) -> float:
        if effort is None:
            return super().cost(None)
        per_list = 30 + self.width / 10 + self.row_cost * self.list_length
        fixed = 400 + self.count * self.row_cost + self.vectors.dimensions * self.width / 100
        return float(fixed + effort["probes"] * per_list + 10 * effort["candidates"])

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        if effort is None:
            return self._prove_if_it_pays(queries, k)
        probes, count = effort["probes"], effort["candidates"]
        least = min(probes, 1 + max(probes // 4, 2 * k // self.list_length))
        contrast, ranked = self.contrasts[probes - 1], ranked or count > k
        found = Found.empty(len(queries), k)
        workers = threads.count(len(queries) * self.cost(effort)) if len(queries) > 1 else 1
        self.lists.search(queries, probes, least, contrast, count, ranked, *found, workers)
        return found

    def prove(self, queries: Array, k: int, allowed: Array | None = None) -> tuple[Found, float]:
        """Exact neighbours, and what they cost as a share of `flat`'s cost.

        A query is left to `flat` once measuring its survivors has cost half as much.
        """
        flat, each = self.cost(None), self.vectors.rank_cost()
        found = Found.empty(len(queries), k)
        workers = threads.count(len(queries) * len(self.vectors) * self.row_cost)
        spent = self.lists.prove(
            queries, int(flat / each / 2) + 4 * k + 64, allowed, *found, workers
        )
        scan = len(self.vectors) * self.row_cost + spent * each / len(queries)
        return found, float(scan / flat + (found.rows[:, -1] < 0).mean())

    def crowding(self) -> float:
        sizes = self._arrays["filled"].astype(float)
        return 1.0 if self.exact else float((sizes**2).mean() / sizes.mean() ** 2)

    def counted(self, queries: Array, k: int) -> float:
        return self.prove(queries, k)[1] * self.cost(None)

    def search_among(self, queries: Array, k: int, allowed: Array) -> Found | None:
        share = np.count_nonzero(allowed) / len(allowed)
        # A scan has no BLAS to help it with a few queries.
        rival = share * (10 if len(queries) <= 16 else 1)
        if rival * self.vectors.scan_cost() < 2 * self.row_cost:
            return None
        return self._prove_if_it_pays(queries, k, allowed, share)

    def _prove_if_it_pays(
        self, queries: Array, k: int, allowed: Array | None = None, rival: float = 1
    ) -> Found:
        """`rival` is what the other way costs, as a share of `flat`'s cost."""
        scouts = queries[:: -(-len(queries) // SCOUTS)]
        if len(queries) > 8 * SCOUTS and self.prove(scouts, k, allowed)[1] > rival:
            return nothing_found(len(queries), k)
        return self.prove(queries, k, allowed)[0]
