"""The cheapest search parameters that keep a promised recall, on ordinary and on hard queries.

Every step is measured on held-out rows, since more effort does not always help. Costs are counted
and never timed, so a seed gives one result. Where no effort shows the promise, the search is exact.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import inf
from typing import NamedTuple

import numpy as np

from ann_knn.calibration.ground_truth import GroundTruth
from ann_knn.calibration.validation import Score, ValidationSet
from ann_knn.data.vectors import FullVectors
from ann_knn.kinds.params import (
    EXACT,
    Declared,
    Params,
    Role,
    SearchParams,
    tuned_first,
    with_roles,
)
from ann_knn.kinds.request import KindRequest
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Segments
from ann_knn.support.progress import steps
from ann_knn.support.types import Array

# A parameter grows by a stride that follows how many times too many neighbours are missed.
STRIDES = ((4, 2.0), (1.5, 1.4))
SHORTEST_STRIDE = 1.15
PLATEAU = 0.02  # a step that cuts the misses by less has gained nothing
MIN_PRICE, MAX_FREE_STRIDES = 0.02, 3  # of a step, as a share of the cost before it
MIN_GAIN = 0.005  # so that a parameter that has not helped is tried again later
HOPELESS_SCANS, HOPELESS_NANOSECONDS = 4, 100_000  # past this cost, stop looking
STEP_BACK_CONFIDENCE = 0.99  # a second choice made on the same queries must pass a stricter test
COMPACT_SLACK = 0.002  # the last of the recall that a compact index can reach is not worth its cost

# Hard queries are few and only imitate real ones, so they get only this share of the allowance.
HARD_SHARE = 0.7
# They overstate how wrong estimates can be, though. So where each query measures its own errors,
# that share is for rows never reached, and in all they may miss twice the allowance, or 0.01 more.
HARD_FACTOR, HARD_EXCESS = 2, 0.01
REAL_SHARE = 0.7  # of the allowance, for rows of a new source, of which there may be few
GUARD_PRICE = 1.04  # a guard is tightened while ordinary queries cost at most this much more
NEARLY_ALL = 0.85
TINY = 1e-9


@dataclass(frozen=True)
class Calibration:
    """Search parameters, and the evidence for them."""

    params: Params = EXACT
    measured: float | None = 1.0  # the mean recall of the ordinary validation queries
    lower_bound: float | None = None
    queries: int = 0  # how many there were
    reached: float | None = None  # where approximating fell short, the most that it showed
    hard_recall: float | None = None  # the lowest mean recall of any type of hard query
    largest_k: int = 0  # up to which hard queries have tested the parameters


class Trial(NamedTuple):
    """Parameters, with how many times the allowed neighbours they miss."""

    params: SearchParams
    excess: float
    recalls: list[Array]  # of each query, for each validation set


def calibrate(
    segments: Segments, truth: GroundTruth, k: int, recall: float, may_give_up: bool = False
) -> Calibration:
    """Tune the search of the indexed rows. Where no parameters keep the promise, it is exact.

    A compact index cannot be exact. It settles for what it can reach on ordinary queries.
    """
    if not segments.kind.approximates:
        return Calibration()
    k = min(k, segments.indexed_rows)
    ordinary = truth.ordinary(k, recall) if truth.can_miss(k) else None
    can_measure = ordinary is not None and not ordinary.has_twin.all()
    if not isinstance(segments.vectors, FullVectors):
        return _calibrate_compact(segments, ordinary if can_measure else None, k, recall)
    if ordinary is None or not can_measure:
        return Calibration()
    if not ordinary.can_show(recall):
        return Calibration(queries=len(ordinary))

    tuner = _Tuner(segments, ordinary, recall, may_give_up)
    trial = tuner.tune_on_ordinary()
    if tuner.gives_up(trial.params):
        return Calibration(queries=len(ordinary))
    if trial.excess > 1 and (more := with_roles(tuner.declared, Role.FALLBACK)):
        tuner.ranges |= more
        trial = tuner.tune_on_ordinary()
    if trial.excess > 1:
        return _fell_short(trial, ordinary, recall)
    hard = truth.hard(k)
    hardened = tuner.tune_on_hard(trial.params, hard)
    hard_recall = min(float(recalls.mean()) for recalls in hardened.recalls)
    if hardened.excess > 1:
        return Calibration(queries=len(ordinary), reached=min(hard_recall, recall - TINY))
    if hardened.params != trial.params:  # more effort need not help, so measure again
        trial = tuner.climb(tuner.try_ordinary(hardened.params), tuner.try_ordinary, tuner.ranges)
    if trial.excess > 1:
        return _fell_short(trial, ordinary, recall)
    return _evidence(trial, ordinary, hard_recall, k + max(each.hidden for each in hard))


def _calibrate_compact(
    segments: Segments, ordinary: ValidationSet | None, k: int, recall: float
) -> Calibration:
    ranges = tuned_first(segments.kind.parameters(k))
    utmost = SearchParams(k, **{name: each.most for name, each in ranges.items()})
    if ordinary is None:
        return Calibration(utmost, measured=None)
    reachable = ordinary.shown_recall(ordinary.score(Searcher(segments), utmost))
    tuner = _Tuner(segments, ordinary, min(recall, reachable - COMPACT_SLACK))
    return _evidence(tuner.tune_on_ordinary(), ordinary, None, 0)


def _fell_short(trial: Trial, ordinary: ValidationSet, recall: float) -> Calibration:
    return Calibration(queries=len(ordinary), reached=1 - trial.excess * (1 - recall))


def _evidence(
    trial: Trial, ordinary: ValidationSet, hard_recall: float | None, largest_k: int
) -> Calibration:
    (recalls,) = trial.recalls
    return Calibration(
        trial.params,
        measured=float(recalls.mean()),
        lower_bound=ordinary.lower_bound(recalls),
        queries=len(ordinary),
        hard_recall=hard_recall,
        largest_k=largest_k,
    )


class _Tuner:
    """Searches one kind's parameters. Every step is measured, as more effort need not help."""

    def __init__(
        self, segments: Segments, ordinary: ValidationSet, recall: float, may_give_up: bool = False
    ) -> None:
        self.may_give_up = may_give_up  # as it may where an exact kind can take this one's place
        self.kind = segments.kind
        self.searcher = Searcher(segments.indexed_only())
        self.ordinary = ordinary
        self.allowed_misses = max(1 - recall, TINY)
        self.declared = self.kind.parameters(ordinary.k)
        self.ranges = tuned_first(self.declared)
        self.hopeless = float("inf")
        if isinstance(segments.vectors, FullVectors):
            self.hopeless = HOPELESS_NANOSECONDS + HOPELESS_SCANS * segments.cost(EXACT)
        self._costs: dict[SearchParams, float] = {}

    def cost(self, params: SearchParams) -> float:
        """Return the work that an ordinary query takes."""
        if params not in self._costs:
            self._costs[params] = self.ordinary.cost(self.kind, params)
        return self._costs[params]

    def gives_up(self, params: SearchParams) -> bool:
        """Say whether nearly every query is left to exact search, so that tuning on is futile."""
        exact = KindRequest(self.ordinary.queries, self.ordinary.k, EXACT)
        if not self.may_give_up or self.cost(params) < self.kind.cost(exact):
            return False
        return self.ordinary.share_unanswered(self.kind, params) > NEARLY_ALL

    def try_ordinary(self, params: SearchParams, last: Trial | None = None) -> Trial:
        """Measure parameters on the ordinary queries, by the lower bound on their recall."""
        params = self.ordinary.fitted(self.kind, params)
        return self._judged(params, self.ordinary.score(self.searcher, params))

    def _judged(self, params: SearchParams, score: Score, *confidence: float) -> Trial:
        misses = 1 - self.ordinary.shown_recall(score, *confidence)
        return Trial(params, misses / self.allowed_misses, [score.recalls])

    def tune_on_ordinary(self) -> Trial:
        """Climb from the least effort, and then step back, as a long stride may have overshot."""
        least = {name: each.least for name, each in self.ranges.items()}
        start = self.try_ordinary(SearchParams(self.ordinary.k, **least))
        trial = self.climb(start, self.try_ordinary, self.ranges)
        if trial.excess > 1 or self.gives_up(trial.params):
            return trial
        for name, limits in self.ranges.items():
            stride = SHORTEST_STRIDE**limits.stride_power
            while (value := type(limits.least)(trial.params[name] / stride)) >= limits.least:
                lower = trial.params.with_values(**{name: value})
                score = self.ordinary.score(self.searcher, lower)
                if self._judged(lower, score, STEP_BACK_CONFIDENCE).excess > 1:
                    break
                trial = self._judged(lower, score)
        return trial

    def tune_on_hard(self, params: SearchParams, hard: list[ValidationSet]) -> Trial:
        """Make hard queries search far enough, and then re-rank enough of what they find."""
        guards = with_roles(self.declared, Role.GUARD)
        ranges = {n: each for n, each in self.ranges.items() if each.role is not Role.ORDINARY}
        ranges |= guards
        params = self._tightened(params, guards)
        allowed = HARD_SHARE * self.allowed_misses
        reranking = with_roles(ranges, Role.RERANKING)
        if not reranking:
            # More effort can keep from exact search a query that it then gets wrong, so ask again.
            while (trial := self._climb_on_hard(params, hard, ranges, allowed)).params != params:
                params = trial.params
            return trial
        reach = {name: each for name, each in ranges.items() if name not in reranking}
        ample = params.with_values(**{name: each.most for name, each in reranking.items()})
        ample = self._climb_on_hard(ample, hard, reach, allowed, until_plateau=True).params
        params = ample.with_values(**{name: params[name] for name in reranking})
        params = self._tightened(params, reranking)
        allowed = min(HARD_FACTOR * self.allowed_misses, self.allowed_misses + HARD_EXCESS)
        return self._climb_on_hard(params, hard, ranges, allowed)

    def _tightened(self, params: SearchParams, guards: Declared) -> SearchParams:
        for name, limits in guards.items():
            ladder = [params]
            while ladder[-1][name] < limits.most:
                ladder.append(_raised(ladder[-1], {name: limits}, SHORTEST_STRIDE))
            affordable = GUARD_PRICE * self.cost(params)
            params = ladder[bisect_right(ladder, affordable, lo=1, key=self.cost) - 1]
        return params

    def _climb_on_hard(
        self,
        params: SearchParams,
        hard: list[ValidationSet],
        ranges: Declared,
        allowed_misses: float,
        until_plateau: bool = False,
    ) -> Trial:
        def try_hard(params: SearchParams, last: Trial | None) -> Trial:
            recalls = []
            for number, queries in enumerate(hard):
                # Effort only rises here, so the queries that missed nothing are not asked again.
                known = np.zeros(len(queries)) if last is None else last.recalls[number].copy()
                missing = np.flatnonzero(known < 1)
                if len(missing):
                    known[missing] = queries.subset(missing).recalls(self.searcher, params)
                recalls.append(known)
            allowed = [
                REAL_SHARE * self.allowed_misses if each.is_real else allowed_misses
                for each in hard
            ]
            excess = np.max([1 - each.mean() for each in recalls] / np.array(allowed))
            return Trial(params, float(excess), recalls)

        return self.climb(try_hard(params, None), try_hard, ranges, until_plateau)

    def climb(
        self,
        trial: Trial,
        attempt: Callable[[SearchParams, Trial], Trial],
        ranges: Declared,
        until_plateau: bool = False,
    ) -> Trial:
        """Raise whichever parameter saves the most misses for its cost, until few enough remain."""
        worth: dict[str, float] = {}  # of each parameter's last step
        for _ in steps(count(), "Calibrating"):
            params = trial.params
            open_ = {name: each for name, each in ranges.items() if params[name] < each.most}
            if trial.excess <= 1 or not open_:
                break
            if self.cost(params) > self.hopeless or self.gives_up(params):
                break
            stride = next((s for excess, s in STRIDES if trial.excess > excess), SHORTEST_STRIDE)
            best = self._best_step(trial, attempt, open_, stride, worth)
            if best is None:  # no parameter helps by itself
                best = attempt(_raised(params, open_, stride), trial)
                if until_plateau and best.excess > (1 - PLATEAU) * trial.excess:
                    break
            trial = best
        return trial

    def _best_step(
        self,
        trial: Trial,
        attempt: Callable[[SearchParams, Trial], Trial],
        ranges: Declared,
        stride: float,
        worth: dict[str, float],
    ) -> Trial | None:
        """A step is seldom worth more than the one before, so most need not be tried again."""
        base = self.cost(trial.params)
        helpful: dict[str, Trial] = {}
        for name in sorted(ranges, key=lambda name: -worth.get(name, inf)):
            if helpful and max(map(worth.__getitem__, helpful)) >= worth.get(name, inf):
                break
            one = {name: ranges[name]}
            raised = _raised(trial.params, one, stride)
            if len(ranges) == 1:
                return attempt(raised, trial)
            for _ in range(MAX_FREE_STRIDES):  # which would gain too little to be judged by
                if self.cost(raised) < (1 + MIN_PRICE) * base:
                    raised = _raised(raised, one, stride)
            option = attempt(raised, trial)
            price = max(self.cost(option.params) - base, MIN_PRICE * base)
            worth[name] = max(trial.excess - option.excess, MIN_GAIN * trial.excess) / price
            if option.excess < (1 - PLATEAU) * trial.excess:
                helpful[name] = option
        return helpful[max(helpful, key=worth.__getitem__)] if helpful else None


def _raised(params: SearchParams, ranges: Declared, stride: float) -> SearchParams:
    values = {}
    for name, limits in ranges.items():
        value = params[name]
        raised = value * stride**limits.stride_power
        if isinstance(limits.least, int):
            raised = max(value + 1, round(raised))
        values[name] = limits.clip(raised)
    return params.with_values(**values)
