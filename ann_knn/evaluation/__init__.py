"""What approximation costs in accuracy and gains in speed, as plain data."""

from ann_knn.evaluation.compare import evaluate, evaluate_index
from ann_knn.evaluation.report import Report, Result

__all__ = ["Report", "Result", "evaluate", "evaluate_index"]
