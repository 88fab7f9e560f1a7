"""How far a vote's confidence can be trusted, on test rows."""

import numpy as np

from ann_knn.evaluation.report import AtConfidence, Confidence, ConfidenceBin
from ann_knn.support.types import Array

BINS = 15  # of equal width, as is usual for the expected calibration error
MIN_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn's log-loss
CURVE_POINTS = 50


def measure_confidence(confidence: Array, is_right: Array, true_shares: Array) -> Confidence:
    """Score each winner's share, and the share that the true class got."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    reliability = [
        ConfidenceBin(
            float(confidence[bins == place].mean()),
            float(is_right[bins == place].mean()),
            int(np.count_nonzero(bins == place)),
        )
        for place in np.unique(bins)
    ]
    gaps = [each.rows * abs(each.confidence - each.accuracy) for each in reliability]
    limits = np.quantile(confidence, np.arange(CURVE_POINTS) / CURVE_POINTS, method="lower")
    curve = [
        AtConfidence(
            float(limit),
            float(np.mean(confidence >= limit)),
            float(is_right[confidence >= limit].mean()),
        )
        for limit in np.unique(limits)
    ]
    log_loss = -np.log(np.maximum(true_shares, MIN_PROBABILITY)).mean()
    return Confidence(float(log_loss), sum(gaps) / len(confidence), reliability, curve)
