"""Calibrated probabilities among the few rows that a filter keeps.

Few rows know few classes, so a query's own class may not be among them, however near they look.
They are also too few to measure that on. So where the other rows, as queries, fare just as the kept
rows do, they count as queries like them.
"""

from dataclasses import replace
from math import lgamma, log

import numpy as np

from ann_knn.data.neighbors import Neighbors
from ann_knn.kinds.params import EXACT
from ann_knn.search.leave_one_out import search_stored
from ann_knn.search.request import SearchRequest
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Selection
from ann_knn.support.types import Array
from ann_knn.voting.probabilities import MAX_DIMENSION, SPARE_DEPTH, Doubt, ProbabilityModel
from ann_knn.voting.tally import Tally
from ann_knn.voting.voters import WeightedLabels

MAX_ROWS = 2000  # among more, the index's own coefficients hold
SAMPLE, OTHERS_SAMPLE = 500, 2000  # of the kept rows, and of the others
OWN_SHARE = 1 / 2  # a filter that keeps so much of its classes has chosen those classes
SIGNIFICANCE = 0.005
MAX_SLOPE = 20  # of the doubt, in logits for each deviation of the distances


def fit_among(
    searcher: Searcher, among: Selection, everyone: WeightedLabels, k: int, seed: int
) -> ProbabilityModel:
    """Fit a vote of k among the selected rows. `everyone` has all the rows that could vote."""
    vectors, codes = searcher.segments.vectors.full("fit probabilities"), everyone.labels.codes
    voters, rng = WeightedLabels(everyone.labels, among=among.mask), np.random.default_rng(seed)
    depth = min(SPARE_DEPTH * k, len(among) - 1)
    rows = rng.permutation(np.flatnonzero(among.mask))[:SAMPLE]
    found, answers = search_stored(searcher, rows, depth, EXACT, among, True), codes[rows]
    is_of_kept_class = everyone.mask & (voters.class_sizes > 0)[codes]
    if len(among) >= OWN_SHARE * np.count_nonzero(is_of_kept_class):
        return ProbabilityModel.fit(found, answers, voters, k, vectors.metric)

    like_kept = is_of_kept_class if _chose_classes(voters, everyone) else everyone.mask
    others = np.flatnonzero(like_kept & ~among.mask)
    others = rng.choice(others, min(len(others), OTHERS_SAMPLE), replace=False)
    request = SearchRequest(vectors.data[others], max(1, depth), EXACT, among, shuffles_ties=True)
    by_others = searcher.search(request)
    if not depth:
        found, answers = by_others, codes[others]
    elif _fare_alike(
        codes[found.rows[:, 0]] == answers, codes[by_others.rows[:, 0]] == codes[others]
    ):
        found = Neighbors.concatenate([found, by_others])
        answers = np.append(answers, codes[others])
    model = ProbabilityModel.fit(found, answers, voters, k, vectors.metric)
    return _as_sure_as_it_is_right(model, found.first(k), answers, voters)


def _as_sure_as_it_is_right(
    model: ProbabilityModel, found: Neighbors, answers: Array, voters: WeightedLabels
) -> ProbabilityModel:
    accuracy = (model.tally(found, voters).winners() == answers).mean()
    while model.tally(found, voters).confidence().mean() < accuracy:
        if model.steepness >= MAX_DIMENSION:
            return model
        model = replace(model, steepness=min(2 * model.steepness + 1, MAX_DIMENSION))
    return replace(model, doubt=_doubt(model.tally(found, voters), found, answers, voters))


def _doubt(tally: Tally, found: Neighbors, answers: Array, voters: WeightedLabels) -> Doubt:
    """The likeliest slope, with the intercept that makes the mean confidence the accuracy."""
    from scipy.optimize import brentq, minimize_scalar  # slow to import

    is_right, sure = tally.winners() == answers, tally.confidence()
    chance, nearest = 1 / len(voters.class_sizes), found.distances[:, 0]
    centre, spread = nearest.mean(), nearest.std() or 1

    def confidence(doubt: Doubt) -> Array:
        return np.asarray(sure - doubt.of(found) * (sure - chance))

    def with_slope(slope: float) -> Doubt:
        def at(logit: float) -> Doubt:
            return Doubt(logit - slope * centre / spread, slope / spread)

        def excess(logit: float) -> float:
            return float(confidence(at(logit)).mean() - is_right.mean())

        widest = MAX_SLOPE**2
        if excess(widest) * excess(-widest) >= 0:
            return at(widest if excess(widest) > 0 else -widest)
        return at(brentq(excess, -widest, widest))

    def brier_score(slope: float) -> float:
        return float(np.mean((confidence(with_slope(slope)) - is_right) ** 2))

    return with_slope(minimize_scalar(brier_score, bounds=(0, MAX_SLOPE), method="bounded").x)


def _chose_classes(kept: WeightedLabels, everyone: WeightedLabels) -> bool:
    """Whether a choice of classes explains the kept rows' labels better than chance does."""
    is_kept, sizes = kept.class_sizes > 0, everyone.class_sizes
    classes, chosen = int(np.count_nonzero(sizes)), int(np.count_nonzero(is_kept))
    log_choices = (
        log(classes) + lgamma(classes + 1) - lgamma(chosen + 1) - lgamma(classes - chosen + 1)
    )
    return bool(kept.class_sizes.sum() * log(sizes.sum() / sizes[is_kept].sum()) > log_choices)


def _fare_alike(kept: Array, others: Array) -> bool:
    """A binomial test. Kept rows are often each other's nearest, so two count as one."""
    from scipy.special import bdtr, bdtrc  # slow to import

    rate = (np.count_nonzero(others) + 1) / (len(others) + 2)
    trials, right = (len(kept) + 1) // 2, (np.count_nonzero(kept) + 1) // 2
    return bool(min(bdtr(right, trials, rate), bdtrc(right - 1, trials, rate)) > SIGNIFICANCE)
