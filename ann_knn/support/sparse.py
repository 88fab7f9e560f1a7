"""Rows that are mostly zeros, in memory that follows the other values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ann_knn.errors import InputError
from ann_knn.support import validation
from ann_knn.support.types import Array

# Rows that are fuller or shorter than this take little more room when dense, and every kind of
# index can then search them.
FULLEST, MIN_DIMENSIONS = 1 / 8, 128


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A canonical CSR matrix that is counted and sliced as an array of rows is."""

    matrix: Any

    @classmethod
    def from_values(cls, values: Any, name: str, check_finite: bool = True) -> Self:
        """Check and copy a sparse matrix of any format, or dense rows."""
        from scipy.sparse import csr_array  # slow to import

        if isinstance(values, cls):
            return values
        if not is_sparse(values):
            values = validation.matrix(values, name, allow_vector=True)
        matrix = csr_array(values.reshape(1, -1) if values.ndim == 1 else values, copy=True)
        validation.check_shape((matrix.shape[0], min(matrix.shape[1], 1)), name)
        matrix.data = validation.numbers(matrix.data, name)
        matrix.data = matrix.data.astype(np.result_type(matrix.data, np.float32), copy=False)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        rows = cls(matrix)
        if check_finite and (cell := rows.first_unusable()):
            raise InputError(validation.unusable_value(name, matrix[cell], *cell))
        return rows

    @classmethod
    def from_arrays(cls, values: Array, columns: Array, starts: Array, dimensions: int) -> Self:
        """Put together what `arrays` returned, with no copy."""
        from scipy.sparse import csr_array

        return cls(csr_array((values, columns, starts), (len(starts) - 1, dimensions)))

    def arrays(self) -> tuple[Array, Array, Array]:
        """Return the values, their columns, and where each row's start."""
        return self.matrix.data, self.matrix.indices, self.matrix.indptr

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the dimensions."""
        return int(self.matrix.shape[0]), int(self.matrix.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self.arrays()[0].dtype

    @property
    def nbytes(self) -> int:
        """The size of its arrays."""
        return sum(array.nbytes for array in self.arrays())

    @property
    def is_worth_keeping(self) -> bool:
        """Whether the rows are long enough, and empty enough, to stay sparse."""
        rows, dimensions = self.shape
        return dimensions > MIN_DIMENSIONS and self.matrix.nnz < FULLEST * rows * dimensions

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.matrix[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(validation.unwrap(self, "The sparse data"), dtype)

    def toarray(self) -> Array:
        """Return the rows as a dense array."""
        return np.asarray(self.matrix.toarray())

    def tocsr(self) -> Any:
        """Return the SciPy array."""
        return self.matrix

    def astype(self, dtype: DTypeLike) -> Self:
        """Return the rows in another type."""
        return type(self)(self.matrix.astype(dtype, copy=False))

    def row_of_each_value(self) -> Array:
        """Return the row that each stored value lies in."""
        return np.repeat(np.arange(len(self)), np.diff(self.matrix.indptr))

    def squared_norms(self) -> Array:
        """Return the squared length of each row, in float64."""
        squares = np.square(self.matrix.data, dtype=np.float64)
        return np.bincount(self.row_of_each_value(), squares, len(self)).astype(np.float64)

    def squared_distances(self, others: Self) -> Array:
        """Return the squared Euclidean distance from each row to its counterpart."""
        differences = self.astype(np.float64).matrix - others.astype(np.float64).matrix
        return type(self)(differences).squared_norms()

    def first_unusable(self) -> tuple[int, int] | None:
        """Return the row and the column of the first value that is not finite, or is too large."""
        usable = np.abs(self.matrix.data, dtype=np.float64) <= validation.LARGEST_VALUE
        if usable.all():
            return None
        place = usable.argmin()
        return int(self.row_of_each_value()[place]), int(self.matrix.indices[place])


def is_sparse(values: object) -> bool:
    """Say whether this is a sparse matrix, without importing SciPy."""
    return hasattr(values, "tocsr")


def stacked(parts: list[Any]) -> Any:
    """Return several matrices, one below the other."""
    from scipy.sparse import vstack

    return SparseRows(vstack([SparseRows.from_values(part, "X").matrix for part in parts], "csr"))
