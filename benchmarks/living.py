"""An index that changes, is filtered, abstains and is audited."""

from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from ann_knn import Index, KNNClassifier, audit
from benchmarks import datasets, truth
from benchmarks.timing import race, timed

SHARES = (1, 0.5, 0.05, 0.001)


def changing():
    """Five classes, then the other five, then a third removed; and filters on what is left."""
    data, rng = datasets.load("fashion-mnist"), np.random.default_rng(0)
    Q, ids, old = data.X_test[:2000], np.arange(len(data.X)), data.y < 5
    lot = np.searchsorted(SHARES[::-1], rng.random(len(ids)))  # 0 for the rarest
    index = Index.build(data.X[old], "euclidean", ids=ids[old], metadata={"lot": lot[old]})
    index.add(data.X[~old], ids[~old], metadata={"lot": lot[~old]})
    index.remove(rng.choice(ids, len(ids) // 3, replace=False))
    live = np.sort(index.ids())
    flat, results = Index.build(data.X[live], "euclidean", "flat"), []
    for place, share in enumerate(SHARES):
        where = {"lot": range(len(SHARES) - place)} if place else None
        kept = np.sort(index.ids(where))
        hits, first = timed(partial(index.search, Q, where=where))
        ours, theirs = race([partial(index.search, Q, where=where), partial(flat.search, Q)], 2)
        recall = truth.recall(data.X, Q, truth.kth_distances(data.X[kept], Q, 10), hits.ids)
        results.append(
            {"share": share, "recall": recall, "speed": theirs / ours, "first": theirs / first}
        )
    return results


def adding():
    """One row at a time, for long enough to include a recalibration."""
    X = datasets.load("wordnet").X
    index, build = timed(partial(Index.build, X[:100_000]))
    seconds = timed(lambda: [index.add(row) for row in X[100_000:]])[1]
    return {"rows": len(X) - 100_000, "build": build, "add": seconds / (len(X) - 100_000)}


def trusting():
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


def run():
    results = {"changing": changing(), "adding": adding(), **trusting()}
    print(results, flush=True)
    return results
