"""Searches that build on the plain one: by keywords, fused with those, or one row a group."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.state import State
from ann_knn.config import MODES
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.vectors import FullVectors
from ann_knn.errors import InputError, Option
from ann_knn.results import Hits, ScoredHits
from ann_knn.search.segments import Selection
from ann_knn.support import texts as text_values
from ann_knn.support import validation
from ann_knn.support.batching import chunks
from ann_knn.support.types import Array

FUSED = 100  # of the best rows of each search
RANK_OFFSET = 60  # of reciprocal rank fusion (Cormack et al., 2009)
FIRST_DEPTH, DEEPENING = 4, 4  # times k, and times the depth before, in a search for groups
# The last rows of a search are the likeliest to be missed, so the groups must lie in this part.
TRUSTED_SHARE = 1 / 2


class Ranking(NamedTuple):
    """One query's rows, the best first. A distance that was not measured is NaN."""

    rows: Array
    scores: Array
    distances: Array

    def at(self, places: Array | slice) -> "Ranking":
        """Keep some of the rows."""
        return Ranking(self.rows[places], self.scores[places], self.distances[places])


Ranker = Callable[[Array, int], list[Ranking]]  # for some of the queries, to some depth


def _mode_for(engine: QueryEngine, mode: object, is_text: bool, has_words: bool) -> str:
    """A user's mode, or the index's own. Vectors alone can only be searched as such."""
    if mode is None:
        own = engine.snapshot.source.mode
        if has_words:
            return "hybrid" if own == "vector" else own
        return own if is_text else "vector"
    mode = validation.choice(mode, "mode", MODES)
    if mode != "vector" and not (is_text or has_words):
        raise InputError(
            f"A {mode} search needs the query's words. Give it as a text, or use ",
            Option("mode", "vector"),
            ".",
        )
    return mode


def search(
    state: State,
    values: Any,
    k: object,
    where: object,
    exact: bool,
    mode: object,
    group_by: str | None,
    text: Any,
) -> Hits:
    """Answer the arguments of `Index.search`."""
    engine = state.engine
    mode = _mode_for(engine, mode, text_values.is_text(values), text is not None)
    if mode != "vector":
        engine = state.with_keywords()
    count, among = engine.checked_k(k), engine.select(where)
    if mode == "vector" and group_by is None:
        found = engine.search(engine.prepare_queries(values), count, among, exact)
        return Hits(found, engine.snapshot.columns)
    rankings = _rankings(engine, values, text, count, among, mode, group_by, exact)
    if mode != "vector":
        return _scored_hits(rankings, engine)
    rows, _, distances = map(np.vstack, zip(*rankings, strict=True))
    return Hits((rows, distances), engine.snapshot.columns)


def _rankings(
    engine: QueryEngine,
    values: Any,
    text: Any,
    k: int,
    among: Selection,
    mode: str,
    group_by: str | None,
    exact: bool,
) -> list[Ranking]:
    """`text` holds the words of queries whose `values` are vectors."""
    words = [] if mode == "vector" else text_values.listed(values if text is None else text)
    needs_vectors = mode != "keyword" or text is not None
    queries = engine.prepare_queries(values) if needs_vectors else None
    count = len(words) if queries is None else len(queries)
    if mode != "vector" and len(words) != count:
        raise InputError(f"There are {len(words)} texts for {count} vectors. Give one for each.")

    def by_vector(some: Array, depth: int) -> list[Ranking]:
        assert queries is not None
        return _nearest(engine.search(queries[some], depth, among, exact))

    def by_keyword(some: Array, depth: int) -> list[Ranking]:
        return [_best_matches(engine.bm25.scores(words[each]), among, depth) for each in some]

    def by_both(some: Array, depth: int) -> list[Ranking]:
        depth = max(depth, FUSED)
        return list(map(_fused, by_keyword(some, depth), by_vector(some, depth)))

    rank = {"vector": by_vector, "keyword": by_keyword, "hybrid": by_both}[mode]
    if group_by is None:
        rankings = _first(rank, count, k)
    else:
        rankings = _grouped(rank, count, k, engine, among, group_by)
    if mode == "vector" or queries is None:
        return rankings
    return [_measured(engine, queries[at : at + 1], each) for at, each in enumerate(rankings)]


def _nearest(found: Neighbors) -> list[Ranking]:
    return list(map(Ranking, found.rows, 0.0 - found.distances, found.distances))


def _best_matches(scores: Array, among: Selection, depth: int) -> Ranking:
    """The earlier row comes first among equals."""
    rows = np.flatnonzero((scores > 0) & among.mask)
    if len(rows) > depth:
        rows = rows[scores[rows] >= np.partition(scores[rows], -depth)[-depth]]
    rows = rows[np.argsort(-scores[rows], kind="stable")[:depth]]
    return Ranking(rows, scores[rows].astype(float), np.full(len(rows), np.nan))


def _fused(matches: Ranking, nearest: Ranking) -> Ranking:
    """Among equal scores, a row that has the words comes first."""
    listed = np.append(matches.rows, nearest.rows)
    ranks = 1 + np.append(np.arange(len(matches.rows)), np.arange(len(nearest.rows)))
    rows, firsts, places = np.unique(listed, return_index=True, return_inverse=True)
    scores, distances = np.bincount(places, 1 / (RANK_OFFSET + ranks)), np.full(len(rows), np.nan)
    distances[places[len(matches.rows) :]] = nearest.distances
    return Ranking(rows, scores, distances).at(np.lexsort((firsts, -scores)))


def _first(rank: Ranker, count: int, k: int) -> list[Ranking]:
    parts = chunks(count, max(k, FUSED))
    return [each.at(slice(k)) for part in parts for each in rank(np.arange(count)[part], k)]


def _grouped(
    rank: Ranker, count: int, k: int, engine: QueryEngine, among: Selection, column: str
) -> list[Ranking]:
    """Search ever deeper, until each query has k groups or there are no more."""
    groups = engine.groups(column)
    k = min(k, engine.group_count(column, among))
    done: dict[int, Ranking] = {}
    pending, depth = np.arange(count), FIRST_DEPTH * max(1, k)
    while len(pending):
        for part in chunks(len(pending), max(depth, FUSED)):
            for query, ranking in zip(pending[part], rank(pending[part], depth), strict=True):
                firsts = np.sort(np.unique(groups[ranking.rows], return_index=True)[1])[:k]
                is_whole = len(ranking.rows) < depth or depth >= len(among)
                if is_whole or (len(firsts) == k and firsts[-1] < TRUSTED_SHARE * depth):
                    done[query] = ranking.at(firsts)
        pending, depth = pending[~np.isin(pending, list(done))], DEEPENING * depth
    return [done[query] for query in range(count)]


def _measured(engine: QueryEngine, query: Array, ranking: Ranking) -> Ranking:
    """Rows that only their words found get their distances too, where the store can give them."""
    vectors, unknown = engine.snapshot.vectors, np.isnan(ranking.distances)
    if (
        unknown.any()
        and isinstance(vectors, FullVectors)
        and not isinstance(vectors, ScannedVectors)
    ):
        places = np.flatnonzero(unknown)[ranking.rows[unknown].argsort()]
        (rows,), (distances,) = vectors.rerank(query, ranking.rows[None, places], len(places))
        ranking.distances[places] = distances[rows.argsort()]
    return ranking


def _scored_hits(rankings: list[Ranking], engine: QueryEngine) -> Hits:
    """A query that has fewer rows than another is filled up with one that was found, and masked."""
    counts = np.array([len(each.rows) for each in rankings], int)
    is_found = np.arange(counts.max(initial=0)) < counts[:, None]
    rows, scores, distances = map(np.concatenate, zip(*rankings, strict=True))
    padded = [np.full(is_found.shape, fill) for fill in (rows[:1].sum(), 0.0, np.nan)]
    for whole, values in zip(padded, (rows, scores, distances), strict=True):
        whole[is_found] = values
    return ScoredHits((padded[0], padded[2]), engine.snapshot.columns, padded[1], counts)
