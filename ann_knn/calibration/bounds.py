"""Recall, and how sure a sample makes us of a mean."""

import numpy as np

from ann_knn.support.types import Array

CONFIDENCE = 0.95
TIE = 1e-12  # distances that differ by this share differ only by rounding


def recalls(true_distances: Array, found_distances: Array) -> Array:
    """Return each query's share of its true neighbours. A row tied with the k-th counts as true."""
    kth = true_distances[:, -1:]
    return np.asarray((found_distances <= kth + TIE * np.abs(kth)).mean(axis=1))


def lower_bound(scores: Array, confidence: float = CONFIDENCE) -> float:
    """Return a one-sided lower bound on the mean of the population of `scores`, each in [0, 1].

    One worst case is added, since a sample with no failures does not prove that there are none.
    The beta distribution with the Bayesian bootstrap's mean and variance then gives the bound,
    which for scores of 0 and 1 is the Clopper-Pearson bound.
    """
    from scipy.special import betaincinv  # slow to import, and only a build needs it

    sample = np.append(scores.astype(np.float64), 0)
    mean = sample.mean()
    variance = sample.var() / (len(sample) + 1)
    if variance == 0:
        return 0.0
    weight = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * weight, (1 - mean) * weight, 1 - confidence))


def confidence_interval(scores: Array) -> list[float]:
    """Return a two-sided 95% interval for the mean."""
    one_sided = (1 + CONFIDENCE) / 2
    return [lower_bound(scores, one_sided), 1 - lower_bound(1.0 - scores, one_sided)]
