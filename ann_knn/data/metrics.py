"""What a distance means. The kernel computes the same distances, faster."""

from collections.abc import Mapping
from math import inf

import numpy as np

from ann_knn.errors import InputError
from ann_knn.support import validation
from ann_knn.support.types import Array, Json

METRICS = ("cosine", "euclidean", "manhattan", "dot")
PARALLEL = 1e-15  # a cosine distance under this is that of parallel rows, but for rounding
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "p": "minkowski",
    "infinity": "chebyshev",
}
MINKOWSKI = {1: "manhattan", 2: "euclidean", inf: "chebyshev"}  # by the power p


def resolve(metric: object, params: object) -> tuple[str, Json]:
    """Return the usual name of a metric of ours or of scikit-learn's, and its plain parameters."""
    if not isinstance(metric, str) or metric in ("precomputed", "pyfunc"):
        raise InputError(
            "An index measures its own distances, by a metric's name. For precomputed distances "
            "or a function, use scikit-learn's estimators."
        )
    if not (params is None or isinstance(params, Mapping)):
        raise InputError(f"metric_params is {params!r}. Give a dict, or None.")
    given = {name: value for name, value in (params or {}).items() if value is not None}
    plain = {name: np.asarray(value).tolist() for name, value in given.items()}
    name = ALIASES.get(metric, metric)
    if name == "minkowski" and set(plain) <= {"p"} and np.ndim(plain.get("p", 2)) == 0:
        name = MINKOWSKI.get(plain.get("p", 2), name)
    if name != "minkowski":
        plain.pop("p", None)
    if name not in METRICS:
        validation.choice(name, "metric", [*METRICS, *_of_scikit_learn()])
    elif plain:
        raise InputError(f"The metric {name} has no parameter {next(iter(plain))!r}. Leave it out.")
    return name, plain


def _of_scikit_learn() -> list[str]:
    from sklearn.neighbors import VALID_METRICS  # slow to import

    names = {name for some in VALID_METRICS.values() for name in some}
    return sorted(names - {*METRICS, *ALIASES, "precomputed", "pyfunc"})


def squared_norms(X: Array) -> Array:
    """Return the squared length of each vector along the last axis, in float64."""
    return np.asarray(np.einsum("...i,...i->...", X, X, dtype=np.float64))


def normalize(X: Array) -> Array:
    """Return rows of length one, in float64. Zero rows stay zero."""
    X = X.astype(np.float64)
    norms = np.sqrt(squared_norms(X))
    X *= (1 / np.where(norms > 0, norms, 1))[:, None]
    return X


def distances(metric: str, queries: Array, candidates: Array) -> Array:
    """Return float64 distances from (n, d) queries to each one's own (n, c, d) candidates."""
    queries = queries.astype(np.float64)[:, None, :]
    candidates = candidates.astype(np.float64)
    if metric == "euclidean":
        return np.asarray(np.sqrt(squared_norms(candidates - queries)))
    if metric == "manhattan":
        return np.asarray(np.abs(candidates - queries).sum(axis=2))
    dots = np.einsum("...i,...i->...", candidates, queries)
    if metric == "dot":
        return np.asarray(0.0 - dots)  # never -0.0
    norms = np.sqrt(squared_norms(candidates)) * np.sqrt(squared_norms(queries))
    cosine = 1 - dots / np.where(norms > 0, norms, 1)
    return np.where(cosine < PARALLEL, 0.0, cosine)
