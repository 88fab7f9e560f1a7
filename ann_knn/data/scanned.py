"""The store of rows that no kind can index: sparse ones, and those under scikit-learn's metrics."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ann_knn.config import WITH_GAPS
from ann_knn.data import metrics
from ann_knn.data.geometry import Geometry
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scaling import Scaler
from ann_knn.data.vectors import ROWS, FullVectors
from ann_knn.support import validation
from ann_knn.support.batching import ceil_divide
from ann_knn.support.sparse import SparseRows, stacked
from ann_knn.support.types import Array, Json


@dataclass(frozen=True, eq=False, kw_only=True)
class ScannedVectors(FullVectors):
    """Rows as they were given, which every search scans. They have no points and no codes."""

    data: Any  # an array, or SparseRows
    metric_params: Json = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Any, metric: str, params: Json, scaler: Scaler | None = None) -> Self:
        """Hold rows that are checked already."""
        data, given = (rows, None) if scaler is None else (scaler.transform(rows), rows)
        origin = np.broadcast_to(0.0, data.shape[1])
        geometry = Geometry(metric, origin, 1.0, augmented=False)
        return cls(data=data, given=given, geometry=geometry, metric_params=params, scaler=scaler)

    @property
    def is_sparse(self) -> bool:
        """Whether only the values that are not zero are stored."""
        return isinstance(self.data, SparseRows)

    @property
    def values_a_row(self) -> int:
        if not self.is_sparse:
            return self.dimensions
        return max(1, ceil_divide(self.data.matrix.nnz, max(1, len(self))))

    def checked(self, values: Any, name: str) -> Any:
        if self.is_sparse:
            return SparseRows.from_values(values, name)
        allow_nan = self.metric == WITH_GAPS
        return validation.matrix(values, name, allow_vector=True, allow_nan=allow_nan)

    def append(self, values: Array) -> Self:
        rows: Any = self.prepare_queries(values, "new rows")
        if not self.is_sparse:
            data = self.spare.append(ROWS, self.data, rows)
            return replace(self, data=data, given=self._given_with(values))
        return replace(self, data=stacked([self.data, rows]))

    def shares_rows_with(self, other: FullVectors) -> bool:
        """A scan has its own copy of the rows, so there is no gain in moving them."""
        return True

    def can_hold(self, first_row: int) -> bool:
        return True

    def compress(self, mask: Array, on_disk: bool = False) -> Self:
        return self._with_each(lambda _, rows: rows[np.flatnonzero(mask)], shared=False)

    def streamed(self, mask: Array) -> Self:
        return self.compress(mask)

    def refitted(self) -> Self:
        """Return this store, whose geometry is fitted to nothing."""
        return self

    def restandardize(self, weights: Array | None) -> Self:
        assert self.given is not None
        return self.of(self.given, self.metric, self.metric_params, Scaler.fit(self.given, weights))

    def originals(self, rows: Array) -> Any:
        """Return some rows in the user's units. Sparse ones come as a SciPy array."""
        return self.data[rows.ravel()].matrix if self.is_sparse else super().originals(rows)

    def separations(self, rows: Array, found: Neighbors) -> Array:
        if self.metric != "dot":
            return super().separations(rows, found)
        own = self.data[np.repeat(rows, found.rows.shape[1])]
        squared = own.squared_distances(self.data[found.rows.ravel()])
        return np.asarray(np.sqrt(squared).reshape(found.rows.shape))


def store(
    X: Any,
    metric: str,
    scaler: Scaler | None = None,
    on_disk: bool = False,
    metric_params: Json | None = None,
) -> FullVectors:
    """Copy checked rows into the store that suits them and the metric."""
    if isinstance(X, SparseRows) and scaler is None:
        return ScannedVectors.of(X, metric, metric_params or {})
    if metric in metrics.METRICS:
        return FullVectors.from_values(X, metric, scaler, on_disk)
    return ScannedVectors.of(np.array(X), metric, metric_params or {}, scaler)


def empty_store(dimensions: int, metric: str, on_disk: bool, may_be_sparse: bool) -> FullVectors:
    """Return a store of no rows, which is sparse if they are too long to be dense."""
    validation.choice(metric, "metric", metrics.METRICS)
    is_long = validation.whole_number(dimensions, "dimensions") > validation.MAX_DIMENSIONS
    if not (is_long and may_be_sparse):
        return FullVectors.empty(dimensions, metric, on_disk)
    return empty_sparse_store(dimensions, metric)


def empty_sparse_store(dimensions: int, metric: str) -> FullVectors:
    """Return a store for sparse rows."""
    values, columns, starts = np.empty(0, np.float32), np.empty(0, int), np.zeros(1, int)
    return ScannedVectors.of(
        SparseRows.from_arrays(values, columns, starts, dimensions), metric, {}
    )
