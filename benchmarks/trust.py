"""How well novelty finds unknown classes, and the audit wrong labels."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ann_knn import Index, KNNClassifier, audit
from benchmarks import datasets


def flagged_rows(X, y):
    return [finding.id for finding in audit(Index.build(X, labels=y)).labels]


def run():
    data = datasets.load("banking77")
    classes, y = np.unique(data.y, return_inverse=True)
    y_test, results = (
        np.searchsorted(classes, data.y_test),
        {"auroc": [], "abstained": [], "audit": [], "found": []},
    )
    for first in range(7):
        known, new = y % 7 != first, y_test % 7 == first
        model = KNNClassifier(metric="cosine").fit(data.X[known], y[known])
        novelty = model.novelty(data.X_test)
        results["auroc"].append(roc_auc_score(new, novelty))
        results["abstained"].append((novelty[~new] > model.novelty_threshold(0.1)).mean())
    for seed in range(5):
        rng, noisy = np.random.default_rng(seed), y.copy()
        changed = rng.choice(len(y), len(y) // 20, replace=False)
        noisy[changed] = (y[changed] + rng.integers(1, len(classes), len(changed))) % len(classes)
        flagged = flagged_rows(data.X, noisy)
        results["audit"].append(np.isin(flagged[: len(changed)], changed).mean())
        results["found"].append(np.isin(changed, flagged).mean())
    flagged = flagged_rows(data.X, y)
    kept = np.delete(np.arange(len(y)), flagged)
    results["flagged"] = len(flagged)
    for weights in ("uniform", "calibrated"):
        model = KNNClassifier(metric="cosine", weights=weights, kind="exact")
        scores = [model.fit(data.X[r], y[r]).score(data.X_test, y_test) for r in (..., kept)]
        results[weights] = scores
    return results
