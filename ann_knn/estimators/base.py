"""What the estimators share: an index of the training rows, and scikit-learn's conventions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import csr_array, csr_matrix
from sklearn import exceptions, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from ann_knn.config import LEARNED, WITH_GAPS, resolve_k
from ann_knn.errors import AnnKnnError, InputError, InputTypeError
from ann_knn.index import Index
from ann_knn.support import images, named_columns, texts, threads, validation
from ann_knn.support.sparse import is_sparse
from ann_knn.support.types import Array, Json, PathLike, VectorsLike

if TYPE_CHECKING:
    from distributed import Client

RandomState = int | np.random.RandomState | None
LARGEST_SEED = 2**31 - 1
ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")
GRAPH_MODES = ("connectivity", "distance")
# What a file does not record by itself, for the estimators that have it.
NOTED = ("algorithm", "leaf_size", "metric", "mode", "n_jobs", "p", "radius")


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
    # An estimator that was pickled before it had these parameters finds them here.
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = 2
    metric_params: Json | None = None
    n_jobs: int | None = None

    @property
    def n_neighbors_(self) -> int:
        """The number that `n_neighbors` stands for."""
        return resolve_k(self.n_neighbors, self._index().n_voters)

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        return len(self._index())

    @property
    def effective_metric_(self) -> str:
        """The usual name of the metric, such as "euclidean" for "minkowski" with `p=2`."""
        return self._index().metric

    @property
    def effective_metric_params_(self) -> Json:
        """The parameters of that metric."""
        return self._index().metric_params

    def kneighbors(
        self,
        X: VectorsLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Array, Array] | Array:
        """Find the nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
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
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        k = self.n_neighbors_ if k == "auto" else resolve_k(k, index.n_voters)
        with self._threads():
            hits = index.search_voters(self._queries(X), k)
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
        validation.choice(mode, "mode", GRAPH_MODES)
        distances, positions = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, positions.size + 1, positions.shape[1])
        return self._graph(distances.ravel(), positions.ravel(), starts, mode)

    def novelty(self, X: VectorsLike) -> Array:
        """Return the mean distance to the two nearest training rows, of shape (n_queries,)."""
        with self._threads():
            return self._index().novelty(self._queries(X))

    def novelty_threshold(self, rate: float) -> float:
        """Return the novelty that this share of ordinary queries exceeds."""
        with self._threads():
            return self._index().novelty_threshold(rate)

    def save(self, path: PathLike) -> None:
        """Write a file that `load`, `Index.load` and the commands open. It holds no code."""
        index = self._index()
        index.set_notes({"estimator": type(self).__name__} | self._notes())
        index.save(path)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False, client: "Client | None" = None) -> Self:
        """Open a saved estimator or index. The options are those of `Index.load`."""
        index = Index.load(path, mmap, client)
        config, notes = index.config, index.schema.notes or {}
        estimator = cls(
            n_neighbors=config.k,
            metric=index.metric,
            metric_params=index.metric_params or None,
            kind="auto" if config.kind == "one-off" else config.kind,
            random_state=config.seed,
            recall=config.recall,
            standardize=index.standardizes,
            memory=config.memory,
        )
        estimator.index_ = index
        estimator.n_features_in_ = index.dimensions
        if index.schema.features is not None:
            estimator.feature_names_in_ = np.array(index.schema.features, object)
        is_own = notes.get("estimator") == cls.__name__
        estimator._restore(notes if is_own else {})
        return estimator

    def _notes(self) -> Json:
        """The plain data that `_restore` needs, beside the index."""
        params = self.get_params(deep=False)
        names = ["n_neighbors", *(name for name in NOTED if name in params)]
        noted = {name: np.asarray(params[name]).tolist() for name in names}
        given = (self.metric_params or {}).items()
        noted["metric_params"] = {name: np.asarray(value).tolist() for name, value in given} or None
        return {"params": noted}

    def _restore(self, notes: Json) -> None:
        self.set_params(**notes.get("params", {}))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.metric in (WITH_GAPS, LEARNED)
        return tags

    def _index(self) -> Index:
        if not hasattr(self, "index_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.index_

    def _graph(self, distances: Array, positions: Array, starts: Array, mode: str) -> csr_matrix:
        values = distances if mode == "distance" else np.ones(len(positions))
        sparse = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        return sparse((values, positions, starts), (len(starts) - 1, self.n_samples_fit_))

    def _threads(self) -> AbstractContextManager[None]:
        if self.n_jobs is None:
            return nullcontext()
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise InputError(f"n_jobs is {self.n_jobs!r}. Give a number of threads, -1 or None.")
        return threads.at_most(effective_n_jobs(int(self.n_jobs)))

    def _build(self, X: Array, k: int | str, **options: Any) -> None:
        names = getattr(self, "feature_names_in_", None)
        validation.whole_number(self.leaf_size, "leaf_size")
        with self._threads():
            self.index_ = Index.build(
                X,
                self.metric,
                self._kind(),
                k=k,
                recall=self.recall,
                seed=self._seed(),
                standardize=self.standardize,
                memory=self.memory,
                features=None if names is None else names.tolist(),
                metric_params=self._metric_params(),
                **options,
            )

    def _kind(self) -> str:
        """An estimator is mostly fitted for one job, which a long calibration would not repay."""
        if validation.choice(self.algorithm, "algorithm", ALGORITHMS) == "auto":
            return "one-off" if self.kind == "auto" else self.kind
        if self.kind not in ("auto", "exact"):
            raise InputError("algorithm and kind both choose the index. Leave one at 'auto'.")
        return "exact"

    def _metric_params(self) -> Any:
        if not (self.p is None or (isinstance(self.p, Real) and self.p > 0)):
            raise InputError(f"p is {self.p!r}. Give a number above 0, such as 2.")
        if not isinstance(self.metric_params, dict | None):
            return self.metric_params  # which the index refuses
        return {"p": self.p} | (self.metric_params or {})

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        with as_own_errors():
            return int(check_random_state(self.random_state).randint(LARGEST_SEED))

    def _validated(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        if options.get("reset", True):  # should this fit fail, the last must not half remain
            self.__dict__.pop("index_", None)
            takes_table = self.metric in ("auto", LEARNED) and not _is_plain(X)
        else:
            takes_table = self.index_.metric == LEARNED and not _is_plain(X)
            X = X if takes_table else named_columns.with_one_hot(X, self.index_.schema.features)
        if takes_table:
            return self._validated_table(X, y, **options)
        if column := named_columns.first_of_words(X):
            raise InputError(
                f"Column {column!r} holds words, which this metric cannot measure. "
                'Encode it, or use a classifier or a regressor with metric="auto".'
            )
        with as_own_errors():
            X = X if is_sparse(X) else validation.unwrap(_as_table(X), "X")
            y = y.toarray() if is_sparse(y) else y
            return validate_data(
                self, X, y, accept_sparse="csr", ensure_all_finite=False, **options
            )

    def _validated_table(self, X: Any, y: Any, reset: bool = True, **options: Any) -> Any:
        """The index reads a table as it comes, and finds its columns by their names."""
        with as_own_errors():
            if reset:
                validate_data(self, _as_table(X), y, skip_check_array=True)
            if isinstance(y, str):
                return X
            return X, validate_data(clone(self), y=y, **options)

    def _queries(self, X: Any) -> Any:
        """scikit-learn's validation outlasts a search, so a plain array skips it."""
        is_plain = type(X) is np.ndarray and X.dtype in validation.NATIVE_DTYPES and X.size > 0
        if X is None or (is_plain and X.shape[1:] == (self.n_features_in_,)):
            return X
        if self._index().schema.text_model and (texts.is_text(X) or images.are_images(X)):
            return X
        return self._validated(X, reset=False)


def _is_plain(X: Any) -> bool:
    """Whether the rows can hold nothing but numbers."""
    return is_sparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind not in "OUV")


def _as_table(X: Any) -> Any:
    """Named columns that scikit-learn may not know as such, as a table whose names it checks."""
    names = named_columns.feature_names(X)
    if names is None or hasattr(X, "iloc") or hasattr(X, "to_arrow"):
        return X
    import pyarrow as pa

    return pa.table(list(np.atleast_2d(validation.numbers(X, "X")).T), names)
