"""The two sorts of inverted lists that the kernel scans, with what each costs."""

from typing import Any, NamedTuple, Self

from ann_knn.data.vectors import DenseVectors
from ann_knn.kinds import costs
from ann_knn.kinds.int8 import byte_codes, sign_codes
from ann_knn.support.types import Array


class Work(NamedTuple):
    """What the kernel counts as it searches, or the price of one of each."""

    passes: float  # one for each query, and one more whenever its shortlist was too short
    lists: float
    scanned: float
    refined: float
    reranked: float


class Lists(NamedTuple):
    """The kernel's view of some lists, and their shape."""

    native: Any
    sizes: Array
    components: int
    replicas: int
    prices: Work

    @classmethod
    def of_bytes(cls, vectors: DenseVectors, arrays: dict[str, Array]) -> Self:
        """Open lists of 8-bit codes."""
        native, sizes = byte_codes.open_lists(vectors, arrays), arrays["filled"]
        components = arrays["codes"].shape[1] * byte_codes.GROUP
        row = costs.INT8_ROW + costs.INT8_ROW_DIMENSION * components
        projection = vectors.dimensions * components * costs.INT8_PROJECTION
        prices = Work(
            passes=costs.INT8_QUERY + projection + len(sizes) * row,
            lists=costs.INT8_LIST + costs.INT8_LIST_DIMENSION * components,
            scanned=row,
            refined=0,
            reranked=vectors.rerank_cost,
        )
        return cls(native, sizes, components, int(sizes.sum()) // len(vectors), prices)

    @classmethod
    def of_signs(cls, vectors: DenseVectors, arrays: dict[str, Array]) -> Self:
        """Open lists of 1-bit codes."""
        native, sizes = sign_codes.open_lists(vectors, arrays), arrays["filled"]
        components = 8 * arrays["bits"].shape[1]
        row = costs.SIGNS_ROW + costs.SIGNS_ROW_DIMENSION * components
        projection = vectors.dimensions * len(arrays.get("basis", ())) * costs.INT8_PROJECTION
        prices = Work(
            passes=costs.SIGNS_QUERY + projection + len(sizes) * row,
            lists=costs.SIGNS_LIST,
            scanned=row,
            refined=costs.RECORD + costs.RECORD_DIMENSION * components,
            reranked=vectors.rerank_cost,
        )
        return cls(native, sizes, components, int(sizes.sum()) // len(vectors), prices)

    def structure(self) -> dict[str, int]:
        """Return the lists, the components kept, and how many lists hold each row."""
        return {"lists": len(self.sizes), "components": self.components, "copies": self.replicas}

    def cost(self, work: Work) -> float:
        """Return the rough nanoseconds that some work takes."""
        return float(sum(count * price for count, price in zip(work, self.prices, strict=True)))
