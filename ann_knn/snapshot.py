"""All that an index holds at one moment."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from ann_knn import choosing, tuning
from ann_knn.columns import Columns
from ann_knn.errors import InputError
from ann_knn.goal import Goal
from ann_knn.indexes.base import Effort
from ann_knn.measuring import Examiner
from ann_knn.searcher import Searcher
from ann_knn.tuning import Tuned
from ann_knn.vectors import Vectors
from ann_knn.voter import Plan, Voter
from ann_knn.votes import Vote, check_classes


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

    @classmethod
    def build(
        cls, vectors: Vectors, columns: Columns, goal: Goal, vote: Vote | None = None
    ) -> Self:
        exact = goal.kind == "auto" and vote and vote.agreement == 1 and not goal.compact
        searcher, tuned, examiner = choosing.build(
            vectors, replace(goal, kind="exact") if exact else goal
        )
        built = cls(searcher, columns, goal, tuned)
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

    def examiner(self) -> Examiner:
        return Examiner(self.searcher, self.goal)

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
            self.wider[rung] = tuning.calibrate(self.searcher, self.examiner(), rung, goal.recall)
        return self.wider[rung].effort

    def voting(self, vote: Vote, examiner: Examiner | None = None) -> Self:
        """This snapshot with a calibrated vote."""
        voter, effort = replace(self, vote=vote).voter(), self.effort(min(vote.k, len(self)))
        check_classes(voter.classes)
        if self.vectors.dropped:
            return replace(self, vote=vote, plan=Plan(effort, measured=None))
        plan = voter.calibrated(effort, examiner or self.examiner()).plan
        return replace(self, vote=vote, plan=plan)

    def voter(self) -> Voter:
        """One is calibrated now if the index holds labels but no vote."""
        classes, codes = self.columns.classes, self.columns.codes
        if classes is None or codes is None:
            raise InputError(
                "This index has no labels, so it cannot classify. Build it with labels."
            )
        if self.vote is None:
            return self.voting(Vote(min(self.goal.k, len(self)))).voter()
        return Voter(self.searcher, classes, codes, self.vote, self.plan)


def _rounded_up(k: int) -> int:
    """The next of 1, 2, 3, 5, 10, 20, 30, 50 and so on."""
    power = 10 ** (len(str(k)) - 1)
    return int(next(step * power for step in (1, 2, 3, 5, 10) if step * power >= k))
