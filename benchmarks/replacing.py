"""Fitting and predicting once, with the defaults, beside scikit-learn."""

import tracemalloc
from functools import partial

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import KNNClassifier
from benchmarks import datasets
from benchmarks.timing import race

SIZES = {
    "wordnet": (1_000, 2_000, 5_000, 20_000, 50_000, 75_000, 100_000),
    "mnist": (1_000, 2_000, 5_000, 20_000, 50_000),
    "magic04": (1_000, 2_000, 5_000),
    "skin": (1_000, 2_000, 5_000, 20_000, 50_000, 100_000),
}
SLOW_CELLS = 10_000_000  # from this size, one round is long enough to even out


def job(model, X, y, Q):
    return model.fit(X, y).predict(Q)


def one_off():
    results = []
    for name, sizes in SIZES.items():
        data = datasets.load(name)
        X, y = np.vstack([data.X, data.X_test]), np.append(data.y, data.y_test)
        order = np.random.default_rng(0).permutation(len(X))
        for size in sizes:
            rows, asked = order[:size], order[-(size // 4) :]
            models = KNNClassifier(), KNeighborsClassifier()
            jobs = [partial(job, model, X[rows], y[rows], X[asked]) for model in models]
            ours, theirs = race(jobs, rounds=1 if size * X.shape[1] > SLOW_CELLS else 2)
            kind = models[0].index_.kind
            results.append(
                {"name": name, "rows": size, "kind": kind, "ours": ours, "theirs": theirs}
            )
    return results


def sparse():
    (y, texts), (_, asked) = map(datasets.banking77_texts, ("train", "test"))
    vectorizers = {
        "TF-IDF bigrams": TfidfVectorizer(ngram_range=(1, 2)),
        "hashed": HashingVectorizer(),
    }
    results = []
    for name, vectorizer in vectorizers.items():
        X, Q = vectorizer.fit_transform(texts), vectorizer.transform(asked)
        for metric in ("cosine", "euclidean"):
            models = KNNClassifier(metric=metric), KNeighborsClassifier(metric=metric)
            jobs = [partial(job, model, X, y, Q) for model in models]
            ours, theirs = race(jobs)
            tracemalloc.start()
            jobs[0]()
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
            entry = {"name": name, "metric": metric, "ours": ours, "theirs": theirs}
            results.append(entry | {"matrix": size, "peak": peak})
    return results
