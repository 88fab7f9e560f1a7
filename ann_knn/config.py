"""What a user asks of an index, and the defaults."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil, inf, sqrt
from numbers import Real
from typing import Any, Literal

from numpy.typing import ArrayLike

from ann_knn.errors import InputError, Option
from ann_knn.support import validation
from ann_knn.support.types import Array

DEFAULT_K = 10
DEFAULT_VOTERS = 5  # the k of a vote, as in scikit-learn
DEFAULT_RECALL = 0.99
DEFAULT_AGREEMENT = 0.995
DEFAULT_TEMPERATURE = 0.07  # the usual value for cosine distances between embeddings
LEARNED = "learned"  # the metric
WITH_GAPS = "nan_euclidean"  # the one other metric that allows missing values
CALIBRATED = "calibrated"
WEIGHTS = ("uniform", "distance", "softmax", CALIBRATED)
MODES = ("vector", "keyword", "hybrid")
UNSAVED_FUNCTION = (
    "A weights function cannot be saved, as loading a file never runs code. "
    "Use weights that have a name, or pickle the estimator."
)

Weights = str | Callable[[Array], ArrayLike]
ClassWeight = Literal["balanced"] | Mapping[Any, float] | None


def resolve_k(k: object, rows: int) -> int:
    """Return the number that k stands for among so many rows."""
    if not isinstance(k, str):
        return validation.whole_number(k, "The number of neighbours")
    if k != "sqrt":
        raise InputError(
            f'The number of neighbours is {k!r}. Give a whole number, "sqrt" or, with labels, '
            '"auto".'
        )
    return ceil(sqrt(rows))


@dataclass(frozen=True, eq=False)
class IndexConfig:
    """The settings that an index keeps for life, and is trained again with.

    Attributes
    ----------
    kind : str
        A kind of index, or a rule that chooses one: "auto", "exact" or "one-off".
    k : int
        The number of neighbours that the search is tuned for.
    recall : float
        The share of the true neighbours that a search must find.
    seed : int
        For every random choice.
    compact : bool
        Whether to keep only PQ codes.
    memory : int or None
        The most bytes that the index may keep resident.
    queries : ndarray of shape (n_queries, dimensions) or None
        Prepared queries to calibrate on, in place of held-out rows.
    """

    kind: str = "auto"
    k: int = DEFAULT_K
    recall: float = DEFAULT_RECALL
    seed: int = 0
    compact: bool = False
    memory: int | None = None
    queries: Array | None = None


@dataclass(frozen=True)
class VoteOptions:
    """How the neighbours of a query vote on its label.

    Parameters
    ----------
    weights : {"uniform", "distance", "softmax", "calibrated"}, callable or None
        "calibrated" gives probabilities, from at least 50 neighbours. A callable maps an array of
        distances to an array of weights. None is "uniform", or with `k="auto"`, the best.
    temperature : float
        Softmax weights are exp(-distance / temperature).
    agreement : float or None
        The share of predictions that must equal those of exact search. None is a plain vote among
        the neighbours that a search finds.
    class_weight : mapping, "balanced" or None
        What each class's votes are multiplied by.
    shuffle_ties : bool
        Whether a fixed shuffle, and not their order, chooses among the rows that tie at the k-th
        distance. It always does for calibrated weights and for `k="auto"`.

    Examples
    --------
    >>> from ann_knn import Index, VoteOptions
    >>> vote = VoteOptions(weights="distance")
    >>> index = Index.build([[0], [1], [9]], "euclidean", labels=["a", "b", "b"], k=3, vote=vote)
    >>> index.predict([0.1]).labels.tolist()
    ['a']
    """

    weights: Weights | None = None
    temperature: float = DEFAULT_TEMPERATURE
    agreement: float | None = DEFAULT_AGREEMENT
    class_weight: ClassWeight = None
    shuffle_ties: bool = False

    def check(self, metric: str) -> None:
        """Refuse options that are invalid, or that do not suit the metric."""
        if not (self.weights is None or callable(self.weights)):
            validation.choice(self.weights, "weights", WEIGHTS)
        if self.weights in ("distance", CALIBRATED) and metric == "dot":
            raise InputError(
                f"Dot distances can be negative, so {self.weights} weights cannot use them. "
                "Use softmax weights, or the cosine metric."
            )
        if not (_is_weight(self.temperature) and self.temperature > 0):
            raise InputError(
                Option("temperature"),
                f" is {self.temperature!r}. Give a number above 0, such as {DEFAULT_TEMPERATURE}.",
            )
        if self.agreement is not None:
            validation.share(self.agreement, "agreement")
        if not _is_class_weight(self.class_weight):
            raise InputError(
                f"class_weight is {self.class_weight!r}. "
                'Give "balanced", or a weight of 0 or more for each class.'
            )

    def check_for_averaging(self, metric: str) -> None:
        """Do as `check` does, for a mean of the neighbours' targets."""
        self.check(metric)
        if self.weights == CALIBRATED:
            raise InputError(
                "Calibrated weights are for classes. Use uniform, distance or softmax."
            )


@dataclass(frozen=True)
class Regression:
    """The metadata columns that an index predicts, and how its neighbours' values are averaged.

    Attributes
    ----------
    columns : list of str
    k : int
    weights : str or callable
    temperature : float
    """

    columns: list[str]
    k: int
    weights: Weights
    temperature: float


def _is_weight(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < inf


def _is_class_weight(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_weight, value.values()))
    return value is None or (isinstance(value, str) and value == "balanced")
