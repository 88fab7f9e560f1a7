"""The protocol that every kind of index follows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ann_knn.checks import Array
from ann_knn.space import inliers
from ann_knn.vectors import Found, Vectors

# How hard a search tries: a value for each of a kind's knobs. None asks for exact search.
Effort = dict[str, int]


@dataclass(frozen=True)
class Training:
    """What a kind may learn from."""

    vectors: Vectors
    rows: Array  # in random order, and without the rows that calibration will query
    seed: int
    compact: bool = False

    def sample(self, count: int) -> Array:
        return inliers(self.vectors.space.points(self.vectors.data[self.rows[:count]]))


class Kind(ABC):
    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]] = ("cosine", "euclidean", "dot")
    exact: ClassVar[bool] = False  # has no knobs
    proves: ClassVar[bool] = False  # answers effort None itself, rather than leaving it to `flat`
    compacts: ClassVar[bool] = False
    unavailable: ClassVar[str | None] = None  # why this installation lacks it

    def __init__(self, vectors: Vectors, arrays: dict[str, Array]) -> None:
        """Open the kind from what `arrays` returned."""
        self.vectors = vectors

    @classmethod
    def train(cls, training: Training) -> Self:
        return cls(training.vectors, {})

    def arrays(self) -> dict[str, Array]:
        """All that needs saving."""
        return {}

    def shape(self) -> dict[str, int]:
        """The settings that followed from the data, for people to read."""
        return {}

    def knobs(self, k: int) -> dict[str, tuple[int, int]]:
        """The least and the greatest useful value of each knob."""
        return {}

    def cost(self, effort: Effort | None) -> float:
        """Rough nanoseconds a query, re-ranking aside. Tuning by the clock would not repeat.

        The default is the cost of comparing with every row, as `flat` does.
        """
        return len(self.vectors) * (0.5 + self.vectors.dimensions / 50)

    @abstractmethod
    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        """The k nearest rows. Unless `ranked`, their order and distances may be left undone."""

    def search_unseen(self, rows: Array, k: int, effort: Effort) -> Found | None:
        """Search for stored rows as if they were not stored, if being stored would help them."""
        return None

    def candidate_range(self, k: int) -> tuple[int, int]:
        return k, min(len(self.vectors), max(4 * k, len(self.vectors) // 4))


def nothing_found(queries: int, k: int) -> Found:
    return Found(np.full((queries, k), -1), np.full((queries, k), np.inf))
