"""The right answers for some test rows, and how a search's own answers compare with them."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from ann_knn.calibration.bounds import confidence_interval
from ann_knn.collection.engine import QueryEngine
from ann_knn.data.labels import Labels
from ann_knn.data.neighbors import Neighbors
from ann_knn.errors import InputError
from ann_knn.evaluation.confidence import measure_confidence
from ann_knn.evaluation.quality import Abstention, ClassScore, Example, Mistake, OutOfScope, Quality
from ann_knn.evaluation.report import Confidence
from ann_knn.support import validation
from ann_knn.support.types import Array, Json
from ann_knn.voting.terms import Queries
from ann_knn.voting.vote import Vote

CONFUSIONS = 10
MISTAKES, SHOWN_NEIGHBORS = 8, 3
ABSTAIN_RATES = (0.01, 0.05, 0.1)
NORMAL_95 = 1.96  # standard errors either side of a 95% interval


class TrueLabels:
    """The labels of the test rows whose classes the index knows.

    Attributes
    ----------
    rows : ndarray
        Their positions among all the test rows.
    """

    def __init__(self, engine: QueryEngine, y_test: Any, count: int) -> None:
        self._engine, self._voters = engine, engine.voter.voters
        classes = self._voters.labels.single("An evaluation").classes
        self.names, self._all_codes = _match(classes, y_test, count)
        self._is_known = self._all_codes < len(classes)
        self.rows = np.flatnonzero(self._is_known)
        self.codes = self._all_codes[self.rows]

    def tally(self, vote: Vote, found: Neighbors, queries: Array) -> Any:
        """Count a vote on the neighbours of these rows."""
        return vote.tally(found, self._voters, Queries(queries))

    def confidence(self, tally: Any) -> Confidence:
        """Return how far a vote's confidence can be trusted."""
        is_right = tally.winners() == self.codes
        return measure_confidence(tally.confidence(), is_right, tally.share_of(self.codes))

    def quality(self, tally: Any, found: Neighbors, all_queries: Array) -> Quality:
        """Judge exact search's vote."""
        winners, count = tally.winners(), len(self._voters.labels.classes)
        rows, predicted = (np.bincount(each, minlength=count) for each in (self.codes, winners))
        right = np.bincount(self.codes[winners == self.codes], minlength=count)
        shares = zip(right / predicted.clip(1), right / rows.clip(1), strict=True)
        classes = [
            ClassScore(self.names[code], int(rows[code]), int(predicted[code]), *map(float, pair))
            for code, pair in enumerate(shares)
            if rows[code] or predicted[code]
        ]
        auc = None
        if count == 2 and rows.all():
            auc = float(metrics.roc_auc_score(self.codes, tally.share_of(np.ones_like(self.codes))))
        return Quality(classes, auc, self._out_of_scope(all_queries), self._mistakes(tally, found))

    def _mistakes(self, tally: Any, found: Neighbors) -> list[Mistake]:
        winners, confidence, codes = tally.winners(), tally.confidence(), self._voters.labels.codes
        wrong = np.flatnonzero(winners != self.codes)
        return [
            Mistake(
                Example(int(self.rows[query]), self.names[self.codes[query]]),
                self.names[winners[query]],
                float(confidence[query]),
                [
                    Example(r, self.names[codes[r]])
                    for r in found.rows[query, :SHOWN_NEIGHBORS].tolist()
                ],
            )
            for query in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]]
        ]

    def _out_of_scope(self, all_queries: Array) -> OutOfScope | None:
        if self._is_known.all():
            return None
        engine, abstentions = self._engine, []
        novelty = engine.novelty(all_queries, engine.weighted)
        for rate in ABSTAIN_RATES if len(engine.weighted) > 1 else ():
            is_rejected = novelty > engine.novelty_threshold(rate, engine.weighted)
            caught, cost = is_rejected[~self._is_known].mean(), is_rejected[self._is_known].mean()
            abstentions.append(Abstention(rate, float(caught), float(cost)))
        unknown = self.names[len(self._voters.labels.classes) :]
        return OutOfScope(unknown, len(self._all_codes) - len(self.codes), abstentions)

    def f1(self, winners: Array) -> tuple[Array, Array]:
        """Return the F1 and the test rows of each class that occurs or is predicted."""
        *_, f1, support = metrics.precision_recall_fscore_support(
            self.codes, winners, zero_division=0
        )
        return f1, support

    def scores(self, winners: Array, exact_winners: Array, is_exact: bool) -> dict[str, Any]:
        """Return the figures of a `Result`."""
        is_right, agrees = winners == self.codes, winners == exact_winners
        gains = is_right.astype(float) - (exact_winners == self.codes).astype(float)
        # With one more gain and one more loss, as no change on a few rows proves little.
        padded = np.append(gains, [1, -1])
        error = 0 if is_exact else NORMAL_95 * padded.std() / np.sqrt(len(padded))
        gain = float(gains.mean())
        f1, support = self.f1(winners)
        names = [self.names[code] for code in np.union1d(self.codes, winners)]
        return {
            "accuracy": float(is_right.mean()),
            "accuracy_interval": confidence_interval(is_right),
            "accuracy_difference": gain,
            "accuracy_difference_interval": [float(gain - error), float(gain + error)],
            "agreement": float(agrees.mean()),
            "agreement_interval": [1.0, 1.0] if is_exact else confidence_interval(agrees),
            "f1_macro": float(f1.mean()),
            "f1_weighted": float(np.average(f1, weights=support)),
            "f1_per_class": dict(zip(names, f1.tolist(), strict=True)),
            "confusions": self._confusions(winners),
        }

    def _confusions(self, winners: Array) -> list[Json]:
        mistakes = np.column_stack([self.codes, winners])[winners != self.codes]
        pairs, counts = np.unique(mistakes, axis=0, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:CONFUSIONS]
        return [
            {"label": self.names[label], "predicted": self.names[predicted], "rows": int(count)}
            for (label, predicted), count in zip(pairs[commonest], counts[commonest], strict=True)
        ]


class TrueTargets:
    """The targets of the test rows, of shape (n_rows, n_targets)."""

    def __init__(self, engine: QueryEngine, y_test: Any, count: int) -> None:
        columns, regression = engine.snapshot.columns, engine.snapshot.source.regression
        assert regression is not None
        self.values = checked_targets(y_test, count)
        self._vote = Vote.of_regression(regression)
        self._stored, self._weights = partial(columns.targets, regression.columns), columns.weights

    def predicted(self, found: Neighbors) -> Array:
        """Return the mean over each row's neighbours."""
        return self._vote.average(found, self._stored, self._weights)

    def scores(self, found: Neighbors) -> dict[str, float]:
        """Return the figures of a `Result`."""
        errors = self.predicted(found) - self.values
        squared, variance = float((errors**2).mean()), float(self.values.var(axis=0).mean())
        return {
            "rmse": squared**0.5,
            "mae": float(np.abs(errors).mean()),
            "r2": 1 - squared / variance if variance else 0.0,
        }

    def quality(self, found: Neighbors) -> Quality:
        """Return the largest errors."""

        def name(values: Array) -> str:
            return ", ".join(f"{value:,.6g}" for value in values.ravel())

        predicted = self.predicted(found)
        worst = np.argsort(-np.abs(predicted - self.values).sum(axis=1), kind="stable")[:MISTAKES]
        mistakes = []
        for query in worst.tolist():
            rows = found.rows[query, :SHOWN_NEIGHBORS]
            neighbors = list(map(Example, rows.tolist(), map(name, self._stored(rows))))
            example = Example(query, name(self.values[query]))
            mistakes.append(Mistake(example, name(predicted[query]), None, neighbors))
        return Quality(mistakes=mistakes)


def checked_targets(y: Any, rows: int) -> Array:
    """Return a user's targets as floats, of shape (rows, n_targets)."""
    targets = validation.numbers(y, "The target")
    if len(targets) != rows:
        raise InputError(
            f"There are {len(targets)} targets for {rows} rows. Give one for each row."
        )
    return validation.matrix(targets.reshape(rows, -1), "The target").astype(np.float64)


def _match(classes: Array, y_test: Any, rows: int) -> tuple[list[str], Array]:
    """The names of all classes, and the test rows' positions among them.

    Labels are matched as text: one file may give 3 where another gives "3" or 3.0.
    """
    tested, codes = Labels.encode(y_test, rows)
    names = list(dict.fromkeys(map(_name, [*classes.tolist(), *tested.tolist()])))
    places = {name: place for place, name in enumerate(names)}
    labels = np.array([places[_name(label)] for label in tested.tolist()])[codes]
    if labels.min() >= len(classes):
        raise InputError(
            f"No test label, such as {tested.item(0)!r}, is among the training labels, "
            f"such as {classes.item(0)!r}. Check that both come from the same column."
        )
    return names, labels


def _name(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
