"""What an index gives back."""

from dataclasses import dataclass

from ann_knn.checks import Array
from ann_knn.columns import Columns


class Hits:
    """Neighbours as (n_queries, k) arrays, nearest first."""

    __slots__ = ("_columns", "_rows", "distances", "ids")

    def __init__(self, rows: Array, distances: Array, columns: Columns) -> None:
        self.ids = columns.ids_of(rows)
        self.distances = distances
        self._rows, self._columns = rows, columns

    @property
    def labels(self) -> Array | None:
        return self._columns.labels_of(self._rows)

    @property
    def metadata(self) -> dict[str, Array]:
        return self._columns.metadata_of(self._rows)

    def __repr__(self) -> str:
        return f"Hits(ids={self.ids!r}, distances={self.distances!r})"


@dataclass(frozen=True)
class Records:
    """Stored rows, in the order asked for."""

    ids: Array
    vectors: Array
    labels: Array | None
    metadata: dict[str, Array]
