"""Classifying with effort spent only where the vote is close."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.indexes.base import Effort
from ann_knn.measuring import Examiner, Trial
from ann_knn.progress import chunks, steps
from ann_knn.searcher import Searcher
from ann_knn.vectors import Found
from ann_knn.votes import AGREEMENT, Electorate, Tally, Vote

# The best of several plans is chosen on the same rows, so each must pass a stricter test than 95%.
CONFIDENCE = 0.98


@dataclass(frozen=True)
class Plan:
    """Search at `cheap`, then again at `thorough` where the winner leads by `margin` or less."""

    thorough: Effort | None = None
    cheap: Effort | None = None  # None for a single, thorough pass
    margin: float = 0.0
    measured: float | None = 1.0  # the agreement of the calibration queries
    assured: float | None = None  # the lower bound on it
    queries: int = 0  # how many there were


@dataclass(frozen=True)
class Voter:
    searcher: Searcher
    classes: Array
    electorate: Electorate
    vote: Vote
    plan: Plan = Plan()

    def predict(self, queries: Array) -> Array:
        winners = [tally.winners() for tally, _ in self.ballots(queries)]
        return np.asarray(self.classes[np.concatenate(winners)])

    def ballots(self, queries: Array, ranked: bool = False) -> Iterator[tuple[Tally, Found]]:
        """Class probabilities and the rows that voted, for a chunk of queries at a time."""
        k, plan, electorate = self.vote.k, self.plan, self.electorate
        if k > len(self.searcher):
            raise InputError(
                f"k is {k}, but there are only {len(self.searcher)} rows to vote, not counting any "
                "whose own weight or class weight is zero. Build or fit again with a smaller k."
            )
        ranked |= self.vote.needs_distances
        for part in chunks(
            len(queries), k + min(len(self.classes), 4 * k), "Voting", cells=1 << 22
        ):
            some = queries[part]
            found = self.searcher.search(some, k, plan.cheap or plan.thorough, ranked)
            tally = self.vote.tally(found, electorate)
            if plan.cheap and len(close := np.flatnonzero(tally.margins() <= plan.margin)):
                again = self.searcher.search(some[close], k, plan.thorough, ranked)
                found.rows[close], found.distances[close] = again
                codes, tally.shares[close] = self.vote.tally(again, electorate)
                if tally.codes.flags.writeable:  # or else all queries list every class
                    tally.codes[close] = codes
            yield tally, found

    def _outcomes(self, found: Found) -> tuple[Array, Array]:
        return self.vote.outcomes(found, self.electorate)

    def calibrated(self, effort: Effort | None, examiner: Examiner) -> Self:
        """This voter with the cheapest plan that keeps the agreement. `effort` is the search's."""
        target = None if self.searcher.compact else self.vote.agreement
        if effort is None or target == 1:
            return replace(self, plan=Plan())
        trial = examiner.trial(self.vote.k, target or AGREEMENT)
        if trial is None:
            plan = Plan(effort, measured=None) if self.searcher.compact else Plan()
        elif target is None:  # nothing is promised, so report what is reached
            agrees = self._sit(trial, effort)[0] == self._outcomes(trial.truth)[0]
            plan = _shown(Plan(effort), trial, agrees)
        elif trial.can_show(target, CONFIDENCE):
            plan = self._cheapest_plan(trial, effort, target)
        else:
            plan = Plan(queries=len(trial))
        return replace(self, plan=plan)

    def _sit(self, trial: Trial, effort: Effort) -> tuple[Array, Array]:
        return self._outcomes(trial.sit(self.searcher, effort, self.vote.needs_distances))

    def _cheapest_plan(self, trial: Trial, effort: Effort, target: float) -> Plan:
        searcher, k = self.searcher, trial.k
        ladder: list[Effort] = []
        for power in range(-5, 5):
            rung = searcher.scaled(effort, 2.0**power, k)
            if rung not in ladder and (power <= 0 or searcher.cost(rung) < searcher.cost(None)):
                ladder.append(rung)

        def keeps(agrees: Array) -> bool:
            return bool(agrees.mean() >= target and trial.assured(agrees, CONFIDENCE) >= target)

        # The thorough pass must leave most of the allowed disagreement to the cheap one.
        exact = self._outcomes(trial.truth)[0]
        passes: list[tuple[Effort, Array, Array]] = []
        thorough, sure = None, np.ones(len(trial), bool)
        for rung in steps(ladder, "Calibrating the vote"):
            winners, leads = self._sit(trial, rung)
            agrees = winners == exact
            if 1 - agrees.mean() <= (1 - target) / 4 and keeps(agrees):
                thorough, sure = rung, agrees
                break
            passes.append((rung, agrees, leads))
        if thorough and passes and (between := searcher.scaled(thorough, 0.7, k)) != passes[-1][0]:
            winners, leads = self._sit(trial, between)  # the ladder's steps are long
            passes.append((between, winners == exact, leads))

        def cost(effort: Effort | None) -> float:
            unranked = effort and effort.get("candidates") == k and not self.vote.needs_distances
            return searcher.kind.cost(effort) if unranked else searcher.cost(effort)

        options = [(cost(thorough), Plan(thorough), sure)]
        for cheap, agrees, leads in passes:
            if keeps(agrees):
                options.append((cost(cheap), Plan(cheap), agrees))
            for margin in np.unique(np.append(leads[~agrees], 0))[-200:]:
                close = leads <= margin
                if keeps(outcome := np.where(close, sure, agrees)):
                    price = cost(cheap) + close.mean() * cost(thorough)
                    options.append((price, Plan(thorough, cheap, float(margin)), outcome))
                    break
        _, plan, agrees = min(options, key=lambda option: option[0])
        return _shown(plan, trial, agrees)


def _shown(plan: Plan, trial: Trial, agrees: Array) -> Plan:
    bound = trial.assured(agrees)
    return replace(plan, measured=float(agrees.mean()), assured=bound, queries=len(trial))
