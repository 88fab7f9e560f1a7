"""From neighbours to class probabilities, with effort spent only where the vote is close."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from math import ceil, inf, sqrt
from numbers import Real
from typing import Any, Self

import numpy as np

from ann_knn import checks
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.indexes.base import Effort
from ann_knn.measuring import Trial
from ann_knn.progress import chunks, steps
from ann_knn.searcher import Searcher
from ann_knn.vectors import Found

WEIGHTS = ("uniform", "distance", "softmax")
AGREEMENT = 0.995
TEMPERATURE = 0.07
# The best of several plans is chosen on the same rows, so each must pass a stricter test than 95%.
CONFIDENCE = 0.98

Weights = str | Callable[[Array], Any]


def resolve_k(k: Any, rows: int) -> int:
    if isinstance(k, str) and k != "sqrt":
        raise InputError(f'The number of neighbours is {k!r}. Give a whole number or "sqrt".')
    return ceil(sqrt(rows)) if isinstance(k, str) else checks.whole(k, "The number of neighbours")


def check_classes(classes: Array) -> None:
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise InputError(
            f"The labels are continuous numbers, such as {classes[classes % 1 != 0][0]:g}. "
            "Give classes: whole numbers or text."
        )


@dataclass(frozen=True)
class Vote:
    """How neighbours vote, and how often the result must be that of exact search."""

    k: int
    weights: Weights = "uniform"
    temperature: float = TEMPERATURE
    agreement: float = AGREEMENT

    @classmethod
    def checked(
        cls,
        metric: str,
        k: int,
        weights: Any = "uniform",
        temperature: Any = TEMPERATURE,
        agreement: Any = AGREEMENT,
    ) -> Self:
        if not callable(weights):
            checks.choice(weights, "weights", WEIGHTS)
        if weights == "distance" and metric == "dot":
            raise InputError(
                "Dot distances can be negative, so they cannot weigh a vote. Use softmax."
            )
        if not (isinstance(temperature, Real) and 0 < float(temperature) < inf):
            raise InputError(
                f"temperature is {temperature!r}. Give a number above 0, such as 0.07."
            )
        return cls(k, weights, float(temperature), checks.share(agreement, "agreement"))

    @property
    def needs_distances(self) -> bool:
        return self.weights != "uniform"

    def tally(self, found: Found, codes: Array, classes: int) -> Array:
        """Each class's share of each query's vote."""
        totals = np.empty((len(found.rows), classes))
        for part in chunks(len(totals), self.k + classes, cells=1 << 15):  # stays in the cache
            rows, size = found.rows[part], totals[part].size
            cells = codes.take(rows) + np.arange(0, size, classes)[:, None]
            weights = self._weigh(found.distances[part]).ravel() if self.needs_distances else None
            totals[part] = np.bincount(cells.ravel(), weights, size).reshape(-1, classes)
        totals /= totals.sum(axis=1, keepdims=True) if self.needs_distances else self.k
        return totals

    def _weigh(self, distances: Array) -> Array:
        nearest = distances[:, :1]
        if self.weights == "softmax":
            return np.asarray(np.exp((nearest - distances) / self.temperature))
        if not callable(self.weights):  # neighbours at distance zero take the whole vote
            return np.divide(nearest, distances, out=np.ones_like(distances), where=distances > 0)
        weights = np.asarray(self.weights(distances), np.float64)
        usable = weights.shape == distances.shape and np.isfinite(weights).all()
        if not (usable and (weights >= 0).all() and weights.any(axis=1).all()):
            raise InputError(
                "The weights function must return an array shaped like its input, finite, "
                "not negative, and with some weight for every query. Change it so that it does."
            )
        return weights


@dataclass(frozen=True)
class Plan:
    """Search at `cheap`, then again at `thorough` where the winner leads by `margin` or less."""

    thorough: Effort | None = None
    cheap: Effort | None = None  # None for a single, thorough pass
    margin: float = 0.0
    measured: float | None = 1.0  # agreement on held-out rows


def margins(shares: Array) -> Array:
    """The winner's lead over the runner-up."""
    if shares.shape[1] == 1:
        return shares[:, 0]
    top = np.partition(shares, -2, axis=1)
    return np.asarray(top[:, -1] - top[:, -2])


@dataclass(frozen=True)
class Voter:
    searcher: Searcher
    classes: Array
    codes: Array
    vote: Vote
    plan: Plan = Plan()

    @classmethod
    def over(cls, index: Index, vote: Vote) -> Self:
        """A voter that searches as the index does, with no calibration of its own."""
        classes, codes = index.columns.classes, index.columns.codes
        if classes is None or codes is None:
            raise InputError(
                "This index has no labels, so it cannot classify. Build it with labels."
            )
        effort = index.effort(min(vote.k, len(index)))
        plan = Plan() if effort is None else Plan(effort, measured=None)
        return cls(index.searcher, classes, codes, vote, plan)

    @classmethod
    def of(cls, index: Index) -> Self:
        """The voter saved in an index. One is calibrated now if it holds only labels."""
        if index.vote is None:
            return cls.over(index, Vote(min(index.k, len(index)))).calibrated(index.seed)
        settings = dict(index.vote)
        plan = Plan(**settings.pop("plan"))
        return replace(cls.over(index, Vote(**settings)), plan=plan)

    def state(self) -> dict[str, Any]:
        return vars(self.vote) | {"plan": asdict(self.plan)}

    def shares(self, queries: Array) -> Iterator[Array]:
        """Class probabilities, for a chunk of queries at a time."""
        return (shares for shares, _ in self.ballots(queries))

    def predict(self, queries: Array) -> Array:
        winners = [shares.argmax(axis=1) for shares in self.shares(queries)]
        return np.asarray(self.classes[np.concatenate(winners)])

    def ballots(self, queries: Array) -> Iterator[tuple[Array, Array]]:
        """Class probabilities and the rows that voted, for a chunk of queries at a time."""
        k, plan = self.vote.k, self.plan
        if k > len(self.codes):
            raise InputError(
                f"k is {k}, but there are only {len(self.codes)} rows to vote. "
                "Build or fit again with a smaller k."
            )
        ranked = self.vote.needs_distances
        for part in chunks(len(queries), k + len(self.classes), "Voting", cells=1 << 22):
            some = queries[part]
            found = self.searcher.search(some, k, plan.cheap or plan.thorough, ranked)
            shares = self._tally(found)
            if plan.cheap and len(close := np.flatnonzero(margins(shares) <= plan.margin)):
                again = self.searcher.search(some[close], k, plan.thorough, ranked)
                shares[close], found.rows[close] = self._tally(again), again.rows
            yield shares, found.rows

    def _tally(self, found: Found) -> Array:
        return self.vote.tally(found, self.codes, len(self.classes))

    def outcomes(self, found: Found) -> tuple[Array, Array]:
        """Each query's winner and margin."""
        winners, leads = np.empty(len(found.rows), np.int64), np.empty(len(found.rows))
        for part in chunks(len(found.rows), self.vote.k + len(self.classes)):
            shares = self._tally(Found(found.rows[part], found.distances[part]))
            winners[part], leads[part] = shares.argmax(axis=1), margins(shares)
        return winners, leads

    def calibrated(self, seed: int) -> Self:
        """This voter with the cheapest plan that keeps the promised agreement."""
        effort, vote = self.plan.thorough, self.vote
        if effort is None or self.searcher.vectors.dropped:
            return self
        trial = Trial.of(self.searcher, vote.k, vote.agreement, seed)
        if trial is None:
            plan = Plan(effort, measured=None) if self.searcher.compact else Plan()
        elif self.searcher.compact:  # it can promise nothing, so it reports what it reaches
            agrees = self._rehearse(trial, effort)[0] == self.outcomes(trial.truth)[0]
            plan = Plan(effort, measured=float(agrees.mean()))
        elif trial.can_show(vote.agreement, CONFIDENCE):
            plan = self._cheapest_plan(trial, effort)
        else:
            plan = Plan()
        self.searcher.release()
        return replace(self, plan=plan)

    def _rehearse(self, trial: Trial, effort: Effort) -> tuple[Array, Array]:
        """Each held-out row's winner and margin at this effort."""
        ranked = self.vote.needs_distances
        return self.outcomes(self.searcher.rehearse(trial.rows, trial.k, effort, ranked))

    def _cheapest_plan(self, trial: Trial, effort: Effort) -> Plan:
        searcher, target, k = self.searcher, self.vote.agreement, trial.k
        ladder: list[Effort] = []
        for power in range(-5, 5):
            rung = searcher.scaled(effort, 2.0**power, k)
            if rung not in ladder and (power <= 0 or searcher.cost(rung) < searcher.cost(None)):
                ladder.append(rung)

        # The thorough pass must leave most of the allowed disagreement to the cheap one.
        exact = self.outcomes(trial.truth)[0]
        passes: list[tuple[Effort, Array, Array]] = []
        thorough, sure = None, np.ones(len(trial.rows), bool)
        for rung in steps(ladder, "Calibrating the vote"):
            winners, leads = self._rehearse(trial, rung)
            agrees = winners == exact
            if (
                1 - agrees.mean() <= (1 - target) / 4
                and trial.assured(agrees, CONFIDENCE) >= target
            ):
                thorough, sure = rung, agrees
                break
            passes.append((rung, agrees, leads))

        def cost(effort: Effort | None) -> float:
            unranked = effort and effort.get("candidates") == k and not self.vote.needs_distances
            return searcher.kind.cost(effort) if unranked else searcher.cost(effort)

        best, least = Plan(thorough, measured=float(sure.mean())), cost(thorough)
        for cheap, agrees, leads in passes:
            for margin in np.unique(np.append(leads[~agrees], 0))[-200:]:
                close = leads <= margin
                outcome = np.where(close, sure, agrees)
                if outcome.mean() >= target and trial.assured(outcome, CONFIDENCE) >= target:
                    if (price := cost(cheap) + close.mean() * cost(thorough)) < least:
                        best = Plan(thorough, cheap, float(margin), float(outcome.mean()))
                        least = price
                    break
        return best


def calibrate(index: Index, vote: Vote, X: Any) -> Voter:
    """Calibrate a vote over an index just built from `X`, and keep it in the index."""
    voter = Voter.over(index, vote)
    check_classes(voter.classes)
    if index.searcher.compact:
        plan = replace(voter, searcher=index.searcher.with_data(X)).calibrated(index.seed).plan
        voter = replace(voter, plan=plan)
    else:
        voter = voter.calibrated(index.seed)
    index.vote = None if callable(vote.weights) else voter.state()
    return voter
