"""Exact search on the int8 kernel: lower bounds rule out most rows without measuring them."""

from typing import Self

from ann_knn.indexes import learning
from ann_knn.indexes.base import Training
from ann_knn.indexes.int8 import Int8
from ann_knn.indexes.scan_layout import Layout


class Pruned(Int8):
    name = "pruned"
    exact = True

    @classmethod
    def train(cls, training: Training) -> Self:
        # Every list is scanned, so a few long ones do best.
        layout = Layout(training, learning.list_count(len(training.vectors), 0.5))
        return cls(training.vectors, layout.arrays(layout.homes(1)))

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        return {}
