"""The metric and the vote that the training rows speak for. Test rows have no say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ann_knn.calibration import auto
from ann_knn.config import CALIBRATED, IndexConfig, Weights, resolve_k
from ann_knn.data.labels import Labels
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scaling import Scaler
from ann_knn.data.scanned import store
from ann_knn.kinds.params import EXACT
from ann_knn.search.leave_one_out import search_stored
from ann_knn.search.searcher import Searcher
from ann_knn.support.batching import ceil_divide
from ann_knn.support.streams import Rows
from ann_knn.support.types import Array, Json
from ann_knn.voting.probabilities import SPARE_DEPTH, ProbabilityModel, neighbors_for
from ann_knn.voting.vote import Vote
from ann_knn.voting.voters import WeightedLabels, are_same

K_GRID = (1, 2, 3, 4, 5, 7, 9, 12, 15, 21, 31, 45, 65, 101)
ROWS_A_NEIGHBOR = 4  # no k on the grid reaches past a quarter of the rows
K_FOR_METRIC, LARGEST_QUICK_K = 5, 200
FEWEST_ROWS = 3
MOST_NEIGHBORS = 4_000_000  # held at once, over all the queries
GROUP_FOLDS = 5  # one group in this many is asked about
OWN_WEIGHT = 4  # of a k's own accuracy, beside 1 for each k next to it


class SampleSize(NamedTuple):
    """The most rows to search among, and to ask about."""

    rows: int
    queries: int


THOROUGH = SampleSize(100_000, 10_000)  # for k
QUICK = SampleSize(10_000, 2_000)  # for the coarser question of the metric


@dataclass(frozen=True)
class LeaveOneOutNeighbors:
    """Rows with their nearest other rows: one search, on which any vote can be scored."""

    found: Neighbors
    voters: WeightedLabels  # the rows searched
    answers: Array  # the codes of the rows asked about
    metric: str

    @property
    def depth(self) -> int:
        """The neighbours found for each row."""
        return int(self.found.rows.shape[1])

    def fitted(self, vote: Vote) -> Vote:
        """Return a vote that can be counted on these neighbours."""
        if not vote.is_calibrated:
            return vote
        k = min(vote.sized_for(len(self.voters.labels.codes)).k, self.depth)
        model = ProbabilityModel.fit(self.found, self.answers, self.voters, k, self.metric)
        return replace(vote, k=k, model=model)

    def correct(self, vote: Vote) -> Array:
        """Mark the rows that a vote gets right."""
        vote = vote if vote.model else self.fitted(vote)
        winners = vote.tally(self.found, self.voters).winners()
        return are_same(winners, self.voters.as_winners(self.answers))

    def best_vote(self, like: Vote, weightings: Sequence[Weights]) -> Vote:
        """Return the most accurate k and weights.

        The calibrated vote has confidence that can be trusted, so another must clearly beat it.
        """
        plain = [weights for weights in weightings if weights != CALIBRATED]
        if CALIBRATED not in weightings:
            return self._best_plain_vote(like, plain)
        calibrated = self.fitted(replace(like, k=1, weights=CALIBRATED, shuffles_ties=True))
        if not plain:
            return calibrated
        rival = self._best_plain_vote(like, plain)
        is_beaten = is_clearly_better(self.correct(rival), than=self.correct(calibrated))
        return rival if is_beaten else calibrated

    def _best_plain_vote(self, like: Vote, weightings: Sequence[Weights]) -> Vote:
        """Accuracy is smoothed over neighbouring values of k, or luck would choose."""
        like = replace(like, model=None, shuffles_ties=True)
        ks = [k for k in K_GRID if k <= min(self.depth, k_grid(len(self.voters.labels.codes))[-1])]
        votes = [[replace(like, k=k, weights=weights) for k in ks] for weights in weightings]
        accuracy = np.array([[self.correct(vote).mean() for vote in line] for line in votes])
        padded = np.pad(accuracy, ((0, 0), (1, 1)), mode="edge")
        smoothed = OWN_WEIGHT * accuracy + padded[:, :-2] + padded[:, 2:]
        line, place = np.unravel_index(smoothed.argmax(), smoothed.shape)
        return votes[line][place]


@dataclass(frozen=True)
class ModelSelector:
    """Labelled training rows, on which options are compared by leave-one-out accuracy."""

    X: Rows
    labels: Labels
    seed: int
    groups: Array | None = None  # rows of one group must not vouch for each other
    metric_params: Json | None = None
    compact: bool = False  # whether the index will have only estimates of distances

    def search(
        self, metric: str, standardize: bool, depth: int, size: SampleSize
    ) -> LeaveOneOutNeighbors:
        """Search a sample for its own rows, or with groups, for some groups among the others.

        The sample is in random order, which settles ties as the chosen vote will.
        """
        rng = np.random.default_rng(self.seed)
        rows = rng.choice(len(self.X), min(len(self.X), size.rows), replace=False)
        asked = rows[: max(1, min(size.queries, MOST_NEIGHBORS // depth))]
        is_held_out = self._held_out_groups(rows, rng)
        by_group = bool(is_held_out.any())
        if by_group:
            asked = rows[is_held_out][: len(asked)]
            rows = rows[~is_held_out]

        sample = self.X[rows]
        scaler = Scaler.fit(sample) if standardize else None
        vectors = store(sample, metric, scaler, metric_params=self.metric_params)
        depth = min(depth, len(rows) if by_group else len(rows) - 1)
        config = IndexConfig("exact", depth, seed=self.seed)
        searcher = Searcher(auto.train(vectors, config).segments)
        if by_group:
            found = searcher.search_all(vectors.prepare_queries(self.X[asked]), depth, EXACT)
        else:
            found = search_stored(searcher, np.arange(len(asked)), depth, EXACT)
        classes, codes = self.labels
        voters = WeightedLabels(Labels(classes, codes[rows]))
        return LeaveOneOutNeighbors(found, voters, codes[asked], metric)

    def _held_out_groups(self, rows: Array, rng: np.random.Generator) -> Array:
        if self.groups is None or len(groups := np.unique(self.groups[rows])) < 2:
            return np.zeros(len(rows), bool)
        held_out = rng.permutation(groups)[: ceil_divide(len(groups), GROUP_FOLDS)]
        return np.isin(self.groups[rows], held_out)

    def correct(self, metric: str, standardize: bool, vote: Vote) -> Array:
        """Mark the rows of a small sample that a vote gets right."""
        rows = min(len(self.X), QUICK.rows)
        # In a sample, fewer neighbours reach as far as k do in the whole.
        depth = min(max(1, vote.k * rows // len(self.X)), rows // 2, LARGEST_QUICK_K)
        if vote.is_calibrated:
            vote, depth = replace(vote, k=1, model=None), SPARE_DEPTH * neighbors_for(rows)
        return self.search(metric, standardize, depth, QUICK).correct(vote)

    def best_metric(self, k: object, standardize: bool) -> str:
        """Return cosine, unless Euclidean is clearly more accurate."""
        if len(self.X) < FEWEST_ROWS:
            return "cosine"
        vote = Vote(K_FOR_METRIC if is_auto(k) else resolve_k(k, len(self.X)))
        euclidean = self.correct("euclidean", standardize, vote)
        cosine = self.correct("cosine", standardize, vote)
        return "euclidean" if is_clearly_better(euclidean, than=cosine) else "cosine"

    def best_vote(self, metric: str, standardize: bool, like: Vote, any_weights: bool) -> Vote:
        """Return `like` with the most accurate k, and if `any_weights`, the best weights too."""
        if len(self.X) < FEWEST_ROWS:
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
        if metric == "cosine":
            weightings.append("softmax")
        if not (self.compact or self.labels.has_outputs):
            weightings.append(CALIBRATED)
        return weightings


def is_auto(option: object) -> bool:
    """Say whether an option of any type is left to be chosen."""
    return isinstance(option, str) and option == "auto"


def k_grid(rows: int) -> list[int]:
    """Return the values of k that are worth trying on so many rows."""
    return [k for k in K_GRID if k <= max(1, rows // ROWS_A_NEIGHBOR)]


def is_clearly_better(correct: Array, than: Array, standard_errors: float = 2) -> bool:
    """Apply a sign test to the rows on which two options differ."""
    wins = np.count_nonzero(correct & ~than)
    losses = np.count_nonzero(than & ~correct)
    return bool(wins - losses >= max(1, standard_errors * np.sqrt(wins + losses)))
