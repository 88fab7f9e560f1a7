"""The protocol that every kind of index follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import ClassVar, Protocol, Self, runtime_checkable

from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.kinds.params import Declared, SearchParams
from ann_knn.kinds.request import Additions, Attempt, KindRequest
from ann_knn.kinds.training import TrainingSet, split_held_out
from ann_knn.support.types import Array

# From an array and a thread count to rows and distances. It gives None unless the array holds a few
# valid queries, and all are answered.
PreparedSearch = Callable[[Array, int], tuple[Array, Array] | None]


@runtime_checkable
class CodesAdditions(Protocol):
    """A kind that can search added rows approximately at once."""

    def with_added(self, before: Additions | None, vectors: FullVectors) -> Additions:
        """Code the rows that neither it nor `before` covers. It learns nothing new."""


@runtime_checkable
class PreparesSearch(Protocol):
    """A kind that can answer a few unchecked queries in one native call."""

    def prepare(self, request: KindRequest, rounds: bool) -> PreparedSearch:
        """Bind all of an approximate request but its queries.

        With `rounds`, float64 queries need preparing, and so are left.
        """


class Kind(ABC):
    """An index structure over some rows. It proposes rows, and the vector store measures them.

    A kind never changes once it is trained. It may derive more arrays from its own on first use.
    """

    name: str
    metrics: ClassVar[tuple[str, ...]] = ("cosine", "euclidean", "dot")
    approximates: bool = True
    groups_copies: ClassVar[bool] = False  # many equal rows do not slow its exact search
    stops_at_radius: ClassVar[bool] = False  # its exact search ignores the rows beyond one
    hears_interrupts: ClassVar[bool] = False  # Ctrl-C ends its search, however long the batch
    can_be_compact: ClassVar[bool] = False
    why_read_only: ClassVar[str] = ""
    why_unavailable: ClassVar[str] = ""

    def __init__(self, vectors: VectorStore, arrays: dict[str, Array]) -> None:
        """Open the kind from what `arrays` returned."""
        self.vectors = vectors

    @property
    def full(self) -> FullVectors:
        """The rows, which every kind has unless it is compact."""
        return self.vectors.full("search exactly")

    # Building and saving

    @classmethod
    def train(cls, training: TrainingSet) -> Self:
        """Learn from a sample, and index all the rows."""
        return cls(training.vectors, {})

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Return the most bytes that it keeps beside the rows, known before it is built.

        A kind that projects takes that many `components`, or by default the fewest that it can.
        """
        return 0

    def with_vectors(self, vectors: VectorStore) -> Self:
        """Return the same index, with the same rows in another store."""
        moved = copy(self)
        moved.vectors = vectors
        return moved

    def extended(self, vectors: FullVectors) -> Self:
        """Return an index of these rows, which start with its own. It learns nothing new."""
        return type(self)(vectors, {})

    @property
    def can_forget(self) -> bool:
        """Whether it implements `without`."""
        return False

    def without(self, live: Array, vectors: FullVectors) -> Self:
        """Return an index of `vectors`, its live rows, that holds no trace of the others."""
        return type(self)(vectors, {})

    def held_out_rows(self, trained_rows: int, seed: int) -> Array:
        """Return rows that its training did not learn from."""
        return split_held_out(trained_rows, seed).held_out

    def made_resident(self) -> Self:
        """Return the same index, with what a search reads at random out of any temporary file."""
        return self

    def arrays(self) -> dict[str, Array]:
        """Return all that needs saving."""
        return {}

    def resident_bytes(self) -> int:
        """Return the bytes that a search keeps in memory, beside the rows."""
        return sum(array.nbytes for array in self.arrays().values())

    def structure(self) -> dict[str, int]:
        """Return the settings that followed from the data, for people to read."""
        return {}

    def list_imbalance(self) -> float:
        """Return how many times more a query scans than if all lists had one length."""
        return 1.0

    # Searching

    @abstractmethod
    def cost(self, request: KindRequest) -> float:
        """Return the rough nanoseconds that each query will take, or infinity if it cannot answer.

        Of the queries, only their number matters.
        """

    @abstractmethod
    def search(self, request: KindRequest) -> Attempt:
        """Answer a request of finite cost, leaving the queries for which a scan would be faster.

        An approximate query searches until its own evidence says that it has done enough.
        """

    def counted_cost(self, request: KindRequest) -> float:
        """Return the rough nanoseconds of each query, from the work that these very ones take."""
        return self.search(request).cost / len(request.queries)

    def parameters(self, k: int) -> Declared:
        """Declare the parameters of an approximate search for k neighbours."""
        return {}

    def fitted_params(self, request: KindRequest, params: SearchParams) -> SearchParams:
        """Return the parameters, with any sizes fitted to what the request's queries take."""
        return params

    def params_for(self, k: int, params: SearchParams) -> SearchParams:
        """Return the parameters for k neighbours, given those for another number."""
        return params if k == params.k else params.for_k(k, self.parameters(k))
