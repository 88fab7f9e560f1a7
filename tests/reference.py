"""Independent answers, and data to ask about."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ann_knn import kernel
from ann_knn.kinds.registry import KINDS

AVAILABLE = [name for name, kind in KINDS.items() if not kind.why_unavailable]
EXACT = [name for name in AVAILABLE if not KINDS[name].approximates]
APPROXIMATE = [name for name in AVAILABLE if KINDS[name].approximates]
PAIRS = [(name, metric) for name in AVAILABLE for metric in KINDS[name].metrics]


def long_case(kind, *others):
    """For long tests of what all kinds share. `pytest -m slow` runs the two slowest kinds."""
    return pytest.param(kind, *others, marks=[pytest.mark.slow] if kind in ("hnsw", "lsh") else [])


APPROXIMATE_CASES = list(map(long_case, APPROXIMATE))

needs_kernel = pytest.mark.skipif(not kernel.native, reason="installed without the kernel")


def all_distances(X, Q, metric):
    """Every distance, in float64, by SciPy."""
    X, Q = np.asarray(X, float), np.asarray(Q, float)
    if metric == "dot":
        return -Q @ X.T
    if metric == "cosine":
        return np.nan_to_num(cdist(Q, X, "cosine"), nan=1.0)
    return cdist(Q, X, {"manhattan": "cityblock"}.get(metric, metric))


def check_hits(hits, X, Q, metric, least_recall=1.0):
    """Real, distinct rows with true distances, in order, and enough of the true neighbours."""
    truth = all_distances(X, Q, metric)
    noise = {"cosine": 1e-13, "dot": 1e-13 * np.abs(truth).max()}.get(metric, 0)
    ids, distances = hits.ids, hits.distances
    assert ids.min() >= 0
    assert (np.diff(np.sort(ids), axis=1) > 0).all()
    actual = np.take_along_axis(truth, ids, 1)
    np.testing.assert_allclose(distances, actual, rtol=1e-9, atol=noise)
    steps = np.diff(distances, axis=1)
    assert ((steps > 0) | ((steps == 0) & (np.diff(ids, axis=1) > 0))).all()
    kth = np.sort(truth)[:, ids.shape[1] - 1, None]
    recall = (actual <= kth + 1e-12 * np.abs(kth) + noise).mean()
    assert recall >= least_recall
    return recall


def clustered(rows, dimensions, queries=300, seed=0):
    """Overlapping classes near a low-dimensional subspace, as real data is: X, y, Q, y of Q."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 6, rows + queries)
    latent = 0.8 * rng.normal(size=(6, 10))[y] + rng.normal(size=(len(y), 10))
    X = latent @ rng.normal(size=(10, dimensions)) + 0.3 * rng.normal(size=(len(y), dimensions))
    X = X.astype(np.float32)
    return X[:rows], y[:rows], X[rows:], y[rows:]
