"""Whether the promise holds for foreign queries, for rows in groups, and within each class.

No index here is told anything of its queries. A figure is the worst over the seeds.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ann_knn import Index, KNNClassifier, VoteOptions
from ann_knn.calibration.bounds import recalls
from benchmarks import datasets
from benchmarks.timing import race, timed

SEEDS = range(3)
TARGETS = (0.99, 0.95)
KINDS = {"int8": SEEDS, "ivf": SEEDS[:1]}  # `ivf` is slow to calibrate
QUERIES = 2000
MIN_PER_CLASS = 100  # test rows, for its agreement to count
GROUPED_ROWS = 30_000
SHIRT = 6


class Case(NamedTuple):
    """Labelled rows, and named sets of queries. The labels of the ordinary ones may be known."""

    metric: str
    X: np.ndarray
    y: np.ndarray
    queries: dict[str, np.ndarray]
    ordinary_labels: np.ndarray | None = None


def definitions():
    data = datasets.load("wordnet")
    queries = {
        "ordinary": data.X_test,
        "headwords": datasets.wordnet_lemmas()[:QUERIES],
        "Banking77": datasets.load("banking77").X_test[:QUERIES],
    }
    return Case(data.metric, data.X, data.y, queries, data.y_test)


def images():
    data = datasets.load("fashion-mnist")
    clean = data.X_test[:QUERIES]
    noise = np.random.default_rng(0).normal(0, 64, clean.shape)
    blanked = clean.copy()
    blanked[:, clean.shape[1] // 2 :] = 0
    queries = {
        "ordinary": data.X_test,
        "MNIST": datasets.load("mnist").X_test[:QUERIES],
        "noisy": np.clip(clean + noise, 0, 255).round().astype("f4"),
        "half blanked": blanked,
    }
    return Case(data.metric, data.X, data.y, queries, data.y_test)


def groups(size):
    """Near copies of some definitions. The queries are other definitions."""
    data = datasets.load("wordnet")
    originals = np.repeat(np.arange(GROUPED_ROWS // size), size)
    noise = np.random.default_rng(0).normal(0, 0.01, (len(originals), data.X.shape[1]))
    X = (data.X[originals] + noise).astype("f4")
    return Case(data.metric, X, data.y[originals], {"new groups": data.X_test[:QUERIES]})


def tokens():
    data = datasets.load("wordnet-tokens")
    queries = {
        "headwords": datasets.wordnet_lemmas(),
        "Banking77": datasets.load("banking77").X_test,
    }
    return Case(data.metric, data.X, data.y, queries)


def many_groups(noise):
    """Half a million rows in groups of 50, which are near copies or, with no noise, equal."""
    data = datasets.load("wordnet")
    X = np.repeat(data.X[:10_000], 50, axis=0)
    X += noise * np.random.default_rng(0).standard_normal(X.shape, np.float32)
    return Case(data.metric, X, np.repeat(data.y[:10_000], 50), {"new groups": data.X_test})


def varied_norms():
    data = datasets.load("wordnet")
    X = data.X[:GROUPED_ROWS] * np.random.default_rng(0).lognormal(0, 0.3, (GROUPED_ROWS, 1))
    queries = {"ordinary": data.X_test[:QUERIES], "headwords": datasets.wordnet_lemmas()[:QUERIES]}
    return Case("dot", X.astype("f4"), data.y[:GROUPED_ROWS], queries)


def rare_shirts(one_in):
    """Shirts against the rest, with only some of the shirts indexed."""
    data = datasets.load("fashion-mnist")
    others, shirts = np.flatnonzero(data.y != SHIRT), np.flatnonzero(data.y == SHIRT)
    rows = np.sort(np.append(others, shirts[: len(others) // (one_in - 1)]))
    queries = {"ordinary": data.X_test}
    return Case(data.metric, data.X[rows], data.y[rows] == SHIRT, queries, data.y_test == SHIRT)


CASES = {
    "WordNet": definitions,
    "Fashion-MNIST": images,
    **{f"groups of {size}": partial(groups, size) for size in (3, 10, 100)},
    "`dot`, varied norms": varied_norms,
}
RARE_CASES = {f"shirts, 1 in {one_in:,}": partial(rare_shirts, one_in) for one_in in (100, 1000)}


LARGE_CASES = {
    "1M tokens": tokens,
    "500,000 in groups of 50": partial(many_groups, 0.01),
    "500,000, each 50 times": partial(many_groups, 0),
}


def run_large():
    """With the defaults and one seed, on sets that are large enough for a graph."""
    results = []
    for name, make in LARGE_CASES.items():
        case = make()
        index = Index.build(case.X, case.metric)
        for queries, Q in case.queries.items():
            ours, exact = (partial(index.search, Q[:1000], exact=each) for each in (False, True))
            (found, our_seconds), (true, exact_seconds) = timed(ours), timed(exact)
            recall = float(recalls(true.distances, found.distances).mean())
            entry = {"rows": name, "queries": queries, "int8 0.99": recall}
            results.append(entry | {"speed": exact_seconds / our_seconds})
            print(results[-1], index.info()["settings"], flush=True)
    return results


def run():
    results = []
    for name, make in (CASES | RARE_CASES).items():
        case = make()
        entries = {queries: {"rows": name, "queries": queries} for queries in case.queries}
        if name in CASES:
            measure_recall(case, entries)
        measure_agreement(case, entries)
        print(*entries.values(), sep="\n", flush=True)
        results += entries.values()
    return results


def keep_worst(entry, key, value):
    entry[key] = min(entry.get(key, np.inf), float(value))


def measure_recall(case, entries):
    exact = Index.build(case.X, case.metric, "exact")
    queries = {name: Q[:QUERIES] for name, Q in case.queries.items()}
    truths = {name: exact.search(Q).distances for name, Q in queries.items()}
    for kind, seeds in KINDS.items():
        for target in TARGETS:
            for seed in seeds:
                index = Index.build(case.X, case.metric, kind, recall=target, seed=seed)
                for name, Q in queries.items():
                    found = index.search(Q).distances
                    recall = recalls(truths[name], found).mean()
                    keep_worst(entries[name], f"{kind} {target}", recall)
                    if (kind, target) == ("int8", TARGETS[0]):
                        searches = [partial(each.search, Q[:500]) for each in (index, exact)]
                        ours, theirs = race(searches, rounds=2)
                        keep_worst(entries[name], "speed", theirs / ours)


def measure_agreement(case, entries):
    exact = KNNClassifier(metric=case.metric, kind="exact").fit(case.X, case.y)
    truths = {name: exact.predict(Q) for name, Q in case.queries.items()}
    for seed in SEEDS:
        index = Index.build(case.X, case.metric, labels=case.y, k=5, seed=seed, vote=VoteOptions())
        for name, Q in case.queries.items():
            agrees = index.predict(Q).labels == truths[name]
            keep_worst(entries[name], "agreement", agrees.mean())
            if name == "ordinary" and case.ordinary_labels is not None:
                labels, counts = np.unique(case.ordinary_labels, return_counts=True)
                for label in labels[counts >= MIN_PER_CLASS]:
                    keep_worst(entries[name], "class", agrees[case.ordinary_labels == label].mean())
