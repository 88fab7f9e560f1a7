"""Likely wrong labels, duplicates and leaks, as plain data."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ann_knn import changes, copies
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.goal import Goal
from ann_knn.index import Index
from ann_knn.progress import chunks
from ann_knn.snapshot import Snapshot
from ann_knn.vectors import Found
from ann_knn.votes import Electorate, Vote

WITNESSES = 30  # neighbours that speak for or against a label
NEAR = 0.25  # of the usual distance to the tenth neighbour, at most


@dataclass(frozen=True)
class Finding:
    finding: str  # label, duplicate, near-duplicate or leak
    id: Any  # for a leak, that of the test row
    label: Any
    score: float  # from 0 to 1; higher is surer
    suggested: Any = None  # the label that the neighbours speak for
    other_id: Any = None  # the row that it repeats
    other_label: Any = None
    distance: float | None = None


@dataclass(frozen=True)
class Audit:
    """Each list is ranked, the surest first."""

    rows: int
    labels: list[Finding]
    duplicates: list[Finding]
    leaks: list[Finding] | None  # None if there were no test rows

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def audit(index: Index, X_test: Any = None, y_test: Any = None, test_ids: Any = None) -> Audit:
    """Look for faults in an index's rows, and for test rows that repeat them."""
    now = index.snapshot
    if now.goal.compact or len(now) < 2:
        raise InputError("An audit compares stored rows, and needs two. Build without compact.")
    now, k = changes.settled(now), min(WITNESSES, max(1, len(now) // 4))
    if now.vectors.space.metric == "dot":  # its best match is seldom the likest row
        turned = replace(now.vectors, space=replace(now.vectors.space, metric="cosine"))
        now = Snapshot.build(turned.taken(np.arange(len(now))), now.columns, Goal(k=k))
    columns, data = now.columns, now.vectors.data
    labels: list[Finding] = []
    nearest, gaps, sample = np.empty(len(now), np.int64), np.empty(len(now)), []
    for part in chunks(len(now), 4 * k + now.vectors.dimensions, "Auditing", cells=1 << 23):
        rows = np.arange(part.start, part.stop)
        found = now.searcher.search_stored(rows, k, now.effort(k))
        nearest[part], gaps[part] = found.rows[:, 0], found.distances[:, 0]
        sample.append(found.distances[:: 1 + len(now) // 5000, :10])
        labels += _wrong_labels(columns, rows, found) if columns.codes is not None else []
    reach = _reach(np.vstack(sample), now.vectors.space.metric)

    rows, originals = np.arange(len(now)), copies.earliest(data)
    equal = originals < rows
    repeated = (nearest > rows) & (nearest[nearest] == rows)  # the later of a pair is listed
    near = np.flatnonzero(equal | ((gaps <= reach) & ~repeated & (originals[nearest] != rows)))
    others = np.where(equal, originals, nearest)[near]
    names = np.where(equal[near], "duplicate", "near-duplicate")
    duplicates = _pairs(names, columns, near, columns, others, (gaps * ~equal)[near], reach)

    leaks = None
    if X_test is not None:
        queries = index.snapshot.admit(X_test)
        tested = Columns.of(len(queries), test_ids, y_test, None)
        found, originals = (
            now.searcher.search(queries, 1, now.effort(1)),
            copies.among(queries, data),
        )
        equal = originals >= 0
        gaps, others = found.distances[:, 0] * ~equal, np.where(equal, originals, found.rows[:, 0])
        near = np.flatnonzero(gaps <= reach)
        leaks = _pairs(
            np.full(len(near), "leak"), tested, near, columns, others[near], gaps[near], reach
        )
    return Audit(len(now), sorted(labels, key=lambda finding: -finding.score), duplicates, leaks)


def _wrong_labels(columns: Columns, rows: Array, found: Found) -> list[Finding]:
    """Rows whose neighbours speak more for another class.

    They are ranked by the ratio of the two classes' support, not the difference: a row on a border
    has some support, and a mislabelled one has next to none.
    """
    assert columns.classes is not None and columns.codes is not None
    vote, findings = Vote(found.rows.shape[1], _fading), []
    electorate = Electorate(columns.codes, len(columns.classes))
    for part in chunks(len(rows), electorate.classes):
        shares = vote.tally(Found(found.rows[part], found.distances[part]), electorate).dense(
            electorate.classes
        )
        own, top = shares[np.arange(len(shares)), columns.codes[rows[part]]], shares.max(axis=1)
        doubted = np.flatnonzero(top > own)
        some, scores = rows[part][doubted], 1 - (own + 0.01) / (top + 0.01)
        values = (
            columns.ids_of(some),
            columns.classes[columns.codes[some]],
            scores[doubted],
            columns.classes[shares[doubted].argmax(axis=1)],
        )
        findings += [
            Finding("label", *row) for row in zip(*(v.tolist() for v in values), strict=True)
        ]
    return findings


def _fading(distances: Array) -> Array:
    """Weights that fall from the nearest neighbour to the furthest, at any scale."""
    beyond = distances - distances[:, :1]
    return np.asarray(np.exp(-3 * beyond / np.maximum(beyond[:, -1:], 1e-300)))


def _reach(distances: Array, metric: str) -> float:
    """A distance within which a neighbour is no accident. In few dimensions that is very near."""
    power = 2 if metric == "cosine" else 1  # its distance is a square
    half, last = (distances[:, at] ** (1 / power) for at in ((distances.shape[1] - 1) // 2, -1))
    if not (apart := half > 0).any():
        return 0.0
    per_doubling = np.median(half[apart] / last[apart])  # 2 ** (-1 / dimensions)
    return float((min(NEAR, per_doubling**13) * np.median(last[apart])) ** power)


def _pairs(
    names: Array,
    own: Columns,
    rows: Array,
    known: Columns,
    others: Array,
    gaps: Array,
    reach: float,
) -> list[Finding]:
    def labels(columns: Columns, some: Array) -> Array:
        found = columns.labels_of(some)
        return np.full(len(some), None) if found is None else found

    values = (
        names,
        own.ids_of(rows),
        labels(own, rows),
        1 - gaps / (reach or 1),
        np.full(len(rows), None),
        known.ids_of(others),
        labels(known, others),
        gaps,
    )
    findings = [Finding(*row) for row in zip(*(v.tolist() for v in values), strict=True)]
    return sorted(findings, key=lambda f: (-f.score, f.label == f.other_label))
