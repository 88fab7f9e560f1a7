"""A vote among the neighbours."""

from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from ann_knn.config import (
    DEFAULT_AGREEMENT,
    DEFAULT_RECALL,
    DEFAULT_TEMPERATURE,
    ClassWeight,
    VoteOptions,
    Weights,
)
from ann_knn.errors import InputError
from ann_knn.estimators.base import NeighborsBase, RandomState, as_own_errors
from ann_knn.index import Index
from ann_knn.results import Predictions
from ann_knn.support.types import Array, PathLike, VectorsLike

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Explanation:
    """Why each query got its prediction.

    Attributes
    ----------
    predictions : ndarray of shape (n_queries,)
    ids, labels, distances : ndarray of shape (n_queries, n_neighbors)
        Of the rows that voted, nearest first.
    classes : ndarray of shape (n_classes,)
    votes : ndarray of shape (n_queries, n_classes)
        Each class's share.

    Examples
    --------
    >>> from ann_knn import KNNClassifier
    >>> why = KNNClassifier(2).fit([[0], [1], [9]], ["a", "a", "b"]).explain([[0.2]])
    >>> why.ids.tolist(), why.votes.tolist()
    ([[0, 1]], [[1.0, 0.0]])
    """

    predictions: Array
    ids: Array
    labels: Array
    distances: Array
    classes: Array
    votes: Array


class KNNClassifier(ClassifierMixin, NeighborsBase):  # type: ignore[misc]
    """A k-nearest-neighbour classifier that is as fast as its promise allows.

    Parameters
    ----------
    n_neighbors : int, "sqrt" or "auto"
        How many neighbours vote. "sqrt" is the square root of the row count, rounded up. "auto"
        takes the most accurate on the training rows, and the best `weights` unless they are set.
    metric : {"euclidean", "cosine", "manhattan", "dot"}
    weights : {"uniform", "distance", "softmax"} or callable
        A callable maps an array of distances to an array of weights.
    kind : str
        The kind of index; "auto" and "exact" choose one.
    agreement : float or None
        The share of predictions that must equal those of exact search. None is a plain vote among
        the neighbours that `recall` finds.
    random_state : int, RandomState or None
    recall : float
        The share of the true neighbours that `kneighbors` must return.
    temperature : float
        Softmax weights are exp(-distance / temperature).
    class_weight : dict, "balanced" or None
        What a class's votes are multiplied by.
    standardize : bool
        Scale each column to mean 0 and deviation 1.
    compact : bool
        Keep only PQ codes. Recall and agreement are then reported, not promised.
    memory : int, str or None
        The most that the index keeps resident, such as "2GB".

    Attributes
    ----------
    index_ : Index
    classes_ : ndarray of shape (n_classes,)
    n_neighbors_, weights_
        Those of the vote.
    n_features_in_, n_samples_fit_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from ann_knn import KNNClassifier
    >>> classifier = KNNClassifier(n_neighbors=3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> classifier.predict([[0.5]]).tolist()
    ['a']
    """

    # Users' pickles hold these names.
    _declared: Array | None  # classes that `partial_fit` was told of
    _asked: tuple[Any, ...]  # the parameters that the index's vote was calibrated for

    def __init__(
        self,
        n_neighbors: int | str = 5,
        metric: str = "euclidean",
        weights: Weights = "uniform",
        kind: str = "auto",
        agreement: float | None = DEFAULT_AGREEMENT,
        random_state: RandomState = 0,
        *,
        recall: float = DEFAULT_RECALL,
        temperature: float = DEFAULT_TEMPERATURE,
        class_weight: ClassWeight = None,
        standardize: bool = False,
        compact: bool = False,
        memory: int | str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.kind = kind
        self.agreement = agreement
        self.random_state = random_state
        self.recall = recall
        self.temperature = temperature
        self.class_weight = class_weight
        self.standardize = standardize
        self.compact = compact
        self.memory = memory

    @property
    def classes_(self) -> Array:
        """The labels in order, with any that `partial_fit` was told of."""
        return self._with_declared(self._index().classes)

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours that vote."""
        return self._index().vote[0]

    @property
    def weights_(self) -> Weights | None:
        """The weights of the vote, which `n_neighbors="auto"` may have chosen."""
        return self._index().vote[1].weights

    def fit(
        self,
        X: VectorsLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        queries: VectorsLike | None = None,
    ) -> Self:
        """Index the rows and calibrate the vote.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            What each row's vote is multiplied by. Rows of weight zero are left out.
        queries : array-like of shape (n_queries, n_features), optional
            Real queries to calibrate on, in place of held-out rows.
        """
        rows, labels = self._labelled(X, y)
        if isinstance(self.class_weight, dict):
            _check_class_names(self.class_weight, labels)
        self._build(
            rows,
            self.n_neighbors,
            labels=labels,
            sample_weight=sample_weight,
            vote=self._vote_options(),
            compact=self.compact,
            queries=queries,
        )
        self._asked = self._vote_parameters()
        self._declared = None
        return self

    def partial_fit(
        self,
        X: VectorsLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows, of new classes too. `classes` get a column of probabilities from the start."""
        if hasattr(self, "index_"):
            rows, labels = self._labelled(X, y, reset=False)
            self.index_.add(rows, labels=labels, sample_weight=sample_weight)
            if isinstance(self.n_neighbors, str):  # it is worked out again when next needed
                self._asked = ()
        else:
            self.fit(X, y, sample_weight)
        if classes is not None:
            known = self._with_declared(self.index_.classes)
            declared = np.array(np.asarray(classes).tolist())
            if len(known) and isinstance(declared.item(0), str) != isinstance(known.item(0), str):
                raise InputError("classes and y mix strings and numbers. Use one or the other.")
            self._declared = np.union1d(known, declared)
        return self

    def predict(self, X: VectorsLike) -> Array:
        """Return the class with the most votes, or the first in `classes_` if several tie."""
        return self._index().predict(self._queries(X)).labels

    def predict_proba(self, X: VectorsLike) -> Array:
        """Return each class's share of the vote, of shape (n_queries, n_classes)."""
        return self._shares(self._index().predict(self._queries(X), probabilities=True))

    def explain(self, X: VectorsLike) -> Explanation:
        """Return the very neighbours and votes that `predict` goes by."""
        predictions = self._index().predict(self._queries(X), explain=True)
        neighbors = predictions.neighbors
        assert neighbors is not None
        return Explanation(
            predictions.labels,
            ids=neighbors.ids,
            labels=np.asarray(neighbors.labels),
            distances=neighbors.distances,
            classes=self._with_declared(predictions.classes),
            votes=self._shares(predictions),
        )

    def save(self, path: PathLike) -> None:
        """Write the file that `ann-knn predict`, `Index.load` and `KNNClassifier.load` open."""
        self._index().save(path)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False, client: "Client | None" = None) -> Self:
        """Open any saved index that has labels. The options are those of `Index.load`."""
        index = Index.load(path, mmap, client)
        index.set_vote()  # one that was built without a vote keeps the default from now on
        (k, vote), config = index.vote, index.config
        classifier = cls(
            n_neighbors=k,
            metric=index.metric,
            weights=vote.weights or "uniform",
            kind=config.kind,
            agreement=vote.agreement,
            random_state=config.seed,
            recall=config.recall,
            temperature=vote.temperature,
            class_weight=copy(vote.class_weight),
            standardize=index.standardizes,
            compact=config.compact,
            memory=config.memory,
        )
        classifier.index_ = index
        classifier.n_features_in_ = index.dimensions
        if index.schema.features is not None:
            classifier.feature_names_in_ = np.array(index.schema.features, object)
        classifier._asked = classifier._vote_parameters()
        classifier._declared = None
        return classifier

    def _index(self) -> Index:
        """As in scikit-learn, the vote's parameters may change after `fit`. That recalibrates."""
        index = super()._index()
        if self._asked != self._vote_parameters():
            index.set_vote(self.n_neighbors, self._vote_options())
            self._asked = self._vote_parameters()
        return index

    def _vote_parameters(self) -> tuple[Any, ...]:
        class_weight = copy(self.class_weight)
        return self.n_neighbors, self.agreement, self.weights, self.temperature, class_weight

    def _vote_options(self) -> VoteOptions:
        is_default = isinstance(self.weights, str) and self.weights == "uniform"
        weights = None if is_default else self.weights
        return VoteOptions(weights, self.temperature, self.agreement, self.class_weight)

    def _labelled(self, X: Any, y: Any, reset: bool = True) -> tuple[Array, Array]:
        if hasattr(y, "isna") and y.ndim == 1 and y.isna().any():  # scikit-learn names no row
            row = np.argmax(np.asarray(y.isna()))
            raise InputError(f"Row {row} (counting from 0) has no label. Give it one or drop it.")
        X, y = self._validated(X, y, reset=reset)
        with as_own_errors():
            check_classification_targets(y)
        return X, y

    def _with_declared(self, classes: Array) -> Array:
        return classes if self._declared is None else np.union1d(classes, self._declared)

    def _shares(self, predictions: Predictions) -> Array:
        """With a column for each declared class too."""
        shares = predictions.probabilities
        assert shares is not None
        if self._declared is None:
            return shares
        classes = self._with_declared(predictions.classes)
        widened = np.zeros((len(shares), len(classes)))
        widened[:, np.searchsorted(classes, predictions.classes)] = shares
        return widened


def _check_class_names(class_weight: dict[Any, float], y: Array) -> None:
    """A class may come later, but a stray name beside a class left out is a slip."""
    classes = set(np.unique(y).tolist())
    stray = class_weight.keys() - classes
    if stray and classes - class_weight.keys():
        raise InputError(f"class_weight names {stray.pop()!r}, which is no class. Check its type.")
