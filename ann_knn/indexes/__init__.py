"""The kinds of index. To add one, write its file and list it here."""

import faiss

from ann_knn import checks
from ann_knn.errors import InputError
from ann_knn.indexes.base import Kind
from ann_knn.indexes.flat import Flat
from ann_knn.indexes.hnsw import Hnsw
from ann_knn.indexes.int8 import Int8
from ann_knn.indexes.ivf import Ivf
from ann_knn.indexes.ivfpq import IvfPq
from ann_knn.indexes.lsh import Lsh
from ann_knn.indexes.pq import Pq
from ann_knn.indexes.pruned import Pruned
from ann_knn.indexes.tree import Tree

KINDS: dict[str, type[Kind]] = {
    kind.name: kind for kind in (Flat, Tree, Pruned, Ivf, Pq, IvfPq, Hnsw, Lsh, Int8)
}
FAISS_VERSION: str = faiss.__version__
RULES = ("auto", "exact")  # names that stand for whichever kind suits the data


def check(name: str, metric: str, compact: bool = False) -> None:
    """Refuse a kind that cannot do what is asked, before any work is done."""
    checks.choice(name, "kind", [*RULES, *KINDS])
    if compact and name != "auto" and not (name in KINDS and KINDS[name].compacts):
        able = " or ".join(name for name, kind in KINDS.items() if kind.compacts)
        raise InputError(f"Kind {name} cannot be compact. Use {able}.")
    if compact and metric not in IvfPq.metrics:
        raise InputError(f"A compact index does not support metric {metric}. Use euclidean.")
    if name in RULES:
        return
    if metric not in KINDS[name].metrics:
        able = ", ".join(name for name, kind in KINDS.items() if metric in kind.metrics)
        raise InputError(f"Kind {name} does not support metric {metric}. Use one of {able}.")
    if reason := KINDS[name].unavailable:
        raise InputError(f"Kind {name} is not available: {reason}")
