"""The scikit-learn estimator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from ann_knn import checks, votes
from ann_knn.checks import Array
from ann_knn.columns import encode
from ann_knn.errors import AnnKnnError, InputError, InputTypeError
from ann_knn.index import Index
from ann_knn.selection import Survey
from ann_knn.snapshot import Snapshot
from ann_knn.storage import PathLike
from ann_knn.votes import Vote


class NotFittedError(AnnKnnError, exceptions.NotFittedError):  # type: ignore[misc]
    """The classifier was used before `fit`."""


@contextmanager
def _as_refusals() -> Iterator[None]:
    """scikit-learn's checks, raising the project's errors."""
    try:
        yield
    except TypeError as error:
        raise InputTypeError(str(error)) from None
    except ValueError as error:
        raise InputError(str(error)) from None


class KNNClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A k-nearest-neighbour classifier that is as fast as its promise allows.

    Parameters
    ----------
    n_neighbors : int or "sqrt"
        How many neighbours vote; "sqrt" is the square root of the row count, rounded up.
    metric : {"euclidean", "cosine", "manhattan", "dot"}
    weights : {"uniform", "distance", "softmax"} or callable
        A callable maps an array of distances to an array of weights.
    kind : str
        The kind of index; "auto" and "exact" choose one.
    agreement : float
        The share of predictions that must equal those of exact search.
    random_state : int, RandomState or None
    recall : float
        The share of the true neighbours that `kneighbors` must return.
    temperature : float
        Softmax weights are exp(-distance / temperature).
    standardize : bool
        Scale each column to mean 0 and deviation 1.
    compact : bool
        Keep only PQ codes. Recall and agreement are then reported, not promised.

    Attributes
    ----------
    index_ : Index
    classes_ : ndarray
    n_neighbors_ : int
    n_features_in_, n_samples_fit_, feature_names_in_ : as in scikit-learn
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        metric: str = "euclidean",
        weights: votes.Weights = "uniform",
        kind: str = "auto",
        agreement: float | None = votes.AGREEMENT,
        random_state: Any = 0,
        *,
        recall: float = 0.99,
        temperature: float = votes.TEMPERATURE,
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
        self.standardize = standardize
        self.compact = compact
        self.memory = memory

    def fit(self, X: Any, y: Any, queries: Any = None) -> Self:
        """Index the rows and calibrate the vote, on held-out rows or else on `queries`."""
        if hasattr(y, "isna") and y.ndim == 1:
            encode(y, len(y))  # names a missing label's row, which scikit-learn does not
        with _as_refusals():
            X, y = validate_data(self, checks.unwrapped(X, "X"), y, ensure_all_finite=False)
            check_classification_targets(y)
            seed = self.random_state
            if not isinstance(seed, Integral):
                seed = check_random_state(seed).randint(2**31 - 1)
        names = getattr(self, "feature_names_in_", None)
        features = None if names is None else names.tolist()
        vote = self._vote(len(X), lambda: Survey.of(X, y, seed))
        index = Index.build(
            X,
            self.metric,
            self.kind,
            labels=y,
            k=vote.k,
            recall=self.recall,
            seed=seed,
            standardize=self.standardize,
            compact=self.compact,
            memory=self.memory,
            queries=None if queries is None else checks.in_order(queries, features),
            vote=vote,
        )
        index.snapshot = replace(index.snapshot, features=features)
        return self._adopt(index)

    def predict(self, X: Any) -> Array:
        """The class with the most votes; the first in `classes_` if several tie."""
        return self._snapshot().voter().predict(self._queries(X))

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, in the order of `classes_`."""
        return np.vstack(list(self._snapshot().voter().shares(self._queries(X))))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Distances and row positions. With no `X`, each training row's neighbours but itself."""
        now = self._snapshot()
        assert now.vote is not None
        k = now.vote.k if n_neighbors is None else votes.resolve_k(n_neighbors, len(now))
        k = checks.neighbours(k, len(now) - (X is None))
        if X is not None:
            found = now.searcher.search(self._queries(X), k, now.effort(k))
        elif now.goal.compact:
            raise InputError("A compact index keeps no training rows to query with. Pass X.")
        else:
            found = now.searcher.search_stored(np.arange(len(now)), k, now.effort(k))
        return (found.distances, found.rows) if return_distance else found.rows

    def save(self, path: PathLike) -> None:
        """Write the file that `ann-knn predict`, `Index.load` and `KNNClassifier.load` open."""
        self._snapshot()
        self.index_.save(path)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False) -> Self:
        """Open any saved index that has labels."""
        index = Index.load(path, mmap)
        goal, voter = index.snapshot.goal, index.snapshot.voter()
        vote = voter.vote
        index.snapshot = replace(index.snapshot, vote=vote, plan=voter.plan)
        classifier = cls(
            vote.k,
            index.metric,
            vote.weights,
            goal.kind,
            vote.agreement,
            goal.seed,
            recall=goal.recall,
            temperature=vote.temperature,
            standardize=index.snapshot.vectors.standard is not None,
            compact=goal.compact,
            memory=goal.memory,
        )
        classifier.n_features_in_ = index.dimensions
        if index.snapshot.features is not None:
            classifier.feature_names_in_ = np.array(index.snapshot.features, object)
        return classifier._adopt(index)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # it is made dense
        return tags

    def _adopt(self, index: Index) -> Self:
        voter = index.snapshot.voter()
        self.index_, self.classes_, self.n_samples_fit_ = index, voter.classes, len(index)
        self.n_neighbors_, self.weights_ = voter.vote.k, voter.vote.weights
        self._asked = self._parameters_of_the_vote()
        return self

    def _parameters_of_the_vote(self) -> tuple[Any, ...]:
        return self.n_neighbors, self.weights, self.temperature, self.agreement

    def _vote(self, rows: int, survey: Callable[[], Survey]) -> Vote:
        weights = "uniform" if self.weights is None else self.weights  # as in scikit-learn
        auto = isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"
        k = 1 if auto else votes.resolve_k(self.n_neighbors, rows)
        vote = Vote.checked(self.metric, k, weights, self.temperature, self.agreement)
        if auto:
            return survey().vote(self.metric, self.standardize, vote, weights != "uniform")
        return vote

    def _snapshot(self) -> Snapshot:
        """As in scikit-learn, the vote's parameters may change after `fit`. That recalibrates."""
        if not hasattr(self, "index_"):
            raise NotFittedError("This KNNClassifier is not fitted yet. Call fit first.")
        now = self.index_.snapshot
        if self._asked != self._parameters_of_the_vote():
            rows = np.arange(len(now))
            vote = self._vote(
                len(now),
                lambda: Survey.of(now.vectors.originals(rows), now.columns.codes, now.goal.seed),
            )
            self.index_.snapshot = now = now.voting(vote)
            self._adopt(self.index_)
        return now

    def _queries(self, X: Any) -> Array:
        plain = type(X) is np.ndarray and X.dtype in checks.NATIVE and X.size
        if not (plain and X.shape[1:] == (self.n_features_in_,)):  # validating outlasts a search
            with _as_refusals():
                X = validate_data(
                    self, checks.unwrapped(X, "X"), reset=False, ensure_all_finite=False
                )
        return self.index_.snapshot.vectors.admit(X)
