"""Calibrated probabilities from a query's neighbours, and conformal sets of labels.

A class's score adds up the closeness of its three nearest rows, whether it is among the neighbours,
the log of its count there and the log of its prior. Where the rows allow it, the `terms` that their
vectors give are added too. A softmax turns the scores into probabilities.
All classes share the coefficients, which are fitted on rows that each leave themselves out.

Such rows say nothing of a class that has one row, and little of one that has few. So a query whose
nearest row is of a rare class is scored by each class's nearest row alone. Where distances have an
intrinsic dimension m, a chance neighbour lies within d with a probability that grows as d**m, and
the odds of a class are the inverse of that.
"""

from dataclasses import dataclass, replace
from math import floor
from typing import NamedTuple, Self

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.support import threads
from ann_knn.support.types import Array
from ann_knn.voting.class_means import SHRINKAGES
from ann_knn.voting.evidence import DISTANCE_TERMS, Evidence
from ann_knn.voting.tally import SPARSE_FROM, Tally, Unlisted
from ann_knn.voting.terms import Queries, have_terms
from ann_knn.voting.voters import WeightedLabels

NEIGHBORS, MIN_NEIGHBORS = 50, 2
ROWS_A_NEIGHBOR = 4  # a small index uses fewer, so that they stay near
SPARE_DEPTH = 2  # times the neighbours are searched for, so that twins can be left out
# A twin is this many times nearer than the last neighbour. A query that repeats a stored row is far
# easier than a new one, so each type has coefficients and thresholds of its own.
TWIN_RATIO = 20
NEW, REPEAT = 0, 1

# For each feature: where the fit starts, how far it strays with few rows to go by, and its limits.
# Near rows always count for something, and the softmax stays finite.
FEATURES = (
    (5, 10, 0.1, 100),  # the closeness of the nearest row
    (2, 10, 0, 100),
    (2, 10, 0, 100),
    (2, 3, 0.1, 50),  # the presence
    (0.5, 1, 0, 10),  # the count
    (0, 3, 0, 20),  # the share of the local weights
    (0, 1, 0, 10),  # the error of the class's own
    *[(0, 10, 0, 40), (0, 5, 0, 40)] * len(SHRINKAGES),  # the distance and the angle to its mean
)
START, SPREAD = np.array(FEATURES, float).T[:2]
LIMITS = [each[2:] for each in FEATURES]
MAX_EXPONENT = 600
PRIOR_SPREAD = 0.5
TOLERANCE = 1e-7

KINSHIP = 1.25  # times the intrinsic dimension, as a query's own class is nearer than chance
ALMOST_1, MAX_DIMENSION = 1 - 1e-4, 50  # together they keep the odds finite
FOLDS, MIN_TO_SCORE_IN_PLACE = 4, 200  # fewer examples flatter the coefficients that they fit
MAX_DOUBT = 0.99  # so that the winner still leads
LEVELS = 1000  # of coverage that have a threshold
MIN_FOR_THRESHOLDS = 200  # repeats with fewer examples take the thresholds of all


def neighbors_for(rows: int, wanted: int = 1) -> int:
    """Return how many neighbours a calibrated vote looks at among so many rows."""
    most = min(max(MIN_NEIGHBORS, rows // ROWS_A_NEIGHBOR), rows - 1)
    return max(1, min(max(wanted, NEIGHBORS), most))


def twin_share(metric: str) -> float:
    """Return a twin's largest distance, as a share of the last neighbour's."""
    return 1 / TWIN_RATIO**2 if metric in ("cosine", "sqeuclidean") else 1 / TWIN_RATIO


def twins(distances: Array, share: float) -> Array:
    """Mark the neighbours that are copies, or nearly so, of their query."""
    return np.asarray(distances <= share * distances[:, -1:])


class Doubt(NamedTuple):
    """The chance that no near row has a query's class, as a logistic of the nearest distance."""

    intercept: float
    slope: float

    def of(self, found: Neighbors) -> Array:
        """Return it for each query."""
        logits = self.intercept + self.slope * found.distances[:, 0]
        return np.asarray(MAX_DOUBT * (1 + np.tanh(logits / 2)) / 2)


@dataclass(frozen=True, eq=False)
class ProbabilityModel:
    """The fitted coefficients, and the thresholds of conformal sets.

    Attributes
    ----------
    coefficients : ndarray of shape (2 * n_terms + 1,)
        Those for new queries, those for repeats, and that of the prior.
    lowest_prior : float
        That of the rarest class in the fit, which says nothing about classes that are rarer still.
    thresholds : ndarray of shape (2, LEVELS)
        For each type of query, the probability that the true class falls below at each rate.
    steepness : float
        The power of the distance that scores a query beside a rare class. Zero turns that off.
    doubt : Doubt or None
        How much of the probability is spread evenly over all the classes.
    """

    coefficients: Array
    lowest_prior: float
    twin_share: float
    thresholds: Array
    steepness: float = 0
    doubt: Doubt | None = None

    @classmethod
    def fit(
        cls,
        found: Neighbors,
        answers: Array,
        voters: WeightedLabels,
        k: int,
        metric: str,
        queries: Queries | None = None,
    ) -> Self:
        """Fit to rows of known class, given at least k nearest other rows for each."""
        sizes = voters.class_sizes
        start = START if queries and have_terms(voters.vectors, k) else START[:DISTANCE_TERMS]
        model = cls(
            np.concatenate([start, start, [0.0]]),
            lowest_prior=float(sizes[sizes > 0].min() / sizes.sum()),
            twin_share=twin_share(metric),
            thresholds=np.zeros((2, LEVELS)),
        )
        if not found.rows.size:
            return model
        voters = voters.unweighted
        model = replace(model, steepness=KINSHIP * _intrinsic_dimension(found.first(k).distances))
        found, chosen, copies, unknown = _examples(found, answers, voters, k, model.twin_share)
        if not len(answers := answers[chosen]):
            return model
        queries = queries and queries.of(chosen)._replace(copies=copies)
        evidence = model._evidence(found, voters, queries)
        fitted = model._refitted(found, evidence, answers, voters)
        scores = fitted._tally(found, evidence, voters).share_of(answers)
        if FOLDS <= len(answers) < MIN_TO_SCORE_IN_PLACE:
            for fold in range(FOLDS):
                is_held = np.arange(len(answers)) % FOLDS == fold
                rest = fitted._refitted(found, evidence, answers, voters, is_held)
                scores[is_held] = rest._tally(found, evidence, voters).share_of(answers)[is_held]
        sorts = model.sorts(found)
        new, repeats = np.append(scores[sorts == NEW], np.zeros(unknown)), scores[sorts == REPEAT]
        # Repeats are easier, so they can borrow from new queries, but never the other way round.
        repeats = repeats if len(repeats) >= MIN_FOR_THRESHOLDS else np.append(new, repeats)
        return replace(fitted, thresholds=np.stack([_thresholds(new), _thresholds(repeats)]))

    def _refitted(
        self,
        found: Neighbors,
        evidence: Evidence,
        answers: Array,
        voters: WeightedLabels,
        is_held: Array | bool = False,
    ) -> Self:
        usual = ~(self._is_beside_rare(found, voters) | is_held)
        if not usual.any():
            return self
        some, sorts = evidence.of_queries(usual), self.sorts(found)[usual]
        return replace(self, coefficients=self._likeliest(some, sorts, answers[usual], voters))

    def _evidence(
        self, found: Neighbors, voters: WeightedLabels, queries: Queries | None
    ) -> Evidence:
        evidence = Evidence.of(found, voters.labels.codes)
        if len(self.coefficients) // 2 == DISTANCE_TERMS:
            return evidence
        assert queries is not None
        return evidence.with_vectors(found, voters, queries)

    def _is_beside_rare(self, found: Neighbors, voters: WeightedLabels) -> Array:
        return voters.is_rare[voters.labels.codes[found.rows[:, 0]]] & (self.steepness > 0)

    def sorts(self, found: Neighbors) -> Array:
        """Say of each query whether it is `NEW`, or a `REPEAT` of a stored row."""
        return np.where(twins(found.distances[:, [0, -1]], self.twin_share)[:, 0], REPEAT, NEW)

    def tally(
        self, found: Neighbors, voters: WeightedLabels, queries: Queries | None = None
    ) -> Tally:
        """Return each class's probability. Weights multiply it, as a change of prior would."""
        return self._tally(found, self._evidence(found, voters, queries), voters)

    def _tally(self, found: Neighbors, evidence: Evidence, voters: WeightedLabels) -> Tally:
        queries, codes = evidence.queries, evidence.codes
        bases = self._bases(self.coefficients, voters)
        odds = bases[codes] * _gains(self.coefficients, evidence, self.sorts(found))
        unlisted_odds = np.ones(len(found.rows))  # times the bases
        if (is_rare := self._is_beside_rare(found, voters)).any():
            entries = is_rare[queries]
            log_odds = -self.steepness * np.log1p(-evidence.features[entries, 0].clip(max=ALMOST_1))
            odds[entries] = np.exp(log_odds)
            classes = np.count_nonzero(bases)
            unlisted_odds[is_rare] = min(1, found.rows.shape[1] / classes) / bases.max()
        if voters.weights is not None:
            weights = voters.weights[evidence.rows.ravel()]
            odds *= np.add.reduceat(weights, evidence.starts) / evidence.counts
            bases = bases * voters.class_weights
        unlisted = unlisted_odds * (bases.sum() - np.bincount(queries, bases[codes])).clip(0)
        doubt = np.zeros(len(unlisted)) if self.doubt is None else self.doubt.of(found)
        scales = (1 - doubt) / (unlisted + np.bincount(queries, odds))
        floors = doubt / len(bases)
        odds = odds * scales[queries] + floors[queries]
        scales *= unlisted_odds
        if len(bases) > SPARSE_FROM * found.rows.shape[1]:
            shares: Array = np.zeros(found.rows.shape)
            shares.ravel()[evidence.starts] = odds
            return Tally(evidence.ordered, shares, Unlisted(scales, bases, floors))
        shares = np.outer(scales, bases) + floors[:, None]
        shares[queries, codes] = odds
        return Tally(np.tile(np.arange(len(bases), dtype=codes.dtype), (len(scales), 1)), shares)

    def sets(
        self, found: Neighbors, voters: WeightedLabels, queries: Queries, coverage: float
    ) -> Array:
        """Mark classes for each query, among which is the true one for that share of queries."""
        voters = voters.unweighted
        probabilities = self.tally(found, voters, queries).dense(len(voters.class_sizes))
        level = min(floor(round((1 - coverage) * LEVELS, 6)), LEVELS - 1)
        return np.asarray(probabilities >= self.thresholds[self.sorts(found), level][:, None])

    def _log_priors(self, voters: WeightedLabels) -> Array:
        sizes = voters.class_sizes
        return np.asarray(np.log(np.maximum(sizes / sizes.sum(), self.lowest_prior)))

    def _bases(self, coefficients: Array, voters: WeightedLabels) -> Array:
        """The odds of each class where it has no neighbour."""
        bases = np.exp(coefficients[-1] * self._log_priors(voters))
        return np.where(voters.class_sizes > 0, bases, 0)

    def _likeliest(
        self, evidence: Evidence, sorts: Array, answers: Array, voters: WeightedLabels
    ) -> Array:
        """The coefficients with the least log-loss, held near the start where rows are few."""
        from scipy.optimize import minimize  # slow to import

        queries, codes = evidence.queries, evidence.codes
        is_repeat = (sorts == REPEAT)[queries, None]
        features = np.hstack(
            [np.where(is_repeat, 0, evidence.features), np.where(is_repeat, evidence.features, 0)]
        )
        log_priors = self._log_priors(voters)
        observed = features[codes == answers[queries]].sum(axis=0)
        observed = np.append(observed, log_priors[answers].sum())

        def loss(coefficients: Array) -> tuple[float, Array]:
            bases = self._bases(coefficients, voters)
            odds = bases[codes] * np.exp((features @ coefficients[:-1]).clip(max=MAX_EXPONENT))
            surplus = odds - bases[codes]
            totals = bases.sum() + np.bincount(queries, surplus)
            of_prior = np.bincount(queries, surplus * log_priors[codes])
            of_prior += np.sum(bases * log_priors)
            expected = (odds / totals[queries]) @ features
            expected = np.append(expected, np.sum(of_prior / totals))
            penalty, slope = _penalty(coefficients)
            value = np.log(totals).sum() - observed @ coefficients + penalty
            return value, expected - observed + slope

        bounds = [*LIMITS[: evidence.features.shape[1]] * 2, (-1, 1)]
        with threads.single_blas():
            fitted = minimize(loss, self.coefficients, jac=True, bounds=bounds, tol=TOLERANCE)
        return np.asarray(fitted.x)


def _intrinsic_dimension(distances: Array) -> float:
    """Hill's estimate, from each row's distances to its neighbours."""
    nearer, furthest = distances[:, :-1], distances[:, -1:]
    logs = np.log(np.broadcast_to(furthest, nearer.shape)[nearer > 0] / nearer[nearer > 0])
    return 1 / max(float(logs.mean()), 1 / MAX_DIMENSION) if logs.size else 1


def _gains(coefficients: Array, evidence: Evidence, sorts: Array) -> Array:
    """What its neighbours multiply the odds of each entry's class by."""
    by_sort = coefficients[:-1].reshape(2, -1)
    exponents = np.vecdot(evidence.features, by_sort[sorts[evidence.queries]])
    return np.asarray(np.exp(exponents.clip(max=MAX_EXPONENT)))


def _penalty(coefficients: Array) -> tuple[float, Array]:
    """A normal prior and its slope. Repeats are taken to be like new queries until shown not."""
    new, repeat = coefficients[:-1].reshape(2, -1)
    start, spread = START[: len(new)], SPREAD[: len(new)]
    from_start, from_new = (new - start) / spread, (repeat - new) / spread
    of_prior = coefficients[-1] / PRIOR_SPREAD
    value = (from_start @ from_start + from_new @ from_new + of_prior**2) / 2
    slopes = (from_start - from_new) / spread, from_new / spread, [of_prior / PRIOR_SPREAD]
    return value, np.concatenate(slopes)


def _examples(
    found: Neighbors, answers: Array, voters: WeightedLabels, k: int, share: float
) -> tuple[Neighbors, Array, Array, int]:
    """Rows with a twin, which stand for repeats, and rows without their twins, for new queries.

    With them come which rows they are, how many rows each has hidden, and the number of those that
    stand for queries of a class that no row has.
    """
    rng, class_sizes = np.random.default_rng(0), voters.class_sizes[answers]
    is_repeat = twins(found.first(k).distances, share)[:, 0]
    is_twin = twins(found.distances, share)
    copies = 1 + np.count_nonzero(is_twin, axis=1)
    # A row with many copies is drawn many times, and stands for only one new query.
    is_new = rng.random(len(copies)) * copies < np.median(copies)
    is_new &= np.count_nonzero(~is_twin, axis=1) >= k
    unknown = int(np.count_nonzero(is_new & (class_sizes <= copies)))
    is_new &= class_sizes > copies  # a real query would find its class's only row, which this lacks
    is_repeat &= class_sizes > 0
    # A row's own class has lost that row, so each other class loses one too, on average.
    codes = voters.labels.codes[found.rows]
    is_lost = rng.random(codes.shape) * voters.class_sizes[codes] < 1
    is_hidden = is_twin | (is_lost & (codes != answers[:, None]) & ~voters.is_rare[codes])
    is_short = np.count_nonzero(~is_hidden, axis=1) < k
    is_hidden[is_short] = is_twin[is_short]
    parts = [
        found.first_where(~is_hidden, k).of_queries(is_new),
        found.first(k).of_queries(is_repeat),
    ]
    chosen = np.append(np.flatnonzero(is_new), np.flatnonzero(is_repeat))
    hidden = np.append(copies[is_new], np.ones_like(copies)[is_repeat])
    return Neighbors.concatenate(parts), chosen, hidden, unknown


def _thresholds(scores: Array) -> Array:
    """A rate below one in n + 1 is more than n examples can show, and so excludes no class."""
    if not len(scores):
        return np.zeros(LEVELS)
    rates = np.arange(LEVELS) / LEVELS
    return np.where(rates * (len(scores) + 1) >= 1, np.quantile(scores, rates, method="weibull"), 0)
