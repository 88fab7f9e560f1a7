"""Likely wrong labels, duplicates and leaks, as plain data."""

from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ann_knn.collection import build
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.maintenance import merge_pending
from ann_knn.config import IndexConfig
from ann_knn.data import duplicates
from ann_knn.data.columns import Columns
from ann_knn.data.neighbors import Neighbors
from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.support import validation
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.types import Array, Json, VectorsLike
from ann_knn.voting import probabilities
from ann_knn.voting.terms import Queries
from ann_knn.voting.vote import Vote

WITNESSES = 30  # neighbours that speak for or against a label
FADING = 3  # the furthest of them counts e**-3 as much as the nearest
SMOOTHING = 0.01  # added to each class's support, so that their ratio is defined
# A row is reported if the suggested label is this probable, or so many times as probable as its
# own. The latter finds a wrong label among several likely ones.
SURE_ENOUGH, LONG_ODDS = 0.8, 100
MIN_OF_SUGGESTED = 3  # rows; a smaller class says too little about what belongs to it
RADIUS_CELLS = 1000  # the rows that a radius is expected to hold, which sets the size of a batch
NEAR_DEPTH, NEAR_SAMPLE = 10, 5000
# A near-duplicate lies within a quarter of the usual distance to the tenth neighbour, and so near
# that about one row in 800 has such a neighbour by chance: ten neighbours, halved 13 times.
NEAR_SHARE, CHANCE_HALVINGS = 0.25, 13


@dataclass(frozen=True)
class Finding:
    """One suspect row.

    Attributes
    ----------
    finding : {"label", "duplicate", "near-duplicate", "leak"}
    id, label
        For a leak, those of the test row.
    score : float
        From 0 to 1. Higher is surer.
    suggested
        The label that the neighbours speak for.
    other_id, other_label, distance
        Of the row that it repeats.
    """

    finding: str
    id: object
    label: object
    score: float
    suggested: object = None
    other_id: object = None
    other_label: object = None
    distance: float | None = None

    def to_dict(self) -> Json:
        """Return it as `--json` prints it."""
        return asdict(self)


@dataclass(frozen=True)
class Audit:
    """What `audit` found. Each list is ranked, the surest first.

    Attributes
    ----------
    rows : int
    labels, duplicates : list of Finding
    leaks : list of Finding, or None if there were no test rows

    Examples
    --------
    >>> from ann_knn import Index, audit
    >>> (finding,) = audit(Index.build([[0, 1], [5, 2], [0, 1]], "euclidean")).duplicates
    >>> finding.id, finding.other_id
    (2, 0)
    """

    rows: int
    labels: list[Finding]
    duplicates: list[Finding]
    leaks: list[Finding] | None

    def to_dict(self) -> Json:
        """Return it as `--json` prints it."""
        return asdict(self)


class Pairs(NamedTuple):
    """Rows that repeat a stored row, with that row and the distance to it."""

    rows: Array
    others: Array
    distances: Array


def audit(
    index: Index,
    X_test: VectorsLike | None = None,
    y_test: ArrayLike | None = None,
    test_ids: ArrayLike | None = None,
    *,
    near: float | None = None,
) -> Audit:
    """Look for faults in an index's rows, and for test rows that repeat them.

    Parameters
    ----------
    index : Index
    X_test : array-like of shape (n_rows, dimensions), optional
    y_test, test_ids : array-like of shape (n_rows,), optional
        They only name the test rows in the findings.
    near : float, optional
        Report every row within this distance of an earlier one, exactly. Under dot, it is a cosine
        distance. By default a distance follows from the data.
    """
    index.snapshot.vectors.full("be audited")
    if near is not None:
        near = validation.distance(near, "near")
    if len(index) < 2:
        raise InputError("An audit compares stored rows, and needs two. Add some.")
    k = probabilities.neighbors_for(len(index))
    engine = _engine(index, k)
    columns, vectors = engine.snapshot.columns, engine.snapshot.segments.kind.full

    live = engine.searcher.live
    joined = engine.joined(k, live)
    wrong_labels, nearest, samples = [], [], []
    for part in chunks(len(vectors), 4 * k + vectors.values_a_row, "Auditing", 2 * LARGE_CELLS):
        rows = np.arange(part.start, part.stop)
        found = joined.of_queries(part) if joined else engine.search_stored(rows, k, live)
        nearest.append(Neighbors(found.rows[:, :1].copy(), found.distances[:, :1].copy()))
        samples.append(found.distances[:: 1 + len(vectors) // NEAR_SAMPLE, :NEAR_DEPTH])
        if columns.labels is not None:
            wrong_labels += _wrong_labels(engine, rows, found)
    wrong_labels.sort(key=lambda finding: -finding.score)
    if near is None:
        radius = _near_radius(np.vstack(samples), vectors.metric)
        pairs, is_exact = _duplicates(vectors.data, Neighbors.concatenate(nearest), radius)
    else:
        radius = near
        pairs, is_exact = _duplicates_within(engine, radius)
    names = np.where(is_exact, "duplicate", "near-duplicate").tolist()
    repeats = _findings(names, pairs, columns, columns, radius)

    leaks = None
    if X_test is not None:
        queries = vectors.prepare_queries(index.snapshot.source.vectors_of(X_test))
        tested = Columns.from_values(len(queries), test_ids, y_test)
        pairs = _leaks(engine, queries, radius, exact=near is not None)
        leaks = _findings(["leak"] * len(pairs.rows), pairs, tested, columns, radius)
    return Audit(len(vectors), wrong_labels, repeats, leaks)


def _engine(index: Index, k: int) -> QueryEngine:
    """Without tombstones. Under dot a row's best match is seldom the likest, so use cosine."""
    snapshot = merge_pending(index.snapshot)
    if snapshot.vectors.metric == "dot":
        vectors = snapshot.segments.kind.full.with_metric("cosine").refitted()
        snapshot = build.train(vectors, snapshot.columns, IndexConfig(k=k))
    return QueryEngine(snapshot)


def _wrong_labels(engine: QueryEngine, rows: Array, found: Neighbors) -> list[Finding]:
    """Rows whose neighbours speak more for another class.

    They are ranked by the ratio of the two classes' support, not the difference: a row on a border
    has some support, and a mislabelled one has next to none. Calibrated probabilities then say
    which of them are worth reporting.
    """
    columns = engine.snapshot.columns
    labels = columns.require_labels().single("An audit of the labels")
    voters = engine.equal_voters
    queries = Queries.stored(engine.snapshot.vectors, rows)
    tally = Vote(min(WITNESSES, found.rows.shape[1]), _fading_weights).tally(found, voters, queries)
    own, top = tally.share_of(labels.codes[rows]), tally.shares.max(axis=1)
    winners = tally.winners()
    calibrated = engine.calibrated_vote.tally(found, voters, queries)
    suggested, given = calibrated.share_of(winners), calibrated.share_of(labels.codes[rows])
    doubted = (top > own) & ((suggested >= SURE_ENOUGH) | (suggested >= LONG_ODDS * given))
    doubted &= voters.class_sizes[winners] >= MIN_OF_SUGGESTED
    scores = 1 - (own + SMOOTHING) / (top + SMOOTHING)
    values = (columns.ids_at(rows), labels.at(rows), scores, labels.classes[winners])
    listed = (column[doubted].tolist() for column in values)
    return [Finding("label", *row) for row in zip(*listed, strict=True)]


def _fading_weights(distances: Array) -> Array:
    """Weights that fall from the nearest neighbour to the furthest, at any scale."""
    beyond = distances - distances[:, :1]
    return np.asarray(np.exp(-FADING * beyond / np.maximum(beyond[:, -1:], 1e-300)))


def _near_radius(distances: Array, metric: str) -> float:
    """A distance within which a neighbour is no accident. In few dimensions that is very near."""
    power = 2 if metric == "cosine" else 1  # its distance is a square
    lengths = distances ** (1 / power)
    middle, last = lengths[:, (lengths.shape[1] - 1) // 2], lengths[:, -1]
    apart = middle > 0
    if not apart.any():
        return 0.0
    per_halving = np.median(middle[apart] / last[apart])  # 2 ** (-1 / dimensions)
    share = min(NEAR_SHARE, per_halving**CHANCE_HALVINGS)
    return float((share * np.median(last[apart])) ** power)


def _duplicates(data: Array, nearest: Neighbors, radius: float) -> tuple[Pairs, Array]:
    """The later row of each pair, and whether it is an exact copy."""
    rows, originals = np.arange(len(data)), duplicates.first_equal(data)
    others, distances = nearest.rows[:, 0], nearest.distances[:, 0]
    is_copy = originals < rows
    is_earlier_of_pair = (others > rows) & (others[others] == rows)
    is_original_of_other = originals[others] == rows
    is_near = (distances <= radius) & ~is_earlier_of_pair & ~is_original_of_other
    listed = np.flatnonzero(is_copy | is_near)
    others = np.where(is_copy, originals, others)
    distances = np.where(is_copy, 0.0, distances)
    return Pairs(listed, others[listed], distances[listed]), is_copy[listed]


def _duplicates_within(engine: QueryEngine, radius: float) -> tuple[Pairs, Array]:
    """Each row with an earlier one within the radius, the nearest such, and if it is a copy."""
    vectors = engine.snapshot.segments.kind.full
    rows, others = np.arange(len(vectors)), duplicates.first_equal(vectors.data)
    is_copy, distances = others < rows, np.zeros(len(rows))
    distinct = engine.snapshot.segments.select(~is_copy)
    for part in chunks(len(rows), RADIUS_CELLS, "Finding duplicates"):
        some = rows[part][~is_copy[part]]
        found = engine.search_radius(vectors.data[some], radius, distinct)
        asked = np.repeat(some, np.diff(found.offsets))
        earlier = np.flatnonzero(found.rows < asked)
        later, firsts = np.unique(asked[earlier], return_index=True)
        others[later] = found.rows[earlier[firsts]]
        distances[later] = found.distances[earlier[firsts]]
    listed = np.flatnonzero(others < rows)
    return Pairs(listed, others[listed], distances[listed]), is_copy[listed]


def _leaks(engine: QueryEngine, queries: Array, radius: float, exact: bool) -> Pairs:
    found = engine.search(queries, 1, engine.searcher.live, exact)
    is_copy, originals = duplicates.find_in(queries, engine.snapshot.segments.kind.full.data)
    others = np.where(is_copy, originals, found.rows[:, 0])
    distances = np.where(is_copy, 0.0, found.distances[:, 0])
    listed = np.flatnonzero(distances <= radius)
    return Pairs(listed, others[listed], distances[listed])


def _findings(
    names: list[str], pairs: Pairs, own: Columns, stored: Columns, radius: float
) -> list[Finding]:
    """The surest first, and among equals, those whose labels differ."""

    def described(columns: Columns, rows: Array) -> list[tuple[object, object]]:
        labels = columns.labels_at(rows)
        listed = [None] * len(rows) if labels is None else labels.tolist()
        return list(zip(columns.ids_at(rows).tolist(), listed, strict=True))

    sides = described(own, pairs.rows), described(stored, pairs.others)
    findings = [
        Finding(name, *row, 1 - distance / (radius or 1), None, *other, distance)
        for name, row, other, distance in zip(names, *sides, pairs.distances.tolist(), strict=True)
    ]
    return sorted(findings, key=lambda found: (-found.score, found.label == found.other_label))
