"""All that an index holds at one moment."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ann_knn import checks, choosing, filters, named_columns, tuning
from ann_knn.checks import Array
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.goal import Goal
from ann_knn.indexes import KINDS
from ann_knn.indexes.base import Effort
from ann_knn.measuring import Examiner
from ann_knn.overlay import Overlay
from ann_knn.searcher import Searcher
from ann_knn.tuning import Tuned
from ann_knn.vectors import Vectors
from ann_knn.voter import Plan, Voter
from ann_knn.votes import Vote, check_classes

UNCHECKED = 1 / 16  # the share of rows that may change before the promise is measured again


@dataclass(frozen=True, eq=False)
class Snapshot:
    searcher: Searcher
    columns: Columns
    goal: Goal
    tuned: Tuned
    wider: dict[int, Tuned] = field(default_factory=dict)  # for larger k, filled as they are asked
    vote: Vote | None = None
    plan: Plan = field(default_factory=Plan)
    features: list[str] | None = None  # the names of the dimensions
    layout: dict[str, Any] | None = None  # the columns of the table that it was built from
    unchecked: int = 0  # rows added, removed or relabelled since the promise was measured
    fresh_cost: float | None = None  # of a search, when the kind was trained
    edited: bool | None = False  # since it was built; None if its file did not say

    @classmethod
    def build(
        cls, vectors: Vectors, columns: Columns, goal: Goal, vote: Vote | None = None
    ) -> Self:
        exact = goal.kind == "auto" and vote and vote.agreement == 1 and not goal.compact
        searcher, tuned, examiner = choosing.build(
            vectors, replace(goal, kind="exact") if exact else goal
        )
        cost = searcher.cost(tuned.effort) * searcher.kind.crowding()
        built = cls(searcher, columns, goal, tuned, fresh_cost=cost)
        built = built.voting(vote, examiner) if vote else built
        searcher.release()
        if goal.compact:
            vectors.drop()
        return built

    def __len__(self) -> int:
        return len(self.searcher)

    @property
    def vectors(self) -> Vectors:
        return self.searcher.vectors

    @property
    def kind(self) -> str:
        empty = not len(self.searcher.base)  # nothing can be trained on no rows
        return self.goal.kind if empty and self.goal.kind in KINDS else self.searcher.kind.name

    def examiner(self) -> Examiner:
        return Examiner(self.searcher.base, self.goal)

    def effort(self, k: int) -> Effort | None:
        """An effort that keeps the recall at this k.

        One calibration covers every smaller k. A larger k is calibrated when it is first asked
        for, rounded up so that this happens seldom: no rule of thumb holds on all data.
        """
        goal, effort = self.goal, self.tuned.effort
        if effort is None or k <= goal.k:
            return effort
        if goal.compact:  # it has nothing to measure against
            return self.searcher.scaled(effort, k / goal.k, k)
        rung = _rounded_up(k)
        if rung not in self.wider:
            self.wider[rung] = tuning.calibrate(
                self.searcher.base, self.examiner(), rung, goal.recall
            )
        return self.wider[rung].effort

    def calibrated(self) -> Self:
        """With the recall and the vote measured anew."""
        examiner = self.examiner()
        tuned = tuning.calibrate(self.searcher, examiner, self.goal.k, self.goal.recall)
        after = replace(self, tuned=tuned, wider={}, unchecked=0)
        return after.voting(self.vote, examiner) if self.vote else after

    def admit(self, queries: Any) -> Array:
        return self.vectors.admit(named_columns.in_order(queries, self.features))

    def among(self, where: Any) -> Searcher:
        """A searcher of the rows that match. The last one is kept, as filters tend to repeat."""
        if not (wanted := filters.parsed(where)):
            return self.searcher
        last: tuple[filters.Where, Searcher] | None = vars(self).get("last_filter")
        if last is None or last[0] != wanted:
            mask = filters.matching(self.columns, wanted)
            last = wanted, Overlay(self.searcher.base, self.vectors, mask, filtered=True)
            vars(self)["last_filter"] = last
        return last[1]

    @cached_property
    def weighted(self) -> Searcher:
        """A searcher of the rows that have a say. Those of weight zero are left out."""
        weights = self.columns.weights
        if self.vote and self.columns.classes is not None:
            weights = self.vote.electorate(self.columns).weights
        if weights is None or weights.all():
            return self.searcher
        mask = weights > 0 if self.columns.live is None else (weights > 0) & self.columns.live
        base = self.searcher.base
        # A few such rows are passed over, as removed rows are.
        many = int(np.count_nonzero(~mask)) > UNCHECKED * len(base)
        return Overlay(base, self.vectors, mask, filtered=many)

    def prepared(
        self, k: int | None, where: Any, leaving_out: Array | None = None
    ) -> tuple[Searcher, int, Effort | None]:
        """What to search with, for how many rows, and how hard."""
        if leaving_out is not None and self.goal.compact:
            raise InputError("A compact index keeps no rows to query with. Give vectors.")
        rows = len(self) - (leaving_out is not None)
        k = checks.neighbours(max(1, min(self.goal.k, rows)) if k is None else k, rows)
        searcher = self.among(where)
        if searcher is self.searcher:
            return searcher, k, self.effort(k)
        assert isinstance(searcher, Overlay) and searcher.allowed is not None
        k = min(
            k, len(searcher) - bool(leaving_out is not None and searcher.allowed[leaving_out].any())
        )
        return searcher, k, self.effort(k) if self.goal.compact else None

    def voting(self, vote: Vote, examiner: Examiner | None = None) -> Self:
        """This snapshot with a calibrated vote."""
        voter = replace(replace(self, vote=vote).voter, searcher=self.searcher.base)
        check_classes(voter.classes)
        effort = self.effort(min(vote.k, len(self)))
        if self.vectors.dropped:
            return replace(self, vote=vote, plan=Plan(effort, measured=None))
        voters = replace(self, vote=vote).weighted
        if isinstance(voters, Overlay) and voters.filtered and not self.goal.compact:
            return replace(self, vote=vote, plan=Plan())
        plan = voter.calibrated(effort, examiner or self.examiner()).plan
        return replace(self, vote=vote, plan=plan)

    @cached_property
    def voter(self) -> Voter:
        """One is calibrated now if the index holds labels but no vote."""
        if self.columns.classes is None:
            raise InputError(
                "This index has no labels, so it cannot classify. Build it with labels."
            )
        if self.vote is None:
            return self.voting(Vote(max(1, min(self.goal.k, len(self))))).voter
        electorate = self.vote.electorate(self.columns)
        return Voter(self.weighted, self.columns.classes, electorate, self.vote, self.plan)

    def voter_among(self, where: Any) -> Voter:
        if (searcher := self.among(where)) is self.searcher:
            return self.voter
        assert isinstance(searcher, Overlay) and searcher.allowed is not None
        if (weights := self.voter.electorate.weights) is not None:
            searcher = Overlay(searcher.base, self.vectors, searcher.allowed & (weights > 0), True)
        if not len(searcher):
            raise InputError("No row matches the filter, so none can vote. Check its values.")
        vote = replace(self.voter.vote, k=min(self.voter.vote.k, len(searcher)))
        plan = self.voter.plan if self.goal.compact else Plan()
        return replace(self.voter, searcher=searcher, vote=vote, plan=plan)


def _rounded_up(k: int) -> int:
    """The next of 1, 2, 3, 5, 10, 20, 30, 50 and so on."""
    power = 10 ** (len(str(k)) - 1)
    return int(next(step * power for step in (1, 2, 3, 5, 10) if step * power >= k))
