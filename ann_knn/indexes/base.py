"""The protocol that every kind of index follows."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ann_knn.checks import Array
from ann_knn.goal import Goal
from ann_knn.indexes import learning
from ann_knn.space import inliers
from ann_knn.vectors import Found, Vectors

# How hard a search tries: a value for each of a kind's knobs. None asks for exact search.
Effort = dict[str, int]
MOST_SAMPLED = 1 << 26  # cells
MOST_HELD_OUT = 12_000
MOST_LEARNT = 2_000_000


def held_out(rows: int, seed: int) -> tuple[Array, Array]:
    """The rows that calibration may query, and others, which training may learn from."""
    order = np.random.default_rng(seed).permutation(rows)[: MOST_HELD_OUT + MOST_LEARNT].copy()
    count = min(rows // 2, MOST_HELD_OUT)
    return order[:count], order[count:]


@dataclass(frozen=True)
class Training:
    """What a kind may learn from."""

    vectors: Vectors
    goal: Goal
    rows: Array  # in random order, and without the rows that calibration will query

    @property
    def seed(self) -> int:
        return self.goal.seed % 2**31

    def sample(self, count: int) -> Array:
        count = min(count, max(64, MOST_SAMPLED // self.vectors.dimensions))
        return inliers(self.vectors.space.points(self.vectors.data[self.rows[:count]]))

    @cached_property
    def directions(self) -> Array | None:
        """The principal directions that suffice, or None if projecting saves little."""
        return learning.principal(self.sample(learning.SAMPLE))

    @property
    def width(self) -> int:
        return self.vectors.space.width if self.directions is None else len(self.directions)

    def strongest(self, count: int) -> Array | None:
        """Those directions, or fewer where there is room for only `count`."""
        if count >= self.width:
            return self.directions
        return learning.components(self.sample(learning.SAMPLE))[:count]

    def fits(self, size: float) -> bool:
        return self.goal.memory is None or size <= self.goal.memory


class Kind(ABC):
    name: str
    metrics: ClassVar[tuple[str, ...]] = ("cosine", "euclidean", "dot")
    exact: bool = False  # has no knobs
    proves: ClassVar[bool] = False  # answers effort None itself, rather than leaving it to `flat`
    handles_copies: ClassVar[bool] = False  # many equal rows do not slow its exact search
    compacts: ClassVar[bool] = False
    read_only: ClassVar[str | None] = None  # why it cannot be changed
    unavailable: ClassVar[str | None] = None  # why this installation lacks it

    def __init__(self, vectors: Vectors, arrays: dict[str, Array]) -> None:
        """Open the kind from what `arrays` returned."""
        self.vectors = vectors

    @classmethod
    def train(cls, training: Training) -> Self:
        return cls(training.vectors, {})

    @classmethod
    def footprint(cls, rows: int, dimensions: int, width: int | None = None) -> float:
        """The most bytes that it keeps beside the rows, known before it is built.

        A kind that projects takes `width` components, or by default the fewest that it can.
        """
        return 0

    def over(self, vectors: Vectors) -> Self:
        """The same index, with its rows in another place."""
        moved = copy(self)
        moved.vectors = vectors
        return moved

    def extended(self, vectors: Vectors) -> Self:
        """Another index, of these rows, which start with its own. It learns nothing new."""
        return type(self)(vectors, {})

    def held_out(self, trained: int, seed: int) -> Array:
        return held_out(trained, seed)[0]

    def resident(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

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
        return len(self.vectors) * self.vectors.scan_cost()

    def crowding(self) -> float:
        """How many times more a query scans than it would if all lists had one length."""
        return 1.0

    def counted(self, queries: Array, k: int) -> float:
        """The cost of exact search, from the work that these queries take."""
        return self.cost(None)

    @abstractmethod
    def search(self, queries: Array, k: int, effort: Effort | None, ranked: bool = True) -> Found:
        """The k nearest rows. Unless `ranked`, their order and distances may be left undone."""

    def search_among(self, queries: Array, k: int, allowed: Array) -> Found | None:
        """Exact search among some rows, if it has a faster way than scanning them."""
        return None

    def search_unseen(self, rows: Array, k: int, effort: Effort) -> Found | None:
        """Search for stored rows as if they were not stored, if being stored would help them."""
        return None

    def candidate_range(self, k: int) -> tuple[int, int]:
        return k, min(len(self.vectors), max(4 * k, len(self.vectors) // 4))


def nothing_found(queries: int, k: int) -> Found:
    return Found(np.full((queries, k), -1), np.full((queries, k), np.inf))
