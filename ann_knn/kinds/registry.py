"""The kinds by name. To add one, write its class and list it here."""

from ann_knn.errors import InputError
from ann_knn.kinds.base import Kind
from ann_knn.kinds.exact.flat import Flat
from ann_knn.kinds.exact.tree import Tree
from ann_knn.kinds.faiss.hnsw import Hnsw
from ann_knn.kinds.faiss.ivf import Ivf
from ann_knn.kinds.faiss.ivfpq import IvfPq
from ann_knn.kinds.faiss.lsh import Lsh
from ann_knn.kinds.faiss.pq import Pq
from ann_knn.kinds.int8.index import Int8
from ann_knn.kinds.int8.pruned import Pruned
from ann_knn.support import validation

KINDS: dict[str, type[Kind]] = {
    kind.name: kind for kind in (Flat, Tree, Pruned, Ivf, Pq, IvfPq, Hnsw, Lsh, Int8)
}
RULES = ("auto", "exact", "one-off")  # names that stand for whichever kind suits the data


def may_scan(name: str) -> bool:
    """Say whether asking for this kind allows a plain scan of the rows."""
    return name in (*RULES, Flat.name)


def check_kind(name: str, metric: str, compact: bool = False) -> None:
    """Refuse a kind that cannot do what is asked, before any work is done."""
    validation.choice(name, "kind", [*RULES, *KINDS])
    if compact:
        _check_compact(name, metric)
    if may_scan(name):
        return
    if metric not in KINDS[name].metrics:
        able = ", ".join(n for n, kind in KINDS.items() if metric in kind.metrics or may_scan(n))
        raise InputError(f"Kind {name} does not support metric {metric}. Use one of {able}.")
    if reason := KINDS[name].why_unavailable:
        raise InputError(f"Kind {name} is not available: {reason}")


def _check_compact(name: str, metric: str) -> None:
    able = [other for other, kind in KINDS.items() if kind.can_be_compact]
    if name not in ("auto", *able):
        raise InputError(f"Kind {name} cannot be compact. Use {' or '.join(able)}.")
    if metric not in IvfPq.metrics:
        raise InputError(f"A compact index does not support metric {metric}. Use euclidean.")
