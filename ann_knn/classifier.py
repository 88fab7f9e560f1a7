"""The scikit-learn estimator."""

from collections.abc import Iterator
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

from ann_knn import checks, voting
from ann_knn.checks import Array
from ann_knn.columns import encode
from ann_knn.errors import AnnKnnError, InputError, InputTypeError
from ann_knn.index import Index
from ann_knn.storage import PathLike
from ann_knn.voting import Vote, Voter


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
        weights: voting.Weights = "uniform",
        kind: str = "auto",
        agreement: float = voting.AGREEMENT,
        random_state: Any = 0,
        *,
        recall: float = 0.99,
        temperature: float = voting.TEMPERATURE,
        standardize: bool = False,
        compact: bool = False,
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

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows and calibrate the vote."""
        if hasattr(y, "isna") and y.ndim == 1:
            encode(y, len(y))  # names a missing label's row, which scikit-learn does not
        with _as_refusals():
            X, y = validate_data(self, X, y, ensure_all_finite=False)
            check_classification_targets(y)
            seed = self.random_state
            if not isinstance(seed, Integral):
                seed = check_random_state(seed).randint(2**31 - 1)
        vote = self._vote(len(X))
        index = Index.build(
            X,
            self.metric,
            "exact"
            if self.kind == "auto" and vote.agreement == 1 and not self.compact
            else self.kind,
            labels=y,
            k=vote.k,
            recall=self.recall,
            seed=seed,
            standardize=self.standardize,
            compact=self.compact,
        )
        if hasattr(self, "feature_names_in_"):
            index.features = self.feature_names_in_.tolist()
        return self._adopt(index, voting.calibrate(index, vote, X))

    def predict(self, X: Any) -> Array:
        """The class with the most votes; the first in `classes_` if several tie."""
        return self._voter().predict(self._queries(X))

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, in the order of `classes_`."""
        return np.vstack(list(self._voter().shares(self._queries(X))))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Distances and row positions. With no `X`, each training row's neighbours but itself."""
        index = self._index()
        k = voting.resolve_k(self.n_neighbors if n_neighbors is None else n_neighbors, len(index))
        k = checks.neighbours(k, len(index) - (X is None))
        if X is not None:
            found = index.searcher.search(self._queries(X), k, index.effort(k))
        elif index.searcher.compact:
            raise InputError("A compact index keeps no training rows to query with. Pass X.")
        else:
            found = index.searcher.search_stored(np.arange(len(index)), k, index.effort(k))
        return (found.distances, found.rows) if return_distance else found.rows

    def save(self, path: PathLike) -> None:
        """Write the file that `ann-knn predict`, `Index.load` and `KNNClassifier.load` open."""
        voter = self._voter()
        if callable(voter.vote.weights):
            raise InputError(
                "A weights function cannot be saved, as loading a file never runs code. "
                "Use uniform, distance or softmax weights, or pickle the classifier."
            )
        self.index_.vote = voter.state()
        self.index_.save(path)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False) -> Self:
        """Open any saved index that has labels."""
        index = Index.load(path, mmap)
        voter = Voter.of(index)
        vote = voter.vote
        classifier = cls(
            vote.k,
            index.metric,
            vote.weights,
            index.kind,
            vote.agreement,
            index.seed,
            recall=index.recall,
            temperature=vote.temperature,
            standardize=index.searcher.vectors.standard is not None,
            compact=index.searcher.compact,
        )
        classifier.n_features_in_ = index.dimensions
        if index.features is not None:
            classifier.feature_names_in_ = np.array(index.features, object)
        return classifier._adopt(index, voter)

    def _adopt(self, index: Index, voter: Voter) -> Self:
        self.index_, self.classes_ = index, voter.classes
        self.n_neighbors_, self.n_samples_fit_ = voter.vote.k, len(index)
        self._calibration = voter.vote, voter.plan
        return self

    def _index(self) -> Index:
        if not hasattr(self, "index_"):
            raise NotFittedError("This KNNClassifier is not fitted yet. Call fit first.")
        return self.index_

    def _vote(self, rows: int) -> Vote:
        k = voting.resolve_k(self.n_neighbors, rows)
        weights = "uniform" if self.weights is None else self.weights  # as in scikit-learn
        return Vote.checked(self.metric, k, weights, self.temperature, self.agreement)

    def _voter(self) -> Voter:
        """As in scikit-learn, the vote's parameters may change after `fit`. That recalibrates."""
        index = self._index()
        voter = Voter.over(index, self._vote(len(index)))
        vote, plan = self._calibration
        if vote != voter.vote:
            plan = voter.calibrated(index.seed).plan
            self._adopt(index, replace(voter, plan=plan))
        return replace(voter, plan=plan)

    def _queries(self, X: Any) -> Array:
        plain = type(X) is np.ndarray and X.dtype in checks.NATIVE and X.size
        if not (plain and X.shape[1:] == (self.n_features_in_,)):  # validating outlasts a search
            with _as_refusals():
                X = validate_data(self, X, reset=False, ensure_all_finite=False)
        return self.index_.searcher.vectors.admit(X)
