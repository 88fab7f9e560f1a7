"""The metric and the vote that the training rows speak for. Test rows have no say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ann_knn import checks, choosing, streams
from ann_knn.checks import Array
from ann_knn.goal import Goal
from ann_knn.streams import Rows
from ann_knn.values import encode
from ann_knn.vectors import Found, Vectors
from ann_knn.votes import Electorate, Vote, Weights, resolve_k

LADDER = (1, 2, 3, 4, 5, 7, 9, 12, 15, 21, 31, 45, 65, 101)
# Rows to search among and rows to ask about: for k, and for the coarser question of the metric.
THOROUGH, QUICK = (100_000, 10_000), (10_000, 2_000)


@dataclass(frozen=True)
class Poll:
    """Rows with their nearest other rows: one search, on which any vote can be scored."""

    found: Found
    codes: Array  # of the rows searched
    answers: Array  # the codes of the rows asked about

    @property
    def depth(self) -> int:
        return int(self.found.rows.shape[1])

    def correct(self, vote: Vote) -> Array:
        vote = replace(vote, k=min(vote.k, self.depth))
        winners, _ = vote.outcomes(self.found, Electorate(self.codes, int(self.codes.max()) + 1))
        return np.asarray(winners == self.answers)


@dataclass(frozen=True)
class Survey:
    """Labelled training rows, to take polls of."""

    X: Rows
    codes: Array
    seed: int
    groups: Array | None = None  # rows of one group must not vouch for each other

    @classmethod
    def of(cls, X: Any, y: Any, seed: int) -> Self:
        X = streams.rows(X, "X")
        return cls(X, encode(y, len(X))[1], checks.whole(seed, "seed", least=0))

    def poll(self, metric: str, standardize: bool, depth: int, size: tuple[int, int]) -> Poll:
        """Leave-one-out on a sample, or with groups, a fifth of them against the rest."""
        rng = np.random.default_rng(self.seed)
        rows = rng.choice(len(self.X), min(len(self.X), size[0]), replace=False)
        asked = rows[: max(1, min(size[1], 4_000_000 // depth))]
        groups = np.unique(self.groups[rows]) if self.groups is not None else np.empty(0)
        if apart := self.groups is not None and len(groups) > 1:
            assert self.groups is not None
            out = np.isin(self.groups[rows], rng.permutation(groups)[: -(-len(groups) // 5)])
            rows, asked = rows[~out], rows[out][: len(asked)]
        vectors = Vectors.prepare(self.X[rows], metric, standardize)
        depth = min(depth, len(rows) - (not apart))
        searcher = choosing.build(vectors, Goal("exact", depth, seed=self.seed))[0]
        if apart:
            found = searcher.search(vectors.admit(self.X[asked]), depth, None)
        else:
            found = searcher.search_stored(np.arange(len(asked)), depth, None)
        return Poll(found, self.codes[rows], self.codes[asked])

    def correct(self, metric: str, standardize: bool, vote: Vote) -> Array:
        """Which rows of a small sample this vote gets right."""
        rows = min(len(self.X), QUICK[0])
        # In a sample, fewer neighbours reach as far as k do in the whole.
        k = min(max(1, vote.k * rows // len(self.X)), rows // 2, 200)
        return self.poll(metric, standardize, k, QUICK).correct(vote)

    def metric(self, k: int | str, standardize: bool) -> str:
        """Cosine, unless Euclidean is clearly more accurate."""
        if len(self.X) < 3:
            return "cosine"
        vote = Vote(5 if k == "auto" else resolve_k(k, len(self.X)))
        euclidean, cosine = (self.correct(m, standardize, vote) for m in ("euclidean", "cosine"))
        return "euclidean" if clearly_better(euclidean, cosine) else "cosine"

    def vote(self, metric: str, standardize: bool, like: Vote, weighted: bool) -> Vote:
        """The most accurate k, and unless `weighted` already, the best weights too."""
        if len(self.X) < 3:
            return replace(like, k=1)
        poll = self.poll(metric, standardize, ladder(len(self.X))[-1], THOROUGH)
        return best_vote(poll, like, [like.weights] if weighted else weightings(metric))


def ladder(rows: int) -> list[int]:
    return [k for k in LADDER if k <= max(1, rows // 4)]


def weightings(metric: str) -> list[Weights]:
    """Softmax needs distances on a known scale, and `distance` needs them positive."""
    known: dict[str, list[Weights]] = {"cosine": ["distance", "softmax"], "dot": []}
    return ["uniform", *known.get(metric, ["distance"])]


def best_vote(poll: Poll, like: Vote, options: Sequence[Weights]) -> Vote:
    ks = [k for k in LADDER if k <= poll.depth]
    votes = [[replace(like, k=k, weights=weights) for k in ks] for weights in options]
    accuracy = np.array([[poll.correct(vote).mean() for vote in line] for line in votes])
    # A k must do well together with those beside it, or luck would choose.
    edged = np.pad(accuracy, ((0, 0), (1, 1)), mode="edge")
    smooth = 4 * accuracy + edged[:, :-2] + edged[:, 2:]
    line, place = np.unravel_index(smooth.argmax(), smooth.shape)
    return votes[line][place]


def clearly_better(correct: Array, than: Array, errors: float = 2) -> bool:
    """A sign test on the rows where they differ, at so many standard errors."""
    wins, losses = (correct & ~than).sum(), (than & ~correct).sum()
    return bool(wins - losses >= max(1, errors * np.sqrt(wins + losses)))
