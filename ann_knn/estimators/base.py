"""What the estimators share: an index of the training rows, and scikit-learn's conventions."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from ann_knn.config import resolve_k
from ann_knn.errors import AnnKnnError, InputError, InputTypeError
from ann_knn.index import Index
from ann_knn.support import named_columns, validation
from ann_knn.support.types import Array, VectorsLike

RandomState = int | np.random.RandomState | None
LARGEST_SEED = 2**31 - 1


class NotFittedError(AnnKnnError, exceptions.NotFittedError):  # type: ignore[misc]
    """An estimator was used before `fit`."""


@contextmanager
def as_own_errors() -> Iterator[None]:
    """Run scikit-learn's checks, raising the project's errors."""
    try:
        yield
    except TypeError as error:
        raise InputTypeError(str(error)) from None
    except ValueError as error:
        raise InputError(str(error)) from None


class NeighborsBase(BaseEstimator):  # type: ignore[misc]
    """The neighbour queries that every estimator offers, over its `index_`."""

    n_neighbors: int | str
    metric: str
    kind: str
    random_state: RandomState
    recall: float
    standardize: bool
    memory: int | str | None
    index_: Index

    @property
    def n_neighbors_(self) -> int:
        """The number that `n_neighbors` stands for."""
        return resolve_k(self.n_neighbors, self._index().n_voters)

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        return len(self._index())

    def kneighbors(
        self,
        X: VectorsLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Array, Array] | Array:
        """Find the nearest training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            By default the training rows, each leaving itself out.
        n_neighbors : int, optional
        return_distance : bool

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance`.
        positions : ndarray of shape (n_queries, n_neighbors)
        """
        index = self._index()
        k = self.n_neighbors_ if n_neighbors is None else resolve_k(n_neighbors, index.n_voters)
        hits = index.search_voters(None if X is None else self._queries(X), k)
        return (hits.distances, hits.positions) if return_distance else hits.positions

    def kneighbors_graph(
        self,
        X: VectorsLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> csr_matrix:
        """Return the neighbours as a sparse matrix of shape (n_queries, n_samples_fit_).

        It holds ones, or with `mode="distance"`, distances.
        """
        validation.choice(mode, "mode", ("connectivity", "distance"))
        distances, positions = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(positions.size)
        starts = np.arange(0, positions.size + 1, positions.shape[1])
        shape = len(positions), self.n_samples_fit_
        return csr_matrix((values, positions.ravel(), starts), shape)

    def novelty(self, X: VectorsLike) -> Array:
        """Return the mean distance to the two nearest training rows, of shape (n_queries,)."""
        return self._index().novelty(self._queries(X))

    def novelty_threshold(self, rate: float) -> float:
        """Return the novelty that this share of ordinary queries exceeds."""
        return self._index().novelty_threshold(rate)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # it is made dense
        return tags

    def _index(self) -> Index:
        if not hasattr(self, "index_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.index_

    def _build(self, X: Array, k: int | str, **options: Any) -> None:
        names = getattr(self, "feature_names_in_", None)
        self.index_ = Index.build(
            X,
            self.metric,
            self.kind,
            k=k,
            recall=self.recall,
            seed=self._seed(),
            standardize=self.standardize,
            memory=self.memory,
            features=None if names is None else names.tolist(),
            **options,
        )

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        with as_own_errors():
            return int(check_random_state(self.random_state).randint(LARGEST_SEED))

    def _validated(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        if options.get("reset", True):  # should this fit fail, the last must not half remain
            self.__dict__.pop("index_", None)
        with as_own_errors():
            X = validation.unwrap(_as_table(X), "X")
            return validate_data(self, X, y, ensure_all_finite=False, **options)

    def _queries(self, X: Any) -> Any:
        """scikit-learn's validation outlasts a search, so a plain array skips it."""
        is_plain = type(X) is np.ndarray and X.dtype in validation.NATIVE_DTYPES and X.size > 0
        if is_plain and X.shape[1:] == (self.n_features_in_,):
            return X
        return self._validated(X, reset=False)


def _as_table(X: Any) -> Any:
    """Named columns that scikit-learn may not know as such, as a table whose names it checks."""
    names = named_columns.feature_names(X)
    if names is None or hasattr(X, "iloc") or hasattr(X, "to_arrow"):
        return X
    import pyarrow as pa

    return pa.table(list(np.atleast_2d(validation.numbers(X, "X")).T), names)
