"""What a user asks of an index."""

from dataclasses import dataclass
from typing import Any, Self

from ann_knn import checks
from ann_knn.checks import Array
from ann_knn.memory import in_bytes

RECALL = 0.99


@dataclass(frozen=True, eq=False)
class Goal:
    kind: str = "auto"  # a kind, or a rule that chooses one
    k: int = 10
    recall: float = RECALL
    seed: int = 0
    compact: bool = False
    memory: int | None = None  # bytes that the index may keep resident
    queries: Array | None = None  # to calibrate on, in place of held-out rows

    @classmethod
    def checked(
        cls, kind: str, k: Any, recall: Any, seed: Any, compact: bool, memory: Any = None
    ) -> Self:
        return cls(
            kind,
            checks.whole(k, "k"),
            checks.share(recall, "recall"),
            checks.whole(seed, "seed", least=0),
            bool(compact),
            None if memory is None else in_bytes(memory),
        )
