"""Exact search on the int8 kernel: lower bounds rule out most rows without measuring them."""

from typing import Self

from ann_knn.indexes.base import Training
from ann_knn.indexes.int8 import Int8


class Pruned(Int8):
    name = "pruned"
    exact = True
    lists_factor = 0.5  # every list is scanned, so a few long ones do best

    @classmethod
    def train(cls, training: Training) -> Self:
        layout = cls.layout(training)
        return cls(training.vectors, layout.arrays(layout.homes(1)))

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        return {}
