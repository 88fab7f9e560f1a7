"""Names for the types that the package passes around."""

import os
from collections.abc import Mapping, Sequence, Set
from typing import Any, Protocol
from uuid import UUID

from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
PathLike = str | os.PathLike[str]
Json = dict[str, Any]


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array."""

    def toarray(self) -> Array:
        """Return it as a dense array."""


class Table(Protocol):
    """A data frame, an Arrow table or anything else that gives a column by its name."""

    def __getitem__(self, name: str, /) -> Any: ...


VectorsLike = ArrayLike | SparseMatrix | Mapping[str, ArrayLike] | Sequence[Mapping[str, float]]
IdsLike = ArrayLike | UUID | Sequence[UUID] | Set[int] | Set[str] | Set[UUID]
Metadata = Table | Sequence[Mapping[str, Any] | None]
Filter = Mapping[str, object]
