"""Measuring an index on test rows, against exact search."""

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from ann_knn.calibration.bounds import confidence_interval, recalls
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.snapshot import Snapshot
from ann_knn.data import duplicates
from ann_knn.data.labels import Labels
from ann_knn.errors import InputError
from ann_knn.evaluation.confidence import measure_confidence
from ann_knn.evaluation.report import Report, Result
from ann_knn.kinds.params import EXACT
from ann_knn.search.request import SearchRequest
from ann_knn.storage import codecs, info, manifest
from ann_knn.support import progress, validation
from ann_knn.support.types import Array, Json
from ann_knn.voting.vote import Vote

CONFUSIONS = 10
PATIENCE = 0.3  # seconds of timing for one figure
PILOT_QUERIES, SMALLEST_BATCH = 500, 1000
BATCH_RUNS, SINGLE_RUNS = 15, 25
NO_VOTES: Array = np.empty(0, int)
NORMAL_95 = 1.96  # standard errors either side of a 95% interval


def median_seconds(job: Callable[[int], object], most_runs: int, patience: float) -> float:
    """Time a job, which gets the number of its run. No run starts after `patience` seconds."""
    times: list[float] = []
    with progress.watched_by(None):  # drawing would be timed too
        while len(times) < most_runs and sum(times) < patience:
            start = perf_counter()
            job(len(times))
            times.append(perf_counter() - start)
    return median(times)


class TestSet:
    """Test rows, and what exact search makes of them. Without a vote it measures searches."""

    __test__ = False  # pytest would otherwise collect it

    def __init__(self, exact: Snapshot, X_test: Any, y_test: Any, depth: int = 1) -> None:
        engine = QueryEngine(exact)
        self.vectors = exact.vectors.full("be compared with exact search")
        self.vote = exact.vote
        self.k = validation.neighbor_count(
            self.vote.k if self.vote else exact.config.k, len(engine)
        )
        self.X = self.vectors.checked(X_test, "The test data")
        self.queries = self.vectors.prepare_queries(self.X)
        among = engine.weighted if self.vote else engine.searcher.live
        request = SearchRequest(self.queries, max(self.k, depth), EXACT, among)
        shuffles_ties = self.vote is not None and self.vote.shuffles_ties
        self.truth = engine.searcher.search(request._replace(shuffles_ties=shuffles_ties))
        self._rows = len(engine)
        self.exact_winners = NO_VOTES
        if self.vote:
            self.voters = engine.voter.voters
            self.voters.labels.single("An evaluation")
            self.names, self.labels = _match(self.voters.labels.classes, y_test, len(self.X))
            self.exact_winners = self.winners(self.vote)

    def winners(self, vote: Vote) -> Array:
        """Return the codes that the true neighbours vote for."""
        return np.asarray(vote.tally(self.truth, self.voters).winners())

    def outline(self, goal: dict[str, float], repeats: int) -> Report:
        """Return a report that describes these rows, with no results yet."""
        is_copy, _ = duplicates.find_in(self.queries, self.vectors.data)
        weights = accuracy_without_copies = confidence = None
        if self.vote:
            weights = self.vote.weights if isinstance(self.vote.weights, str) else "function"
            is_right = self.exact_winners == self.labels
            tally = self.vote.tally(self.truth, self.voters)
            is_known = self.labels < len(self.voters.labels.classes)
            true_shares = np.where(is_known, tally.share_of(np.where(is_known, self.labels, 0)), 0)
            confidence = measure_confidence(tally.confidence(), is_right, true_shares)
            if is_copy.any() and not is_copy.all():
                accuracy_without_copies = float(is_right[~is_copy].mean())
        return Report(
            metric=self.vectors.metric,
            k=self.k,
            weights=weights,
            standardize=self.vectors.scaler is not None,
            train_rows=self._rows,
            test_rows=len(self.X),
            repeats=repeats,
            goal=goal,
            confidence=confidence,
            copies=int(np.count_nonzero(is_copy)),
            accuracy_without_copies=accuracy_without_copies,
        )

    def measure(self, snapshot: Snapshot, target: dict[str, float], build_seconds: float) -> Result:
        """Score and time one index of the same rows."""
        engine, kind = QueryEngine(snapshot), snapshot.segments.kind
        params = snapshot.plan.thorough if self.vote else snapshot.params(self.k)
        settings = info.settings(kind, params)
        is_exact = snapshot.plan.is_exact if self.vote else params is EXACT
        if self.vote and (first_pass := snapshot.plan.first_pass):
            settings.pop("exact", None)  # at most the second pass is
            settings["first_pass"] = codecs.encode_params(first_pass.params)
            settings["margin"] = first_pass.margin

        truth = self.truth.first(self.k)
        if is_exact:
            winners, distances = self.exact_winners, truth.distances
        else:
            winners, rows = self._answers(engine)
            distances = self.vectors.rerank(self.queries, rows, self.k).distances
        recall = recalls(truth.distances, distances)
        rate, latency = self._speed(engine)
        scores = self._scores(winners, is_exact) if self.vote else {}
        return Result(
            kind=kind.name,
            target=target,
            settings=settings,
            recall=float(recall.mean()),
            recall_interval=[1.0, 1.0] if is_exact else confidence_interval(recall),
            queries_per_second=rate,
            latency_ms=latency,
            build_seconds=build_seconds,
            bytes=manifest.size(snapshot),
            fell_back=is_exact and kind.approximates,
            **scores,
        )

    def _answers(self, engine: QueryEngine) -> tuple[Array, Array]:
        """The winners, if there is a vote, and the rows that were found."""
        if not self.vote:
            return NO_VOTES, engine.search(self.queries, self.k, engine.searcher.live).rows
        ballots = list(engine.voter.ballots(self.queries))
        winners = np.concatenate([tally.winners() for tally, _ in ballots])
        return winners, np.vstack([found.rows for _, found in ballots])

    def _speed(self, engine: QueryEngine) -> tuple[float, float]:
        """Queries a second in a batch, and milliseconds for one alone."""

        def answer(rows: Array) -> object:
            queries = engine.snapshot.vectors.prepare_queries(rows)
            if self.vote:
                return [tally.winners() for tally, _ in engine.voter.ballots(queries)]
            return engine.search(queries, self.k, engine.searcher.live)

        X = self.X
        answer(X[:1])  # some kinds finish their work on first use
        pilot = X[:PILOT_QUERIES]
        seconds_a_query = median_seconds(lambda _: answer(pilot), 1, PATIENCE) / len(pilot)
        batch = X[: max(SMALLEST_BATCH, int(PATIENCE / seconds_a_query))]
        rate = len(batch) / median_seconds(lambda _: answer(batch), BATCH_RUNS, PATIENCE)
        latency = median_seconds(lambda run: answer(X[[run % len(X)]]), SINGLE_RUNS, PATIENCE / 3)
        return rate, 1000 * latency

    def f1(self, winners: Array) -> tuple[Array, Array]:
        """Return the F1 and the test rows of each class that occurs or is predicted."""
        *_, f1, support = precision_recall_fscore_support(self.labels, winners, zero_division=0)
        return f1, support

    def _scores(self, winners: Array, is_exact: bool) -> dict[str, Any]:
        is_right = winners == self.labels
        agrees = winners == self.exact_winners
        gains = is_right.astype(float) - (self.exact_winners == self.labels).astype(float)
        # With one more gain and one more loss, as no change on a few rows proves little.
        padded = np.append(gains, [1, -1])
        error = 0 if is_exact else NORMAL_95 * padded.std() / np.sqrt(len(padded))
        gain = float(gains.mean())
        f1, support = self.f1(winners)
        names = [self.names[code] for code in np.union1d(self.labels, winners)]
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
        mistakes = np.column_stack([self.labels, winners])[winners != self.labels]
        pairs, counts = np.unique(mistakes, axis=0, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:CONFUSIONS]
        return [
            {"label": self.names[label], "predicted": self.names[predicted], "rows": int(count)}
            for (label, predicted), count in zip(pairs[commonest], counts[commonest], strict=True)
        ]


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
