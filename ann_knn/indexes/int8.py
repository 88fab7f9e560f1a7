"""Inverted lists of 8-bit codes, scanned by the project's own kernel."""

from typing import Self

import numpy as np

from ann_knn import kernel, threads
from ann_knn.checks import Array
from ann_knn.indexes import learning
from ann_knn.indexes.base import Effort, Kind, Training
from ann_knn.indexes.scan_layout import CODED, GROUP, Layout
from ann_knn.vectors import Found, Vectors


class Int8(Kind):
    name = "int8"
    proves = True
    unavailable = kernel.MISSING

    def __init__(self, vectors: Vectors, arrays: dict[str, Array]) -> None:
        self.vectors, self._arrays = vectors, arrays
        space = vectors.space
        self.count, self.width = len(arrays["centroids"]), arrays["codes"].shape[1] * GROUP
        self.copies = int(arrays["filled"].sum()) // len(vectors)
        self.lists = kernel.native.Lists(
            vectors.data,
            space.metric,
            space.centre,
            space.scale,
            space.width,
            arrays.get("basis"),
            coarse=tuple(arrays[f"coarse_{name}"] for name in CODED),
            fine=tuple(arrays[name] for name in CODED),
            rounding=float(arrays["rounding"][0]),
            **{name: arrays[name] for name in ("centroids", "rows", "first", "own", "filled")},
        )

    @classmethod
    def train(cls, training: Training) -> Self:
        directions = learning.principal(training.sample(learning.SAMPLE))
        layout = Layout(training, learning.list_count(len(training.vectors), 2), directions)
        return cls(training.vectors, layout.arrays(layout.homes(1)))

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
        per_row = 0.1 + self.width / 400
        per_list = 30 + self.width / 10 + per_row * len(self.vectors) * self.copies / self.count
        fixed = 400 + self.count * per_row + self.vectors.dimensions * self.width / 100
        return float(fixed + effort["probes"] * per_list + 10 * effort["candidates"])

    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        shape = len(queries), k
        rows, distances = np.empty(shape, np.int64), np.empty(shape)
        workers = threads.count() if shape[0] > 1 else 1
        if effort is None:
            self.lists.prove(queries, len(self.vectors) // 16 + 8 * k, rows, distances, workers)
        else:
            count = effort["candidates"]
            ranked = ranked or count > k
            self.lists.search(queries, effort["probes"], count, ranked, rows, distances, workers)
        return Found(rows, distances)
