"""How well novelty finds unknown classes, and the audit wrong labels."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ann_knn import Index, KNNClassifier, audit
from benchmarks import datasets


def run():
    data = datasets.load("banking77")
    classes, y = np.unique(data.y, return_inverse=True)
    y_test, results = (
        np.searchsorted(classes, data.y_test),
        {"auroc": [], "abstained": [], "audit": []},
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
        top = audit(Index.build(data.X, labels=noisy)).labels[: len(changed)]
        results["audit"].append(np.isin([finding.id for finding in top], changed).mean())
    return results
