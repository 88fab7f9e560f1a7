"""Measure an index on test rows, against exact search."""

from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from ann_knn import checks, progress, saving
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.evaluation.report import Result
from ann_knn.measuring import interval, recalls
from ann_knn.snapshot import Snapshot
from ann_knn.values import encode
from ann_knn.votes import Vote

CONFUSIONS = 10
PATIENCE = 0.3  # seconds of timing for one figure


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
    """Test rows, and what exact search makes of them. Without a vote it measures searches."""

    def __init__(self, exact: Snapshot, X_test: Any, y_test: Any, depth: int = 1) -> None:
        self.vectors, self.vote = exact.vectors, exact.vote
        self.k = checks.neighbours(self.vote.k if self.vote else exact.goal.k, len(exact))
        self.X = checks.matrix(X_test, "The test data")
        self.queries = self.vectors.admit(self.X)
        if self.vote:
            self.voter = exact.voter
            self.names, self.labels = _match(self.voter.classes, y_test, len(self.X))
        self.truth = (exact.weighted if self.vote else exact.searcher).search(
            self.queries, max(self.k, depth), None
        )
        self.exact: Any = self.winners(self.vote) if self.vote else None

    def winners(self, vote: Vote) -> Array:
        """Of exact search."""
        return vote.outcomes(self.truth, self.voter.electorate)[0]

    def measure(self, entry: Snapshot, target: dict[str, float], build_seconds: float) -> Result:
        effort = entry.plan.thorough if self.vote else entry.effort(self.k)
        settings: dict[str, Any] = dict(entry.searcher.settings(effort))
        if self.vote and entry.plan.cheap:
            settings.pop("exact", None)  # at most the second pass is
            settings |= {"first_pass": entry.plan.cheap, "margin": entry.plan.margin}
        truth = self.truth.distances[:, : self.k]
        if exact := effort is None and "first_pass" not in settings:
            winners, found = self.exact, truth
        else:
            winners, found = self._answers(entry)
        recall = recalls(truth, found)
        rate, latency = self._speed(entry)
        return Result(
            entry.searcher.kind.name,
            target,
            settings,
            float(recall.mean()),
            [1.0, 1.0] if exact else interval(recall),
            rate,
            latency,
            build_seconds,
            saving.size(entry),
            **({} if winners is None else self._scores(winners, exact)),
        )

    def _answers(self, entry: Snapshot) -> tuple[Array | None, Array]:
        """The winners, and the true distances of the rows that were found."""
        if self.vote:
            ballots = entry.voter.ballots(self.queries)
            parts = [(tally.winners(), found.rows) for tally, found in ballots]
            winners, rows = map(np.concatenate, zip(*parts, strict=True))
        else:
            winners, rows = (
                None,
                entry.searcher.search(self.queries, self.k, entry.effort(self.k))[0],
            )
        return winners, self.vectors.rank(self.queries, rows, self.k).distances

    def _speed(self, entry: Snapshot) -> tuple[float, float]:
        """Queries a second in a batch, and milliseconds for one alone."""
        search = partial(entry.searcher.search, k=self.k, effort=entry.effort(self.k))
        answer, X = entry.voter.predict if self.vote else search, self.X

        def job(rows: Array, _: int = 0) -> object:
            return answer(entry.vectors.admit(rows))

        job(X[:1])  # some kinds finish their work on first use
        pace = seconds(partial(job, X[:500]), 1, PATIENCE) / len(X[:500])
        batch = X[: max(1000, int(PATIENCE / pace))]
        rate = len(batch) / seconds(partial(job, batch), 15, PATIENCE)
        return rate, 1000 * seconds(lambda run: job(X[run % len(X)]), 25, PATIENCE / 3)

    def f1(self, winners: Array) -> tuple[Array, Array]:
        """The F1 and the test rows of each class that occurs or is predicted."""
        scores = precision_recall_fscore_support(self.labels, winners, zero_division=0)
        return scores[2], scores[3]

    def _scores(self, winners: Array, exact: bool) -> dict[str, Any]:
        right, agrees = winners == self.labels, winners == self.exact
        gains = right - np.equal(self.exact, self.labels).astype(float)
        f1, support = self.f1(winners)
        present = np.union1d(self.labels, winners)
        pairs, counts = np.unique(
            np.column_stack([self.labels, winners])[~right], axis=0, return_counts=True
        )
        # With one more gain and one more loss, as no change on a few rows proves little.
        doubt = 0 if exact else 1.96 * np.append(gains, [1, -1]).std() / np.sqrt(len(gains) + 2)
        return {
            "accuracy": float(right.mean()),
            "accuracy_interval": interval(right),
            "accuracy_difference": float(gains.mean()),
            "accuracy_difference_interval": [float(gains.mean() + s * doubt) for s in (-1, 1)],
            "agreement": float(agrees.mean()),
            "agreement_interval": [1.0, 1.0] if exact else interval(agrees),
            "f1_macro": float(f1.mean()),
            "f1_weighted": float(np.average(f1, weights=support)),
            "f1_per_class": {self.names[c]: float(f) for c, f in zip(present, f1, strict=True)},
            "confusions": [
                {
                    "label": self.names[pairs[at, 0]],
                    "predicted": self.names[pairs[at, 1]],
                    "rows": int(counts[at]),
                }
                for at in np.argsort(-counts, kind="stable")[:CONFUSIONS]
            ],
        }


def _match(classes: Array, y_test: Any, rows: int) -> tuple[list[str], Array]:
    """The names of all classes, and the test rows' positions among them.

    Labels are matched as text: one file may give 3 where another gives "3" or 3.0.
    """
    tested, codes = encode(y_test, rows)
    names = list(dict.fromkeys(map(_name, [*classes.tolist(), *tested.tolist()])))
    place = {name: code for code, name in enumerate(names)}
    labels = np.array([place[_name(label)] for label in tested.tolist()])[codes]
    if labels.min() >= len(classes):
        raise InputError(
            f"No test label, such as {tested.tolist()[0]!r}, is among the training labels, "
            f"such as {classes.tolist()[0]!r}. Check that both come from the same column."
        )
    return names, labels


def _name(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
