"""How far probabilities and sets of labels can be trusted, on each set's own test rows."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import log_loss

from ann_knn import Index, VoteOptions
from benchmarks import datasets

COVERAGES = (0.8, 0.9, 0.95, 0.99)
BINS = 15


def calibration_error(confidence, is_right):
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def measure(name, data, weights):
    options = {"labels": data.y, "k": 5, "vote": VoteOptions(weights)}
    index = Index.build(data.X, data.metric, **options)
    found = index.predict(data.X_test, probabilities=True)
    exact = Index.build(data.X, data.metric, "exact", **options).predict(data.X_test)
    is_right = found.labels == data.y_test
    is_true = found.classes == data.y_test[:, None]
    sets = [index.predict(data.X_test, coverage=coverage).sets for coverage in COVERAGES]
    return {
        "name": name,
        "weights": weights,
        "accuracy": is_right.mean(),
        "agreement": (found.labels == exact.labels).mean(),
        "log_loss": log_loss(data.y_test, found.probabilities, labels=found.classes),
        "calibration_error": calibration_error(found.confidence, is_right),
        "coverage": [each[is_true].mean() for each in sets],
    }


def run():
    results = []
    for name in ("banking77", "mnist", "wordnet"):
        data = datasets.load(name)
        results += [measure(name, data, weights) for weights in ("uniform", "calibrated")]
    data = datasets.load("banking77")
    tripled = replace(data, X=np.tile(data.X, (3, 1)), y=np.tile(data.y, 3))
    return [*results, measure("Banking77, each row three times", tripled, "calibrated")]
