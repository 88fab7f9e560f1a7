"""A vote among the neighbours."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ann_knn.config import (
    CALIBRATED,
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
from ann_knn.support.types import Array, IdsLike, Json, VectorsLike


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
    n_neighbors : int, "sqrt" or "auto", default=5
        How many neighbours vote. "sqrt" is the square root of the row count, rounded up. "auto"
        takes the most accurate on the training rows, and the best `weights` unless they are set.
    metric : str, default="minkowski"
        "euclidean", "cosine", "manhattan", "dot", or any name that scikit-learn accepts. "learned"
        is fitted to `y`, and takes a table as it comes: numbers in any units, categories and gaps.
        "auto" takes the most accurate of "cosine", "euclidean" and, for a table, "learned".
    weights : {"uniform", "distance", "softmax", "calibrated"} or callable, default="uniform"
        "calibrated" makes `predict_proba` give calibrated probabilities, from at least 50
        neighbours. A callable maps an array of distances to an array of weights.
    agreement : float or None, default=0.995
        The share of predictions that must equal those of exact search. None is a plain vote among
        the neighbours that `recall` finds.
    temperature : float, default=0.07
        Softmax weights are exp(-distance / temperature).
    class_weight : dict, "balanced" or None, default=None
        What a class's votes are multiplied by.
    compact : bool, default=False
        Keep only PQ codes. Recall and agreement are then reported, not promised.
    kind : str, default="auto"
        The kind of index. "auto" approximates only where one job repays the calibration, and
        "exact" never does.
    random_state : int, RandomState or None, default=0
        The seed of every random choice.
    recall : float, default=0.99
        The share of the true neighbours that `kneighbors` must return.
    standardize : bool, default=False
        Scale each column to mean 0 and deviation 1.
    memory : int, str or None, default=None
        The most that the index keeps resident, such as "2GB".
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Any but "auto" asks for exact answers, by whichever search is the fastest.
    leaf_size : int, default=30
        It is accepted as in scikit-learn, and changes nothing.
    p : float, default=2
        The power of the "minkowski" metric: 1 is Manhattan distance and 2 is Euclidean.
    metric_params : dict or None, default=None
        The parameters of a metric of scikit-learn's.
    n_jobs : int or None, default=None
        The most threads to use. None and -1 mean all cores.

    Attributes
    ----------
    index_ : Index
    classes_ : ndarray of shape (n_classes,), or a list of one for each output
    n_neighbors_, weights_
        Those of the vote.
    n_features_in_, n_samples_fit_, feature_names_in_, effective_metric_, outputs_2d_
        As in scikit-learn.

    Examples
    --------
    >>> from ann_knn import KNNClassifier
    >>> classifier = KNNClassifier(n_neighbors=3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> classifier.predict([[0.5]]).tolist()
    ['a']
    """

    # Users' pickles hold these names.
    _declared: Any  # classes that `partial_fit` was told of
    _asked: tuple[Any, ...]  # the parameters that the index's vote was calibrated for

    def __init__(
        self,
        n_neighbors: int | str = 5,
        metric: str = "minkowski",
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
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric_params: Json | None = None,
        n_jobs: int | None = None,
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
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @property
    def classes_(self) -> Any:
        """The labels in order, with any that `partial_fit` was told of."""
        classes = self._index().classes
        if self.outputs_2d_:
            return self._with_declared([np.unique(output) for output in classes.T])
        return self._with_declared(classes)

    @property
    def outputs_2d_(self) -> bool:
        """Whether each row has several labels."""
        return self._index().classes.ndim > 1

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
        *,
        ids: IdsLike | None = None,
    ) -> Self:
        """Index the rows and calibrate the vote.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            What each row's vote is multiplied by. Rows of weight zero are left out.
        queries : array-like of shape (n_queries, n_features), optional
            Real queries to calibrate on, in place of held-out rows.
        ids : array-like of shape (n_samples,), optional
            The rows' names in `explain` and in `index_`. By default, their numbers.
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
            ids=ids,
        )
        self._asked = self._vote_parameters()
        self._declared = None
        return self

    def partial_fit(
        self,
        X: VectorsLike,
        y: ArrayLike,
        classes: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        ids: IdsLike | None = None,
    ) -> Self:
        """Add rows, of new classes too. `classes` get a column of probabilities from the start."""
        is_first = not hasattr(self, "index_")
        rows, labels = self._labelled(X, y, reset=is_first)
        declared = None if is_first else self._declared
        if classes is not None:
            declared = _all_declared(classes, declared, labels)
        if is_first:
            self.fit(X, y, sample_weight, ids=ids)
        else:
            with self._threads():
                self.index_.add(rows, ids, labels, sample_weight=sample_weight)
            if isinstance(self.n_neighbors, str):  # it is worked out again when next needed
                self._asked = ()
        self._declared = declared
        return self

    def predict(self, X: VectorsLike | None) -> Array:
        """Return the class with the most votes, or the first in `classes_` if several tie.

        With None, every training row is a query and leaves itself out.
        """
        return self._predictions(X).labels

    def predict_proba(self, X: VectorsLike | None) -> Any:
        """Return each class's share of the vote, of shape (n_queries, n_classes).

        With several outputs it returns a list, of one such array for each.
        """
        predictions = self._predictions(X, probabilities=True)
        return self._widened(predictions.probabilities, predictions.classes)

    def predict_set(self, X: VectorsLike | None, coverage: float = 0.95) -> Array:
        """Return a set of labels for each query, as booleans of shape (n_queries, n_classes).

        The set holds the true label for a share `coverage` of queries like the training rows. It
        comes from calibrated probabilities whatever `weights` is, and it can be empty.
        """
        predictions = self._predictions(X, coverage=coverage)
        return np.asarray(self._widened(predictions.sets, predictions.classes))

    def explain(self, X: VectorsLike) -> Explanation:
        """Return the very neighbours and votes that `predict` goes by."""
        predictions = self._predictions(X, explain=True)
        neighbors = predictions.neighbors
        assert neighbors is not None
        return Explanation(
            predictions.labels,
            ids=neighbors.ids,
            labels=np.asarray(neighbors.labels),
            distances=neighbors.distances,
            classes=self._with_declared(predictions.classes),
            votes=self._widened(predictions.probabilities, predictions.classes),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes_outputs = self.class_weight is None and self.weights != CALIBRATED
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = takes_outputs
        return tags

    def _predictions(self, X: Any, **options: Any) -> Predictions:
        with self._threads():
            return self._index().predict(self._queries(X), **options)

    def _notes(self) -> Json:
        notes = super()._notes()
        if self.weights_ != CALIBRATED or self.n_neighbors == "auto":
            del notes["params"]["n_neighbors"]  # the vote has the number that it stood for
        if self._declared is not None:
            each = self._declared if self.outputs_2d_ else [self._declared]
            notes["declared"] = [classes.tolist() for classes in each]
        return notes

    def _restore(self, notes: Json) -> None:
        index = self.index_
        index.set_vote()  # one that was built without a vote keeps the default from now on
        k, vote = index.vote
        self.set_params(
            n_neighbors=k,
            weights=vote.weights or "uniform",
            agreement=vote.agreement,
            temperature=vote.temperature,
            class_weight=copy(vote.class_weight),
            compact=index.config.compact,
        )
        super()._restore(notes)
        self._asked = self._vote_parameters()
        self._declared = None
        if declared := list(map(np.array, notes.get("declared", []))):
            self._declared = declared if self.outputs_2d_ else declared[0]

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
        X, y = self._validated(X, y, reset=reset, multi_output=True)
        with as_own_errors():
            if y.shape[1:] == (1,):
                y = column_or_1d(y, warn=True)
            if y.dtype.kind not in "biuU":  # those are classes, and the check is slow
                check_classification_targets(y)
        return X, y

    def _with_declared(self, classes: Any) -> Any:
        if self._declared is None:
            return classes
        if isinstance(classes, list):
            return list(map(np.union1d, classes, self._declared))
        return np.union1d(classes, self._declared)

    def _widened(self, values: Any, classes: Any) -> Any:
        """With a column for each declared class too."""
        if self._declared is None:
            return values
        if isinstance(classes, list):
            return list(map(_with_columns, values, classes, self._with_declared(classes)))
        return _with_columns(values, classes, self._with_declared(classes))


def _with_columns(values: Array, classes: Array, all_classes: Array) -> Array:
    widened = np.zeros((len(values), len(all_classes)), values.dtype)
    widened[:, np.searchsorted(all_classes, classes)] = values
    return widened


def _all_declared(classes: Any, earlier: Any, y: Array) -> Any:
    """Check a user's classes against the labels, and join them to those declared earlier."""
    if y.ndim == 1:
        declared = np.array(np.asarray(classes).tolist()).ravel()
        if not len(declared):
            raise InputError("classes is empty. List the classes, or leave it out.")
        if isinstance(declared.item(0), str) != isinstance(y.item(0), str):
            raise InputError("classes and y mix strings and numbers. Use one or the other.")
        return np.unique([*declared, *(() if earlier is None else earlier)])
    if len(classes) != y.shape[1] or any(map(np.isscalar, classes)):
        raise InputError(f"y has {y.shape[1]} outputs. Give a list of classes for each.")
    return list(map(_all_declared, classes, earlier or [None] * len(classes), y.T))


def _check_class_names(class_weight: dict[Any, float], y: Array) -> None:
    """A class may come later, but a stray name beside a class left out is a slip."""
    classes = set(np.unique(y).tolist())
    stray = class_weight.keys() - classes
    if stray and classes - class_weight.keys():
        raise InputError(f"class_weight names {stray.pop()!r}, which is no class. Check its type.")
