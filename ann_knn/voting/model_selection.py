"""The vote that the training rows speak for. Test rows do not count."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ann_knn.calibration import auto
from ann_knn.config import CALIBRATED, IndexConfig, Weights
from ann_knn.data.labels import Labels
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scaling import Scaler
from ann_knn.data.scanned import store
from ann_knn.kinds.params import EXACT
from ann_knn.search.leave_one_out import search_stored
from ann_knn.search.searcher import Searcher
from ann_knn.support.batching import HELD_NEIGHBORS, ceil_divide
from ann_knn.support.streams import Rows
from ann_knn.support.types import Array, Json
from ann_knn.voting.probabilities import SPARE_DEPTH, ProbabilityModel, neighbors_for
from ann_knn.voting.terms import Queries
from ann_knn.voting.vote import Vote
from ann_knn.voting.voters import WeightedLabels, are_same

K_GRID = (1, 2, 3, 4, 5, 7, 9, 12, 15, 21, 31, 45, 65, 101)
ROWS_A_NEIGHBOR = 4  # no k on the grid reaches past a quarter of the rows
LARGEST_QUICK_K = 200
MIN_ROWS = 3
GROUP_FOLDS = 5  # one group in this many is asked about
OWN_WEIGHT = 4  # of a k's own score, beside 1 for each k next to it
TEMPERATURES = (1 / 8, 1 / 4, 1 / 2)  # for targets, times the usual distance to a tenth neighbour
TEMPERATURE_DEPTH = 10


class SampleSize(NamedTuple):
    """The most rows to search among, and to ask about."""

    rows: int
    queries: int


THOROUGH = SampleSize(100_000, 10_000)  # for k
QUICK = SampleSize(10_000, 2_000)  # for the coarser question of the metric


@dataclass(frozen=True)
class LeaveOneOut(ABC):
    """Rows with their nearest other rows: one search, on which any vote can be scored."""

    found: Neighbors
    rows: int  # that were searched
    metric: str

    @property
    def depth(self) -> int:
        """The neighbours found for each row."""
        return int(self.found.rows.shape[1])

    def fitted(self, vote: Vote) -> Vote:
        """Return a vote that can be counted on these neighbours."""
        return vote

    @abstractmethod
    def scores(self, vote: Vote) -> Array:
        """Return how well a vote does on each row, where 1 is perfect."""

    def best_vote(self, like: Vote, weightings: Sequence[Weights]) -> Vote:
        """Return the best k and weights. Scores are smoothed over k, or luck would choose."""
        like = replace(like, model=None, shuffles_ties=True)
        ks = [k for k in k_grid(self.rows) if k <= self.depth]
        votes = [[replace(each, k=k) for k in ks] for each in self._variants(like, weightings)]
        means = np.array([[self.scores(vote).mean() for vote in line] for line in votes])
        padded = np.pad(means, ((0, 0), (1, 1)), mode="edge")
        smoothed = OWN_WEIGHT * means + padded[:, :-2] + padded[:, 2:]
        line, place = np.unravel_index(smoothed.argmax(), smoothed.shape)
        return votes[line][place]

    def _variants(self, like: Vote, weightings: Sequence[Weights]) -> list[Vote]:
        return [replace(like, weights=weights) for weights in weightings]


@dataclass(frozen=True)
class LeaveOneOutLabels(LeaveOneOut):
    """A row scores 1 if the vote gets its label right."""

    voters: WeightedLabels  # the rows searched
    answers: Array  # the codes of the rows asked about
    queries: Queries

    def fitted(self, vote: Vote) -> Vote:
        if not vote.is_calibrated:
            return vote
        k = min(vote.sized_for(self.rows).k, self.depth)
        examples = self.found, self.answers, self.voters
        model = ProbabilityModel.fit(*examples, k, self.metric, self.queries)
        return replace(vote, k=k, model=model)

    def scores(self, vote: Vote) -> Array:
        vote = vote if vote.model else self.fitted(vote)
        winners = vote.tally(self.found, self.voters, self.queries).winners()
        return are_same(winners, self.voters.as_winners(self.answers)).astype(float)

    def best_vote(self, like: Vote, weightings: Sequence[Weights]) -> Vote:
        """The calibrated vote's confidence can be trusted, so another must clearly beat it."""
        plain = [weights for weights in weightings if weights != CALIBRATED]
        if CALIBRATED not in weightings:
            return super().best_vote(like, plain)
        calibrated = self.fitted(replace(like, k=1, weights=CALIBRATED, shuffles_ties=True))
        if not plain:
            return calibrated
        rival = super().best_vote(like, plain)
        is_beaten = is_clearly_better(self.scores(rival), than=self.scores(calibrated))
        return rival if is_beaten else calibrated


@dataclass(frozen=True)
class LeaveOneOutTargets(LeaveOneOut):
    """A row scores 1 less its squared error over the variance, so the mean is R²."""

    targets: Array  # of the rows searched, of shape (n_rows, n_targets)
    answers: Array  # of the rows asked about

    def scores(self, vote: Vote) -> Array:
        errors = vote.average(self.found, self.targets.__getitem__, None) - self.answers
        variances = self.targets.var(axis=0)
        return np.asarray(1 - (errors**2 / np.where(variances > 0, variances, 1)).mean(axis=1))

    def _variants(self, like: Vote, weightings: Sequence[Weights]) -> list[Vote]:
        variants = super()._variants(like, weightings)
        usual = np.median(self.found.distances[:, :TEMPERATURE_DEPTH].max(axis=1))
        if len(weightings) == 1 or not usual > 0:
            return variants
        temperatures = [float(f"{share * usual:.2g}") for share in TEMPERATURES]
        return variants + [replace(like, weights="softmax", temperature=t) for t in temperatures]


@dataclass(frozen=True)
class ModelSelector:
    """Training rows with labels or targets, on which options are compared by leave-one-out.

    Attributes
    ----------
    groups : ndarray or None
        Rows of one group must not vouch for each other.
    unseen : ndarray or None
        A mask of the rows that a learned metric was not fitted to. Only those are asked about.
    compact : bool
        Whether the index will have only estimates of distances.
    """

    X: Rows
    answers: Labels | Array
    seed: int
    groups: Array | None = None
    unseen: Array | None = None
    metric_params: Json | None = None
    compact: bool = False

    def search(self, metric: str, standardize: bool, depth: int, size: SampleSize) -> LeaveOneOut:
        """Search a sample for its own rows, or with groups, for some groups among the others.

        The sample is in random order, which settles ties as the chosen vote will.
        """
        rows, asked = self._sample(size.rows, max(1, min(size.queries, HELD_NEIGHBORS // depth)))
        sample = self.X[rows]
        scaler = Scaler.fit(sample) if standardize else None
        vectors = store(sample, metric, scaler, metric_params=self.metric_params)
        are_stored = isinstance(asked, slice)
        depth = min(depth, len(rows) - 1 if are_stored else len(rows))
        kind = "exact" if len(rows) > QUICK.rows else "flat"  # few rows repay no training
        config = IndexConfig(kind, depth, seed=self.seed)
        searcher = Searcher(auto.train(vectors, config).segments)
        if isinstance(asked, slice):
            own, asked = np.arange(len(rows))[asked], rows[asked]
            queries = Queries.stored(vectors, own)
            found = search_stored(searcher, own, depth, EXACT)
        else:
            queries = Queries(vectors.prepare_queries(self.X[asked]))
            found = searcher.search_all(queries.values, depth, EXACT)
        if not isinstance(self.answers, Labels):
            return LeaveOneOutTargets(
                found, len(rows), metric, *(self.answers[r] for r in (rows, asked))
            )
        classes, codes = self.answers
        voters = WeightedLabels(Labels(classes, codes[rows]), vectors=vectors)
        return LeaveOneOutLabels(found, len(rows), metric, voters, codes[asked], queries)

    def _sample(self, most_rows: int, most_asked: int) -> tuple[Array, Array | slice]:
        """The rows to search, and either other rows to ask about or a slice of those."""
        rng = np.random.default_rng(self.seed)
        rows = rng.choice(len(self.X), min(len(self.X), most_rows), replace=False)
        if self.unseen is not None and self.unseen.any():
            asked = rng.permutation(np.flatnonzero(self.unseen))[:most_asked]
            if self.groups is not None:
                others = rows[~np.isin(self.groups[rows], self.groups[asked])]
                if len(others):
                    return others, asked
            return np.append(asked, rows[~np.isin(rows, asked)]), slice(len(asked))
        if self.groups is None or len(groups := np.unique(self.groups[rows])) < 2:
            return rows, slice(most_asked)
        held_out = rng.permutation(groups)[: ceil_divide(len(groups), GROUP_FOLDS)]
        is_held_out = np.isin(self.groups[rows], held_out)
        return rows[~is_held_out], rows[is_held_out][:most_asked]

    def scores(self, metric: str, standardize: bool, vote: Vote | None) -> Array:
        """Return how well a vote does on each row of a small sample. None is the best vote."""
        rows = min(len(self.X), QUICK.rows)
        if vote is None:
            neighbors = self.search(metric, standardize, self.depth, QUICK)
            return neighbors.scores(neighbors.best_vote(Vote(1), self.weightings(metric)))
        # In a sample, fewer neighbours reach as far as k do in the whole.
        depth = min(max(1, vote.k * rows // len(self.X)), rows // 2, LARGEST_QUICK_K)
        if vote.is_calibrated:
            vote, depth = replace(vote, k=1, model=None), SPARE_DEPTH * neighbors_for(rows)
        return self.search(metric, standardize, depth, QUICK).scores(vote)

    def best_vote(self, metric: str, standardize: bool, like: Vote, any_weights: bool) -> Vote:
        """Return `like` with the most accurate k, and if `any_weights`, the best weights too."""
        if len(self.X) < MIN_ROWS:
            return replace(like, k=1)
        neighbors = self.search(metric, standardize, self.depth, THOROUGH)
        return neighbors.best_vote(like, self.weightings(metric) if any_weights else [like.weights])

    @property
    def depth(self) -> int:
        """The neighbours that are enough to score every vote."""
        return max(k_grid(len(self.X))[-1], SPARE_DEPTH * neighbors_for(len(self.X)))

    def weightings(self, metric: str) -> list[Weights]:
        """Softmax needs distances on a known scale, and the others need them positive."""
        if metric == "dot":
            return ["uniform"]
        weightings: list[Weights] = ["uniform", "distance"]
        if not isinstance(self.answers, Labels):
            return weightings
        if metric == "cosine":
            weightings.append("softmax")
        if not (self.compact or self.answers.has_outputs):
            weightings.append(CALIBRATED)
        return weightings


def is_auto(option: object) -> bool:
    """Say whether an option of any type is left to be chosen."""
    return isinstance(option, str) and option == "auto"


def k_grid(rows: int) -> list[int]:
    """Return the values of k that are worth trying on so many rows."""
    return [k for k in K_GRID if k <= max(1, rows // ROWS_A_NEIGHBOR)]


def is_clearly_better(scores: Array, than: Array, standard_errors: float = 2) -> bool:
    """Test the paired differences, which for right and wrong answers is a sign test."""
    gains = np.subtract(scores, than, dtype=float)
    return bool(gains.sum() > 0 and gains.sum() >= standard_errors * np.linalg.norm(gains))
