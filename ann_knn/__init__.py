"""Approximate nearest-neighbour search and k-NN classification, with a measured promise."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ann_knn.errors import AnnKnnError

if TYPE_CHECKING:
    from ann_knn.config import VoteOptions
    from ann_knn.estimators.classifier import Explanation, KNNClassifier
    from ann_knn.estimators.regressor import KNNRegressor
    from ann_knn.estimators.transformer import KNNTransformer
    from ann_knn.estimators.unsupervised import NearestNeighbors
    from ann_knn.evaluation.auditing import Audit, audit
    from ann_knn.evaluation.comparison import evaluate
    from ann_knn.evaluation.relevance import evaluate_relevance
    from ann_knn.evaluation.report import Report
    from ann_knn.index import Index
    from ann_knn.results import Hits, Predictions, RadiusHits, Records

__version__ = "0.3.0"
__all__ = [
    "AnnKnnError",
    "Audit",
    "Explanation",
    "Hits",
    "Index",
    "KNNClassifier",
    "KNNRegressor",
    "KNNTransformer",
    "NearestNeighbors",
    "Predictions",
    "RadiusHits",
    "Records",
    "Report",
    "VoteOptions",
    "audit",
    "evaluate",
    "evaluate_relevance",
]

_MODULES = {
    "Audit": "evaluation.auditing",
    "Explanation": "estimators.classifier",
    "Hits": "results",
    "Index": "index",
    "KNNClassifier": "estimators.classifier",
    "KNNRegressor": "estimators.regressor",
    "KNNTransformer": "estimators.transformer",
    "NearestNeighbors": "estimators.unsupervised",
    "Predictions": "results",
    "RadiusHits": "results",
    "Records": "results",
    "Report": "evaluation.report",
    "VoteOptions": "config",
    "audit": "evaluation.auditing",
    "evaluate": "evaluation.comparison",
    "evaluate_relevance": "evaluation.relevance",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `ann-knn --help` does not wait for Faiss and scikit-learn.
    if name not in _MODULES:
        raise AttributeError(f"module 'ann_knn' has no attribute {name!r}")
    return getattr(import_module(f"ann_knn.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
