"""The cheapest two-pass plan that keeps a promised agreement with exact search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ann_knn.calibration.ground_truth import GroundTruth
from ann_knn.config import DEFAULT_AGREEMENT
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds.params import EXACT, Params, SearchParams
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Segments
from ann_knn.support.progress import steps
from ann_knn.support.types import Array
from ann_knn.voting.strata import Strata
from ann_knn.voting.terms import Queries
from ann_knn.voting.two_pass import FirstPass, TwoPassPlan
from ann_knn.voting.vote import Vote
from ann_knn.voting.voters import WeightedLabels, are_same

# The best of several plans is chosen on the same rows, so each must pass a stricter test than 95%.
CONFIDENCE = 0.98
LADDER = [2.0**power for power in range(-5, 5)]  # times the search's own parameters
HALF_STEP = 0.7
THOROUGH_SHARE = 1 / 4  # of the allowed disagreement; the rest is left to the first pass
THOROUGH_STRATA_SHARE = 2 / 3  # the same, within each stratum
# More effort is tried on the votes whose margin is within this many times that of any that erred.
DOUBTED_MARGINS = 2
MAX_MARGINS = 200  # to try for each first pass


class Pass(NamedTuple):
    """How one search voted on the validation queries."""

    params: Params
    agrees: Array
    margins: Array


class Candidate(NamedTuple):
    """A plan that keeps the promise."""

    cost: float
    plan: TwoPassPlan
    agrees: Array


def calibrate_vote(
    segments: Segments, truth: GroundTruth, vote: Vote, voters: WeightedLabels, params: Params
) -> TwoPassPlan:
    """Plan a vote among the indexed rows. `params` are those that keep the recall."""
    can_be_exact = isinstance(segments.vectors, FullVectors)
    target = vote.agreement if can_be_exact else None
    if params is EXACT or target == 1:
        return TwoPassPlan()
    if not truth.can_miss(vote.k):
        return TwoPassPlan() if can_be_exact else TwoPassPlan(params, measured=None)

    validation = truth.ordinary(vote.k, target or DEFAULT_AGREEMENT)
    searcher = Searcher(segments.indexed_only())
    if target is None:  # nothing is promised, so report what is reached
        tuner = _PlanTuner(searcher, Strata.single(validation), vote, voters)
        plan, agrees = TwoPassPlan(params), tuner.run(params).agrees
    elif validation.can_show(target, CONFIDENCE):
        strata = Strata.of(validation, truth, voters.labels.codes[: segments.indexed_rows])
        tuner = _PlanTuner(searcher, strata, vote, voters)
        _, plan, agrees = min(tuner.candidates(params, target), key=lambda each: each.cost)
    else:
        return TwoPassPlan(queries=len(validation))
    agrees = agrees[: len(validation)]
    bound = validation.lower_bound(agrees)
    return replace(plan, measured=float(agrees.mean()), lower_bound=bound, queries=len(validation))


class _PlanTuner:
    """Tries searches of rising effort on every stratum. Only ordinary queries count in the cost."""

    def __init__(
        self, searcher: Searcher, strata: Strata, vote: Vote, voters: WeightedLabels
    ) -> None:
        self.searcher = searcher
        self.segments = searcher.segments
        self.strata = strata
        self.ordinary = strata.sets[0]
        self.vote = vote
        self.voters = voters
        truth = Neighbors.concatenate([each.truth for each in strata.sets])
        # Whether a row counts in its class's mean has no bearing on whether two searches agree.
        values = [each.queries for each in strata.sets]
        self.queries = Queries(np.vstack(values) if vote.is_calibrated else truth.rows[:, :0])
        self.exact_winners = vote.tally(truth, voters, self.queries).winners()

    def run(self, params: SearchParams, cheaper: Pass | None = None) -> Pass:
        """Vote on what one search finds. What a `cheaper` one settled beyond doubt stands."""
        count = len(self.exact_winners)
        agrees, margins, asked = np.ones(count, bool), np.ones(count), np.arange(count)
        if cheaper is not None:
            widest_miss = cheaper.margins[~cheaper.agrees].max(initial=0)
            asked = np.flatnonzero(cheaper.margins <= DOUBTED_MARGINS * widest_miss)
            margins = cheaper.margins.copy()
        if len(asked):
            ranked = self.vote.needs_distances
            found = [each.run(self.searcher, params, ranked) for each in self.strata.subsets(asked)]
            tally = self.vote.tally(
                Neighbors.concatenate(found), self.voters, self.queries.of(asked)
            )
            agrees[asked] = are_same(tally.winners(), self.exact_winners[asked])
            margins[asked] = tally.margins()
        return Pass(params, agrees, margins)

    def candidates(self, params: SearchParams, target: float) -> Iterator[Candidate]:
        """Yield the thorough pass alone, and each cheaper pass alone or before it."""
        cheaper, thorough = self._climb(params, target)
        thorough_cost = self._cost(thorough.params)
        yield Candidate(thorough_cost, TwoPassPlan(thorough.params), thorough.agrees)
        for cheap in cheaper:
            assert cheap.params is not EXACT
            cost = self._cost(cheap.params)
            if self._keeps(cheap.agrees, target):
                yield Candidate(cost, TwoPassPlan(cheap.params), cheap.agrees)
            for margin in np.unique(np.append(cheap.margins[~cheap.agrees], 0))[-MAX_MARGINS:]:
                is_close = cheap.margins <= margin
                agrees = np.where(is_close, thorough.agrees, cheap.agrees)
                if self._keeps(agrees, target):
                    plan = TwoPassPlan(thorough.params, FirstPass(cheap.params, float(margin)))
                    searched_again = is_close[: len(self.ordinary)].mean()
                    yield Candidate(cost + searched_again * thorough_cost, plan, agrees)
                    break

    def _climb(self, params: SearchParams, target: float) -> tuple[list[Pass], Pass]:
        """The passes that are not thorough enough, and the first that is."""
        cheaper: list[Pass] = []
        for rung in steps(self._ladder(params), "Calibrating the vote"):
            last = cheaper[-1] if cheaper else None
            tried = self.run(rung, last)
            if self._is_thorough(tried.agrees, target):
                between = self.segments.scale(rung, HALF_STEP)
                if cheaper and between != cheaper[-1].params:
                    cheaper.append(self.run(between, last))
                return cheaper, tried
            cheaper.append(tried)
        count = len(self.exact_winners)
        return cheaper, Pass(EXACT, np.ones(count, bool), np.ones(count))

    def _ladder(self, params: SearchParams) -> list[SearchParams]:
        ladder: list[SearchParams] = []
        # Probabilities depend on every neighbour, so their search must keep the recall too.
        for factor in [each for each in LADDER if each >= 1 or not self.vote.is_calibrated]:
            rung = self.segments.scale(params, factor)
            is_affordable = factor <= 1 or self.segments.cost(rung) < self.segments.cost(EXACT)
            if is_affordable and rung not in ladder:
                ladder.append(rung)
        return ladder

    def _is_thorough(self, agrees: Array, target: float) -> bool:
        disagreement = 1 - agrees[: len(self.ordinary)].mean()
        return (
            disagreement <= THOROUGH_SHARE * (1 - target)
            and self.strata.hold(agrees, THOROUGH_STRATA_SHARE * (1 - target))
            and self._keeps(agrees, target)
        )

    def _keeps(self, agrees: Array, target: float) -> bool:
        ordinary = agrees[: len(self.ordinary)]
        if ordinary.mean() < target or not self.strata.hold(agrees, 1 - target):
            return False
        return self.ordinary.lower_bound(ordinary, CONFIDENCE) >= target

    def _cost(self, params: Params) -> float:
        if params is EXACT:
            return self.segments.cost(params)
        return self.ordinary.cost(self.segments.kind, params, self.vote.needs_distances)
