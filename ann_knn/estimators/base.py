"""What the estimators share: an index of the training rows, and scikit-learn's conventions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from ann_knn import checks, named_columns, novelty
from ann_knn.checks import Array
from ann_knn.errors import AnnKnnError, InputError, InputTypeError
from ann_knn.index import Index
from ann_knn.job import Job
from ann_knn.snapshot import Snapshot
from ann_knn.values import weights_of
from ann_knn.vectors import Found
from ann_knn.votes import Vote, resolve_k


class NotFittedError(AnnKnnError, exceptions.NotFittedError):  # type: ignore[misc]
    """An estimator was used before `fit`."""


@contextmanager
def as_refusals() -> Iterator[None]:
    """scikit-learn's checks, raising the project's errors."""
    try:
        yield
    except TypeError as error:
        raise InputTypeError(str(error)) from None
    except ValueError as error:
        raise InputError(str(error)) from None


def _as_table(X: Any) -> Any:
    """Named columns that scikit-learn does not know as such, as a table whose names it checks."""
    names = named_columns.feature_names(X)
    if names is None or hasattr(X, "iloc") or hasattr(X, "to_arrow"):
        return X
    import pyarrow as pa

    return pa.table(list(np.atleast_2d(checks.numbers(X, "X")).T), names)


def weighted_rows(sample_weight: Any, rows: int) -> Array:
    """The training rows that have a say."""
    weights = weights_of(sample_weight, rows)
    if weights is not None and not weights.any():
        raise InputError("The sample weights are all zero. Give some row a weight.")
    return np.arange(rows) if weights is None else np.flatnonzero(weights)


class Neighbours(BaseEstimator):  # type: ignore[misc]
    n_neighbors: int | str
    metric: str
    kind: str
    random_state: Any
    recall: float
    standardize: bool
    memory: int | str | None
    index_: Index

    @property
    def n_neighbors_(self) -> int:
        return resolve_k(self.n_neighbors, len(self._snapshot().weighted))

    @property
    def n_samples_fit_(self) -> int:
        return len(self._snapshot())

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Distances and row positions. With no `X`, each training row's neighbours but itself."""
        now = self._snapshot()
        rows, distances = self._search(now, X, n_neighbors)
        if now.columns.live is not None:  # removed rows leave no gaps
            rows = np.cumsum(now.columns.live)[rows] - 1
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """The neighbours as a sparse matrix, of ones or of distances."""
        checks.choice(mode, "mode", ("connectivity", "distance"))
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return csr_matrix((values, rows.ravel(), starts), (len(rows), self.n_samples_fit_))

    def novelty(self, X: Any) -> Array:
        """The mean distance to the two nearest training rows: higher is less like any of them."""
        now = self._snapshot()
        return novelty.novelty(now, self._queries(now, X))

    def novelty_threshold(self, rate: float) -> float:
        """The novelty that this share of ordinary queries exceeds."""
        return novelty.threshold(self._snapshot(), rate)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # it is made dense
        return tags

    def _validated(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        if options.get("reset", True):  # should this fit fail, the last must not half remain
            self.__dict__.pop("index_", None)
        with as_refusals():
            X = checks.unwrapped(_as_table(X), "X")
            return validate_data(self, X, y, ensure_all_finite=False, **options)

    def _metric(self) -> str:
        """The index's, whatever the parameter has become since."""
        return self.index_.metric if hasattr(self, "index_") else self.metric

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        with as_refusals():
            return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _build(self, X: Array, k: int, seed: int, vote: Vote | None = None, **more: Any) -> None:
        names = getattr(self, "feature_names_in_", None)
        job = Job.checked(
            X,
            self.metric,
            self.kind,
            k=k,
            recall=self.recall,
            seed=seed,
            standardize=self.standardize,
            memory=self.memory,
            features=None if names is None else names.tolist(),
            **more,
        )
        self.index_ = Index(replace(job, vote=vote).run())

    def _snapshot(self) -> Snapshot:
        if not hasattr(self, "index_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.index_.snapshot

    def _search(self, now: Snapshot, X: Any, k: int | None = None) -> Found:
        searcher = now.weighted
        k = self.n_neighbors_ if k is None else resolve_k(k, len(searcher))
        if X is not None:
            queries, k = self._queries(now, X), checks.neighbours(k, len(searcher))
            return searcher.search(queries, k, now.effort(k))
        if now.goal.compact:
            raise InputError("A compact index keeps no rows to query with. Give vectors.")
        k = checks.neighbours(k, len(searcher) - 1)
        return searcher.search_stored(now.columns.live_rows(), k, now.effort(k))

    def _queries(self, now: Snapshot, X: Any) -> Array:
        plain = type(X) is np.ndarray and X.dtype in checks.NATIVE and X.size
        if not (plain and X.shape[1:] == (self.n_features_in_,)):  # validating outlasts a search
            X = self._validated(X, reset=False)
        return now.vectors.admit(X)
