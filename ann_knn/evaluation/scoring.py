"""Measure classifiers on test rows, against exact search."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from ann_knn import checks, progress
from ann_knn.checks import Array
from ann_knn.columns import encode
from ann_knn.errors import InputError
from ann_knn.evaluation.report import Result
from ann_knn.measuring import recalls
from ann_knn.voting import Voter


def seconds(job: Callable[[int], object], most: int, patience: float) -> float:
    """The median time of up to `most` runs, starting none once `patience` seconds have gone."""
    times: list[float] = []
    with progress.watched_by(None):  # drawing would be timed too
        while len(times) < most and sum(times) < patience:
            start = perf_counter()
            job(len(times))
            times.append(perf_counter() - start)
    return median(times)


class Bench:
    """Test rows, and what exact search makes of them."""

    def __init__(
        self, flat: Voter, X_test: Any, y_test: Any, build_seconds: float, size: int
    ) -> None:
        self.vectors, self.k = (
            flat.searcher.vectors,
            checks.neighbours(flat.vote.k, len(flat.codes)),
        )
        self.X = checks.matrix(X_test, "The test data")
        self.queries = self.vectors.admit(self.X)
        tested, codes = encode(y_test, len(self.X))
        # Labels are matched as text: one file may give 3 where another gives "3" or 3.0.
        self.names = list(dict.fromkeys(map(_name, [*flat.classes.tolist(), *tested.tolist()])))
        place = {name: code for code, name in enumerate(self.names)}
        self.labels = np.array([place[_name(label)] for label in tested.tolist()])[codes]
        if self.labels.min() >= len(flat.classes):
            raise InputError(
                f"No test label, such as {tested.tolist()[0]!r}, is among the training labels, "
                f"such as {flat.classes.tolist()[0]!r}. Check that both come from the same column."
            )
        self.exact, self.truth = self._answers(flat)
        self.flat = self._result(flat, {}, build_seconds, size, self.exact, self.truth)

    def measure(
        self, voter: Voter, target: dict[str, float], build_seconds: float, size: int
    ) -> Result:
        result = self._result(voter, target, build_seconds, size, *self._answers(voter))
        return replace(result, speedup=result.queries_per_second / self.flat.queries_per_second)

    def _answers(self, voter: Voter) -> tuple[Array, Array]:
        """The winners, and the true distances of the rows that voted. This is also the warm-up."""
        ballots = [(shares.argmax(axis=1), rows) for shares, rows in voter.ballots(self.queries)]
        winners, rows = map(np.concatenate, zip(*ballots, strict=True))
        return winners, self.vectors.rank(self.queries, rows, self.k).distances

    def _result(
        self,
        voter: Voter,
        target: dict[str, float],
        build_seconds: float,
        size: int,
        winners: Array,
        distances: Array,
    ) -> Result:
        X, admit, plan = self.X, voter.searcher.vectors.admit, voter.plan
        batch = seconds(lambda _: voter.predict(admit(X)), 15, 0.5)
        single = seconds(lambda run: voter.predict(admit(X[run % len(X)])), 25, 0.25)
        present = np.union1d(self.labels, winners)
        *_, f1, support = precision_recall_fscore_support(
            self.labels, winners, average=None, zero_division=0
        )
        settings: dict[str, Any] = dict(voter.searcher.settings(plan.thorough))
        if plan.cheap:
            settings |= {"first_pass": plan.cheap, "margin": plan.margin}
        return Result(
            kind=voter.searcher.kind.name,
            target=target,
            settings=settings,
            accuracy=float((winners == self.labels).mean()),
            f1_macro=float(f1.mean()),
            f1_weighted=float(np.average(f1, weights=support)),
            f1_per_class={self.names[c]: float(f) for c, f in zip(present, f1, strict=True)},
            recall=float(recalls(self.truth, distances).mean()),
            agreement=float((winners == self.exact).mean()),
            queries_per_second=len(X) / batch,
            latency_ms=1000 * single,
            build_seconds=build_seconds,
            bytes=size,
        )


def _name(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
