"""Approximate nearest-neighbour search and k-NN classification, with a measured promise."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ann_knn.errors import AnnKnnError

if TYPE_CHECKING:
    from ann_knn.classifier import KNNClassifier
    from ann_knn.evaluation import Report, evaluate
    from ann_knn.index import Hits, Index, Records

__version__ = "0.1.0"
__all__ = ["AnnKnnError", "Hits", "Index", "KNNClassifier", "Records", "Report", "evaluate"]

_HOMES = {
    "Hits": "index",
    "Index": "index",
    "Records": "index",
    "KNNClassifier": "classifier",
    "Report": "evaluation",
    "evaluate": "evaluation",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `ann-knn --help` does not wait for Faiss and scikit-learn.
    if name not in _HOMES:
        raise AttributeError(f"module 'ann_knn' has no attribute {name!r}")
    return getattr(import_module(f"ann_knn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
