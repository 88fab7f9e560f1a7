"""How well each mode of search finds the rows that people judged relevant."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ann_knn.config import MODES
from ann_knn.documents import SOURCE
from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.support import texts
from ann_knn.support.types import Json

TOP, DEPTH = 10, 100


class Relevance(NamedTuple):
    """What `evaluate_relevance` found.

    Attributes
    ----------
    modes : dict
        For each mode, the mean "ndcg@10", "recall@100" and "mrr@10".
    queries : int
        Those that have a relevant row. The others do not count.
    missing : int
        The relevant ids that the index lacks. They count as not found.

    Examples
    --------
    >>> from ann_knn import Index, evaluate_relevance
    >>> index = Index.build([[1, 0], [0, 1]], ids=["a", "b"], metadata={"text": ["card", "loan"]})
    >>> evaluate_relevance(index, {"q": "loans"}, {"q": {"b": 1}}).modes["keyword"]["mrr@10"]
    1.0
    """

    modes: dict[str, dict[str, float]]
    queries: int
    missing: int

    def to_dict(self) -> Json:
        """Return it as `--json` prints it."""
        return self._asdict()


def evaluate_relevance(
    index: Index, queries: Mapping[Any, str], judgements: Mapping[Any, Mapping[Any, float]]
) -> Relevance:
    """Score each mode that the index has, as trec_eval does.

    Parameters
    ----------
    index : Index
    queries : mapping
        From a query's id to its text.
    judgements : mapping
        From a query's id to the grades of rows' ids, or of their sources. Above 0 is relevant.
    """
    relevant = {
        str(query): {str(id_): grade for id_, grade in grades.items() if grade > 0}
        for query, grades in judgements.items()
    }
    asked = {str(query): text for query, text in queries.items() if relevant.get(str(query))}
    if not asked:
        raise InputError(
            "No query has a relevant row. Check that both sides have the same query ids."
        )
    judged = {id_ for query in asked for id_ in relevant[query]}
    group_by, known = None, set(map(str, index.ids().tolist()))
    if not judged & known and SOURCE in index.schema.metadata:
        columns = index.snapshot.columns
        group_by = SOURCE
        known = set(map(str, columns.metadata[SOURCE].values_at(columns.live_rows()).tolist()))
    if not judged & known:
        raise InputError(
            f"No judged id, such as {min(judged)!r}, is in the index. Build it with those ids."
        )

    has_words, has_model = (
        texts.COLUMN in index.schema.metadata,
        index.schema.text_model is not None,
    )
    usable = {"vector": has_model, "keyword": has_words, "hybrid": has_model and has_words}
    if not any(usable.values()):
        raise InputError("This index has neither texts nor a text model. Build it with a model.")
    words, modes = list(asked.values()), {}
    vectors = index.embed(words, as_queries=True) if has_model else words
    for mode in filter(usable.__getitem__, MODES):
        hits = index.search(
            vectors, DEPTH, mode=mode, group_by=group_by, text=words if has_model else None
        )
        found = (hits.metadata[SOURCE] if group_by else hits.ids).tolist()
        scores = [_scores(ids, relevant[query]) for query, ids in zip(asked, found, strict=True)]
        names = f"ndcg@{TOP}", f"recall@{DEPTH}", f"mrr@{TOP}"
        modes[mode] = dict(zip(names, np.mean(scores, axis=0).tolist(), strict=True))
    return Relevance(modes, len(asked), len(judged - known))


def _scores(found: Sequence[Any], grades: dict[str, float]) -> tuple[float, float, float]:
    gains = np.array([grades.get(str(id_), 0) for id_ in found if id_ is not None], float)
    best, discounts = np.sort(list(grades.values()))[::-1][:TOP], 1 / np.log2(2 + np.arange(TOP))
    ndcg = gains[:TOP] @ discounts[: len(gains)] / (best @ discounts[: len(best)])
    ranks = 1 + np.flatnonzero(gains)
    return ndcg, len(ranks) / len(grades), 1 / ranks[0] if len(ranks) and ranks[0] <= TOP else 0
